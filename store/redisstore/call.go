package redisstore

import (
	"slices"

	"github.com/ratelayer/ratelayer/limiter"
)

// A call is one run of the script, for parts whose keys may go together.
type call struct {
	parts   []*part
	keys    []string
	rules   []rule
	steps   []byte
	settles bool

	// What the next attempt needs, and what the last one got.
	withText bool
	skew     int64
	cmd      scriptCmd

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
		parts: c.parts[:0], keys: c.keys[:0], rules: c.rules[:0], steps: c.steps[:0],
		positions: c.positions, input: c.input, value: c.value, found: c.found, states: c.states,
	}
}

func (c *call) add(p *part) {
	c.parts, c.settles = append(c.parts, p), c.settles || p.step == stepSettle
	for i := range p.items {
		it, s := &p.items[i], p.step
		if s == stepCheck && i == len(p.items)-1 {
			s = stepLastCheck
		}
		it.position = c.keyPosition(it.key)
		c.steps = appendStep(c.steps, s, it.position, c.rulePosition(rule{it.check.Limit, it.check.Mode}), &it.check, &it.result.Receipt)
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

// replay does in Go what the script did in Redis, from the same states and at
// the same time, and so comes by the results.
func (c *call) replay(values []string, now int64) error {
	if len(values) != len(c.keys) {
		return errBadReply
	}
	c.states = slices.Grow(c.states[:0], len(c.keys))[:len(c.keys)]
	for i := range c.states {
		if c.value = append(c.value[:0], values[i]...); c.states[i].UnmarshalBinary(c.value) != nil {
			return errBadReply
		}
	}
	for _, p := range c.parts {
		blocked := false
		for i := 0; p.step == stepCheck && len(p.items) > 1 && i < len(p.items) && !blocked; i++ {
			blocked = c.states[p.items[i].position].Blocks(&p.items[i].check, now)
		}
		for i := range p.items {
			it := &p.items[i]
			switch state := &c.states[it.position]; p.step {
			case stepSettle:
				state.Settle(&it.check, now, &it.result)
			case stepReset:
				*state = limiter.State{}
			default:
				state.Decide(&it.check, now, blocked, &it.result)
			}
		}
	}
	return nil
}

// finish gives every part the call's outcome.
func (c *call) finish(err error) {
	for _, p := range c.parts {
		p.err = err
	}
}
