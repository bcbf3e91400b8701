// Package redisstore keeps rate limit counters in Redis or Valkey, so that the
// replicas of a service share them. It works with a single server, Sentinel,
// Cluster and Ring, from Redis 6.2 on.
//
// One script call decides all of a request's checks, on Redis's clock, and
// concurrent requests share a call. On a cluster that holds for checks with the
// same [limiter.Check.Scope]. While Redis fails, package failover takes over.
package redisstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelayer/ratelayer/internal/layername"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/failover"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// Config configures a [Store]. Only Namespace is required.
type Config struct {
	// Namespace starts every key name. Stores with the same Redis, Namespace and
	// Secret share their counters, so give each service its own. It may hold
	// letters, digits, '-', '_', '.' and ':'.
	Namespace string
	// Secret keys the digests in key names. Without one, whoever can read Redis
	// can test a guess at a key, such as an e-mail or IP address. Changing it
	// starts every counter afresh.
	Secret []byte
	// Failover says how long to wait for Redis, and how to count without it.
	Failover failover.Config
}

// A Store is a [limiter.Store] in Redis. It is safe for concurrent use. It needs
// no closing, and never closes its client, but call [Store.Flush] before the process exits.
type Store struct {
	guarded *failover.Store
	router  *router
}

var _ limiter.Store = (*Store)(nil)

// New returns a store that uses client. It does no I/O, so a service can start
// while Redis is down; [Store.Check] finds out whether Redis is fit for the work.
// The client's timeouts and retries need no change: no request waits longer than
// [failover.Config.Timeout]. Add any hooks to the client first.
func New(client redis.UniversalClient, cfg Config) (*Store, error) {
	var faults []error
	if isNil(client) {
		faults = append(faults, errors.New("the client is nil"))
		client = nil
	}
	if err := layername.Validate(strings.ReplaceAll(cfg.Namespace, ":", ".")); err != nil {
		faults = append(faults, fmt.Errorf("the Namespace: %w", err))
	}
	s := new(Store)
	guarded, err := failover.New(remote.Provider{New: func(timeout time.Duration) remote.Store {
		s.router = newRouter(client, namer{prefix: cfg.Namespace + ":" + formatVersion + ":", secret: bytes.Clone(cfg.Secret)}, timeout)
		return s.router
	}}, cfg.Failover)
	if err = errors.Join(append(faults, err)...); err != nil {
		return nil, fmt.Errorf("redisstore: %w", err)
	}
	s.guarded = guarded
	return s, nil
}

func isNil(client redis.UniversalClient) bool {
	return client == nil || client == (*redis.Client)(nil) || client == (*redis.ClusterClient)(nil) || client == (*redis.Ring)(nil)
}

// Decide implements [limiter.Store], as [failover.Store.Decide] describes.
func (s *Store) Decide(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	return s.guarded.Decide(ctx, checks, results)
}

// Settle implements [limiter.Store], as [failover.Store.Settle] describes.
func (s *Store) Settle(ctx context.Context, checks []limiter.Check, results []limiter.Result) error {
	return s.guarded.Settle(ctx, checks, results)
}

// Reset implements [limiter.Store], as [failover.Store.Reset] describes.
func (s *Store) Reset(ctx context.Context, check limiter.Check) error {
	return s.guarded.Reset(ctx, check)
}

// Flush waits until Redis has all that this process has yet to tell it, as
// [failover.Store.Flush] describes.
func (s *Store) Flush(ctx context.Context) error { return s.guarded.Flush(ctx) }

// Timeout returns the longest that a call waits for Redis.
func (s *Store) Timeout() time.Duration { return s.guarded.Timeout() }

// Stats reports on outages, the mirror and the outbox. It does not call Redis.
func (s *Store) Stats() failover.Stats {
	return s.guarded.Stats()
}
