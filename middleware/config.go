package middleware

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/clientip"
)

// MaxLayers is the most layers that one [Middleware] can have.
const MaxLayers = 1000

// Config configures a [Middleware]. Only Layers is required. Its functions are
// called from many goroutines at once.
type Config struct {
	// Store keeps the counters. Nil means a new memory store, or, in
	// [Middleware.Reconfigure], the store already in use.
	Store limiter.Store
	// Layers are the limits. A request must pass all that apply to it.
	Layers []Layer
	// Exempt selects requests that no layer applies to.
	Exempt Exempt
	// ClientIP says how to find the client's address. The default is the peer's;
	// behind a proxy, set ClientIP.TrustedProxies.
	ClientIP clientip.Config
	// Headers chooses the response headers. The default is X-RateLimit-*.
	Headers headers.Config

	// Refuse answers refused requests. Nil means a small JSON body, or for gRPC
	// and Connect calls an error of their own; see also [ProblemDetails].
	Refuse RefuseFunc
	// Observe is called with each decision, before the request is answered. The
	// decision is valid only during the call. Layers from [Middleware.With] make a
	// decision of their own.
	Observe func(*http.Request, *Decision)
	// Meter is called with each layer's final charge for a request that passed, once
	// that can no longer change. It is for billing, and for warnings near a quota.
	Meter func(*http.Request, FinalCharge)
	// ExposeDecision lets handlers call [DecisionFrom], at the cost of a copy of
	// the request.
	ExposeDecision bool
	// Logger gets warnings about the set-up, and store failures. It is never
	// given a key. Nil means slog.Default().
	Logger *slog.Logger
}

// Exempt selects requests by any of its fields. The zero value selects none.
type Exempt struct {
	// Routes are patterns, matched as strictly as [Layer.Except].
	Routes []string
	// IPs are client addresses or CIDR ranges. A proxy's address exempts nobody
	// for whom it forwards.
	IPs []string
	// When is a condition. It must not be one that callers can meet at will.
	When func(*http.Request) bool
}

// A Layer is one limit, the requests that it applies to, and whom it counts.
// Name and Limit are required; with no more, it counts every request by client
// address.
type Layer struct {
	// Name tells the layer's counters from others in the store, and appears in
	// some headers. It has up to 64 bytes of letters, digits, '-', '_' and '.'.
	Name  string
	Limit limiter.Limit
	// LimitFor gives a caller's own limit, which may be [limiter.Unlimited]. One
	// that is too large is clamped. If it returns false, or an invalid limit, Limit
	// applies; for a lookup that can fail, see [LimitUnknown]. Limit's lockout
	// applies unless the caller's limit has one.
	LimitFor func(*http.Request) (limiter.Limit, bool)
	// MinCount and MaxCount bound what LimitFor allows in one period of Limit, so
	// that under 600 a minute, 100 a second becomes 10 a second. MaxCount bounds
	// the burst too. 0 means no bound.
	MinCount, MaxCount int

	// Key says whom to count. Nil counts by client address, and so does an empty
	// result, apart from all real keys.
	Key func(*http.Request) string
	// Scope is what the key belongs to, such as a tenant: equal keys in different
	// scopes count apart. On Redis Cluster, one scope's layers are decided in one
	// atomic step. An empty result is no scope.
	Scope func(*http.Request) string
	// PerIP counts each key apart for each client address.
	PerIP bool
	// IPv4Prefix and IPv6Prefix count a whole network as one client, such as a /24 or
	// a /48. 0 means each IPv4 address, and for IPv6 what [Config.ClientIP] says.
	IPv4Prefix, IPv6Prefix int
	// RequireKey refuses a request whose Key is empty, with status 400.
	RequireKey bool

	// Routes, if set, confines the layer to requests that match one of these
	// [http.ServeMux] patterns. Routers read paths differently, so any reading
	// will do, with or without a trailing slash.
	Routes []string
	// PerRoute gives each caller a budget of Limit on each of the Routes, of which there can
	// then be 1,024. A request spends that of the most specific pattern, so "/parks/search"
	// does not spend "/parks/{slug}". One that routers read differently spends each reading's.
	PerRoute bool
	// Except spares the requests that match one of these patterns under every
	// reading of their path.
	Except []string
	// Methods, if set, confines the layer to these methods, and ExceptMethods
	// spares those. Each is a registered HTTP method, or PURGE, BAN, M-SEARCH,
	// NOTIFY, SUBSCRIBE or UNSUBSCRIBE, in any letter case. As in patterns, GET
	// covers HEAD, and a request that names another method, as
	// X-HTTP-Method-Override does, is read as both.
	Methods, ExceptMethods []string
	// When, if set, confines the layer to requests for which it is true, and to
	// those in which it asks for a key that was sent twice. To tell which those are,
	// the middleware sometimes calls it a second time.
	When func(*http.Request) bool

	// Cost gives the units that a request is charged. Nil means 1. A cost that is
	// negative, or that the limit cannot hold, is refused.
	Cost func(*http.Request) int
	// Settles lets the handler replace that cost with the true one; see [Settle] and [Charge].
	// The middleware's handlers then get a copy of the request.
	Settles bool
	// CountIf, if set, says which response statuses count. Each request is
	// charged first and refunded if it does not count, so that parallel requests
	// cannot outrun the limit. A request also counts if its handler panics before
	// answering, or if its caller hangs up and the handler writes no status below 400.
	CountIf func(status int) bool
	// MaxDelay lets a request wait up to so long for room in this layer, instead
	// of being refused. Waiting requests pass in order of arrival, and hold no
	// charge. One that cannot pass in time is refused at once.
	MaxDelay time.Duration
	// ChargeRefused counts refused requests too, whichever layer refused them. It
	// never raises the wait above one period. It suits keys that belong to one
	// caller; on a shared key, one caller could starve the others.
	ChargeRefused bool
	// Shadow counts, and tells [Config.Observe] what it would have refused, but
	// affects no verdict, no other layer and no header.
	Shadow bool

	// OnFailure says what the layer does while a remote store is down. The
	// default is to count in this process.
	OnFailure limiter.FailurePolicy
	// Refuse replaces [Config.Refuse] when this is the tightest refusing layer.
	Refuse RefuseFunc
}
