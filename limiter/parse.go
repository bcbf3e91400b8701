package limiter

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/ratelayer/ratelayer/internal/amount"
)

const maxLimitText = 256

// The grammar, applied to text whose spaces are single and plain.
var (
	limitSyntax = regexp.MustCompile(`^([^()]*?) ?(?:\(([^()]*)\)|, ?([a-zA-Z][^()]*))?$`)
	rateSyntax  = regexp.MustCompile(`(?i)^(\+?\d[\d_.,' ]*?(?:k|(?-i:M)|thousand|million|billion)?) ?` +
		`(?:(?:r|(?:req|request|call|hit|attempt|message|token|unit)s?)? ?(?:(?:/ ?|per |every |an? )(.+)|(in[ -]?flight))?|[rq]p([smhd]))$`)
	// An option can also follow a rate, or another option, with only a space between.
	optionStart  = regexp.MustCompile(`(?i)([^,( ]) (burst|lockout|tolerance|lease|starting|(?:fixed|anchored|sliding|token)[ _-](?:window|log|bucket))\b`)
	optionValue  = regexp.MustCompile(`(?i)^(burst|lockout|tolerance|lease) ?[=:] ?`)
	secondRate   = regexp.MustCompile(`(?i)(?:/|per |rp)[^(]*(?:[,;+&]| and | or ) ?\d[\d_.,' ]*k? ?(?:[a-z]+ ?)?(?:/|per |rp)|/\w+ \d+k?/`)
	monthSyntax  = regexp.MustCompile(`^(?:calendar |1 ?)?(?:month|mo)$`)
	yearSyntax   = regexp.MustCompile(`^(?:calendar |1 ?)?(?:year|yr|y)$`)
	offsetSyntax = regexp.MustCompile(`^(?:UTC|GMT)([+-])([01]?\d|2[0-3])(?::([0-5]\d))?(?::([0-5]\d))?$`)
)

// ParseLimit reads a limit as people write it, in any letter case, or as
// [Limit.String] does. It returns only valid limits.
//
//	120/min    5 per minute    1000/1h    10 per 1m30s    50000/day
//	100 rpm    10k/day    100 calls per minute
//	100/min (token bucket, burst 20)    100/min burst 20
//	5/15min (sliding log, lockout 1h)
//	6000/min (token bucket, tolerance 50)
//	1000 per calendar day (Europe/Paris)    100000/month
//	500 per calendar week    100/year    200/month (Asia/Tokyo, starting 2026-01-15 09:30)
//	4 in flight (lease 10s)
//	unlimited
//
// The default algorithm is the sliding window, which comes closest to what
// "120/min" says in constant memory. A burst implies a token bucket, and a month,
// a year, a time zone or a starting time implies the calendar, by default in UTC. A plain day is 24
// hours, and "m" is always minutes. A count such as "1.200" or a time such as "3.600s" is refused,
// since it is a fraction in some countries and not in others.
//
// The error quotes text, and wraps a cause that does not.
func ParseLimit(text string) (Limit, error) {
	return ParseLimitLike(text, Limit{})
}

// ParseLimitLike is [ParseLimit] for a variation of base, such as one caller's
// own limit. A count alone keeps all the rest of base. A count and a period keep
// its algorithm, time zone and starting time, where the text names none and they suit the period.
func ParseLimitLike(text string, base Limit) (Limit, error) {
	l, err := parseLimit(text, base)
	if err == nil {
		err = l.Validate()
	}
	if err != nil {
		return Limit{}, fmt.Errorf("limit %.64q: %w", text, err)
	}
	return l, nil
}

// UnmarshalText sets l to what [ParseLimit] reads, so that a Limit works with
// [flag.TextVar] and in configuration structs.
func (l *Limit) UnmarshalText(text []byte) error {
	parsed, err := ParseLimit(string(text))
	if err == nil {
		*l = parsed
	}
	return err
}

// MarshalText writes what [ParseLimit] reads back, or nothing for the zero Limit.
func (l Limit) MarshalText() ([]byte, error) {
	if l == (Limit{}) {
		return nil, nil
	}
	if err := l.Validate(); err != nil {
		return nil, err
	}
	if l.algorithm == AlgorithmInFlight && l.Period() != defaultLease {
		return fmt.Appendf(nil, "%d in flight (lease %s)", l.count, compact(l.Period())), nil
	}
	if l.zone != nil {
		l.zone = nameFixedZone(l.zone)
	}
	return []byte(l.String()), nil
}

// nameFixedZone names a zone that never changes by its offset, since the name
// given to time.FixedZone can be anything.
func nameFixedZone(zone *time.Location) *time.Location {
	t := time.Unix(0, 0).In(zone)
	if start, end := t.ZoneBounds(); !start.IsZero() || !end.IsZero() {
		return zone
	}
	_, offset := t.Zone()
	if offset == 0 {
		return time.UTC
	}
	return time.FixedZone("UTC"+strings.TrimSuffix(t.Format("-07:00:00"), ":00"), offset)
}

