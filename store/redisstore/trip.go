package redisstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelayer/ratelayer/store/internal/remote"
)

const (
	// maxAttempts covers a missing script, a misjudged clock, and both again on
	// the server that a cluster redirects to.
	maxAttempts = 5
	// clockLeeway is how far behind its expected time Redis's clock may be.
	clockLeeway = time.Hour
)

var errClock = errors.New("the server's clock keeps jumping, or the server is too slow")

// A trip sends one batch as script calls, one for each group. It is pooled for its memory.
type trip struct {
	*lane
	ctx context.Context
	// calls are this attempt's. Those beyond its length are spare.
	calls  []*call
	groups map[string]*call
	// again are the parts for the next attempt, and cause is why they need one.
	again []*remote.Part
	cause *remote.Fault
	// withText says that a server lacks the script.
	withText bool
	// closedKey is a key of a call that found its connection closed.
	closedKey string
}

var trips = sync.Pool{New: func() any { return &trip{groups: make(map[string]*call)} }}

// send runs the parts and tells each its outcome. Without a deadline it outlives their
// callers, so that a slow connection is there for the next. It returns the time of
// a round trip that Redis answered, or 0.
func (l *lane) send(parts []*remote.Part, deadline *remote.Deadline) (roundTrip time.Duration) {
	t := trips.Get().(*trip)
	if deadline == nil {
		deadline = l.router.patience.Next()
	}
	t.lane, t.ctx = l, deadline.Context
	for attempt := 0; len(parts) > 0; attempt++ {
		if attempt == maxAttempts {
			failAll(parts, t.cause)
			break
		}
		roundTrip = max(roundTrip, t.attempt(parts))
		parts, t.again = t.again, nil
	}
	*t = trip{calls: t.calls, groups: t.groups}
	trips.Put(t)
	return roundTrip
}

func failAll(parts []*remote.Part, fault *remote.Fault) {
	for _, p := range parts {
		p.Receiver.Receive(fault)
	}
}

// attempt makes one round trip, and returns its time if Redis answered.
func (t *trip) attempt(parts []*remote.Part) (roundTrip time.Duration) {
	r := t.router
	if !r.surveyed.Load() && spansKeys(parts) {
		if err := remote.Contain(func() error { return r.survey(t.ctx) }); err != nil {
			fault := *r.faultOf(err)
			fault.NotRun = true
			t.failing.Store(true)
			failAll(parts, &fault)
			return 0
		}
	}

	sent := time.Now()
	t.group(parts, sent)
	t.transmit()
	heard := time.Now()
	for _, c := range t.calls {
		if t.receive(c, heard) {
			roundTrip = heard.Sub(sent)
		}
		c.reset()
	}
	t.calls = t.calls[:0]
	clear(t.groups)
	if t.closedKey != "" {
		t.reconnect()
	}
	return roundTrip
}

func spansKeys(parts []*remote.Part) bool {
	return slices.ContainsFunc(parts, func(p *remote.Part) bool {
		return len(p.Items) > 1 || p.Mark != "" || p.Items[0].Name != parts[0].Items[0].Name
	})
}

// group makes a call of the parts of each group, and turns away those that cannot go.
func (t *trip) group(parts []*remote.Part, now time.Time) {
	g := t.router.currentGrain()
	var c *call
	var previous string
	for _, p := range parts {
		group, ok := g.groupOf(p)
		switch {
		case !ok:
			p.Receiver.Receive(remote.Apart)
			continue
		case !now.Before(p.Deadline.At):
			p.Receiver.Receive(remote.Expired)
			continue
		case c == nil || group != previous:
			c, previous = t.callFor(group), group
		}
		c.add(p)
	}
}

func (t *trip) callFor(group string) *call {
	c := t.groups[group]
	if c == nil {
		t.calls = slices.Grow(t.calls, 1)[:len(t.calls)+1]
		last := &t.calls[len(t.calls)-1]
		if *last == nil {
			*last = new(call)
		}
		c, t.groups[group] = *last, *last
	}
	return c
}

