package admin

// A chart's SVG is chartHeight high, and has barPitch for each minute. page.html repeats these.
const (
	chartHeight = 48
	barPitch    = 5
)

// A chart is a layer's last hour, as a stacked bar for each minute in which it decided anything.
type chart struct {
	Peak uint64
	Bars []bar
}

type bar struct {
	minute
	X      int
	Pieces []piece
}

type piece struct {
	Class     string
	Y, Height int
}

// Chart lays out the layer's minutes.
func (v layerView) Chart() (c chart) {
	for _, m := range v.Minutes {
		c.Peak = max(c.Peak, m.Total())
	}
	classes := [outcomes]string{"allowed", "refused", "would"}
	for i, m := range v.Minutes {
		b, top := bar{minute: m, X: i * barPitch}, chartHeight
		for outcome, count := range [outcomes]uint64{m.Allowed, m.Refused, m.WouldRefuse} {
			if count > 0 {
				// Each piece gets some height for being there, so that one refusal in a million still shows.
				const least = 2
				height := least + int(count*(chartHeight-least*outcomes)/c.Peak)
				top -= height
				b.Pieces = append(b.Pieces, piece{classes[outcome], top, height})
			}
		}
		if len(b.Pieces) > 0 {
			c.Bars = append(c.Bars, b)
		}
	}
	return c
}