func parseLimit(text string, base Limit) (Limit, error) {
	if len(text) > maxLimitText {
		return Limit{}, fmt.Errorf("it is longer than %d bytes", maxLimitText)
	}
	if text = strings.Join(strings.Fields(text), " "); secondRate.MatchString(text) {
		return Limit{}, errors.New("this is more than one limit; give each a layer of its own, and a request must pass them all")
	}
	for optionStart.MatchString(text) {
		text = optionStart.ReplaceAllString(text, "$1, $2")
	}
	parts := limitSyntax.FindStringSubmatch(text)
	if parts == nil {
		return Limit{}, errors.New(`options go last, in one pair of parentheses, as in "100/min (token bucket, burst 20)"`)
	}
	var o limitOptions
	for option := range strings.FieldsFuncSeq(parts[2]+parts[3], func(r rune) bool { return r == ',' }) {
		if err := o.add(strings.TrimSpace(option)); err != nil {
			return Limit{}, err
		}
	}
	l, err := parseRate(parts[1], &o, base)
	if err != nil {
		return Limit{}, err
	}
	return o.apply(l)
}

// parseRate reads what comes before the options.
func parseRate(text string, o *limitOptions, base Limit) (Limit, error) {
	if strings.EqualFold(text, "unlimited") {
		return Unlimited(), nil
	}
	parts := rateSyntax.FindStringSubmatch(text)
	if parts == nil {
		return Limit{}, errors.New(`write a whole number and a period, as in "120/min" or "5 per 10s"`)
	}
	count, err := parseCount("count", parts[1])
	switch {
	case errors.Is(err, amount.ErrNotWhole):
		return Limit{}, fmt.Errorf(`%w; for a fraction use a longer period, as in "1 per 2s"`, err)
	case errors.Is(err, amount.ErrAmbiguous):
		return Limit{}, fmt.Errorf("%w, or use a longer period for a fraction", err)
	case err != nil:
		return Limit{}, err
	}
	per := strings.ToLower(parts[2] + parts[4])
	calendar := func(newLimit func(int, *time.Location) Limit) (Limit, error) {
		l := newLimit(count, cmp.Or(o.zone, base.zone, time.UTC))
		l.anchor, l.hasAnchor = base.anchor, base.hasAnchor
		return l, nil
	}
	switch period := per; {
	case parts[3] != "":
		return InFlight(count), nil
	case period == "" && (base.algorithm == 0 || base.algorithm == AlgorithmUnlimited):
		return Limit{}, errors.New(`the period is missing, as in "120/min"`)
	case period == "":
		return base.WithCount(count), nil
	case period == "calendar day":
		return calendar(Daily)
	case period == "calendar week":
		return calendar(Weekly)
	case monthSyntax.MatchString(period):
		return calendar(Monthly)
	case yearSyntax.MatchString(period):
		return calendar(Yearly)
	}

	period, err := parseSpan("period", per)
	algorithm := o.algorithm
	switch {
	case algorithm != 0:
	case o.burst != 0:
		algorithm = AlgorithmTokenBucket
	case period == day && (o.zone != nil || o.starting != "" || base.algorithm == AlgorithmDaily):
		return calendar(Daily)
	case period == 7*day && (o.zone != nil || o.starting != "" || base.algorithm == AlgorithmWeekly):
		return calendar(Weekly)
	case base.algorithm.takesAnyPeriod():
		algorithm = base.algorithm
	default:
		algorithm = AlgorithmSlidingWindow
	}
	return newLimit(algorithm, count, period), err
}

// limitOptions are what stands in parentheses. A zero field was not given.
type limitOptions struct {
	algorithm      Algorithm
	burst          int
	lockout, lease time.Duration
	zone           *time.Location
	starting       string
	tolerance      *int // it can be given as 0, to take away that of a base
}

func (o *limitOptions) add(text string) (err error) {
	before := *o
	words := strings.ToLower(text)
	name, value, _ := strings.Cut(optionValue.ReplaceAllString(text, "$1 "), " ")
	name = strings.ToLower(name)
	var repeated bool
	switch algorithm := algorithmNamed(words); {
	case algorithm != 0:
		o.algorithm, name, repeated = algorithm, "algorithm", before.algorithm != 0
	case name == "burst":
		repeated = before.burst != 0
		if o.burst, err = parseCount(name, value); err == nil && o.burst == 0 {
			err = errors.New("a burst is at least 1")
		}
	case name == "lockout":
		repeated = before.lockout != 0
		o.lockout, err = parseSpan(name, value)
	case name == "tolerance":
		repeated, o.tolerance = before.tolerance != nil, new(int)
		if *o.tolerance, err = parseCount(name, value); err == nil && *o.tolerance > MaxCount {
			err = fmt.Errorf("the tolerance is above %d", MaxCount)
		}
	case name == "starting":
		name, repeated = "starting time", before.starting != ""
		o.starting = cmp.Or(strings.TrimPrefix(strings.ToUpper(value), "AT "), "?")
	case name == "lease":
		repeated = before.lease != 0
		o.lease, err = parseSpan(name, value)
	default:
		name, repeated = "time zone", before.zone != nil
		o.zone, err = parseZone(text)
	}
	if err == nil && repeated {
		return fmt.Errorf("the %s is given twice", name)
	}
	return err
}

