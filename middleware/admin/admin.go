// Package admin is a page for whoever is on call. It shows who is being throttled and
// why, and lets an operator reset, block or top up a caller. Scripts get the same as JSON.
//
//	page, err := admin.New(mw, admin.Config{Authorize: operatorOf})
//	private.Handle("/admin/", page)
//
// Serve it on a private address, as you would net/http/pprof. No key or scope reaches the
// page, a URL, the JSON or the log, and its memory does not grow with the traffic.
// docs/operations.md describes the page and the JSON.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/internal/storestats"
	"github.com/ratelayer/ratelayer/middleware/internal/tap"
)

// Config configures the page. Only Authorize is required. Its functions are called from
// many goroutines at once.
type Config struct {
	// Authorize is asked about every request for the page. It returns the operator's name,
	// for the audit line, and whether they may see the page and act on it.
	Authorize func(*http.Request) (operator string, ok bool)
	// Challenge is the WWW-Authenticate field to send, with status 401, to those whom
	// Authorize turns away. `Basic realm="limits"` makes a browser ask for a password.
	// Without one they get status 403.
	Challenge string

	// Label names the caller whom a layer has counted for a request, with a tenant's name
	// for example. It must not return a secret. It is called on the request's goroutine, but
	// only when a caller first gets a row. If it is nil or returns "", the caller is shown
	// by address, or by a digest if they have a key. A panic in it counts as "", and is logged once.
	Label func(r *http.Request, layer string) string
	// LimitOf gives what a layer's LimitFor would give for a caller, or the zero Limit for
	// the layer's own. The page needs it because it has no request of theirs to pass to
	// LimitFor. Without it, the page goes by a policy file's overrides, and then by the
	// limit that it last saw the caller under. The text of an error is never shown.
	LimitOf func(ctx context.Context, layer string, caller middleware.Caller) (limiter.Limit, error)

	// Secret keys the digests that stand for callers, and needs at least 16 random bytes. If
	// every replica has the same one, a caller keeps their digest everywhere and after a restart,
	// so an old audit line can be matched to a key. Without one, each process makes its own.
	Secret []byte

	// Logger gets one audit line for each action, as a warning. Nil means the middleware's logger.
	Logger *slog.Logger
}

// New returns the page for mw, which it follows from now on, through every reload. A
// middleware can have one page. It needs no closing.
//
// The handler ignores the request's path, and all of its links are relative. So it works
// under any prefix and on any router, with or without [http.StripPrefix].
func New(mw *middleware.Middleware, cfg Config) (http.Handler, error) {
	switch {
	case mw == nil:
		return nil, errors.New("admin: the middleware is nil")
	case cfg.Authorize == nil:
		return nil, errors.New("admin: Config.Authorize is nil, so anyone who reached the page could lift any limit")
	case len(cfg.Secret) > 0 && len(cfg.Secret) < minSecret:
		return nil, fmt.Errorf("admin: Config.Secret has under %d bytes, so it could be guessed", minSecret)
	}
	h := &handler{cfg: cfg, mw: mw, links: newLinks()}
	h.namer = newNamer(cfg.Secret, h.label)
	if !tap.Of(mw).Attach(h.follow) {
		return nil, errors.New("admin: the middleware has a page already; mount that handler again")
	}
	return h, nil
}

type handler struct {
	cfg     Config
	mw      *middleware.Middleware
	namer   *namer
	links   links
	origins http.CrossOriginProtection
	setup   atomic.Pointer[setup]

	warnedOfPanic sync.Once
}

func (h *handler) logger() *slog.Logger {
	return cmp.Or(h.cfg.Logger, h.setup.Load().logger, slog.Default())
}

// label calls Config.Label, and recovers if it panics. Label is called only for a caller near
// their limit, so a bug in it could pass the application's tests and then fail its busiest callers.
func (h *handler) label(r *http.Request, layer string) string {
	if h.cfg.Label == nil {
		return ""
	}
	defer func() {
		if recover() != nil { // the value is not logged, since it may hold a key
			h.warnedOfPanic.Do(func() {
				h.logger().Error("ratelayer: the admin page's Label panicked, so a caller has no label", "layer", layer, "stack", string(debug.Stack()))
			})
		}
	}()
	return printable(h.cfg.Label(r, layer), maxLabel)
}

// A setup is the middleware's configuration in force. It never changes.
type setup struct {
	layers []*layer
	named  map[string]*layer
	store  storestats.Finder
	logger *slog.Logger
}

// A layer is one of the middleware's, with what this replica has seen of it.
type layer struct {
	tap.Layer
	record *record
}

// follow is a [tap.Follower]. A layer's record lasts for as long as its name is in use.
func (h *handler) follow(next tap.Setup) []tap.Recorder {
	s := &setup{named: map[string]*layer{}, store: storestats.Finder{Outer: next.Store}, logger: next.Logger}
	previous := cmp.Or(h.setup.Load(), new(setup))
	recorders := make([]tap.Recorder, len(next.Layers))
	for i, described := range next.Layers {
		l := &layer{Layer: described}
		if old := previous.named[l.Name]; old != nil {
			l.record = old.record
		} else {
			l.record = newRecord(l.Name, h.namer)
		}
		s.layers, s.named[l.Name] = append(s.layers, l), l
		recorders[i] = l.observe
	}
	h.setup.Store(s)
	return recorders
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setSafetyHeaders(w.Header())
	operator, ok := h.cfg.Authorize(r)
	var err *problem
	switch {
	case !ok && h.cfg.Challenge != "":
		w.Header().Set("WWW-Authenticate", h.cfg.Challenge)
		err = problemf(http.StatusUnauthorized, "Sign in to see this page.")
	case !ok:
		err = problemf(http.StatusForbidden, "You may not see this page.")
	case h.origins.Check(r) != nil:
		err = problemf(http.StatusForbidden, "The request came from another site, so nothing was done.")
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		err = h.get(w, r)
	case r.Method == http.MethodPost:
		err = h.post(w, r, operator)
	default:
		w.Header().Set("Allow", "GET, HEAD, POST")
		err = problemf(http.StatusMethodNotAllowed, "Use GET to read, and POST to look a caller up or to act.")
	}
	if err != nil {
		respond(w, r, err.status, "problem", err)
	}
}

func (h *handler) get(w http.ResponseWriter, r *http.Request) *problem {
	in, err := readQuery(r)
	if err != nil {
		return err
	}
	if in.ID != "" {
		t, err := h.target(r.Context(), in)
		if err != nil {
			return err
		}
		respond(w, r, http.StatusOK, "caller", h.standing(r.Context(), t))
		return nil
	}
	return h.showOverview(w, r, in)
}

func (h *handler) post(w http.ResponseWriter, r *http.Request, operator string) *problem {
	in, err := readBody(w, r)
	if err != nil {
		return err
	}
	if in.Action == "filter" {
		return h.showOverview(w, r, in)
	}
	act, err := parseAction(in)
	if err != nil {
		return err
	}
	t, err := h.target(r.Context(), in)
	if err != nil {
		return err
	}
	status := http.StatusOK
	if act != nil {
		status = h.perform(r.Context(), operator, t, act)
	}
	if status == http.StatusOK && !wantsJSON(r) {
		seeOther(w, t.row().Link()) // so that reloading the page does not act again
	} else {
		respond(w, r, status, "caller", h.standing(r.Context(), t))
	}
	return nil
}
