// Package tap is how package admin sees inside a middleware. What passes through
// it includes callers' keys, which is why it is not part of the public Decision.
package tap

import (
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
)

// A Socket holds a [Port]. It exports nothing, so the middleware can embed one
// without adding to its own API.
type Socket struct{ held Port }

func (s *Socket) port() *Port { return &s.held }

// Of returns the port of a value that embeds a [Socket].
func Of(owner interface{ port() *Port }) *Port { return owner.port() }

// A Port is one middleware's side of the tap.
type Port struct {
	// Attach gives the middleware its follower. It reports false if there is one already.
	Attach func(Follower) bool
	// LastReload is nil until the first attempt to replace the configuration.
	LastReload atomic.Pointer[Reload]
}

// A Reload is an attempt to replace the configuration. Err is nil if it was applied.
type Reload struct {
	At  time.Time
	Err error
}

// A Follower is told of the setup in force, and then of each new one before any request
// meets it. The calls come one at a time. It returns a recorder for each of the layers.
type Follower func(Setup) []Recorder

// A Setup is a middleware's configuration, with the layers of With.
type Setup struct {
	Layers []Layer
	Store  limiter.Store
	Logger *slog.Logger // may be nil
}

// A Layer says what one layer counts.
type Layer struct {
	Name                            string
	Limit                           limiter.Limit
	Shadow, HasKey, HasScope, PerIP bool
	// Caseless reports that the layer's keys are those of FieldKey.
	Caseless bool
	// Routes is empty unless the layer counts each route apart.
	Routes []string

	// HasLimitFor reports that callers can have limits of their own.
	HasLimitFor bool
	// Overrides is set if those limits come from a policy file.
	Overrides Overrides
	// Bound returns what the layer makes of a caller's own limit.
	Bound func(limiter.Limit) limiter.Limit
	// Network returns the address that the layer counts a client's under.
	Network func(netip.Addr) netip.Addr
	// PeekStandIn reads the counter that a caller is on while their limit is unknown. The
	// result is zero if the layer has no such counters.
	PeekStandIn func(context.Context, Caller) (limiter.Result, error)
}

// A Caller is a middleware.Caller, and converts to one.
type Caller struct {
	Scope, Key string
	IP         netip.Addr
	Route      string
	Limit      limiter.Limit
}

// A Recorder is told of each check that its layer decides, from many goroutines at once.
// Its arguments are valid only during the call. Most checks need no more than counting,
// so the rest is worked out only if the recorder calls details.Detail(i).
type Recorder func(r *http.Request, c *limiter.Check, res *limiter.Result, details Details, i int)

// Details describes the checks of one request.
type Details interface {
	Detail(i int) Detail
}

// A Detail says whom a check counted. The caller's IP is the client's own, not its network's.
type Detail struct {
	Caller Caller
	// LimitUnknown reports that the layer's limit stood in for the caller's.
	LimitUnknown bool
	// Reason says why the check refused, if that was not for want of room.
	Reason string
}
