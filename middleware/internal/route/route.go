// Package route matches requests against [http.ServeMux] patterns without
// knowing which router will serve them.
//
// Routers read one request in different ways: its path escaped or decoded,
// cleaned or as sent, with or without a format such as ".json", and its method
// as sent or overridden. [Table.MatchAny] accepts any of those readings, so that no spelling
// gets around a limit. [Table.MatchEvery] demands all of them, so that no
// spelling borrows an exemption.
package route

import (
	"fmt"
	"net/http"
	"strings"
)

// A Table maps patterns to ids. The zero value is empty. Once the last Add has
// returned, it is safe for concurrent use.
type Table struct {
	anyHost     *node
	byHost      map[string]*node
	longestHost int
	depth       int // the most segments in a pattern
	words       int // the length of a Set that holds every id
}

// Add makes a pattern yield id, which is below [MaxIDs]. A pattern may have many
// ids and an id many patterns. The error for another router's syntax gives the
// spelling to use.
func (t *Table) Add(text string, id int) error {
	_, err := t.add(text, id)
	return err
}

func (t *Table) add(text string, id int) (pattern, error) {
	if id < 0 || id >= MaxIDs {
		return pattern{}, fmt.Errorf("%q: id %d is not between 0 and %d", text, id, MaxIDs-1)
	}
	p, err := parse(text)
	if err != nil {
		return pattern{}, fmt.Errorf("%.200q: %w", text, err)
	}
	if t.anyHost == nil {
		t.anyHost = new(node)
	}
	root := t.anyHost
	if p.host != "" {
		root = childOf(&t.byHost, p.host)
		t.longestHost = max(t.longestHost, len(p.host))
	}
	root.insert(p, id)
	t.depth = max(t.depth, len(p.segments))
	t.words = max(t.words, id/64+1)
	return p, nil
}

// Empty reports whether the table has no patterns.
func (t *Table) Empty() bool { return t.anyHost == nil }

// MatchAny adds each id with a pattern that matches any reading of r, with or
// without trailing slashes. into must have room for the table's ids.
func (t *Table) MatchAny(r *http.Request, into Set) {
	if t.Empty() {
		return
	}
	w := walk{method: r.Method, into: into, generously: true}
	t.matchAnyPath(r, &w)
	if w.passedOverMethod {
		if w.method = methodOverride(r); w.method != "" {
			t.matchAnyPath(r, &w)
		}
	}
}

func (t *Table) matchAnyPath(r *http.Request, w *walk) {
	host, _ := t.hostRoot(r)
	if w.method == http.MethodConnect && r.URL.Path != "" && !isRooted(r.URL.Path) {
		// The case of cutShort, seen from inside the StripPrefix.
		w.everything(t.anyHost)
		w.everything(host)
		return
	}
	if isPlain(r.URL) {
		w.generous(t.anyHost, r.URL.Path)
		w.generous(host, r.URL.Path)
		return
	}
	match := func(path string) {
		w.escaped = hasEscape(path) // even in a decoded path: chi sends "/a%2540b" to the handler of "/a%40b"
		w.trailingSlashes = len(path) - len(strings.TrimRight(path, "/"))
		w.generous(t.anyHost, path)
		w.generous(host, path)
	}
	for reading := range readings(r.URL, t.depth) {
		match(reading.path)
		// A router and each of its sub-routers can cut off one format.
		stem, found := cutFormat(reading.path)
		for cuts := 0; found && cuts <= t.depth; cuts++ {
			match(stem)
			stem, found = cutFormat(stem)
		}
	}
}

// MatchEvery adds each id that has a matching pattern under every reading of r.
// A trailing slash counts, as it does for [http.ServeMux]. into must have room
// for the table's ids.
func (t *Table) MatchEvery(r *http.Request, into Set) {
	if t.Empty() || !isRooted(r.URL.Path) || r.URL.RawPath != "" && !isRooted(r.URL.RawPath) {
		return
	}
	host, agreed := t.hostRoot(r)
	if !agreed {
		host = nil
	}

	var scratch [2][MaxIDs / 64]uint64
	every, one := Set(scratch[0][:t.words]), Set(scratch[1][:t.words])
	for i := range every {
		every[i] = ^uint64(0)
	}
	w := walk{method: r.Method, into: one}
	narrow := func() {
		for reading := range readings(r.URL, t.depth) {
			clear(one)
			w.escaped = reading.escaped
			w.strict(t.anyHost, reading.path)
			w.strict(host, reading.path)
			every.intersect(one)
		}
	}
	narrow()
	if w.matchedMethod {
		if w.method = methodOverride(r); w.method != "" {
			narrow()
		}
	}
	into.union(every)
}

// hostRoot returns the patterns for r's host, or nil, and whether all routers
// would take the request to be for that host.
func (t *Table) hostRoot(r *http.Request) (root *node, agreed bool) {
	if t.byHost == nil {
		return nil, false
	}
	written, port, hasPort := strings.Cut(r.Host, ":")
	host := strings.Trim(written, "[].")
	if len(host) > t.longestHost {
		return nil, false
	}
	host = strings.ToLower(host)
	// ServeMux keeps a malformed port, and any port of a CONNECT, in the host.
	keepsPort := hasPort && (r.Method == http.MethodConnect || strings.ContainsAny(port, ":[]"))
	return t.byHost[host], host == written && !keepsPort
}
