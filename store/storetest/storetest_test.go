package storetest_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/storetest"
)

// dropVariable tells a subprocess which field its store loses.
const dropVariable = "STORETEST_DROP"

// A record is all that a store must keep for a counter.
type record struct {
	Identity identity
	State    limiter.State
}

type identity struct {
	Layer, Scope, Key string
	IP                netip.Addr
	Algorithm         limiter.Algorithm
	Period            time.Duration
}

// eachField visits the exported fields within v, by paths such as
// ".State.Counter.Used". Those of a slice's elements follow the slice's own path.
func eachField(v reflect.Value, path string, visit func(path string, field reflect.Value)) {
	if v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[netip.Addr]() {
		for field, value := range v.Fields() {
			if field.IsExported() {
				eachField(value, path+"."+field.Name, visit)
			}
		}
		return
	}
	visit(path, v)
	if v.Kind() == reflect.Slice {
		for i := range v.Len() {
			eachField(v.Index(i), path, visit)
		}
	}
}

// A lossyStore is correct, except that it loses the field at the path drop.
type lossyStore struct {
	drop string

	mu     sync.Mutex
	now    int64
	states map[identity]*limiter.State
}

func newLossyStore(drop string) *lossyStore {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	return &lossyStore{drop: drop, now: start.UnixMicro(), states: map[identity]*limiter.State{}}
}

func (s *lossyStore) advance(d time.Duration) { s.now += d.Microseconds() }

func (s *lossyStore) lose(part any, path string) {
	eachField(reflect.ValueOf(part).Elem(), path, func(path string, field reflect.Value) {
		if path == s.drop {
			field.SetZero()
		}
	})
}

func (s *lossyStore) load(c *limiter.Check) *limiter.State {
	id := identity{c.Layer, c.Scope, c.Key, c.IP, c.Limit.Algorithm(), c.Limit.Period()}
	s.lose(&id, ".Identity")
	if s.states[id] == nil {
		s.states[id] = new(limiter.State)
	}
	s.lose(s.states[id], ".State")
	return s.states[id]
}

// locked reports a panic as an error, so that a damaged state fails one rule and
// the others still run.
func (s *lossyStore) locked(do func()) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	do()
	return nil
}

func (s *lossyStore) Decide(_ context.Context, checks []limiter.Check, results []limiter.Result) error {
	return s.locked(func() {
		blocked := false
		for i := range checks {
			blocked = blocked || s.load(&checks[i]).Blocks(&checks[i], s.now)
		}
		for i := range checks {
			s.load(&checks[i]).Decide(&checks[i], s.now, blocked, &results[i])
		}
	})
}

func (s *lossyStore) Settle(_ context.Context, checks []limiter.Check, results []limiter.Result) error {
	return s.locked(func() {
		for i := range checks {
			s.load(&checks[i]).Settle(&checks[i], s.now, &results[i])
		}
	})
}

func (s *lossyStore) Reset(_ context.Context, check limiter.Check) error {
	return s.locked(func() { *s.load(&check) = limiter.State{} })
}

// TestSuite passes as it stands, since its store loses nothing. A subprocess
// runs it again for each field that can be lost.
func TestSuite(t *testing.T) {
	storetest.Run(t, storetest.Subject{New: func(t *testing.T) (limiter.Store, func(time.Duration)) {
		t.Cleanup(func() { assert.False(t, t.Skipped(), "this store's clock steps back") })
		store := newLossyStore(os.Getenv(dropVariable))
		return store, store.advance
	}})
}

// fieldPaths lists every field of a record, so that a new one is tested unasked.
func fieldPaths() (paths []string) {
	eachField(reflect.ValueOf(new(record)).Elem(), "", func(path string, field reflect.Value) {
		paths = append(paths, path)
		if field.Kind() == reflect.Slice {
			field.Set(reflect.MakeSlice(field.Type(), 1, 1))
		}
	})
	return paths
}

func TestLosingAnyFieldFailsTheSuite(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	rules := map[string]string{
		".State.Updated":        "a clock that steps back credits nothing twice",
		".State.Counter.Detail": "a changed count keeps the units used",
		".State.Counter.Era":    "a receipt from before a Reset is void",
		".Identity.":            "different identities share nothing",
	}
	paths := fieldPaths()
	require.Subset(t, paths, []string{".State.Updated", ".State.Counter.Detail", ".State.Counter.Era", ".State.Pending.Log.Units", ".Identity.IP"})
	for _, path := range paths {
		if path == ".State.Pending.Aux" || path == ".State.Pending.Detail" || path == ".State.Pending.Era" {
			continue // A log never sets these, so there is nothing to lose.
		}
		t.Run(path[1:], func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), self, "-test.run=^TestSuite$", "-test.timeout=1m")
			cmd.Env = append(os.Environ(), dropVariable+"="+path)
			out, err := cmd.CombinedOutput()
			require.Error(t, err, "the suite passed")
			want := "--- FAIL: TestSuite/"
			for prefix, rule := range rules {
				if strings.HasPrefix(path, prefix) {
					want += strings.ReplaceAll(rule, " ", "_")
				}
			}
			assert.Contains(t, string(out), want)
		})
	}
}

func TestAClockThatCannotStepBackNeedNotKeepUpdated(t *testing.T) {
	for name, refuse := range map[string]func(){"ignores": func() {}, "panics": func() { panic("negative duration") }} {
		t.Run(name, func(t *testing.T) {
			storetest.Run(t, storetest.Subject{New: func(*testing.T) (limiter.Store, func(time.Duration)) {
				store := newLossyStore(".State.Updated")
				return store, func(d time.Duration) {
					if d < 0 {
						refuse()
						return
					}
					store.advance(d)
				}
			}})
		})
	}
}
