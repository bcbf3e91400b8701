package storetest

import (
	"math"
	"slices"
	"time"
	_ "time/tzdata" // the calendar rules must not depend on the machine's zone files

	"github.com/ratelayer/ratelayer/limiter"
)

func quotaRules() []rule {
	return slices.Concat(
		forEachAlgorithm("a shadow check counts and refuses nothing", 2, shadow),
		forEachAlgorithm("a peek changes nothing", 2, func(t *trial, c limiter.Check) {
			c.Limit = c.Limit.WithLockout(time.Hour)
			t.remaining(c, 2)
			t.allow(2, c)
			t.allow(1, inMode(limiter.Peek, c), layer("other", c.Limit))
			equal(t, "Locked", t.peek(c).Locked, false)
		}),
		forEachAlgorithm("refusals do not extend a lockout", 2, lockout),
		forEachAlgorithm("only settled charges start a lockout", 5, lockoutAfterSettling),
		forEachWindow("counts to 10^15 are exact", hugeCount, hugeCounts),
		[]rule{
			{"a lockout lasts until there is room", shortLockout},
			{"Reset ends a lockout", resetLockout},
			{"an in-flight slot is freed by its refund", inFlight},
			{"an in-flight slot expires unless it is renewed", inFlightLease},
			{"a daily quota follows daylight saving", daily},
			{"a monthly quota follows the calendar", monthly},
			{"a month that starts on the 31st ends on a shorter month's last day", anniversaryOn31st},
			{"a calendar quota restarts on its anniversary", anniversaries},
		},
	)
}

func shadow(t *trial, c limiter.Check) {
	c = inMode(limiter.Shadow, c)
	enforced := layer("enforced", limiter.FixedWindow(10, time.Minute))
	t.refuse(c, layer("closed", limiter.FixedWindow(0, time.Minute)))
	equal(t, "Allowed", t.allow(2, c, enforced).Allowed, true)
	equal(t, "Allowed, past the limit,", t.allow(3, c, enforced).Allowed, false)
	t.remaining(enforced, 5)
}

func lockout(t *trial, c limiter.Check) {
	c = inMode(limiter.ChargeRefused, c)
	c.Limit = c.Limit.WithLockout(15 * time.Minute)
	equal(t, "Locked, at the limit,", t.allow(2, c).Locked, false)
	equal(t, "RetryAfter", t.refuse(c).RetryAfter, 15*time.Minute)
	t.advance(14*time.Minute + 59*time.Second)
	for range 5 {
		result := t.refuse(c)
		equal(t, "Locked", result.Locked, true)
		equal(t, "Remaining", result.Remaining, 0)
		equal(t, "RetryAfter", result.RetryAfter, time.Second)
	}
	t.waitOut(c, time.Second)
	t.allow(2, c)
}

func lockoutAfterSettling(t *trial, c limiter.Check) {
	c = inMode(limiter.Provisional, c)
	c.Limit = c.Limit.WithLockout(time.Hour)
	for _, finalCost := range []int{0, 1} {
		var charges []limiter.Result
		for range 5 {
			charges = append(charges, t.allow(1, c))
		}
		equal(t, "Locked, with every charge open,", t.refuse(c).Locked, false)
		for _, charge := range charges[:4] {
			t.settle(c, charge, finalCost)
		}
		oneTooMany := costing(t.peek(c).Remaining+1, c)
		equal(t, "Locked, with a charge open,", t.refuse(oneTooMany).Locked, false)
		t.settle(c, charges[4], finalCost)
	}
	equal(t, "Locked", t.refuse(c).Locked, true)
}

func shortLockout(t *trial) {
	c := layer("hourly", limiter.AnchoredWindow(1, time.Hour).WithLockout(time.Minute))
	t.allow(1, c)
	equal(t, "RetryAfter", t.refuse(c).RetryAfter, time.Hour)
	t.advance(time.Hour - time.Second)
	equal(t, "RetryAfter", t.refuse(c).RetryAfter, time.Second)
}

func resetLockout(t *trial) {
	c := layer("locking", limiter.AnchoredWindow(1, time.Minute).WithLockout(time.Hour))
	t.allow(1, c)
	t.refuse(c)
	t.ok(t.store.Reset(t.Context(), c))
	t.allow(1, c)
}

func inFlight(t *trial) {
	c := layer("slots", limiter.InFlight(2))
	first := t.allow(1, c)
	t.allow(1, c)
	equal(t, "having a hint to wait", t.refuse(c).RetryAfter > 0, true)
	t.settle(c, first, 0)
	t.allow(1, c)
	t.refuse(c)
}

