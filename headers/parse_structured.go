package headers

import (
	"cmp"
	"iter"
	"strings"
)

// maxMembers bounds the members read from a list, since each is looked up in
// another list.
const maxMembers = 64

// structuredField reads RateLimit: a list of named quotas from draft 8 on, and
// a dictionary of one quota's figures in draft 7.
func (p *parser) structuredField(lines []string) {
	var limit, remaining, reset string
	for item, parameters := range members(lines) {
		switch key, value, _ := strings.Cut(item, "="); key {
		case "limit":
			limit = value
		case "remaining":
			remaining = value
		case "reset":
			reset = value
		}
		// Draft 12 renames r to a, and t to w.
		if left := cmp.Or(parameter(parameters, "r"), parameter(parameters, "a")); left != "" {
			p.consider(p.policyQuota(item), left, cmp.Or(parameter(parameters, "t"), parameter(parameters, "w")))
		}
	}
	p.consider(limit, remaining, reset)
}

func (p *parser) policyQuota(name string) string {
	for item, parameters := range members(p.header[ietfPolicy]) {
		if item == name {
			return parameter(parameters, "q")
		}
	}
	return ""
}

// members yields the item and the parameters of each member of an RFC 9651
// list, which may be spread over several lines.
func members(lines []string) iter.Seq2[string, string] {
	return func(yield func(item, parameters string) bool) {
		count := 0
		for _, rest := range lines {
			for ; rest != "" && count < maxMembers; count++ {
				var member string
				member, rest = cutUnquoted(rest, ',')
				if !yield(cutUnquoted(member, ';')) {
					return
				}
			}
		}
	}
}

// parameter returns the value of key. As in RFC 9651, the last one counts.
func parameter(parameters, key string) (value string) {
	for parameters != "" {
		var pair string
		pair, parameters = cutUnquoted(parameters, ';')
		if k, v, _ := strings.Cut(pair, "="); k == key {
			value = v
		}
	}
	return value
}

// cutUnquoted cuts text at the first separator outside a quoted string, and
// trims the part before it.
func cutUnquoted(text string, separator byte) (before, after string) {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && quoted:
			i++
		case c == separator && !quoted:
			return strings.TrimSpace(text[:i]), text[i+1:]
		}
	}
	return strings.TrimSpace(text), ""
}
