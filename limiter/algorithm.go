package limiter

import "fmt"

// An Algorithm is a way of counting. Stores persist these values, so they never change.
type Algorithm uint8

// The algorithms, each named after the function that makes its limits.
const (
	AlgorithmFixedWindow Algorithm = iota + 1
	AlgorithmAnchoredWindow
	AlgorithmSlidingWindow
	AlgorithmTokenBucket
	AlgorithmSlidingLog
	AlgorithmInFlight
	AlgorithmDaily
	AlgorithmMonthly
	AlgorithmUnlimited
	AlgorithmWeekly
	AlgorithmYearly
)

// A family is the arithmetic that several algorithms can share. Each has a file.
type family uint8

const (
	windowFamily family = iota + 1
	slidingFamily
	bucketFamily
	logFamily
)

// traits are what the rest of the library asks about an algorithm.
type traits struct {
	name   string
	family family
	// step is set for an algorithm whose windows follow a time zone's calendar.
	step calendarStep
	// unit is that step in a word.
	unit string
	// slots marks an algorithm whose units are held and given back, not used up.
	slots bool
}

// traitsOf has room for every byte, which spares each request its bounds checks.
var traitsOf = [256]traits{
	0:                       {name: "no algorithm"},
	AlgorithmFixedWindow:    {name: "fixed window", family: windowFamily},
	AlgorithmAnchoredWindow: {name: "anchored window", family: windowFamily},
	AlgorithmSlidingWindow:  {name: "sliding window", family: slidingFamily},
	AlgorithmTokenBucket:    {name: "token bucket", family: bucketFamily},
	AlgorithmSlidingLog:     {name: "sliding log", family: logFamily},
	AlgorithmInFlight:       {name: "in flight", family: logFamily, slots: true},
	AlgorithmDaily:          {name: "daily", family: windowFamily, step: calendarStep{days: 1}, unit: "day"},
	AlgorithmWeekly:         {name: "weekly", family: windowFamily, step: calendarStep{days: 7}, unit: "week"},
	AlgorithmMonthly:        {name: "monthly", family: windowFamily, step: calendarStep{months: 1}, unit: "month"},
	AlgorithmYearly:         {name: "yearly", family: windowFamily, step: calendarStep{months: 12}, unit: "year"},
	AlgorithmUnlimited:      {name: "unlimited"},
}

// String returns the algorithm's name in words, such as "token bucket".
func (a Algorithm) String() string {
	if traitsOf[a].name == "" {
		return fmt.Sprintf("Algorithm(%d)", a)
	}
	return traitsOf[a].name
}

// takesAnyPeriod reports whether the algorithm counts over a period of the user's choice.
func (a Algorithm) takesAnyPeriod() bool {
	t := &traitsOf[a]
	return t.family != 0 && t.unit == "" && !t.slots
}

func (k kind) family() family { return traitsOf[k.algorithm].family }

func (k kind) ofCalendar() bool { return traitsOf[k.algorithm].unit != "" }

// MaxCount returns the greatest count that a limit of this kind can have.
func (k kind) MaxCount() int {
	switch k.family() {
	case windowFamily:
		return saturate(MaxWindowCount)
	case logFamily:
		return MaxLogCount
	default:
		return MaxCount
	}
}

// HasSlots reports whether the limit is an in-flight one, whose units are slots
// that work holds and gives back.
func (k kind) HasSlots() bool { return traitsOf[k.algorithm].slots }

// KeepsLog reports whether the limit remembers each request, so that its state
// grows with use.
func (k kind) KeepsLog() bool { return k.family() == logFamily }

// noArithmetic is the panic of a switch that has no case for an algorithm.
func noArithmetic(a Algorithm) string {
	return "limiter: there is no arithmetic for " + a.String()
}
