package failover

import (
	"slices"
	"sync"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
	"github.com/ratelayer/ratelayer/store/memstore"
)

// A mirror is what this process knows of each counter: the remote store's last
// answer, and on top of that the entries which the store has yet to confirm.
type mirror struct {
	table    memstore.Mirror
	accounts map[uint64]*account
	// offset is the remote store's time at the origin.
	offset int64
	// setBack is when an answer last set the clock well back. Until unsteady, answers
	// disagree about the time, as those of shards with different clocks do.
	setBack, unsteady time.Duration
}

// An account is a counter in use: a call about it is under way, or the outbox has
// entries for it. It holds the counter's state, so eviction cannot take that away.
type account struct {
	id    uint64
	users int
	// entries are in order of arrival.
	entries []*entry

	// state is valid once loaded, and includes the entries unless it is behind.
	state          limiter.State
	loaded, behind bool
	// answeredAt is the store's time in the last answer, and heard when that came.
	answeredAt int64
	heard      time.Duration
}

// steadyAfter is how long answers must agree about the time before it is trusted again.
const steadyAfter = 10 * time.Second

var spareAccounts = sync.Pool{New: func() any { return new(account) }}

func newMirror(cfg memstore.Config, origin time.Time) mirror {
	return mirror{table: memstore.NewMirror(cfg), accounts: map[uint64]*account{}, offset: origin.UnixMicro()}
}

func (m *mirror) timeAt(elapsed time.Duration) int64 { return m.offset + elapsed.Microseconds() }

// setClock follows an answer that the store gave at its time at, between sent and
// heard. It moves the clock no further than it must, so a slow answer does not set it back.
func (m *mirror) setClock(at int64, sent, heard time.Duration) {
	if offset := min(max(m.offset, at-heard.Microseconds()), at-sent.Microseconds()); offset != m.offset {
		switch step := time.Duration(offset-m.offset) * time.Microsecond; {
		case step < -reportEvery/2:
			m.setBack = heard
		case step > reportEvery/2 && m.setBack != 0 && heard < m.setBack+steadyAfter:
			m.unsteady = heard + steadyAfter
		}
		m.offset = offset
		m.table.SetTime(m.timeAt(heard))
	}
}

// open returns the account of the check's counter, which stays until it is closed.
func (m *mirror) open(c *limiter.Check) *account {
	id := m.table.ID(c)
	a := m.accounts[id]
	if a == nil {
		a = spareAccounts.Get().(*account)
		a.id, m.accounts[id] = id, a
	}
	a.users++
	return a
}

func (m *mirror) close(a *account) {
	if a.users--; a.users == 0 {
		delete(m.accounts, a.id)
		*a = account{entries: a.entries}
		spareAccounts.Put(a)
	}
}

// view returns the counter as this process knows it. Save it after a change.
func (m *mirror) view(a *account, c *limiter.Check, now int64) *limiter.State {
	if !a.loaded {
		m.table.Load(a.id, &a.state)
		if a.loaded = true; c.Limit.Algorithm() == limiter.AlgorithmSlidingWindow {
			// The table keeps no Updated, and the clock may have been set back since.
			a.state.Updated = max(a.state.Counter.Expires-2*c.Limit.Period().Microseconds(), 0)
		}
	}
	if a.behind {
		for _, e := range a.entries {
			// An entry that has been sent may be in the answer already. Counting
			// units twice until the next answer is safe, but a refund is not.
			if !e.givesBack() || !e.frozen() {
				e.applyTo(&a.state, now)
			}
		}
		a.behind = false
		m.save(a, c, new(peek(&a.state, c, now)), now)
	}
	return &a.state
}

func (m *mirror) save(a *account, c *limiter.Check, r *limiter.Result, now int64) {
	m.table.Save(a.id, c, &a.state, r, now)
}

func (m *mirror) forget(a *account, c *limiter.Check, now int64) {
	a.state, a.loaded, a.behind = limiter.State{}, true, false
	m.save(a, c, &limiter.Result{}, now)
}

// absorb takes in the answer to an item, and reports whether it did. An answer is
// stale, and is left out, if a later one has overtaken it.
func (m *mirror) absorb(a *account, it *remote.Item, sent, heard time.Duration) bool {
	at := it.Result.Receipt.At
	if at == 0 { // the Reset of an adapted store has no result
		at = m.timeAt(heard)
	}
	if sent <= a.heard && at < a.answeredAt {
		return false
	}
	m.setClock(at, sent, heard)
	if it.State != nil {
		a.state = *it.State
	} else {
		infer(m.view(a, &it.Check, at), &it.Check, &it.Result)
	}
	ownLogs(&a.state, &it.Check.Limit)
	a.loaded, a.behind, a.answeredAt, a.heard = true, len(a.entries) > 0, at, heard
	m.save(a, &it.Check, &it.Result, at)
	return true
}

// summaryLen is the most entries of a sliding log that the mirror keeps from an answer.
const summaryLen = 16

// ownLogs gives the state logs of its own. A long sliding log keeps its oldest entries,
// which say when there is room again, and the others are merged into later ones. Slots
// are kept whole, since each is released by its own time.
func ownLogs(state *limiter.State, l *limiter.Limit) {
	log := state.Counter.Log
	state.Pending.Log = slices.Concat(state.Pending.Log)
	if len(log) <= summaryLen || l.HasSlots() {
		state.Counter.Log = slices.Concat(log)
		return
	}
	const half = summaryLen / 2
	summary := slices.Grow(slices.Clip(log[:half]), half)
	for run := range slices.Chunk(log[half:], (len(log)-1)/half) {
		last := run[len(run)-1]
		for _, e := range run[:len(run)-1] {
			last.Units += e.Units
		}
		summary = append(summary, last)
	}
	state.Counter.Log = summary
}

// peek returns where the check stands in a state.
func peek(state *limiter.State, c *limiter.Check, now int64) (r limiter.Result) {
	state.Decide(&limiter.Check{Limit: c.Limit, Cost: 1, Mode: limiter.Peek}, now, false, &r)
	return r
}
