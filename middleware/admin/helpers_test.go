package admin_test

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/admin"
)

// These types are the JSON as a script sees it.
type (
	row struct {
		Caller, ID, Address, Layer, Route, Limit, Reason string
		Time                                             time.Time
		Count, Cost, Used, Capacity, Percent             int
		Wait                                             float64 `json:"wait_seconds"`
		Estimated, Shadow, Blocked, Degraded             bool
		LimitUnknown                                     bool `json:"limit_unknown"`
	}
	counts struct {
		Allowed, Refused int
		WouldRefuse      int `json:"would_refuse"`
	}
	overview struct {
		Store struct {
			Kind             string
			Down             bool
			Errors, Counters int
		}
		Reload *struct {
			Time    time.Time
			Applied bool
			Error   string
		} `json:"last_reload"`
		Layers []struct {
			Name, Limit string
			LastHour    counts `json:"last_hour"`
			Minutes     []counts
		}
		MostRefused       []row `json:"most_refused"`
		Nearest, Refusals []row
		Older             int  `json:"older_refusals"`
		Incomplete        bool `json:"refusals_incomplete"`
	}
	counter struct {
		Capacity, Used, Remaining, Granted int
		Wait                               float64 `json:"wait_seconds"`
	}
	standing struct {
		status                          int
		Caller, ID, Limit, State, Error string
		LimitSource                     string `json:"limit_source"`
		LookupFailed                    bool   `json:"limit_lookup_failed"`
		Degraded                        bool
		Counter                         *counter
		StandIn                         *counter                          `json:"stand_in"`
		LastAction                      *struct{ Result, Message string } `json:"last_action"`
		Address                         string
		Refusals                        []row
		AlsoRefusedIn                   []row `json:"also_refused_in"`
	}
)

// A site is one replica of a service, with its page.
type site struct {
	testing.TB
	mw        *middleware.Middleware
	api, page http.Handler
	log       bytes.Buffer
	// shown is every header and body that the page has answered with.
	shown bytes.Buffer
}

var (
	apiKey   = middleware.Header("X-Key")
	tenant   = middleware.Header("X-Tenant")
	answerOK = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
)

func anyone(*http.Request) (string, bool) { return "operator", true }

func byTenant(r *http.Request, _ string) string { return tenant(r) }

func perHour(n int) limiter.Limit { return limiter.AnchoredWindow(n, time.Hour) }

func keyed(name string, limit limiter.Limit) middleware.Layer {
	return middleware.Layer{Name: name, Limit: limit, Key: apiKey}
}

// onFakeTime runs a test from midnight.
func onFakeTime(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func newSite(tb testing.TB, cfg admin.Config, layers ...middleware.Layer) *site {
	return siteOn(tb, nil, cfg, layers...)
}

func siteOn(tb testing.TB, store limiter.Store, cfg admin.Config, layers ...middleware.Layer) *site {
	mw, err := middleware.New(middleware.Config{Store: store, Layers: layers, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(tb, err)
	return siteFor(tb, mw, cfg)
}

func siteFor(tb testing.TB, mw *middleware.Middleware, cfg admin.Config) *site {
	s := &site{TB: tb, mw: mw, api: mw.Handler(answerOK)}
	if cfg.Logger = slog.New(slog.NewTextHandler(&s.log, nil)); cfg.Authorize == nil {
		cfg.Authorize = anyone
	}
	var err error
	s.page, err = admin.New(mw, cfg)
	require.NoError(tb, err)
	return s
}

// request takes pairs of a header's name and value. The name "from" sets the client's address.
func request(method, target, body string, pairs ...string) *http.Request {
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if pairs[0] == "from" {
			r.RemoteAddr = pairs[1] + ":1"
		} else {
			r.Header.Set(pairs[0], pairs[1])
		}
	}
	return r
}

func serve(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

// call makes n requests to the service, and returns the last status.
func (s *site) call(n int, pairs ...string) (status int) {
	for range n {
		status = serve(s.api, request(http.MethodGet, "/", "", pairs...)).Code
	}
	return status
}

func (s *site) ask(r *http.Request) *httptest.ResponseRecorder {
	w := serve(s.page, r)
	require.NoError(s, w.Header().Write(&s.shown))
	s.shown.Write(w.Body.Bytes())
	return w
}

func (s *site) get(query string) *httptest.ResponseRecorder {
	return s.ask(request(http.MethodGet, "/"+query, ""))
}

const formType = "application/x-www-form-urlencoded"

// submit sends a form, as a browser would.
func (s *site) submit(form string) *httptest.ResponseRecorder {
	return s.ask(request(http.MethodPost, "/", form, "Content-Type", formType))
}

func (s *site) overview(query string) (o overview) {
	w := s.get("?format=json&" + query)
	require.Equal(s, http.StatusOK, w.Code, w.Body)
	require.NoError(s, json.Unmarshal(w.Body.Bytes(), &o))
	return o
}

// post sends a form, as a script would.
func (s *site) post(form string) standing {
	return s.decode(s.ask(request(http.MethodPost, "/?format=json", form, "Content-Type", formType)))
}

func (s *site) open(r row) standing { return s.decode(s.get("?format=json&" + r.query())) }

func (s *site) decode(w *httptest.ResponseRecorder) standing {
	v := standing{status: w.Code}
	require.NoError(s, json.Unmarshal(w.Body.Bytes(), &v), w.Body)
	return v
}

// onlyRefused returns the one caller who has been refused.
func (s *site) onlyRefused() row {
	rows := s.overview("").MostRefused
	require.Len(s, rows, 1)
	return rows[0]
}

func (r row) query() string {
	return url.Values{"layer": {r.Layer}, "id": {r.ID}, "route": {r.Route}}.Encode()
}

func callers(rows []row) (names []string) {
	for _, r := range rows {
		names = append(names, r.Caller)
	}
	return names
}
