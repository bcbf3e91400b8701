package main

import (
	"fmt"
	"strings"
)

const (
	chartWidth = 640
	labelWidth = 90
	barsWidth  = 480
	rowHeight  = 18
)

// chart draws the one-core HTTP results, for callers near their rate, as bars on one scale.
func chart(works []work) string {
	var shown []work
	var longest float64
	for _, w := range works {
		if w.cores == "1" && strings.HasPrefix(w.name, "HTTP") && w.pace != "far" {
			shown, longest = append(shown, w), max(longest, w.timings[len(w.timings)-1].ns)
		}
	}

	var body strings.Builder
	y := 0
	for _, w := range shown {
		y += rowHeight + 8
		fmt.Fprintf(&body, `<text x="12" y="%d" font-weight="bold">%s (ns per request, lower is better)</text>`+"\n", y, w.title())
		for _, t := range w.timings {
			y += rowHeight
			color, width := "#b6bec8", t.ns/longest*barsWidth
			if t.library == us {
				color = "#0969da"
			}
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-8, y, t.library)
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="13" fill="%s"/>`, labelWidth, y-11, width, color)
			fmt.Fprintf(&body, `<text x="%.1f" y="%d">%.0f</text>`+"\n", labelWidth+width+6, y, t.ns)
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, chartWidth, y+rowHeight, &body)
}
