package redisstore

import (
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
	// workPerWeight is roughly what Redis and Go spend on one check. The rest of a
	// round trip is the link's.
	workPerWeight = 3 * time.Microsecond
	// longLink is the round trip from which waiting for the link costs more than smaller calls do.
	longLink = 400 * time.Microsecond
)

// A pace says when a batch may go beside those that are under way.
type pace struct {
	// atOnce is the most batches under way.
	atOnce int
	// share is how many times its own weight may be under way when a batch goes. That spreads
	// the batches over the round trip, where each would otherwise be followed by a tiny one.
	share int
}

var (
	// On a short link, Redis has a call to work on while Go works on the others.
	shortPace = pace{atOnce: 3, share: 2}
	// The default pool of a client has at least this many connections.
	longPace = pace{atOnce: 10, share: 8}
)

// A lane is the way to one server. Whatever arrives while its calls are under way joins
// a batch, which goes as the pace allows. A lane with nothing to do has no goroutine.
type lane struct {
	router *router
	// skew is Redis's time at the router's origin, as the last reply had it.
	skew atomic.Int64
	// failing says that the last call failed.
	failing atomic.Bool

	mu             sync.Mutex
	queue, flights []*batch
	// link is the round trip without the work, or 0 before the first. It follows the
	// quickest calls, since the others have been held up by something else.
	link time.Duration
}

// A batch is parts that share a round trip.
type batch struct {
	parts  []*remote.Part
	weight int
	// deadline is the latest of the parts'.
	deadline time.Time
	// load is the weight that was under way once the batch had gone.
	load int
}

// weightOf returns the part's share of a batch. A long log is more bytes to move.
func weightOf(p *remote.Part) int {
	weight := len(p.Items)
	for i := range p.Items {
		if l := &p.Items[i].Check.Limit; l.KeepsLog() {
			weight += l.Count() / 1000
		}
	}
	if p.Mark != "" {
		weight++
	}
	return weight
}

func (l *lane) submit(p *remote.Part) {
	weight := weightOf(p)
	l.mu.Lock()
	queued := len(l.queue)
	if queued == 0 || l.queue[queued-1].weight+weight > maxBatchWeight {
		queued++
	}
	if queued > maxQueued && p.Op == remote.Decide { // the outbox bounds what settles
		next := l.dequeue()
		l.mu.Unlock()
		p.Receiver.Receive(remote.Swamped)
		l.start(next)
		return
	}
	if queued > len(l.queue) {
		l.queue = append(l.queue, batches.Get().(*batch))
	}
	b := l.queue[len(l.queue)-1]
	b.parts, b.weight = append(b.parts, p), b.weight+weight
	if p.Deadline.At.After(b.deadline) {
		b.deadline = p.Deadline.At
	}
	next := l.dequeue()
	// Sending on the caller's goroutine saves two hand-overs, but ends at its deadline.
	// So it is only for a link that has just been quick, and will hardly need connecting.
	inline := p.Inline && next == b && len(b.parts) == 1 && l.router.prompt && l.link != 0 && l.link < longLink && !l.failing.Load()
	l.mu.Unlock()

	if inline {
		next = l.run(b, p.Deadline)
	}
	l.start(next)
}

// dequeue returns the next batch if its time has come. A call that has outlived its
// callers holds nobody up, since the client's own timeouts may be far longer.
func (l *lane) dequeue() *batch {
	if len(l.queue) == 0 {
		return nil
	}
	load := 0
	if len(l.flights) > 0 {
		l.flights = slices.DeleteFunc(l.flights, func(b *batch) bool { return time.Until(b.deadline) <= 0 })
	}
	for _, b := range l.flights {
		load += b.weight
	}
	b, pace := l.queue[0], shortPace
	if l.link >= longLink {
		pace = longPace
	}
	if len(l.flights) >= pace.atOnce || len(l.queue) == 1 && b.weight*pace.share < load {
		return nil
	}
	b.load, l.queue, l.flights = load+b.weight, slices.Delete(l.queue, 0, 1), append(l.flights, b)
	return b
}

// start sends b, if there is one, and then whatever has queued.
func (l *lane) start(b *batch) {
	if b == nil {
		return
	}
	go func() {
		for b != nil {
			l.startOthers()
			b = l.run(b, nil)
		}
	}()
}

// startOthers starts one more sender if another batch is due, as when the pace has changed.
func (l *lane) startOthers() {
	l.mu.Lock()
	next := l.dequeue()
	l.mu.Unlock()
	l.start(next)
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// run sends b, and returns the batch that takes its place. With a deadline, it returns by then.
func (l *lane) run(b *batch, deadline *remote.Deadline) *batch {
	roundTrip := l.send(b.parts, deadline)

	l.mu.Lock()
	defer l.mu.Unlock()
	switch link := max(roundTrip-time.Duration(b.load)*workPerWeight, 1); {
	case roundTrip == 0:
	case l.link == 0 || link < l.link:
		l.link = link
	default:
		l.link += (link - l.link) / 16
	}
	l.flights = slices.DeleteFunc(l.flights, func(flight *batch) bool { return flight == b })
	clear(b.parts)
	*b = batch{parts: b.parts[:0]}
	batches.Put(b)
	return l.dequeue()
}
