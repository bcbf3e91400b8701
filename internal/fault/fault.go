// Package fault collects the mistakes in a configuration, each under the path
// of its field, so that they can be reported together and traced to a file.
package fault

import (
	"errors"
	"fmt"
	"regexp"
)

// A Field is a mistake in one field.
type Field struct {
	// Path is the field as Go spells it, such as "Layers[2].Routes[0]".
	Path string
	// Layer is the name of the layer that the field belongs to, if any.
	Layer string
	Err   error
}

func (f *Field) Error() string {
	if f.Layer != "" {
		return fmt.Sprintf("%s (layer %.64q): %s", f.Path, f.Layer, Clip(f.Err.Error()))
	}
	return f.Path + ": " + Clip(f.Err.Error())
}

var longQuote = regexp.MustCompile(`"((?:[^"\\]|\\.){0,80})((?:[^"\\]|\\.)*)"`)

// Clip shortens the long texts that a message quotes, so that none echoes more than a line.
func Clip(message string) string {
	return longQuote.ReplaceAllStringFunc(message, func(quote string) string {
		if parts := longQuote.FindStringSubmatch(quote); parts[2] != "" {
			return `"` + parts[1] + `…"`
		}
		return quote
	})
}

func (f *Field) Unwrap() error { return f.Err }

// A List is the mistakes found so far. The zero value is empty.
type List []*Field

// Add records err, unless it is nil, under path. Joined errors are recorded one
// by one, and those that are a *Field as fields within path.
func (l *List) Add(path string, err error) {
	switch err := err.(type) { //nolint:errorlint // this walks the tree itself
	case nil:
	case interface{ Unwrap() []error }:
		for _, each := range err.Unwrap() {
			l.Add(path, each)
		}
	case *Field:
		nested := *err
		if path != "" {
			nested.Path = path + "." + nested.Path
		}
		*l = append(*l, &nested)
	default:
		*l = append(*l, &Field{Path: path, Err: err})
	}
}

// Addf records a formatted message under path.
func (l *List) Addf(path, format string, args ...any) {
	l.Add(path, fmt.Errorf(format, args...))
}

// Err joins the mistakes, one to a line. It is nil if there are none.
func (l List) Err() error {
	errs := make([]error, len(l))
	for i, f := range l {
		errs[i] = f
	}
	return errors.Join(errs...)
}

// Index returns the path of one element of a list.
func Index(path string, i int) string {
	return fmt.Sprintf("%s[%d]", path, i)
}
