package policy

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/ratelayer/ratelayer/internal/amount"
	"github.com/ratelayer/ratelayer/internal/fault"
	"github.com/ratelayer/ratelayer/limiter"
)

// A value is one place in the file. Its methods read it as the type that the
// field wants, whatever YAML would make of it, so "60" is a number and 007 can be
// a key. On a mistake they report it and return a zero, and reading goes on.
type value struct {
	report *report
	node   *yaml.Node // nil if the field is absent
	path   string
	line   int
	// private marks the overrides, whose text no message may quote.
	private bool
}

func (v value) present() bool { return v.node != nil }

// ok reports that no mistake has been found in v itself, and that reading goes on.
func (v value) ok() bool { return !v.report.full() && !v.report.failed[fold(v.path)] }

// failf reports that v is unusable, unless that is known.
func (v value) failf(format string, args ...any) {
	if v.ok() {
		v.report.failed[fold(v.path)] = true
		v.note(fmt.Errorf(format, args...))
	}
}

func (v value) note(err error) {
	v.report.mistakes = append(v.report.mistakes, &Error{File: v.report.file, Line: v.line, Field: v.path, Err: err})
}

func (v value) child(path string, node *yaml.Node, line int) value {
	v.path, v.node, v.line = path, dealias(node), line
	if !v.private { // the middleware finds no fault with those
		v.report.places[fold(path)] = v
	}
	if tag := v.node.Tag; !strings.HasPrefix(tag, "!!") || tag == "!!binary" { // "! admin" is not to be read as "admin"
		v.failf("YAML tags are not read; put text that starts with ! in quotes")
	}
	return v
}

// text is "" only if v is absent or wrong.
func (v value) text() string {
	switch {
	case !v.present() || !v.ok():
	case v.node.Kind != yaml.ScalarNode:
		v.failf("want a single value, not a list or a mapping")
	case isBlank(v.node):
		v.failf("the value is missing")
	default:
		return strings.TrimSpace(v.node.Value)
	}
	return ""
}

// prose is text that may be blank.
func (v value) prose() string {
	if v.present() && isBlank(v.node) {
		return ""
	}
	return v.text()
}

func isBlank(node *yaml.Node) bool {
	return isNull(node) || node.Kind == yaml.ScalarNode && strings.TrimSpace(node.Value) == ""
}

// convert reads v's text with parse. want completes "… is not".
func convert[T any](v value, want string, parse func(string) (T, error)) (result T) {
	if text := v.text(); text != "" {
		parsed, err := parse(text)
		if err == nil {
			return parsed
		}
		v.failf("%.64q is not %s", text, want)
	}
	return result
}

// amountOf is convert for the functions of package amount, whose errors say what is wrong.
func amountOf[T any](v value, parse func(string) (T, error)) (result T) {
	if text := v.text(); text != "" {
		var err error
		if result, err = parse(text); err != nil {
			v.failf("%.64q %v", text, err)
		}
	}
	return result
}

func (v value) number() int {
	return amountOf(v, func(text string) (int, error) { return amount.Count(text, min(limiter.MaxWindowCount, math.MaxInt)) })
}

func (v value) duration() time.Duration { return amountOf(v, amount.Duration) }

// prefix reads the length of a network's prefix, as 24 or /24.
func (v value) prefix(least int) int {
	return amountOf(v, func(text string) (int, error) {
		bits, err := amount.Count(strings.TrimPrefix(text, "/"), math.MaxInt)
		if err != nil || bits < least {
			return 0, errors.New("is not the length of a prefix, such as 24 or 48")
		}
		return bits, nil
	})
}

// instant reads a time, which is in UTC unless it has an offset.
func (v value) instant() time.Time {
	text := strings.Replace(strings.ToUpper(v.text()), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05 Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t
		}
	}
	if text != "" {
		v.failf(`it is not a time such as "2027-03-01" or "2027-03-01T09:30:00+01:00"`)
	}
	return time.Time{}
}

func (v value) flag() bool {
	return convert(v, "true or false", func(text string) (bool, error) {
		switch text = strings.ToLower(text); text {
		case "yes", "y", "on":
			return true, nil
		case "no", "n", "off":
			return false, nil
		}
		return strconv.ParseBool(text)
	})
}

