// Package failover keeps limits working while a remote store is not.
//
// It bounds every wait, stops calling a store that keeps failing, and meanwhile
// decides each check by its [limiter.FailurePolicy]. It also remembers refusals
// for a moment, so that a flood does not reach the remote store.
//
// A store from package redisstore is already wrapped. Call [New] for one of
// your own.
package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ratelayer/ratelayer/internal/probe"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
	"github.com/ratelayer/ratelayer/store/memstore"
)

// Config configures a [Store]. The zero value is ready to use.
type Config struct {
	// Timeout is the longest that a request waits for the remote store, queueing
	// included. 0 means 250 ms.
	Timeout time.Duration
	// Replicas is the number of processes that share the remote store. Counting
	// locally, each allows its share of a limit, rounded up. 0 means 1: each
	// allows the whole limit.
	Replicas int
	// Remember is the longest that a refusal is repeated without asking the
	// remote store. 0 means a second, and a negative value means never.
	Remember time.Duration
	// Local configures the store that counts during an outage.
	Local memstore.Config
	// Logger gets one line when an outage starts and one when it ends. Nil means
	// [slog.Default].
	Logger *slog.Logger
}

// A Store is a [limiter.Store] that guards another. It is safe for concurrent
// use and needs no closing.
type Store struct {
	remote   remote.Store
	local    *memstore.Store
	replicas int
	refusals *refusals
}

var _ limiter.Store = (*Store)(nil)

// New wraps store, which need not honour its context: a call that takes too
// long is left behind, and what it charges late is refunded. The text of its
// errors is logged, so they must hold no keys.
func New(store limiter.Store, cfg Config) (*Store, error) {
	var faults []error
	switch store.(type) {
	case nil:
		faults = append(faults, errors.New("the store is nil"))
	case interface{ Stats() Stats }:
		faults = append(faults, errors.New("the store is already wrapped"))
	}
	if cfg.Timeout < 0 {
		faults = append(faults, fmt.Errorf("the Timeout %v is negative", cfg.Timeout))
	}
	if cfg.Replicas < 0 {
		faults = append(faults, fmt.Errorf("the number of Replicas, %d, is negative", cfg.Replicas))
	}
	if err := errors.Join(faults...); err != nil {
		return nil, fmt.Errorf("failover: %w", err)
	}

	guarded, ok := store.(remote.Store)
	if !ok {
		guarded = newGuard(store, remote.NewHealth(cfg.Timeout, cfg.Logger))
	}
	return &Store{
		remote:   guarded,
		local:    memstore.New(cfg.Local),
		replicas: max(cfg.Replicas, 1),
		refusals: newRefusals(cmp.Or(cfg.Remember, time.Second)),
	}, nil
}

// Decide implements [limiter.Store]. When the remote store fails, it returns an
// error only for a check that is [limiter.FailClosed]. If ctx ends first it
// may return ctx's error, and then leaves behind no charge that needs settling.
func (s *Store) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	question := s.refusals.question(checks)
	if known := s.refusals.recall(question); known != nil {
		known.repeat(question, results)
		return nil
	}
	err := s.remote.Decide(ctx, checks, results)
	if len(checks) > 0 && checks[0].Mode&(limiter.Grant|limiter.Block) != 0 {
		s.refusals.forget(&checks[0])
	}
	if err == nil {
		s.refusals.remember(question, checks, results)
	}
	if !errors.Is(err, limiter.ErrUnavailable) {
		return err
	}

	// A flood can starve this process until a call times out, while the same
	// request from another goroutine got its answer.
	question = s.refusals.question(checks)
	if known := s.refusals.recall(question); known != nil {
		remote.Undo(s.remote, checks, results)
		known.repeat(question, results)
		return nil
	}
	return s.applyPolicies(ctx, checks, results, err)
}

// Settle implements [limiter.Store], even if ctx has ended. Each charge goes to
// the store that made it. One that the remote store fails to settle is closed
// all the same, since a second try could refund it twice. After an error the
// results still stand, and some of them may have been renewed.
func (s *Store) Settle(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	ctx = context.WithoutCancel(ctx)
	owed := false
	for i := range checks {
		if remote.Owes(&results[i]) {
			owed = true
		} else if results[i].Receipt.Open {
			share := s.share(checks[i], int(results[i].Receipt.Units))
			_ = s.local.Settle(ctx, []limiter.Check{share}, results[i:i+1]) // memstore never fails
		}
	}
	if !owed {
		return nil
	}
	err := s.remote.Settle(ctx, checks, results)
	for i := range checks {
		s.refusals.forget(&checks[i])
		if checks[i].Mode&limiter.Renew == 0 {
			results[i].Receipt.Open = false
		}
	}
	return err
}

// Reset implements [limiter.Store]. It clears this process's own count and
// remembered refusals even when the remote store fails. Other processes may
// repeat a refusal for as long as [Config.Remember].
func (s *Store) Reset(ctx context.Context, check limiter.Check) error {
	if probe.Answer(ctx, s) { // Package metrics is looking for this store behind a wrapper.
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	defer s.refusals.forget(&check)
	return errors.Join(s.local.Reset(ctx, check), s.remote.Reset(ctx, check))
}

// Timeout returns the longest that a call waits for the remote store.
func (s *Store) Timeout() time.Duration { return s.remote.Health().Timeout() }

// Stats describes a [Store] at one moment.
type Stats struct {
	// Degraded reports that calls to the remote store, or to one of its shards,
	// are suspended.
	Degraded bool
	// Errors is how many remote calls have failed. One call can carry many requests.
	Errors uint64
	// Remembered is how many requests were refused from memory.
	Remembered uint64
	// Local describes the store that counts during an outage.
	Local memstore.Stats
}

// Stats is meant for a metrics scrape, not for each request.
func (s *Store) Stats() Stats {
	health := s.remote.Health()
	return Stats{
		Degraded:   health.Degraded(),
		Errors:     health.Errors(),
		Remembered: s.refusals.recalled.Load(),
		Local:      s.local.Stats(),
	}
}