// transmit leaves each call's reply or error in its command.
func (t *trip) transmit() {
	r := t.router
	h := header{mustWrite: t.failing.Load()}
	if r.clock != nil {
		h.now = r.clock()
	}
	for _, c := range t.calls {
		// The script must not run once any of its callers has given up.
		first := slices.MinFunc(c.parts, func(a, b *remote.Part) int { return a.Deadline.At.Compare(b.Deadline.At) }).Deadline.At
		h.latest = first.Sub(r.origin).Microseconds() + t.skew.Load()
		h.earliest = max(h.latest-(time.Until(first)+clockLeeway).Microseconds(), 0)
		c.cmd = newScriptCmd(t.ctx, t.withText, c.keys, c.encode(h))
	}
	// The client runs the application's hooks, and a lane must outlive their panics.
	if err := remote.Contain(func() error { process(t.ctx, r.client, t.calls); return nil }); err != nil {
		for _, c := range t.calls {
			c.cmd.SetErr(err)
		}
	}
}

func process(ctx context.Context, client redis.UniversalClient, calls []*call) {
	if len(calls) == 1 {
		_ = client.Process(ctx, calls[0].cmd)
		return
	}
	pipe := client.Pipeline()
	for _, c := range calls {
		_ = pipe.Process(ctx, c.cmd)
	}
	_, _ = pipe.Exec(ctx)
}

// receive reads the outcome of a call: the values that the keys had, unless the script
// did nothing, and the time. It reports whether the script answered.
func (t *trip) receive(c *call, heard time.Time) bool {
	r := t.router
	reply, err := c.cmd.Result()
	var now int64
	if err == nil {
		c.found, now, err = readReply(reply, c.found)
	}
	if err == nil && len(c.found) > 0 {
		err = c.load(c.found)
	}
	if err != nil {
		t.recoverFrom(err, c)
		return false
	}

	// Taken when the reply is here, the skew allows for the way back.
	t.skew.Store(now - heard.Sub(r.origin).Microseconds())
	if r.served(); len(c.found) == 0 {
		t.again, t.cause = append(t.again, c.parts...), &remote.Fault{Err: errClock, NotRun: true}
		return true
	}
	if t.failing.Load() {
		t.failing.Store(false)
	}
	c.replay(now)
	return true
}

// recoverFrom keeps the parts of a failed call for another attempt, where the script
// certainly changed nothing or the part insists, and fails the others.
func (t *trip) recoverFrom(err error, c *call) {
	r := t.router
	fault, closed := r.faultOf(err), connectionWasClosed(err)
	switch {
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		t.withText, t.again, t.cause = true, append(t.again, c.parts...), fault
		return
	case redis.HasErrorPrefix(err, "CROSSSLOT") && r.currentGrain() == anyKeys:
		r.refine(oneHashSlot)
		fallthrough
	case redis.HasErrorPrefix(err, "TRYAGAIN"):
		failAll(c.parts, remote.Apart)
		return
	case closed:
		t.closedKey = c.keys[0]
	}
	t.failing.Store(true)
	r.failed()
	for _, p := range c.parts {
		if closed && p.Insist && (p.Op != remote.Decide || !p.Repeat) {
			p.Repeat, t.again, t.cause = true, append(t.again, p), fault
		} else {
			p.Receiver.Receive(fault)
		}
	}
}

// reconnect clears closed connections out of the client's pool with calls that do
// nothing. A server that closed one has mostly closed them all, and over TLS the
// client finds that out only by using each.
func (t *trip) reconnect() {
	_ = remote.Contain(func() error {
		for range t.router.client.PoolStats().IdleConns {
			cmd := scriptCmd{redis.NewCmd(t.ctx, "eval", "return 1", 1, t.closedKey)}
			cmd.SetFirstKeyPos(3)
			if !connectionWasClosed(t.router.client.Process(t.ctx, cmd)) {
				break
			}
		}
		return nil
	})
	t.closedKey = ""
}
