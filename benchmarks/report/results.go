package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const us = "ratelayer"

// A work is one benchmark on some number of cores.
type work struct {
	name, cores string
	pace        string   // how near the callers are to their rate, if the benchmark has a choice
	timings     []timing // the fastest first
}

type timing struct {
	library string
	ns      float64
}

var resultLine = regexp.MustCompile(`(?m)^Benchmark(\w+)/(?:(near|far)/)?(\S+?)(?:-(\d+))?\s+\d+\s+([\d.]+) ns/op`)

func parse(output string) []work {
	type id struct{ name, pace, cores string }
	var order []id
	samples := map[id]map[string][]float64{}
	for _, match := range resultLine.FindAllStringSubmatch(output, -1) {
		id := id{match[1], match[2], cmp.Or(match[4], "1")}
		if samples[id] == nil {
			order, samples[id] = append(order, id), map[string][]float64{}
		}
		ns, _ := strconv.ParseFloat(match[5], 64) // the pattern admits only a number
		samples[id][match[3]] = append(samples[id][match[3]], ns)
	}
	slices.SortStableFunc(order, func(a, b id) int { return cmp.Compare(a.cores, b.cores) })

	var works []work
	for _, id := range order {
		medians := map[string]float64{}
		for library, times := range samples[id] {
			if strings.HasPrefix(library, us) {
				library = us
			}
			slices.Sort(times)
			medians[library] = max(medians[library], times[len(times)/2])
		}
		w := work{name: id.name, pace: id.pace, cores: id.cores}
		for library, ns := range medians {
			w.timings = append(w.timings, timing{library, ns})
		}
		slices.SortFunc(w.timings, func(a, b timing) int { return cmp.Compare(a.ns, b.ns) })
		works = append(works, w)
	}
	return works
}

func (w work) title() string {
	return cmp.Or(map[string]string{
		"HTTPOneLayer":     "HTTP, 1 layer",
		"HTTPThreeLayers":  "HTTP, 3 layers",
		"HTTPRefused":      "HTTP, refused",
		"AllowOneKey":      "Allow, one key",
		"Allow10000Keys":   "Allow, 10,000 keys",
		"AllowMillionKeys": "Allow, 1,000,000 keys",
	}[w.name], w.name) + map[string]string{"near": ", near the rate", "far": ", far under it"}[w.pace]
}

func table(works []work) string {
	var text strings.Builder
	text.WriteString("| Work | Cores | ratelayer | Fastest peer | Ratio | Other peers |\n|---|---|---|---|---|---|\n")
	for _, w := range works {
		var ours, best float64
		var peers []string
		for _, t := range w.timings {
			if t.library == us {
				ours = t.ns
			} else {
				best, peers = cmp.Or(best, t.ns), append(peers, fmt.Sprintf("%s %.0f", t.library, t.ns))
			}
		}
		if ours > 0 && best > 0 {
			fmt.Fprintf(&text, "| %s | %s | %.0f | %s | %.2f× | %s |\n", w.title(), w.cores, ours, peers[0], best/ours, strings.Join(peers[1:], ", "))
		}
	}
	return text.String()
}
