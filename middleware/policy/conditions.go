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
	// key and value are set for "KEY = VALUE".
	key, value string
}

// A conditionReader reads the conditions of one field.
type conditionReader struct {
	*reader
	// routes are the layer's. ownOnly leaves out the forms that any caller could meet.
	routes  []string
	ownOnly bool
}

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
	values := map[string]string{}
	for _, item := range v.filled().items() {
		c := r.read(item)
		if earlier, ok := values[c.key]; ok && all && c.key != "" && c.value != earlier {
			item.failf(`these must all hold, and one key cannot have two values; for either value, put the list under "any:"`)
		}
		if values[c.key] = c.value; item.node.Kind != yaml.ScalarNode {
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
	secretName = regexp.MustCompile(`(?i)key|token|secret|auth|pass|cookie|basic|user|mail|session`)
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
		if negated && (k.unnamed != "" || k.kind == wholePath) {
			v.failf("every request has this key, so the condition never holds")
		}
		return condition{holds: func(req *http.Request) bool { return k.find(req) != "" }, label: text}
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
	return condition{holds: func(req *http.Request) bool { return !c.holds(req) }, label: "not " + c.label}
}

// equality reads "KEY = VALUE". spares says that a request with the value escapes the layer.
func (r conditionReader) equality(v value, name, text string, spares bool) condition {
	k := r.keyOf(v, name, `an address is not compared; name it under "overrides", or under "ips" in "exempt"`)
	if n := len(text); n >= 2 && text[0] == text[n-1] && (text[0] == '"' || text[0] == '\'') && !strings.Contains(text[1:n-1], text[:1]) {
		text = text[1 : n-1]
	} else if expression.MatchString(text) {
		v.failf(`a condition has one value; put several conditions in a list under "all:" or "any:", or the value in quotes`)
	}
	if text == "" {
		v.failf(`the value is missing; for a request without the key, write "not has KEY"`)
	}

	// The limits page is public, so it shows no value that lets a caller through or names one.
	c := condition{label: name + " = " + text}
	if spares || k.kind == bearerToken || secretName.MatchString(name) {
		c.label = name + " = …"
	}
	want := k.spell(v, text)
	if domain, ok := k.domainOf(want); ok {
		c.holds = func(req *http.Request) bool { return strings.HasSuffix(k.find(req), domain) }
		return c
	}
	c.holds, c.key, c.value = func(req *http.Request) bool { return k.find(req) == want }, k.label, want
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
