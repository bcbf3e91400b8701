package redisstore

import (
	"slices"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// A call is one run of the script, for parts whose keys may go together.
type call struct {
	parts []*remote.Part
	keys  []string
	// places has the position in keys of each step's key, and marks those that are no counters.
	places, marks []int
	rules         []rule
	steps         []byte
	settles       bool

	cmd scriptCmd

	positions    map[string]int // of keys, once they are too many to search
	input, value []byte
	found        []string
	states       []limiter.State
}

// searchable is the most keys that are quicker to search than to look up.
const searchable = 8

// reset readies the call for other parts, and keeps its memory.
func (c *call) reset() {
	clear(c.parts)
	clear(c.positions)
	*c = call{
		parts: c.parts[:0], keys: c.keys[:0], places: c.places[:0], marks: c.marks[:0], rules: c.rules[:0], steps: c.steps[:0],
		positions: c.positions, input: c.input, value: c.value, found: c.found, states: c.states,
	}
}

func (c *call) add(p *remote.Part) {
	c.parts, c.settles = append(c.parts, p), c.settles || p.Op == remote.Settle
	if p.Mark != "" {
		guarded := 0
		if p.Op == remote.Settle {
			guarded = len(p.Items)
		}
		key := c.keyPosition(p.Mark)
		c.places, c.marks, c.steps = append(c.places, key), append(c.marks, key), appendMark(c.steps, key, guarded)
	}
	for i := range p.Items {
		it, s := &p.Items[i], [...]step{remote.Decide: stepCheck, remote.Settle: stepSettle, remote.Reset: stepReset}[p.Op]
		if s == stepCheck && i == len(p.Items)-1 {
			s = stepLastCheck
		}
		key := c.keyPosition(it.Name)
		c.places = append(c.places, key)
		c.steps = appendStep(c.steps, s, key, c.rulePosition(rule{it.Check.Limit, it.Check.Mode}), &it.Check, &it.Result.Receipt)
	}
}

func (c *call) keyPosition(key string) int {
	if len(c.keys) <= searchable {
		if i := slices.Index(c.keys, key); i >= 0 {
			return i
		}
	} else if i, ok := c.positions[key]; ok {
		return i
	}
	if c.keys = append(c.keys, key); len(c.keys) > searchable {
		if c.positions == nil {
			c.positions = make(map[string]int)
		}
		for i := len(c.positions); i < len(c.keys); i++ {
			c.positions[c.keys[i]] = i
		}
	}
	return len(c.keys) - 1
}

func (c *call) rulePosition(r rule) int {
	if i := slices.Index(c.rules, r); i >= 0 {
		return i
	}
	c.rules = append(c.rules, r)
	return len(c.rules) - 1
}

func (c *call) encode(h header) []byte {
	h.settles = c.settles
	c.input = append(appendHeader(c.input[:0], h, c.rules), c.steps...)
	return c.input
}

// load takes in the values that the script found.
func (c *call) load(values []string) error {
	if len(values) != len(c.keys) {
		return errBadReply
	}
	c.states = slices.Grow(c.states[:0], len(c.keys))[:len(c.keys)]
	for i := range c.states {
		if c.value = append(c.value[:0], values[i]...); c.states[i].UnmarshalBinary(c.value) != nil && !slices.Contains(c.marks, i) {
			return errBadReply
		}
	}
	return nil
}

// replay does in Go what the script did in Redis, from the same states and at the same
// time, and so comes by the results. It hands each part over as soon as it has them.
func (c *call) replay(now int64) {
	places := c.places
	for _, p := range c.parts {
		repeat := false
		if p.Mark != "" {
			repeat, c.found[places[0]] = c.found[places[0]] != "", "set"
			places = places[1:]
		}
		blocked := false
		for i := range p.Items {
			it := &p.Items[i]
			it.State = &c.states[places[i]]
			blocked = blocked || p.Op == remote.Decide && len(p.Items) > 1 && it.State.Blocks(&it.Check, now)
		}
		places = places[len(p.Items):]

		for i := range p.Items {
			switch it := &p.Items[i]; {
			case p.Op == remote.Decide:
				it.State.Decide(&it.Check, now, blocked, &it.Result)
			case p.Op == remote.Reset:
				*it.State, it.Result.Receipt.At = limiter.State{}, now
			case repeat:
				it.State.Decide(&limiter.Check{Limit: it.Check.Limit, Mode: limiter.Peek}, now, false, &it.Result)
			default:
				it.State.Settle(&it.Check, now, &it.Result)
			}
		}
		p.Receiver.Receive(nil)
	}
}
