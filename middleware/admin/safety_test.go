package admin_test

import (
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"unicode/utf8"

	"github.com/go-chi/chi/v5"
	"github.com/gorilla/mux"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/admin"
)

const resetForm = "action=reset&layer=api&key=a"

// throttledSite has a caller, with the key "a", who has been refused.
func throttledSite(t *testing.T, cfg admin.Config) *site {
	s := newSite(t, cfg, keyed("api", perHour(1)))
	require.Equal(t, http.StatusTooManyRequests, s.call(2, "X-Key", "a"))
	return s
}

func (s *site) assertNothingWasDone() {
	assert.Equal(s, http.StatusTooManyRequests, s.call(1, "X-Key", "a"))
	assert.Empty(s, s.log.String())
}

func TestNew(t *testing.T) {
	mw, err := middleware.New(middleware.Config{Layers: []middleware.Layer{keyed("api", perHour(1))}})
	require.NoError(t, err)
	_, err = admin.New(mw, admin.Config{})
	require.ErrorContains(t, err, "Authorize is nil")
	_, err = admin.New(mw, admin.Config{Authorize: anyone, Secret: []byte("short")})
	require.ErrorContains(t, err, "Secret has under 16 bytes")
	_, err = admin.New(nil, admin.Config{Authorize: anyone})
	require.ErrorContains(t, err, "middleware is nil")
	_, err = admin.New(mw, admin.Config{Authorize: anyone})
	require.NoError(t, err)
	_, err = admin.New(mw, admin.Config{Authorize: anyone})
	require.ErrorContains(t, err, "has a page already")
}

func TestAuthorizeCoversEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for challenge, want := range map[string]int{"": http.StatusForbidden, `Basic realm="limits"`: http.StatusUnauthorized} {
			s := throttledSite(t, admin.Config{Challenge: challenge, Authorize: func(*http.Request) (string, bool) { return "operator", false }})
			for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodOptions} {
				for _, target := range []string{"/", "/any/path", "/?format=json", "/?layer=api&id=0"} {
					w := s.ask(request(method, target, resetForm, "Content-Type", formType))
					assert.Equal(t, want, w.Code)
					assert.Equal(t, challenge, w.Header().Get("WWW-Authenticate"))
					assert.NotContains(t, w.Body.String(), "anchored")
				}
			}
			s.assertNothingWasDone()
		}
	})
}

func TestAuthorizeMayReadTheForm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := throttledSite(t, admin.Config{Authorize: func(r *http.Request) (string, bool) { return "operator", r.FormValue("action") != "block" }})
		assert.Equal(t, http.StatusOK, s.post(resetForm).status)
	})
}

func TestOnlyAPostFromThePageActs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := throttledSite(t, admin.Config{})
		for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://other.example"}, {"Origin", "null"}} {
			assert.Equal(t, http.StatusForbidden, s.ask(request(http.MethodPost, "/", resetForm, append(header, "Content-Type", formType)...)).Code, header)
		}
		assert.Equal(t, http.StatusBadRequest, s.get("?action=reset&"+s.onlyRefused().query()).Code)
		assert.Equal(t, http.StatusOK, s.ask(request(http.MethodGet, "/", resetForm, "Content-Type", formType)).Code)
		assert.Equal(t, http.StatusMethodNotAllowed, s.ask(request(http.MethodPut, "/", resetForm, "Content-Type", formType)).Code)
		s.assertNothingWasDone()
		assert.Equal(t, http.StatusSeeOther, s.ask(request(http.MethodPost, "/", resetForm, "Content-Type", formType, "Origin", "http://example.com")).Code)
	})
}

func TestThePageNeedsNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := throttledSite(t, admin.Config{})
		for _, query := range []string{"", "?" + s.onlyRefused().query(), "?layer=none", "?format=json"} {
			w := s.get(query)
			assert.Regexp(t, `^default-src 'none';.* frame-ancestors 'none'$`, w.Header().Get("Content-Security-Policy"))
			assert.Equal(t, "no-store", w.Header().Get("Cache-Control"))
			assert.Equal(t, "nosniff", w.Header().Get("X-Content-Type-Options"))
			assert.NotRegexp(t, `<script|src=|url\(|@import|(href|action)="[^?#d]`, w.Body.String())
		}
	})
}

