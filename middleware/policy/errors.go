package policy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ratelayer/ratelayer/internal/fault"
)

// These keep a file that is all mistakes quick to refuse. Reading stops at the
// first mistake past maxReported, and maxItems bounds those that only the
// middleware can find.
const (
	maxReported = 100
	maxItems    = 100_000 // in all of a file's lists
)

// An Error is one mistake in a policy file. It quotes nothing from overrides.
type Error struct {
	File string
	// Line counts from 1. It is 0 if the mistake is in the file as a whole.
	Line int
	// Field is a path such as "layers[2].routes[0]", or empty.
	Field string
	Err   error
}

// Error returns "file:line: field: cause".
func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place = fmt.Sprintf("%s:%d", place, e.Line)
	}
	if e.Field != "" {
		place += ": " + e.Field
	}
	return place + ": " + fault.Clip(e.Err.Error())
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// A report gathers one file's mistakes. Its maps are keyed by folded paths and
// names, which are the same for a field of the file and of middleware.Config.
type report struct {
	file         string
	mistakes     []*Error
	items        int
	sawOverrides bool
	places       map[string]value
	failed       map[string]bool
	names        map[string]string
}

func newReport(file string) *report {
	return &report{file: file, places: map[string]value{}, failed: map[string]bool{}, names: map[string]string{}}
}

func (r *report) full() bool { return len(r.mistakes) > maxReported }

// fold drops the differences between ClientIP, client_ip and client-ip.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// addConfigFaults puts the middleware's findings on their lines, except where
// they only follow from a mistake that is reported already.
func (r *report) addConfigFaults(err error) {
	var faults fault.List
	faults.Add("", cmp.Or(errors.Unwrap(err), err))
	for _, f := range faults {
		if r.full() {
			return
		}
		var nearest value
		follows := false
		for path := fold(f.Path); !follows; path = path[:max(strings.LastIndexAny(path, ".["), 0)] {
			follows = r.failed[path]
			if nearest.node == nil {
				nearest = r.places[path]
			}
			if path == "" {
				break
			}
		}
		if !follows {
			nearest.note(respelled{f.Err, r.names})
		}
	}
}

var quotedOrGoName = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b[A-Z][a-z]\w+`)

// respelled is an error that writes the fields which it names as the file does.
type respelled struct {
	error
	names map[string]string
}

func (e respelled) Error() string {
	return quotedOrGoName.ReplaceAllStringFunc(e.error.Error(), func(word string) string {
		return cmp.Or(e.names[fold(word)], word)
	})
}

func (r *report) err() error {
	slices.SortStableFunc(r.mistakes, func(a, b *Error) int { return a.Line - b.Line })
	var errs []error
	for i, mistake := range r.mistakes {
		if i == maxReported {
			errs = append(errs, &Error{File: r.file, Err: errors.New("there are more mistakes")})
			break
		}
		errs = append(errs, mistake)
	}
	return errors.Join(errs...)
}
