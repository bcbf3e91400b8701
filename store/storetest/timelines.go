package storetest

import (
	"fmt"
	"slices"

	"github.com/ratelayer/ratelayer/internal/testkit/timeline"
)

func timelineRules() []rule {
	var rules []rule
	for seed := range uint64(30) {
		rules = append(rules, rule{fmt.Sprintf("results are those of limiter.State/seed %d", seed), func(t *trial) {
			steps := timeline.Generate(seed, 100)
			reference := timeline.NewReference(t.now())
			want, err := timeline.Play(reference, reference.Advance, steps)
			t.ok(err)
			got, err := timeline.Play(t.store, t.advance, steps)
			t.ok(err)
			for i, step := range steps {
				if !slices.Equal(got[i], want[i]) {
					t.Fatalf("step %d (%v):\n got %+v\nwant %+v", i, step, got[i], want[i])
				}
			}
		}})
	}
	return rules
}