func TestBadInputIsExplainedAndNotEchoed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, admin.Config{}, keyed("api", perHour(1)), middleware.Layer{Name: "ip", Limit: perHour(9)},
			middleware.Layer{Name: "pair", Limit: perHour(9), Key: apiKey, PerIP: true},
			middleware.Layer{Name: "routes", Limit: perHour(9), Key: apiKey, Routes: []string{"/a", "/b"}, PerRoute: true})
		s.call(1, "X-Key", "a")
		const a = "&layer=api&key=a"
		for _, c := range []struct {
			form   string
			status int
			says   string
		}{
			{"key=s3cret", 400, "which layer"},
			{"layer=s3cret&key=a", 404, "no such layer"},
			{"action=s3cret" + a, 400, "must be look, reset"},
			{"action=block" + a, 400, "like 90s"},
			{"action=block&duration=s3cret" + a, 400, "like 90s"},
			{"action=block&duration=-5m" + a, 400, "from 1s"},
			{"action=block&duration=9000h" + a, 400, "to 8784h"},
			{"action=grant&units=s3cret" + a, 400, "whole number"},
			{"action=grant&units=0" + a, 400, "from 1"},
			{"action=grant&units=1.5" + a, 400, "whole number"},
			{"action=grant&units=1000000000000001" + a, 400, "to 1,000,000,000,000,000"},
			{"layer=api", 400, "give a key"},
			{"scope=s3cret" + a, 400, "has no scope"},
			{"route=s3cret" + a, 400, "give no route"},
			{"layer=ip&key=s3cret", 400, "an address and no key"},
			{"layer=ip&address=s3cret", 400, "one IP address"},
			{"layer=pair&key=s3cret", 400, "an address too"},
			{"layer=routes&key=a&route=s3cret", 400, "one of these: /a, /b"},
			{"layer=api&id=s3cret", 404, "does not know that caller"},
			{"id=s3cret" + a, 400, "not by both"},
			{"key=s3cret%zz", 400, "URL-encoded"},
			{"key=" + strings.Repeat("s3cret", 20_000), 413, "over 64 KiB"},
		} {
			v := s.post(c.form)
			assert.Equal(t, c.status, v.status, c.says)
			assert.Contains(t, v.Error, c.says)
			assert.Contains(t, s.submit(c.form).Body.String(), c.says)
		}
		for _, body := range []string{`{"s3cret":1}`, `{"units":"s3cret"}`, `s3cret`, `{"layer":"api","key":"a"}{}`} {
			assert.Contains(t, s.decode(s.ask(request(http.MethodPost, "/", body, "Content-Type", "application/json"))).Error, "one JSON object")
		}
		assert.Equal(t, http.StatusUnsupportedMediaType, s.ask(request(http.MethodPost, "/", resetForm, "Content-Type", "text/plain")).Code)
		assert.Equal(t, http.StatusBadRequest, s.get("?layer=api&key=s3cret").Code)
		assert.Contains(t, s.submit("action=filter&caller=s3cret").Body.String(), "matches the filter")
		assert.NotContains(t, s.shown.String(), "s3cret")
		s.assertNothingWasDone()
	})
}

func TestADigestCannotBeWorkedOutFromTheKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		here, there := throttledSite(t, admin.Config{}), throttledSite(t, admin.Config{})
		listed := here.onlyRefused()
		assert.Equal(t, listed.ID[:8], listed.Caller)
		assert.NotEqual(t, listed.ID, there.onlyRefused().ID, "each page has a secret of its own")
	})
}

func TestASecretMatchesAnOldAuditLineToAKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := admin.Config{Secret: []byte("sixteen or more bytes")}
		before, after := throttledSite(t, cfg), newSite(t, cfg, keyed("api", perHour(1)))
		before.post(resetForm)
		assert.Contains(t, before.log.String(), "id="+after.post("layer=api&key=a").ID)
		assert.NotEqual(t, after.post("layer=api&key=a").ID, throttledSite(t, admin.Config{Secret: []byte("another, as long")}).onlyRefused().ID)
	})
}

