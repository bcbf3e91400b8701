package redisstore

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// clusterClient and ringClient also match a type that embeds the client.
type (
	clusterClient interface {
		MasterForKey(ctx context.Context, key string) (*redis.Client, error)
		ReloadState(ctx context.Context)
	}
	ringClient interface {
		GetShardClientForKey(key string) (*redis.Client, error)
	}
)

// A router knows the client's topology, and keeps a lane for each server so
// that one which fails holds up no other.
type router struct {
	backend *backend
	client  redis.UniversalClient
	cluster clusterClient
	ring    ringClient
	health  *remote.Health
	origin  time.Time
	clock   func() int64 // replaces Redis's clock, in tests

	// prompt says that the client returns by a context's deadline.
	prompt bool
	// sharded says that a call's keys must share a hash tag.
	sharded atomic.Bool
	// mapped says that the client has fetched the cluster's hash slots. Until then,
	// asking it for a key's server would wait on the network.
	mapped atomic.Bool

	shared *lane    // for keys whose server is not known, or is known to be down
	lanes  sync.Map // of *lane, by address
}

func newRouter(client redis.UniversalClient, health *remote.Health) *router {
	r := &router{client: client, health: health, origin: time.Now()}
	r.shared = r.newLane()
	r.cluster, _ = client.(clusterClient)
	r.ring, _ = client.(ringClient)
	single, ok := client.(*redis.Client)
	r.sharded.Store(!ok)
	if ok && copiesKeepHooks() {
		// The copy shares the caller's connections, but has options of its own.
		own := single.WithTimeout(health.Timeout())
		own.Options().ContextTimeoutEnabled = true
		r.client, r.prompt = own, own.Options().ContextTimeoutEnabled
	}
	return r
}

// copiesKeepHooks reports whether go-redis is 9.24 or later. Before that, a
// client's WithTimeout dropped its hooks, and with them the application's tracing.
func copiesKeepHooks() bool {
	var minor int
	_, err := fmt.Sscanf(redis.Version(), "9.%d", &minor)
	return err == nil && minor >= 24
}

func (r *router) newLane() *lane {
	l := &lane{router: r, breaker: r.health.NewBreaker()}
	l.skew.Store(r.origin.UnixMicro())
	return l
}

// callsAtOnce is 2 for a single server, which then has a call to work on while
// Go works on the other. Shards take one each, so that no request overtakes the
// refund of the one before.
func (r *router) callsAtOnce() int {
	if r.sharded.Load() {
		return 1
	}
	return 2
}

func (r *router) lane(key string) *lane {
	var server *redis.Client
	switch { // on an error the shared lane finds out what is wrong
	case r.cluster != nil && r.mapped.Load():
		server, _ = r.cluster.MasterForKey(context.Background(), key)
	case r.ring != nil:
		server, _ = r.ring.GetShardClientForKey(key)
	}
	if server == nil {
		return r.shared
	}
	l, ok := r.lanes.Load(server.Options().Addr)
	if !ok {
		l, _ = r.lanes.LoadOrStore(server.Options().Addr, r.newLane())
	}
	return l.(*lane)
}

// served follows a call that worked. It ends the outage of any server whose
// keys have moved to another, since no probe will ever go there again.
func (r *router) served() {
	if !r.mapped.Load() {
		r.mapped.Store(true)
	}
	if !r.health.Degraded() {
		return
	}
	closeIfReplaced := func(l *lane) {
		if key := l.lostKey.Load(); key != nil && l.breaker.Failing() {
			if heir := r.lane(*key); heir != l && heir != r.shared {
				l.breaker.Succeed()
			}
		}
	}
	closeIfReplaced(r.shared)
	for _, l := range r.lanes.Range {
		closeIfReplaced(l.(*lane))
	}
}

// failed follows a call that did not work. For a command that it may not retry,
// go-redis would not look for a new master until its next periodic reload.
func (r *router) failed() {
	if r.cluster != nil {
		r.cluster.ReloadState(context.Background())
	}
}
