package redisstore

import (
	"context"
	"errors"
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

// A trip sends one batch as script calls. It is pooled for its memory.
type trip struct {
	calls   []*call
	groups  map[string]*call
	pending []*call
}

var trips = sync.Pool{New: func() any { return &trip{groups: make(map[string]*call)} }}

// send runs the batch and leaves each part's outcome in it. It returns an error
// if the server served none of them.
func (l *lane) send(b *batch) (failure error) {
	limit := l.timeLimit(b.deadline)
	t := trips.Get().(*trip)
	defer t.release()
	t.group(b.parts, l.skew.Load())

	served := false
	for attempt := 1; len(t.pending) > 0; attempt++ {
		l.transmit(limit.ctx, t.pending, limit.deadline)
		again := t.pending[:0]
		for _, c := range t.pending {
			retry, err := l.receive(c)
			if retry && attempt < maxAttempts {
				again = append(again, c)
				continue
			}
			if c.finish(err); err == nil || needsFinerGrain(err) {
				served = true
			} else {
				failure = err
			}
		}
		t.pending = again
	}
	if served {
		return nil
	}
	return failure
}

// A timeLimit is a context that ends by itself.
type timeLimit struct {
	ctx      context.Context
	cancel   context.CancelFunc
	deadline time.Time
}

// timeLimit returns a limit that ends at deadline or a moment before. Calls
// share it, because starting a timer for each wakes another thread.
func (l *lane) timeLimit(deadline time.Time) *timeLimit {
	if last := l.lastLimit.Load(); last != nil {
		if early := deadline.Sub(last.deadline); early >= 0 && early < l.router.health.Timeout()/64 {
			return last
		}
	}
	limit := &timeLimit{deadline: deadline}
	limit.ctx, limit.cancel = context.WithDeadline(context.Background(), deadline)
	l.lastLimit.Store(limit)
	return limit
}

// group makes a pending call of the parts of each group.
func (t *trip) group(parts []*part, skew int64) {
	var c *call
	for i, p := range parts {
		if i == 0 || p.group != parts[i-1].group {
			c = t.groups[p.group]
		}
		if c == nil {
			if len(t.pending) == len(t.calls) {
				t.calls = append(t.calls, new(call))
			}
			c = t.calls[len(t.pending)]
			c.skew, t.groups[p.group], t.pending = skew, c, append(t.pending, c)
		}
		c.add(p)
	}
}

func (t *trip) release() {
	for _, c := range t.calls[:len(t.groups)] {
		c.reset()
	}
	clear(t.groups)
	trips.Put(t)
}

// transmit makes one attempt at the calls, in one round trip.
func (l *lane) transmit(ctx context.Context, calls []*call, deadline time.Time) {
	r := l.router
	h := header{mustWrite: l.breaker.Failing()}
	if r.clock != nil {
		h.now = r.clock()
	}
	for _, c := range calls {
		h.latest = deadline.Sub(r.origin).Microseconds() + c.skew
		h.earliest = max(h.latest-(r.health.Timeout()+clockLeeway).Microseconds(), 0)
		c.cmd = newScriptCmd(ctx, c.withText, c.keys, c.encode(h))
	}
	// The client runs the application's hooks, and a lane must outlive their panics.
	if err := remote.Contain(func() error { process(ctx, r.client, calls); return nil }); err != nil {
		for _, c := range calls {
			c.cmd.SetErr(err)
		}
	}
}

// process leaves each call's reply or error in its command.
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

// receive reads the outcome of an attempt: the values that the keys had, unless
// the script did nothing, and then the time. It asks for another attempt only
// when the script certainly changed nothing.
func (l *lane) receive(c *call) (retry bool, err error) {
	reply, err := c.cmd.Result()
	if errors.Is(err, context.DeadlineExceeded) {
		return false, remote.ErrTimeout
	}
	if err != nil {
		c.withText = redis.HasErrorPrefix(err, "NOSCRIPT")
		return c.withText, err
	}
	values, now, err := readReply(reply, c.found)
	if c.found = values; err != nil {
		return false, err
	}
	// Taken when the reply is here, the skew allows for the way back.
	c.skew = now - time.Since(l.router.origin).Microseconds()
	l.skew.Store(c.skew)
	if len(values) == 0 {
		return true, errClock
	}
	return false, c.replay(values, now)
}