func TestLabelsStayText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for label, want := range map[string]string{
			`<script>alert("x")</script>`: `<script>alert("x")</script>`,
			"two\nlevel=ERROR\x1b[0m":     "two\ufffdlevel=ERROR\ufffd[0m",
			"bad \xff\u202etxet":          "bad \ufffd\ufffdtxet",
			strings.Repeat("é", 100_000):  strings.Repeat("é", 63) + "…",
		} {
			s := throttledSite(t, admin.Config{Label: func(*http.Request, string) string { return label }})
			listed := s.onlyRefused()
			assert.Equal(t, want, listed.Caller)
			s.post("action=reset&" + listed.query())
			for _, query := range []string{"", "?" + listed.query(), "?caller=" + url.QueryEscape(want)} {
				page := s.get(query).Body.String()
				assert.Contains(t, page, "<bdi>"+html.EscapeString(want)+"</bdi>")
				assert.NotContains(t, page, "<script")
				assert.True(t, utf8.ValidString(page))
			}
			assert.Equal(t, 1, strings.Count(s.log.String(), "\n"))
		}
	})
}

func TestLabelIsAskedOnceForARow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		s := newSite(t, admin.Config{Label: func(*http.Request, string) string { calls++; return "acme" }}, keyed("api", perHour(1000)))
		s.call(499, "X-Key", "a")
		assert.Zero(t, calls)
		s.call(1000, "X-Key", "a")
		assert.Equal(t, 1, calls)
	})
}

func TestAPanicInLabelFailsNoRequestAndKeepsNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, admin.Config{Label: func(r *http.Request, _ string) string { panic(apiKey(r)) }}, keyed("api", limiter.InFlight(1)))
		assert.Equal(t, http.StatusOK, s.call(1, "X-Key", "s3cret-a"))
		admission := s.mw.Admit(request(http.MethodGet, "/", "", "X-Key", "s3cret-b"))
		assert.Equal(t, http.StatusTooManyRequests, s.call(1, "X-Key", "s3cret-b"))
		admission.Done()
		assert.Equal(t, "no_counter", s.post("layer=api&key=s3cret-a").State)
		assert.Equal(t, "no_counter", s.open(s.onlyRefused()).State)
		assert.Equal(t, 1, strings.Count(s.log.String(), "Label panicked"))
		assert.NotContains(t, s.log.String(), "s3cret")
	})
}

func TestItWorksWhereverItIsMounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mounts := map[string]func(page http.Handler) http.Handler{
			"net/http": func(page http.Handler) http.Handler {
				router := http.NewServeMux()
				router.Handle("/ops/limits/", page)
				router.Handle("/ops/limits", page)
				return router
			},
			"StripPrefix": func(page http.Handler) http.Handler { return http.StripPrefix("/ops/limits", page) },
			"chi": func(page http.Handler) http.Handler {
				router := chi.NewRouter()
				router.Mount("/ops/limits", page)
				return router
			},
			"gorilla": func(page http.Handler) http.Handler {
				router := mux.NewRouter()
				router.PathPrefix("/ops/limits").Handler(page)
				return router
			},
		}
		callerLink, formAction := regexp.MustCompile(`href="(\?id=[^"]*)"`), regexp.MustCompile(`action="([^"]*)"`)
		for name, mount := range mounts {
			for _, path := range []string{"/ops/limits", "/ops/limits/"} {
				s := throttledSite(t, admin.Config{})
				router, at := mount(s.page), &url.URL{Path: path}
				follow := func(link string) string {
					var err error
					at, err = at.Parse(html.UnescapeString(link))
					require.NoError(t, err)
					require.Equal(t, path, at.Path, name)
					return at.String()
				}
				get := func(link string) string {
					return serve(router, request(http.MethodGet, follow(link), "")).Body.String()
				}
				view := get(callerLink.FindStringSubmatch(get(""))[1])
				w := serve(router, request(http.MethodPost, follow(formAction.FindStringSubmatch(view)[1]), resetForm, "Content-Type", formType))
				assert.Contains(t, get(w.Header().Get("Location")), "The counter was reset", name)
			}
		}
	})
}
