package headers

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// maxMembers bounds the members read from a list, since each is looked up in
// another list.
const maxMembers = 64

// structuredField reads RateLimit: a list of named quotas from draft 8 on, and
// a dictionary of one quota's figures in draft 7.
func (p *parser) structuredField(found func(name string, c counts, reset string)) {
	lines := p.header[ietfQuota]
	if len(lines) == 0 || !wellFormed(lines) {
		return
	}
	policies := p.policies()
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
		left := cmp.Or(parameter(parameters, "r"), parameter(parameters, "a"))
		if left == "" {
			continue
		}
		if policy := policyNamed(policies, unquoted(item)); countsRequests(policy) && countsRequests(parameters) {
			found(unquoted(item), parseCounts(parameter(policy, "q"), left), cmp.Or(parameter(parameters, "t"), parameter(parameters, "w")))
		}
	}
	found("", parseCounts(limit, remaining), reset)
}

// appendPolicies adds the quotas that RateLimit-Policy lists and all lacks.
func (p *parser) appendPolicies(all []Quota) []Quota {
	for item, parameters := range members(p.policies()) {
		q := parseCounts(parameter(parameters, "q"), "").quota()
		q.Name = unquoted(item)
		if q.HasLimit && countsRequests(parameters) && !slices.ContainsFunc(all, func(other Quota) bool { return other.Name == q.Name }) {
			all = append(all, q)
		}
	}
	return all
}

// policies returns the lines of RateLimit-Policy, or none if it is malformed.
func (p *parser) policies() []string {
	if lines := p.header[ietfPolicy]; wellFormed(lines) {
		return lines
	}
	return nil
}

// policyNamed returns the parameters of a policy.
func policyNamed(policies []string, name string) string {
	for item, parameters := range members(policies) {
		if unquoted(item) == name {
			return parameters
		}
	}
	return ""
}

// countsRequests reports whether a policy's unit is one that a request spends
// whole. The drafts have spelt the default unit both ways.
func countsRequests(parameters string) bool {
	switch unquoted(parameter(parameters, "qu")) {
	case "", "request", "requests", "concurrent-requests":
		return true
	}
	return false
}

func unquoted(item string) string {
	return strings.TrimSuffix(strings.TrimPrefix(item, `"`), `"`)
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