func inFlightLease(t *trial) {
	c := layer("slots", limiter.InFlight(2).WithLease(30*time.Second))
	long := t.allow(2, c) // the other belongs to a process that crashes
	for range 12 {
		t.advance(10 * time.Second)
		long = t.settle(inMode(limiter.Renew, c), long, 1)
	}
	t.remaining(c, 1)
	t.settle(c, long, 0)
	t.remaining(c, 2)
}

func daily(t *trial) {
	zone, year := t.nextYearIn("Europe/Berlin")
	c := layer("daily", limiter.Daily(1, zone))
	for _, change := range []struct {
		month time.Month
		hours time.Duration
	}{{time.March, 23}, {time.October, 25}} {
		last := time.Date(year, change.month, 31, 0, 0, 0, 0, zone)
		t.advance(last.AddDate(0, 0, -int(last.Weekday())).Sub(t.now())) // the month's last Sunday
		equal(t, "RetryAfter", t.allow(1, c).RetryAfter, change.hours*time.Hour)
		t.waitOut(c, change.hours*time.Hour)
	}
}

func monthly(t *trial) {
	zone, year := t.nextYearIn("America/New_York")
	c := layer("monthly", limiter.Monthly(1, zone))
	t.advance(time.Date(year, time.March, 1, 0, 0, 0, 0, zone).Sub(t.now()))
	for _, length := range []time.Duration{31*24*time.Hour - time.Hour, 30 * 24 * time.Hour} {
		equal(t, "RetryAfter", t.allow(1, c).RetryAfter, length)
		t.waitOut(c, length)
	}
}

func anniversaryOn31st(t *trial) {
	zone, year := t.nextYearIn("America/New_York")
	lastOf := func(month time.Month) time.Time { return time.Date(year, month+1, 0, 9, 30, 0, 0, zone) }
	c := layer("monthly", limiter.Monthly(1, zone).StartingAt(lastOf(time.January)))
	t.advance(lastOf(time.January).Sub(t.now()))
	t.restartsAt(c, lastOf(time.February), lastOf(time.March), lastOf(time.April), lastOf(time.May))
}

func anniversaries(t *trial) {
	zone, year := t.nextYearIn("Europe/Berlin")
	start := time.Date(year, time.March, 15, 18, 45, 0, 0, zone)
	t.advance(start.Add(time.Hour).Sub(t.now()))
	// Each quota is first used where the one before it left the clock.
	t.restartsAt(layer("daily", limiter.Daily(1, zone).StartingAt(start)), start.AddDate(0, 0, 1), start.AddDate(0, 0, 2))
	t.restartsAt(layer("weekly", limiter.Weekly(1, zone).StartingAt(start)), start.AddDate(0, 0, 7), start.AddDate(0, 0, 14), start.AddDate(0, 0, 21))
	t.restartsAt(layer("monthly", limiter.Monthly(1, zone).StartingAt(start)), start.AddDate(0, 1, 0), start.AddDate(0, 2, 0))
	t.restartsAt(layer("yearly", limiter.Yearly(1, zone).StartingAt(start)), start.AddDate(1, 0, 0), start.AddDate(2, 0, 0))
}

// restartsAt spends a quota of 1 again and again, and checks when each window ends.
func (t *trial) restartsAt(c limiter.Check, ends ...time.Time) {
	t.Helper()
	for _, end := range ends {
		wait := end.Sub(t.now())
		equal(t, c.Layer+"'s RetryAfter", t.allow(1, c).RetryAfter, wait)
		t.waitOut(c, wait)
	}
}

// hugeCount is the greatest count of a window, or as near as this platform's int
// allows with room for a small overdraft.
const hugeCount = min(limiter.MaxWindowCount, math.MaxInt-10)

func hugeCounts(t *trial, c limiter.Check) {
	charge := t.allow(1, costing(hugeCount-3, c))
	equal(t, "Limit", charge.Limit, hugeCount)
	t.remaining(c, 3)
	t.refuse(costing(4, c))
	last := t.allow(3, c)
	t.refuse(c)
	t.settle(c, last, 8)
	equal(t, "Used after an overdraft", t.peek(c).Used, hugeCount+7)
	t.settle(c, charge, 1)
	equal(t, "Used after a refund", t.peek(c).Used, 11)
}

// nextYearIn returns a year to come, in which the zone has today's rules.
func (t *trial) nextYearIn(name string) (*time.Location, int) {
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone, max(t.now().Year()+1, 2007)
}
