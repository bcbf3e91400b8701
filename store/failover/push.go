package failover

import (
	"context"
	"slices"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

const (
	// headStartShare is the part of the timeout that a check gives to the entries before it.
	// On a long link they have not arrived by then, but are well ahead.
	headStartShare = 10
	// maxPushes covers a refund that waits for its units, and each being sent alone after all.
	maxPushes = 4
)

// A haste is a caller who waits for entries to arrive.
type haste struct {
	// accounts are open, and their entries up to the serial last are sent.
	accounts []*account
	last     uint64
	// own are the entries of a Settle, which waits for no others. A check has none, and
	// waits for all but those of a Settle that is under way beside it.
	own      []*entry
	deadline *remote.Deadline
	stop     <-chan struct{}
}

// sendAhead lets what the outbox holds for the accounts go before a call about them.
func (s *Store) sendAhead(ctx context.Context, accounts []*account) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout/headStartShare)
	defer cancel()
	s.push(ctx, &haste{accounts: accounts, deadline: s.deadlines.Next(), stop: ctx.Done()})
}

// holdBack keeps a check from the remote store if it would overtake what was decided
// without the store, and get an answer that forgives that. The mirror decides it.
func (c *call) holdBack(checks []limiter.Check) {
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	for i, a := range c.accounts {
		unheard, stuck := false, false
		for _, e := range a.entries {
			unheard, stuck = unheard || e.degraded, stuck || e.degraded && e.server.failing()
		}
		check := &checks[i]
		if check.OnFailure == limiter.CountLocally && (stuck || unheard && s.mirror.view(a, check, now).Blocks(check, now)) {
			c.held = append(c.held, i)
		}
	}
}

// push sends entries now, and waits until they have arrived, their server fails, or h stops.
func (s *Store) push(ctx context.Context, h *haste) {
	probed := false
	for pushes := 0; pushes < maxPushes; {
		s.mu.Lock()
		sh, changed, failing := s.hasten(h)
		s.mu.Unlock()
		if len(sh.entries) > 0 {
			pushes++
			sh.send(ctx, h.deadline, h.own != nil)
		}
		if changed == nil && failing != nil && !probed {
			// A settlement can stay in the outbox, so it waits for no probe.
			if changed = s.probe(failing, true); h.own != nil || failing.isOpen() {
				return
			}
			if probed = true; changed == nil {
				continue
			}
		}
		if changed == nil {
			return
		}
		select {
		case <-changed:
		case <-h.stop:
			return
		}
	}
}

// hasten takes the entries that h wants and that can go now. It returns a channel to
// wait on if any is still to arrive, and a failing server if one holds any up.
func (s *Store) hasten(h *haste) (sh *shipment, changed <-chan struct{}, failing *server) {
	if h.last == 0 {
		h.last = s.outbox.serial
	}
	sh, elapsed := &shipment{store: s}, s.elapsed()
	var awaited *entry
	for _, a := range h.accounts {
		for _, e := range a.entries {
			own := e.result != nil && slices.Contains(h.own, e)
			switch {
			case e.serial > h.last || e.result != nil && !own:
				continue
			case e.server.failing():
				failing = e.server
			case e.ready():
				sh.take(e, elapsed)
			}
			if !e.server.failing() && (own || h.own == nil) && (e.sending || awaited == nil || !awaited.sending) {
				awaited = e
			}
			if e.server.failing() && e.isSum {
				break // what comes after it may have to wait for it
			}
		}
	}
	if awaited == nil {
		return sh, nil, failing
	}
	if awaited.changed == nil {
		awaited.changed = make(chan struct{})
	}
	return sh, awaited.changed, failing
}