// apply leaves it to Validate to refuse a misplaced burst, lockout or tolerance.
func (o *limitOptions) apply(l Limit) (Limit, error) {
	switch {
	case o.algorithm != 0 && !l.algorithm.takesAnyPeriod():
		return l, fmt.Errorf("a %s needs a period of fixed length, such as 24h or 30d", o.algorithm)
	case o.zone != nil && l.zone == nil:
		return l, errors.New("only a calendar day, week, month or year has a time zone")
	case o.lease != 0 && l.algorithm != AlgorithmInFlight:
		return l, errors.New("only an in-flight limit has a lease")
	}
	l.algorithm, l.zone = cmp.Or(o.algorithm, l.algorithm), cmp.Or(o.zone, l.zone)
	if o.burst != 0 {
		l = l.WithBurst(o.burst)
	}
	if o.lockout != 0 {
		l = l.WithLockout(o.lockout)
	}
	if o.tolerance != nil {
		l = l.WithTolerance(*o.tolerance)
	}
	if o.lease != 0 {
		l = l.WithLease(o.lease)
	}
	if o.starting != "" {
		return l.startingAtText(o.starting)
	}
	return l, nil
}

const readingLayout = "2006-01-02 15:04:05.999999"

// startingAtText reads a time on the clocks of the limit's zone, or an instant
// with an offset of its own.
func (l Limit) startingAtText(text string) (Limit, error) {
	if t, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1)); err == nil {
		return l.StartingAt(t), nil
	}
	for _, layout := range []string{readingLayout, "2006-01-02 15:04", time.DateOnly} {
		if t, err := time.Parse(layout, strings.Replace(text, "T", " ", 1)); err == nil {
			l.anchor, l.hasAnchor = t.UnixMicro(), true
			return l, nil
		}
	}
	return l, errors.New(`the starting time is not a date such as "2026-01-15" or "2026-01-15 09:30"`)
}

func algorithmNamed(name string) Algorithm {
	name = strings.ReplaceAll(strings.ReplaceAll(name, "-", " "), "_", " ")
	for a := AlgorithmFixedWindow; a.takesAnyPeriod(); a++ {
		if name == a.String() {
			return a
		}
	}
	return 0
}

func parseCount(what, text string) (int, error) {
	count, err := amount.Count(text, saturate(MaxWindowCount))
	if err != nil {
		return 0, fmt.Errorf("the %s %w", what, err)
	}
	return count, nil
}

// parseSpan reads a time such as "10 seconds", or a unit alone for one of it.
func parseSpan(what, text string) (time.Duration, error) {
	if text != "" && !strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsLetter(c) }) {
		text = "1" + text
	}
	switch span, err := amount.Duration(text); {
	case err != nil:
		return 0, fmt.Errorf("the %s %w", what, err)
	case span > MaxPeriod:
		return 0, fmt.Errorf("the %s is longer than 366 days", what)
	case span < MinPeriod:
		return 0, fmt.Errorf("the %s is shorter than %v", what, MinPeriod)
	default:
		return span, nil
	}
}

func parseZone(name string) (*time.Location, error) {
	upper := strings.ToUpper(name)
	if parts := offsetSyntax.FindStringSubmatch(upper); parts != nil {
		offset, err := time.ParseDuration(fmt.Sprintf("%s%sh0%sm0%ss", parts[1], parts[2], parts[3], parts[4]))
		return nameFixedZone(time.FixedZone("", int(offset.Seconds()))), err
	}
	for _, spelling := range []string{name, upper, titleCase(name)} {
		if zone, err := time.LoadLocation(spelling); err == nil && name != "" {
			return zone, nil
		}
	}
	return nil, errors.New("an option is none of: fixed window, anchored window, sliding window, sliding log, token bucket, " +
		"burst N, lockout TIME, tolerance N, lease TIME, starting DATE, or a time zone that this system knows, such as Europe/Paris")
}

// titleCase spells a zone's name as nearly all are spelled: "America/New_York".
func titleCase(name string) string {
	previous := '/'
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' && strings.ContainsRune("/_-", previous) {
			r -= 'a' - 'A'
		}
		previous = r
		return r
	}, strings.ToLower(name))
}
