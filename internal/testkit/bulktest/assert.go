package bulktest

import (
	"iter"
	"math"
	"testing"
	"time"

	"github.com/ratelayer/ratelayer/internal/testkit/race"
)

const seeds = 3

// Seeds yields the job with each of a few seeds, or with one under the race
// detector, which is many times slower.
func (j Job) Seeds() iter.Seq[Job] {
	return func(yield func(Job) bool) {
		for j.Seed = range uint64(seeds) {
			if !yield(j) || race.Enabled {
				return
			}
		}
	}
}

// AssertClean fails the test unless, with each seed, every request succeeds,
// none is refused, and the job takes at most 10% longer than the limit allows.
func (j Job) AssertClean(t *testing.T) {
	t.Helper()
	j.assertTimely(t, Report.noRefusal)
}

// AssertFewRefusals is like [Job.AssertClean], but allows so many refusals.
func (j Job) AssertFewRefusals(t *testing.T, most int) {
	t.Helper()
	j.assertTimely(t, func(r Report) bool { return len(r.Refusals) <= most })
}

func (r Report) noRefusal() bool { return len(r.Refusals) == 0 }

// AssertOneRefusalPerWindow is like [Job.AssertClean], but allows a refusal in
// each one-minute window that the job uses up.
func (j Job) AssertOneRefusalPerWindow(t *testing.T) {
	t.Helper()
	j.assertTimely(t, func(r Report) bool {
		return len(r.Refusals) <= int(math.Ceil(r.Took.Minutes())) && r.closestRefusals() >= time.Second
	})
}

func (j Job) assertTimely(t *testing.T, fewRefusals func(Report) bool) {
	t.Helper()
	worst, refusals := math.Inf(-1), 0
	for job := range j.Seeds() {
		report, ideal := job.Run(t), job.Ideal(t)
		if report.Lost > 0 || report.Took > ideal*11/10 || !fewRefusals(report) {
			t.Errorf("%v, where the limit allows %.1f s", report, ideal.Seconds())
		}
		worst, refusals = max(worst, report.Over(ideal)), max(refusals, len(report.Refusals))
	}
	t.Logf("at worst %d refused, and %.1f%% longer than the limit allows", refusals, worst)
}

// AssertNoneLost fails the test unless, with each seed, the job meets the limit
// and every request succeeds all the same.
func (j Job) AssertNoneLost(t *testing.T) {
	t.Helper()
	for job := range j.Seeds() {
		if report := job.Run(t); report.Lost > 0 || len(report.Refusals) == 0 {
			t.Error(report)
		} else {
			t.Log(report)
		}
	}
}

func (r Report) closestRefusals() time.Duration {
	closest := time.Duration(math.MaxInt64)
	for i := 1; i < len(r.Refusals); i++ {
		closest = min(closest, r.Refusals[i].Sub(r.Refusals[i-1]))
	}
	return closest
}
