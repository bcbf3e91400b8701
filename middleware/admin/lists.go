package admin

import (
	"cmp"
	"slices"
	"time"
)

// These are the most rows that a response has.
const (
	callerRows  = 10
	refusalRows = 50
	// refusalRowsOfCaller has room for every minute of the hour in five layers.
	refusalRowsOfCaller = 300
)

// lists are the rows about callers, from any number of layers.
type lists struct {
	MostRefused []refusedRow `json:"most_refused"`
	Nearest     []nearRow    `json:"nearest"`
	refusalList
}

type refusalList struct {
	Refusals []refusalRow `json:"refusals"`
	// Older is how many more rows there were than the response has room for.
	Older int `json:"older_refusals"`
	// Incomplete reports that a layer refused more than it could record.
	Incomplete bool `json:"refusals_incomplete"`

	// room is the most rows that Refusals may have.
	room int
}

// A listedCaller is a caller in a list. Its sighting is not exported, so neither a
// template nor the JSON encoder can reach the key in it.
type listedCaller struct {
	callerRow
	// Time is that of the last request that the row stands for.
	Time     time.Time `json:"time"`
	sighting sighting
}

type refusedRow struct {
	listedCaller
	Count     int64 `json:"count"`
	Estimated bool  `json:"estimated"`
	Shadow    bool  `json:"shadow"`
}

type nearRow struct {
	listedCaller
	Used     int `json:"used"`
	Capacity int `json:"capacity"`
	Percent  int `json:"percent"`
}

type refusalRow struct {
	listedCaller
	Cost      int     `json:"cost"`
	Limit     string  `json:"limit"`
	Wait      seconds `json:"wait_seconds"`
	Count     int     `json:"count"`
	Estimated bool    `json:"estimated"`
	Reason    string  `json:"reason,omitempty"`
	Shadow    bool    `json:"shadow"`
	Blocked   bool    `json:"blocked"`
	Degraded  bool    `json:"degraded"`
	// LimitUnknown reports that the caller's own limit could not be looked up.
	LimitUnknown bool `json:"limit_unknown"`
}

// add adds the rows of a layer whose callers are wanted.
func (ls *lists) add(l *layer, snap *snapshot, wanted func(*caller) bool) {
	listed := func(s sighting) listedCaller { return listedCaller{rowOf(l, s.caller), s.at.UTC(), s} }
	for _, c := range snap.refused {
		if wanted(c.last.caller) {
			ls.MostRefused = append(ls.MostRefused, refusedRow{listed(c.last.sighting), c.count, snap.estimated, c.last.shadow})
		}
	}
	for _, n := range snap.nearest {
		if wanted(n.caller) {
			ls.Nearest = append(ls.Nearest, nearRow{listed(n.sighting), n.used, n.capacity, n.level})
		}
	}
	for _, r := range snap.refusals {
		if wanted(r.caller) {
			ls.Refusals = append(ls.Refusals, refusalRow{
				listedCaller: listed(r.sighting), Cost: r.cost, Wait: seconds(r.wait), Count: r.count, Estimated: snap.estimated,
				Reason: r.reason, Shadow: r.shadow, Blocked: r.locked, Degraded: r.degraded, LimitUnknown: r.limitUnknown && r.reason == "",
			})
		}
	}
	ls.Incomplete = ls.Incomplete || snap.incomplete
	ls.trim() // so that a thousand layers' rows are never held at once
}

// trim puts the rows in order, and keeps the first.
func (ls *lists) trim() {
	ls.MostRefused = first(callerRows, ls.MostRefused, func(a, b refusedRow) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), b.Time.Compare(a.Time))
	})
	ls.Nearest = first(callerRows, ls.Nearest, func(a, b nearRow) int {
		return cmp.Or(cmp.Compare(b.Percent, a.Percent), b.Time.Compare(a.Time))
	})
	ls.Older += max(len(ls.Refusals)-ls.room, 0)
	ls.Refusals = first(ls.room, ls.Refusals, func(a, b refusalRow) int { return b.Time.Compare(a.Time) })
	for i := range ls.Refusals {
		if r := &ls.Refusals[i]; r.Limit == "" {
			r.Limit = inWords(r.sighting.limit)
		}
	}
}

// first never returns nil, so that an empty list is [] in JSON.
func first[Row any](n int, rows []Row, compare func(a, b Row) int) []Row {
	slices.SortStableFunc(rows, compare)
	return append([]Row{}, rows[:min(n, len(rows))]...)
}

func (ls *lists) isEmpty() bool { return len(ls.MostRefused)+len(ls.Nearest)+len(ls.Refusals) == 0 }

// remember keeps the rows' links working. It adds the refusals from the oldest on, so that
// a caller's newest replaces their others.
func (ls *lists) remember(links links) {
	keep := func(c *listedCaller) { links.shown.Add(linkKey{c.Layer, c.Route, c.ID}, c.sighting) }
	for i := range ls.Nearest {
		keep(&ls.Nearest[i].listedCaller)
	}
	for i := range slices.Backward(ls.Refusals) {
		keep(&ls.Refusals[i].listedCaller)
	}
	for i := range ls.MostRefused {
		keep(&ls.MostRefused[i].listedCaller)
	}
}
