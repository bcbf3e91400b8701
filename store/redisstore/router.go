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

// A router is the [remote.Store] that package failover guards. It knows the client's
// topology, and keeps a lane for each server so that one which fails holds up no other.
type router struct {
	client  redis.UniversalClient
	cluster clusterClient
	ring    ringClient
	names   namer
	namers  sync.Pool // of copies of names
	marks   marks
	// patience bounds the calls that outlive their callers.
	patience remote.Deadlines
	origin   time.Time
	clock    func() int64 // replaces Redis's clock, in tests

	// prompt says that the client returns by a context's deadline.
	prompt bool
	// grain only ever gets finer. It is certain once surveyed is set.
	grain    atomic.Uint32
	surveyed atomic.Bool
	// mapped says that the client has fetched the cluster's hash slots. Until then,
	// asking it for a key's server would wait on the network.
	mapped atomic.Bool

	shared *lane    // for keys whose server is not known, or is known to be down
	lanes  sync.Map // of *lane, by address
}

// readPatience is how many timeouts a single server's connection waits for a reply. A late
// one is worth having, since what it charged can be refunded.
const readPatience = 8

func newRouter(client redis.UniversalClient, names namer, timeout time.Duration) *router {
	r := &router{client: client, names: names, origin: time.Now()}
	r.patience.After, r.shared = timeout+remote.Patience, r.newLane()
	r.cluster, _ = client.(clusterClient)
	r.ring, _ = client.(ringClient)
	r.surveyed.Store(r.cluster != nil || r.ring != nil)
	single, ok := client.(*redis.Client)
	if !ok {
		r.refine(oneHashSlot)
	} else if copiesKeepHooks() {
		// The copy shares the caller's connections, but has options of its own.
		own := single.WithTimeout(readPatience * timeout)
		o := own.Options()
		o.ContextTimeoutEnabled = true
		r.client, r.prompt = own, !callsBackOnConnecting(o)
	}
	r.marks.start(r)
	return r
}

// copiesKeepHooks reports whether go-redis is 9.24 or later. Before that, a
// client's WithTimeout dropped its hooks, and with them the application's tracing.
func copiesKeepHooks() bool {
	var minor int
	_, err := fmt.Sscanf(redis.Version(), "9.%d", &minor)
	return err == nil && minor >= 24
}

// callsBackOnConnecting reports whether a new connection runs the application's
// code, which need not honour a deadline.
func callsBackOnConnecting(o *redis.Options) bool {
	return o.CredentialsProvider != nil || o.CredentialsProviderContext != nil ||
		o.StreamingCredentialsProvider != nil || o.OnConnect != nil
}

// Locate implements [remote.Store].
func (r *router) Locate(items []remote.Item) {
	names, ok := r.namers.Get().(*namer)
	if !ok {
		names = new(r.names)
	}
	defer r.namers.Put(names)
	g := r.currentGrain()
	for i := range items {
		key := items[i].Name
		if key == "" {
			key = names.key(&items[i].Check)
		}
		items[i].Place = remote.Place{Name: key, Group: g.group(key), Server: r.addressOf(key)}
	}
}

// addressOf returns the address of the key's server, or "" if there is only one or
// it is not known. The shared lane then finds out what is wrong.
func (r *router) addressOf(key string) string {
	var server *redis.Client
	switch {
	case r.cluster != nil && r.mapped.Load():
		server, _ = r.cluster.MasterForKey(context.Background(), key)
	case r.ring != nil:
		server, _ = r.ring.GetShardClientForKey(key)
	}
	if server == nil {
		return ""
	}
	return server.Options().Addr
}

// MaxItems implements [remote.Store].
func (*router) MaxItems() int { return maxChecks }

// Send implements [remote.Store].
func (r *router) Send(p *remote.Part) { r.lane(p.Items[0].Server).submit(p) }

func (r *router) lane(address string) *lane {
	if address == "" {
		return r.shared
	}
	l, ok := r.lanes.Load(address)
	if !ok {
		l, _ = r.lanes.LoadOrStore(address, r.newLane())
	}
	return l.(*lane)
}

func (r *router) newLane() *lane {
	l := &lane{router: r}
	l.skew.Store(r.origin.UnixMicro())
	return l
}

// served follows a call that worked.
func (r *router) served() {
	if !r.mapped.Load() {
		r.mapped.Store(true)
	}
}

// failed follows a call that did not work. For a command that it may not retry,
// go-redis would not look for a new master until its next periodic reload.
func (r *router) failed() {
	if r.cluster != nil {
		r.cluster.ReloadState(context.Background())
	}
}
