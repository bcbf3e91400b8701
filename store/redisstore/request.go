package redisstore

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// A request is one use of the store. It holds copies of the caller's arguments,
// because the goroutine that sends them may outlast the caller.
type request struct {
	router *router
	names  namer
	items  []item
	parts  []part
	// split says that the items went in more than one part.
	split bool
	// held says that a batch may still refer to the request, which cannot be reused.
	held bool
}

// An item is one check on its way through Redis.
type item struct {
	check  limiter.Check
	result limiter.Result
	key    string
	// index is the check's place in the caller's slice, and position its key's in the call.
	index, position int
}

// A part is items that the script handles atomically.
type part struct {
	step  step
	items []item
	grain grain
	// group is the same for parts that may share a call.
	group string
	batch *batch
	err   error
}

// A grain says which keys may go in one call.
type grain uint8

const (
	anyKeys grain = iota
	oneHashSlot
	oneKey // all that a hash slot takes while it moves to another server
)

func (g grain) group(key string) string {
	switch g {
	case oneHashSlot:
		return tagOf(key)
	case oneKey:
		return key
	default:
		return ""
	}
}

// needsFinerGrain reports that Redis ran nothing because of the keys' hash slots.
func needsFinerGrain(err error) bool {
	return redis.HasErrorPrefix(err, "CROSSSLOT") || redis.HasErrorPrefix(err, "TRYAGAIN")
}

// weight is the part's share of a batch. A long log is more bytes to move.
func (p *part) weight() int {
	weight := len(p.items)
	for i := range p.items {
		if l := &p.items[i].check.Limit; l.KeepsLog() {
			weight += l.Count() / 1000
		}
	}
	return weight
}

func (p *part) closes() bool {
	return p.step == stepSettle && slices.ContainsFunc(p.items, func(it item) bool { return remote.Closes(&it.check) })
}

func (q *request) add(index int, c *limiter.Check, r limiter.Result) {
	q.items = append(q.items, item{check: *c, result: r, key: q.names.key(c), index: index})
}

// divide adds the parts that items make at a grain.
func (q *request) divide(s step, items []item, g grain) {
	if g != anyKeys {
		slices.SortFunc(items, func(a, b item) int { return strings.Compare(g.group(a.key), g.group(b.key)) })
	}
	for len(items) > 0 {
		group, n := g.group(items[0].key), 1
		for n < len(items) && g.group(items[n].key) == group {
			n++
		}
		if q.split = q.split || n < len(items); q.split && s == stepCheck {
			for i := range items[:n] {
				// Another part may yet refuse, so this charge must not start a lockout.
				if c := &items[i].check; c.Limit.Lockout() != 0 {
					c.Mode |= limiter.Provisional
				}
			}
		}
		q.parts, items = append(q.parts, part{step: s, items: items[:n], grain: g, group: group}), items[n:]
	}
}

func (q *request) submit(parts []part, deadline time.Time, inline bool) {
	for i := range parts {
		p := &parts[i]
		if l := q.router.lane(p.items[0].key); p.closes() || l.breaker.Allow() {
			l.submit(p, deadline, inline)
		} else {
			p.err = remote.ErrOpen
		}
	}
}

// run sends the items, and copies the result of each one that Redis handled to
// its place in results. It returns ctx's error, or why an item was not handled.
func (q *request) run(ctx context.Context, s step, results []limiter.Result) (failure error) {
	deadline := time.Now().Add(q.router.health.Timeout())
	g := anyKeys
	if q.router.sharded.Load() {
		g = oneHashSlot
	}
	// Batches point into parts, so it must never move: each grain adds at most
	// one for an item.
	q.parts = slices.Grow(q.parts, int(oneKey+1)*len(q.items))
	q.divide(s, q.items, g)

	// Leaving early would strand the charges that need a refund or a settlement.
	patient := q.split || slices.ContainsFunc(q.items, func(it item) bool { return remote.Holds(&it.check) })
	cancelled := ctx.Done()
	if patient {
		cancelled = nil
	}
	own, hurried := ctx.Deadline()
	hurried = hurried && !patient && own.Before(deadline)
	q.submit(q.parts, deadline, q.router.prompt && !q.split && !hurried)

	for i := 0; i < len(q.parts); i++ { //nolint:intrange // a finer grain adds parts
		p := &q.parts[i]
		if p.batch != nil && p.batch.done != nil {
			select {
			case <-p.batch.done:
			case <-cancelled:
				q.held = true
				return ctx.Err()
			}
		}
		switch {
		case p.batch != nil && p.batch.late != nil:
			q.held, failure = true, remote.Unavailable(p.batch.late)
		case p.err == nil:
			for j := range p.items {
				results[p.items[j].index] = p.items[j].result
			}
		case p.grain < oneKey && needsFinerGrain(p.err):
			q.router.sharded.Store(true)
			first := len(q.parts)
			q.divide(s, p.items, p.grain+1)
			q.submit(q.parts[first:], deadline, false)
			cancelled = nil
		default:
			failure = remote.Unavailable(p.err)
		}
	}
	return failure
}