func choice[T any](v value, choices map[string]T) T {
	return convert(v, "one of: "+listNames(choices), func(text string) (none T, _ error) {
		for name, chosen := range choices {
			if fold(name) == fold(text) {
				return chosen, nil
			}
		}
		return none, strconv.ErrSyntax
	})
}

func listNames[T any](named map[string]T, more ...string) string {
	return strings.Join(append(slices.Sorted(maps.Keys(named)), more...), ", ")
}

// items returns the elements of a list. Anything else is a list of one.
func (v value) items() []value {
	if !v.present() || !v.ok() || isNull(v.node) {
		return nil
	}
	if v.node.Kind != yaml.SequenceNode {
		return []value{v.single(",")}
	}
	if v.report.items+len(v.node.Content) > maxItems {
		v.failf("the file's lists have more than %d items in all", maxItems)
		return nil
	}
	v.report.items += len(v.node.Content)
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = v.child(fault.Index(v.path, i), node, node.Line)
	}
	return items
}

// single is v, where one of separators outside quotes would show a list that has
// lost its brackets or dashes.
func (v value) single(separators string) value {
	const quoted = yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle
	if v.node.Style&quoted == 0 && strings.ContainsAny(strings.TrimSpace(v.node.Value), separators) {
		v.failf("this reads as one value; if it is one, put it in quotes, and otherwise write a list as [a, b]")
	}
	return v
}

// filled is v, for a list that would mean "all" if it were empty.
func (v value) filled() value {
	if v.present() && (isNull(v.node) || v.node.Kind == yaml.SequenceNode && len(v.node.Content) == 0) {
		v.failf("the list is empty; fill it or remove it")
	}
	return v
}

func (v value) texts() (texts []string) {
	for _, item := range v.items() {
		texts = append(texts, item.text())
	}
	return texts
}

// A mapping is a value with fields. Whoever reads one asks for each field that
// it knows, and then calls done.
type mapping struct {
	value
	entries []entry
	known   []string
}

type entry struct {
	name         string // folded
	key, value   *yaml.Node
	merged, read bool
}

func (v value) mapping() *mapping {
	m := &mapping{value: v}
	if v.present() && v.ok() && !isNull(v.node) {
		m.add(v.node, false)
	}
	return m
}

// add puts a mapping's own entries before those that it merges with "<<".
func (m *mapping) add(node *yaml.Node, merged bool) {
	if node.Kind != yaml.MappingNode {
		m.failf(`want fields, each written as "name: value"`)
		return
	}
	var sources []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		switch key, source := dealias(pair[0]), dealias(pair[1]); {
		case key.ShortTag() != "!!merge":
			m.entries = append(m.entries, entry{name: fold(key.Value), key: key, value: pair[1], merged: merged})
		case source.Kind == yaml.SequenceNode:
			sources = append(sources, source.Content...)
		default:
			sources = append(sources, source)
		}
	}
	for _, source := range sources {
		m.add(dealias(source), true)
	}
}

func (m *mapping) field(name string) value {
	m.known = append(m.known, name)
	folded := fold(name)
	m.report.names[folded] = name
	v := m.value
	v.node, v.path = nil, strings.TrimPrefix(m.path+"."+name, ".")
	for i := range m.entries {
		e := &m.entries[i]
		if e.name != folded {
			continue
		}
		e.read = true
		if !v.present() {
			v = m.child(v.path, e.value, e.key.Line)
		} else if !e.merged && !m.report.full() {
			again := v
			again.line = e.key.Line
			again.note(fmt.Errorf("it is set on line %d already", v.line))
		}
	}
	return v
}

func (m *mapping) required(name string) value {
	v := m.field(name)
	if !v.present() && m.ok() {
		v.failf("it is required")
	}
	return v
}

// done reports the fields that nobody asked for.
func (m *mapping) done() {
	for _, e := range m.entries {
		if m.report.full() {
			return
		}
		if e.read || m.path == "" && strings.HasPrefix(e.key.Value, "x-") {
			continue
		}
		at := m.value
		at.line = e.key.Line
		at.note(fmt.Errorf("unknown field%s; the fields here are %s", m.quote(e.key.Value), strings.Join(m.known, ", ")))
	}
}
