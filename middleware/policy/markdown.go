package policy

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/ratelayer/ratelayer/middleware"
)

// labels are what the file says of a layer and its functions cannot tell. Key,
// scope and statuses are Markdown, and the rest is the file's own text.
type labels struct {
	key, scope, statuses    string
	description, when, cost string
}

// Markdown returns the limits as a table for an API's documentation, in the
// dialect of GitHub. It names no caller, scope or address from the file.
func (p *Policy) Markdown() string {
	var page strings.Builder
	page.WriteString("| Layer | Limit | Counted per | Applies to | Notes |\n|---|---|---|---|---|\n")
	// Every period is followed by its algorithm, in parentheses.
	periods := strings.NewReplacer(" per 1s (", " per second (", " per 1m (", " per minute (", " per 1h (", " per hour (")
	for i := range p.config.Layers {
		l, labels := &p.config.Layers[i], &p.labels[i]
		fmt.Fprintf(&page, "| %s | %s | %s | %s | %s |\n",
			escape(l.Name), escape(periods.Replace(l.Limit.String())), labels.countedPer(l), labels.appliesTo(l), labels.notes(l))
	}
	if routes := p.config.Exempt.Routes; len(routes) > 0 {
		fmt.Fprintf(&page, "\nNo limit applies to %s.\n", codeList(routes))
	}
	return page.String()
}

func (b *labels) countedPer(l *middleware.Layer) string {
	text := cmp.Or(b.key, "IP address")
	if l.PerIP {
		text += " and IP address"
	}
	if l.IPv4Prefix != 0 {
		text += fmt.Sprintf(", by /%d in IPv4", l.IPv4Prefix)
	}
	if l.IPv6Prefix != 0 {
		text += fmt.Sprintf(", by /%d in IPv6", l.IPv6Prefix)
	}
	if b.scope != "" {
		text += " within " + b.scope
	}
	if l.PerRoute {
		text += ", on each route apart"
	}
	return text
}

func (b *labels) appliesTo(l *middleware.Layer) string {
	text := cmp.Or(codeList(l.Routes), "all routes")
	if len(l.Methods) > 0 {
		text = codeList(l.Methods) + " on " + text
	}
	if spared := slices.Concat(l.ExceptMethods, l.Except); len(spared) > 0 {
		text += " except " + codeList(spared)
	}
	if b.when != "" {
		text += ", when " + code(b.when)
	}
	return text
}

func (b *labels) notes(l *middleware.Layer) string {
	var notes []string
	for _, note := range []struct {
		applies bool
		text    string
	}{
		{b.description != "", escape(b.description)},
		{l.Shadow, "Not enforced."},
		{l.RequireKey, "The key is required."},
		{l.LimitFor != nil, "A caller can have a limit of their own" + bounds(l) + "."},
		{b.cost != "", "A request costs " + code(b.cost) + "."},
		{l.Settles, "The final cost depends on the response."},
		{b.statuses != "", "Only responses with status " + b.statuses + " count."},
		{l.MaxDelay > 0, "A request over the limit can be delayed by up to " + l.MaxDelay.String() + "."},
		{l.ChargeRefused, "Refused requests count too."},
	} {
		if note.applies {
			notes = append(notes, note.text)
		}
	}
	return strings.Join(notes, " ")
}

func bounds(l *middleware.Layer) (text string) {
	if l.MinCount > 0 {
		text = fmt.Sprintf(", at least %d", l.MinCount)
	}
	if l.MaxCount > 0 {
		text += fmt.Sprintf(", at most %d", l.MaxCount)
	}
	return text
}

// markup is what has a meaning inside a line of Markdown, MDX or a site
// generator's template, and what starts an automatic link or an emoji.
var markup = regexp.MustCompile("[\\\\`*_~\\[\\]<>&|{}$@#:]|(?i:www\\.)")

func escape(text string) string {
	return markup.ReplaceAllStringFunc(oneLine(text), func(found string) string {
		return found[:len(found)-1] + `\` + found[len(found)-1:]
	})
}

// code sets text as code, unless it holds something that could end the span or
// the table's cell, or that a template would expand even there.
func code(text string) string {
	if text = oneLine(text); text == "" || strings.ContainsAny(text, "`|\\<") || strings.Contains(text, "{{") || strings.Contains(text, "{%") {
		return escape(text)
	}
	return "`" + text + "`"
}

func codeList(texts []string) string {
	spans := make([]string, len(texts))
	for i, text := range texts {
		spans[i] = code(text)
	}
	return strings.Join(spans, ", ")
}

func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || unicode.In(r, unicode.Cc, unicode.Bidi_Control)
	}), " ")
}
