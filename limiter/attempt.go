package limiter

import "context"

// These are the three ways in which a request that may wait asks the store.

// try passes if there is room. A refusal is not charged, and starts no lockout.
func (t *Tab) try(ctx context.Context) error {
	if !t.refusalLeavesTrace() {
		return t.ask(ctx, t.Checks, t.Results)
	}
	for i := range t.Checks {
		c := t.batch.add(t, i)
		if c.Mode &^= ChargeRefused; c.enforced() {
			c.Mode |= NoLockout
		}
	}
	return t.askBatch(ctx)
}

// look only finds out where the checks stand.
func (t *Tab) look(ctx context.Context) error {
	for i := range t.Checks {
		t.batch.add(t, i).Mode = Peek
	}
	return t.askBatch(ctx)
}

// refuse has the request refused, with the charges and lockouts that this brings.
func (t *Tab) refuse(ctx context.Context) error {
	for i := range t.Checks {
		t.batch.add(t, i)
	}
	// A check that never passes makes the store refuse. It has no layer, so it is
	// nobody's counter, and the first check's keys, so it goes to the same shard.
	c := t.batch.add(t, 0)
	*c = Check{Scope: c.Scope, Key: c.Key, IP: c.IP, Limit: FixedWindow(0, MinPeriod)}
	return t.askBatch(ctx)
}

func (t *Tab) askBatch(ctx context.Context) error {
	defer t.batch.empty()
	err := t.ask(ctx, t.batch.checks, t.batch.results)
	copy(t.Results, t.batch.results)
	return err
}

// refusalLeavesTrace reports whether a refusal could be charged, or start a lockout.
func (t *Tab) refusalLeavesTrace() bool {
	for i := range t.Checks {
		if c := &t.Checks[i]; c.Mode&ChargeRefused != 0 || c.startsLockouts() {
			return true
		}
	}
	return false
}
