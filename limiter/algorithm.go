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
	// calendar marks an algorithm whose windows follow a time zone's calendar.
	calendar bool
	// slots marks an algorithm whose units are held and given back, not used up.
	slots bool
}

var traitsOf = [...]traits{
	0:                       {name: "no algorithm"},
	AlgorithmFixedWindow:    {name: "fixed window", family: windowFamily},
	AlgorithmAnchoredWindow: {name: "anchored window", family: windowFamily},
	AlgorithmSlidingWindow:  {name: "sliding window", family: slidingFamily},
	AlgorithmTokenBucket:    {name: "token bucket", family: bucketFamily},
	AlgorithmSlidingLog:     {name: "sliding log", family: logFamily},
	AlgorithmInFlight:       {name: "in flight", family: logFamily, slots: true},
	AlgorithmDaily:          {name: "daily", family: windowFamily, calendar: true},
	AlgorithmMonthly:        {name: "monthly", family: windowFamily, calendar: true},
	AlgorithmUnlimited:      {name: "unlimited"},
}

// String returns the algorithm's name in words, such as "token bucket".
func (a Algorithm) String() string {
	if int(a) >= len(traitsOf) {
		return fmt.Sprintf("Algorithm(%d)", a)
	}
	return traitsOf[a].name
}

// takesAnyPeriod reports whether the algorithm counts over a period of the user's choice.
func (a Algorithm) takesAnyPeriod() bool {
	t := &traitsOf[a]
	return t.family != 0 && !t.calendar && !t.slots
}

func (k kind) family() family { return traitsOf[k.algorithm].family }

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
