package policy

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// A condition is what a when field says.
type condition struct {
	holds func(*http.Request) bool // nil if the field is absent or wrong
	label string
	// key is set if it is about one key, which it says has this value, or any if that is "".
	// denied says that it does not.
	key, value string
	denied     bool
}

func (c condition) contradicts(other condition) bool {
	if c.denied {
		c, other = other, c
	}
	switch {
	case c.key == "" || other.key == "" || c.denied:
		return false
	case other.denied:
		return other.value == "" || other.value == c.value
	}
	return c.value != "" && other.value != "" && c.value != other.value
}

// A conditionReader reads the conditions of one field.
type conditionReader struct {
	*reader
	// routes are the layer's. ownOnly leaves out the forms that any caller could meet.
	routes  []string
	ownOnly bool
	depth   int
}

// maxDepth is how deep lists of conditions can be nested.
const maxDepth = 8

// read reads one condition, a list that must all hold, or a mapping with "all" or "any".
func (r conditionReader) read(v value) condition {
	switch {
	case !v.present() || !v.ok():
		return condition{}
	case v.node.Kind == yaml.SequenceNode:
		return r.list(v, true)
	case v.node.Kind != yaml.MappingNode:
		return r.single(v, v.text(), false)
	}
	m := v.mapping()
	all, some := m.field("all"), m.field("any")
	switch {
	case len(m.entries) != 1 || all.present() == some.present():
		v.failf(`write one condition such as "header:X-Plan = free", with no space after the colon, or a list under either "all:" or "any:"`)
		return condition{}
	case all.present():
		return r.list(all, true)
	}
	return r.list(some, false)
}

func (r conditionReader) list(v value, all bool) condition {
	var parts []func(*http.Request) bool
	var labels []string
	if r.depth++; r.depth > maxDepth {
		v.failf("conditions are nested more than %d deep", maxDepth)
		return condition{}
	}
	earlier := map[string]condition{}
	for _, item := range v.filled().items() {
		c := r.read(item)
		if all && c.contradicts(earlier[c.key]) {
			item.failf(`these must all hold, and this one cannot hold with an earlier one; for either, put the list under "any:"`)
		}
		if earlier[c.key] = c; item.node.Kind != yaml.ScalarNode {
			c.label = "(" + c.label + ")"
		}
		parts, labels = append(parts, c.holds), append(labels, c.label)
	}
	word := " or "
	if all {
		word = " and "
	}
	return condition{label: strings.Join(labels, word), holds: func(req *http.Request) bool {
		for _, holds := range parts {
			if holds(req) != all {
				return !all
			}
		}
		return all
	}}
}

var (
	prefixWord = regexp.MustCompile(`(?is)^(not|has)\s+(.*)$`)
	comparison = regexp.MustCompile(`(?s)^([^=!<>~]+?)\s*([=!<>~]+)\s*(.*)$`)
	// expression is what would be an operator or a list in another language, in a value without quotes.
	expression = regexp.MustCompile(`(?i)\s(?:and|or|&&|\|\|)\s|[,|]|^[\[(]`)
	// A value is shown on the limits page only if it is a plain word, under a name that suggests no secret.
	plainWord  = regexp.MustCompile(`^(?:[A-Za-z][a-z_-]{0,15}|v?\d{1,4}|/[a-z/_-]*)$`)
	secretName = regexp.MustCompile(`(?i)key|token|secret|auth|pass|cookie|basic|bearer|mail|session`)
)

// single reads a condition in one line. negated says that "not" came before it.
func (r conditionReader) single(v value, text string, negated bool) condition {
	if holds := r.Conditions[text]; holds != nil || text == "" {
		return condition{holds: holds, label: text}
	}
	if r.ownOnly {
		return condition{holds: lookUp(v, text, "condition", r.Conditions)}
	}
	switch prefixed, compared := prefixWord.FindStringSubmatch(text), comparison.FindStringSubmatch(text); {
	case prefixed != nil && strings.EqualFold(prefixed[1], "not") && !negated:
		return negate(r.single(v, prefixed[2], true))
	case prefixed != nil && strings.EqualFold(prefixed[1], "has"):
		k := r.keyOf(v, prefixed[2], "every request has an address")
		if negated && k.always() {
			v.failf("every request has this key, so the condition never holds")
		}
		return condition{holds: func(req *http.Request) bool { return k.find(req) != "" }, label: text, key: k.identity()}
	case compared != nil && compared[2] == "=":
		return r.equality(v, compared[1], compared[3], negated)
	case compared != nil && compared[2] == "!=":
		return negate(r.equality(v, compared[1], compared[3], !negated))
	case compared != nil:
		v.failf(`a value is compared with = or !=, as in "header:X-Plan = free"; quote one that starts with such a sign`)
		return condition{}
	}
	return condition{holds: lookUp(v, text, "condition", r.Conditions, "has KEY", "KEY = VALUE", "KEY != VALUE", "not CONDITION")}
}

func negate(c condition) condition {
	return condition{holds: func(req *http.Request) bool { return !c.holds(req) }, label: "not " + c.label, key: c.key, value: c.value, denied: !c.denied}
}

// equality reads "KEY = VALUE". spares says that a request with the value escapes the layer.
func (r conditionReader) equality(v value, name, text string, spares bool) condition {
	k := r.keyOf(v, name, `an address is not compared; name it under "overrides", or under "ips" in "exempt"`)
	if n := len(text); n >= 2 && text[0] == text[n-1] && (text[0] == '"' || text[0] == '\'') && !strings.Contains(text[1:n-1], text[:1]) {
		text = text[1 : n-1]
	} else if strings.HasPrefix(k.label, "JSON") && (text == "true" || text == "false" || text == "null") {
		v.failf(`a JSON field is read if it is a string or a whole number; for a string, put the value in quotes`)
	} else if expression.MatchString(text) {
		v.failf(`a condition has one value; put several conditions in a list under "all:" or "any:", or the value in quotes`)
	}
	if text == "" {
		v.failf(`the value is missing; for a request without the key, write "not has KEY"`)
	}

	c := condition{label: name + " = …"}
	if spares {
		r.hidden = append(r.hidden, " = "+text, " = …")
	} else if plainWord.MatchString(text) && !secretName.MatchString(name) {
		c.label = name + " = " + text
	}
	want := k.spell(v, text)
	if domain, ok := k.domainOf(want); ok {
		c.holds = func(req *http.Request) bool { return strings.HasSuffix(k.find(req), domain) }
		return c
	}
	c.holds, c.key, c.value = func(req *http.Request) bool { return k.find(req) == want }, k.identity(), want
	return c
}

// keyOf reads the key that a condition asks for.
func (r conditionReader) keyOf(v value, name, notAnAddress string) key {
	k := r.firstOf(v, name)
	if k.find == nil {
		v.failf("%s", notAnAddress)
	}
	for _, wildcard := range k.wildcards {
		if !slices.ContainsFunc(r.routes, func(pattern string) bool {
			return strings.Contains(pattern, "{"+wildcard+"}") || strings.Contains(pattern, "{"+wildcard+"...}")
		}) {
			v.failf(`none of the layer's routes has the wildcard %q, as in "/users/{id}"`, "{"+wildcard+"}")
		}
	}
	return k
}
