// Package amount is the one grammar for the numbers and the lengths of time that people
// write, in a limit or in a policy file. No error quotes the text, which may be a secret
// in the wrong place. Each completes a sentence that starts with "the count" or the like.
package amount

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strings"
	"time"
)

// The errors that a caller may have better advice for.
var (
	ErrNotWhole  = errors.New("is not a whole number")
	ErrAmbiguous = errors.New("is ambiguous")
)

var errNotATime = errors.New(`is not a time with a unit, such as "10s" or "1h30m"; the units are ms, s, min, h, day and week`)

// maxText is far beyond any amount, and keeps the arithmetic quick.
const maxText = 256

var (
	plainCount = regexp.MustCompile(`^\+?(\d+|\d{1,3}(?:[_' ]\d{3})+|\d{1,3}(?:,\d{3}){2,}|\d{1,3}(?:\.\d{3}){2,})(?:\.0)?$`)
	// A small m is no million, since "1m" is a minute everywhere else.
	shortCount = regexp.MustCompile(`^(\d+(?:\.\d{1,2})?) ?(k|K|M|(?i:thousand|million|billion))$`)
	// In some countries this is a fraction, and in others thousands.
	eitherWay = regexp.MustCompile(`^([1-9]\d{0,2})[.,](\d{3})$`)
	term      = regexp.MustCompile(`^\+? *(\d+(?:[.,]\d*)?|\.\d+) *([a-zµμ]+) *`)
)

// Count reads a whole number that is not negative, and at most most: "1200", "1_200",
// "1,200,000" or "1.2k".
func Count(text string, most int) (int, error) {
	n := new(big.Rat)
	if len(text) > maxText {
		return 0, ErrNotWhole
	} else if parts := plainCount.FindStringSubmatch(text); parts != nil {
		n.SetString(strings.NewReplacer("_", "", "'", "", " ", "", ",", "", ".", "").Replace(parts[1]) + ".0")
	} else if parts := shortCount.FindStringSubmatch(text); parts != nil {
		n.SetString(parts[1] + map[byte]string{'k': "e3", 't': "e3", 'm': "e6", 'b': "e9"}[parts[2][0]|' '])
	} else if parts := eitherWay.FindStringSubmatch(text); parts != nil {
		return 0, fmt.Errorf("%w: write %s%s if it is that many", ErrAmbiguous, parts[1], parts[2])
	} else {
		return 0, ErrNotWhole
	}
	if n.Cmp(big.NewRat(int64(most), 1)) > 0 {
		return 0, fmt.Errorf("is above %d", most)
	}
	return int(n.Num().Int64()), nil
}

// Duration reads a time that is not negative, in any letter case: "500ms", "10 seconds",
// "1min" or "1h30m". One that is too long for the type is the longest that it holds.
func Duration(text string) (time.Duration, error) {
	if text == "0" {
		return 0, nil
	}
	if text == "" || len(text) > maxText {
		return 0, errNotATime
	}
	sum := new(big.Rat)
	for rest := strings.ToLower(text); rest != ""; {
		parts := term.FindStringSubmatch(rest)
		if parts == nil || unitNamed(parts[2]) == 0 {
			return 0, errNotATime
		}
		// A time is printed without final zeros, so "1.234s" is a fraction and "3.600s" may not be.
		number := parts[1]
		if halves := eitherWay.FindStringSubmatch(number); halves != nil && (strings.HasSuffix(number, "0") || strings.Contains(number, ",")) {
			fraction := strings.TrimSuffix(halves[1]+"."+strings.TrimRight(halves[2], "0"), ".")
			return 0, fmt.Errorf("%w: write %s if it is that many, or %s for the fraction", ErrAmbiguous, halves[1]+halves[2]+parts[2], fraction+parts[2])
		}
		if _, decimals, _ := strings.Cut(number, "."); len(decimals) > 6 {
			return 0, errors.New("has more than six decimals")
		}
		n, ok := new(big.Rat).SetString(number + "e0")
		if !ok {
			return 0, errNotATime
		}
		sum.Add(sum, n.Mul(n, big.NewRat(int64(unitNamed(parts[2])), 1)))
		rest = rest[len(parts[0]):]
	}
	if nanos := new(big.Int).Quo(sum.Num(), sum.Denom()); nanos.IsInt64() {
		return time.Duration(nanos.Int64()), nil
	}
	return math.MaxInt64, nil
}

func unitNamed(name string) time.Duration {
	switch name {
	case "ns":
		return time.Nanosecond
	case "us", "µs", "μs":
		return time.Microsecond
	case "ms", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	case "w", "week", "weeks":
		return 7 * 24 * time.Hour
	}
	return 0
}
