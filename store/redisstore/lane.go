package redisstore

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/store/internal/remote"
)

const (
	// maxBatchWeight keeps one call from holding up Redis for much over a millisecond.
	maxBatchWeight = maxChecks
	// maxQueued is in batches: about what Redis gets through in the default timeout.
	maxQueued = 128
)

var errQueueFull = errors.New("too many requests are waiting for Redis")

// A lane is the way to one server. Whatever arrives while its calls are under
// way joins a batch, which goes as soon as one of them ends. A lane with
// nothing to do has no goroutine.
type lane struct {
	router  *router
	breaker *remote.Breaker
	// skew is Redis's time at the router's origin, as the last reply had it.
	skew atomic.Int64
	// lostKey is a key of the last batch that failed.
	lostKey   atomic.Pointer[string]
	lastLimit atomic.Pointer[timeLimit]

	mu            sync.Mutex
	sending       int
	sendingWeight int
	queue         []*batch
}

// A batch is parts that share a round trip, and the earliest of their deadlines.
type batch struct {
	parts    []*part
	weight   int
	deadline time.Time
	// These are nil for a batch that its only caller sends.
	timer *time.Timer
	done  chan struct{}

	// These are guarded by the lane's lock until done is closed.
	sent  time.Time
	ended bool
	// late is the error of a batch that ran out of time. Its parts may then
	// still be written to, and must not be read.
	late error
}

// submit sets p.batch, or else p.err. If inline is set and p's batch can go at
// once, the caller's goroutine does the sending, which saves two hand-overs.
func (l *lane) submit(p *part, deadline time.Time, inline bool) {
	weight := p.weight()
	l.mu.Lock()
	b := l.joinable(weight, deadline)
	fresh := b == nil
	if fresh {
		if len(l.queue) >= maxQueued && p.step == stepCheck { // what settles was let in once already
			l.mu.Unlock()
			p.err = errQueueFull
			return
		}
		b = &batch{parts: make([]*part, 0, min(1+l.sendingWeight, maxBatchWeight)), deadline: deadline}
		l.queue = append(l.queue, b)
	} else if deadline.Before(b.deadline) {
		b.deadline = deadline
		b.timer.Reset(time.Until(deadline))
	}
	b.parts, b.weight, p.batch = append(b.parts, p), b.weight+weight, b
	next := l.dequeue()
	inline = inline && next == b
	if fresh && !inline {
		b.done = make(chan struct{})
		b.timer = time.AfterFunc(time.Until(deadline), func() { l.expire(b) })
	}
	l.mu.Unlock()

	if inline {
		next = l.run(b)
	}
	l.start(next)
}

// joinable returns the last batch in the queue if it has room, and if sharing
// a deadline would leave nobody short of time.
func (l *lane) joinable(weight int, deadline time.Time) *batch {
	if len(l.queue) == 0 {
		return nil
	}
	b := l.queue[len(l.queue)-1]
	if b.weight+weight > maxBatchWeight || deadline.Sub(b.deadline).Abs() > l.router.health.Timeout()/4 {
		return nil
	}
	return b
}

// dequeue returns the next batch if its time has come. A call beside another
// waits until it is as large, or each would be followed by one of a single request.
func (l *lane) dequeue() *batch {
	if len(l.queue) == 0 || l.sending >= l.router.callsAtOnce() || len(l.queue) == 1 && l.queue[0].weight < l.sendingWeight {
		return nil
	}
	b := l.queue[0]
	b.sent, l.queue = time.Now(), slices.Delete(l.queue, 0, 1)
	l.sending, l.sendingWeight = l.sending+1, l.sendingWeight+b.weight
	return b
}

// start sends b, if there is one, and then whatever has queued.
func (l *lane) start(b *batch) {
	if b == nil {
		return
	}
	go func() {
		for b != nil {
			b = l.run(b)
		}
	}()
}

// run sends b, and returns the batch that takes its place.
func (l *lane) run(b *batch) *batch {
	err := l.send(b)
	next, ok := l.end(b, nil)
	if !ok {
		l.router.backend.abandon(b.parts)
		return nil
	}
	if l.report(b, err); b.done != nil {
		close(b.done)
	}
	return next
}

// expire releases the callers of a batch that has run out of time. The lane
// moves on without waiting for the client, whose own timeouts may be far longer.
func (l *lane) expire(b *batch) {
	next, ok := l.end(b, remote.ErrTimeout)
	if ok {
		l.report(b, b.late)
		close(b.done)
		l.start(next)
	}
}

// end settles the race between a batch's reply and its deadline: only the first
// caller gets ok. If the batch was being sent, the next in the queue now is.
func (l *lane) end(b *batch, late error) (next *batch, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b.ended {
		return nil, false
	}
	b.ended, b.late = true, late
	if b.timer != nil {
		b.timer.Stop()
	}
	if b.sent.IsZero() {
		l.queue = slices.DeleteFunc(l.queue, func(queued *batch) bool { return queued == b })
	} else {
		l.sending, l.sendingWeight = l.sending-1, l.sendingWeight-b.weight
	}
	return l.dequeue(), true
}

// report tells the breaker how the server did. A batch that spent nearly all
// its time in the queue says nothing about that.
func (l *lane) report(b *batch, err error) {
	switch {
	case err == nil:
		l.breaker.Succeed()
		l.router.served()
	case !b.sent.IsZero() && b.deadline.Sub(b.sent) >= l.router.health.Timeout()/4:
		l.lostKey.Store(new(b.parts[0].items[0].key))
		l.breaker.Fail(err)
		l.router.failed()
	}
}
