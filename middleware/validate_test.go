package middleware_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/middleware"
)

func newWith(l middleware.Layer, exempt middleware.Exempt) error {
	l.Name, l.Limit = "layer", perMinute(1)
	_, err := middleware.New(middleware.Config{Layers: layers{l}, Exempt: exempt})
	return err
}

func TestALayerThatCannotWorkIsRefused(t *testing.T) {
	list := func(items ...string) []string { return items }
	id := middleware.PathValue("id")
	for want, wrong := range map[string][]middleware.Layer{
		`"PSOT" is not one known method`: {{Methods: list("PSOT")}, {ExceptMethods: list("PSOT")}, {Routes: list("PSOT /x")}},
		"its method is not in Methods":   {{Methods: list("POST"), Routes: list("/y", "GET /x")}, {Methods: list("HEAD"), Routes: list("PUT /x")}},
		"its method is in ExceptMethods": {{ExceptMethods: list("get"), Routes: list("HEAD /x")}},
		"it spares every request":        {{Except: list("/")}, {Except: list("/{rest...}")}, {Except: list("GET /"), Methods: list("GET")}},
		"Except spares all of it": {
			{Routes: list("/x"), Except: list("/x")}, {Routes: list("/x"), Except: list("/")},
			{Routes: list("GET /api/{id}"), Except: list("/api/")}, {Routes: list("a.example/x/1"), Except: list("/x/{id}")},
		},
		"several patterns":              {{Routes: list("/login,/signup")}, {Routes: list("POST /a, POST /b")}, {Routes: list("/a|/b")}},
		`already; write "/login"`:       {{Routes: list("/login.{format}")}, {Routes: list("/login(.:format)")}, {Routes: list("/login.:ext")}},
		`expression; write "/login"`:    {{Routes: list("^/login$")}, {Routes: list("/login$")}},
		"give each path its own":        {{Routes: list("/(login|signup)")}, {Routes: list("/users/[0-9]+")}, {Routes: list(`/users/\d+`)}},
		`write "/api/"`:                 {{Routes: list("/api/.*")}},
		"has no variables":              {{Routes: list("/${PREFIX}/login")}},
		"at most 1024 bytes":            {{Routes: list(strings.Repeat("/{a}", 20_000))}, {Except: list("/" + strings.Repeat("a", 1<<20))}},
		"list the proxy":                {{Key: middleware.Header("x-forwarded-for")}, {Key: middleware.Join(user, middleware.Header("Forwarded"))}},
		`has the wildcard "{id}"`:       {{Key: id}, {Key: id, Routes: list("/a/{slug}")}, {Scope: middleware.FirstOf(user, id), Routes: list("/a")}},
		"no Routes to count apart":      {{PerRoute: true}},
		"just what an earlier route":    {{PerRoute: true, Routes: list("/a/{x}", "/a/{y}")}},
		"not between 1 and 32":          {{IPv4Prefix: 48}},
		"not between 1 and 128":         {{IPv6Prefix: -1}},
		"never counts by address":       {{IPv4Prefix: 24, Key: user, RequireKey: true}},
		"is not one known method, such": {{Methods: list(strings.Repeat("A", 1<<20))}},
	} {
		for _, l := range wrong {
			err := newWith(l, middleware.Exempt{})
			require.ErrorContains(t, err, want)
			assert.Equal(t, 1, strings.Count(err.Error(), "\n"), err)
			assert.Less(t, len(err.Error()), 300)
		}
	}

	for _, l := range []middleware.Layer{
		{Methods: list("post", "Purge", "PROPFIND"), Routes: list("POST /x", "/y")},
		{Methods: list("HEAD"), Routes: list("GET /x")},
		{ExceptMethods: list("HEAD"), Routes: list("GET /x")},
		{Except: list("/{$}", "GET /", "a.example/")},
		{Routes: list("/api/", "/x/{id}", "/a,b"), Except: list("/api/{$}", "/x/1", "GET /a,b")},
		{Key: func(*http.Request) string { panic("New calls no function of the application's") }},
	} {
		require.NoError(t, newWith(l, middleware.Exempt{}))
	}
}

func TestExemptingEveryoneIsRefused(t *testing.T) {
	for _, exempt := range []middleware.Exempt{
		{Routes: []string{"/health", "/"}}, {IPs: []string{"0.0.0.0/0"}}, {IPs: []string{"::/0"}}, {IPs: []string{"0.0.0.0/1", "128.0.0.0/1"}},
	} {
		require.ErrorContains(t, newWith(middleware.Layer{}, exempt), "they exempt every")
	}
	err := newWith(middleware.Layer{}, middleware.Exempt{IPs: []string{strings.Repeat("1", 1<<20)}})
	assert.Less(t, len(err.Error()), 300)
}

func TestAMethodInLowerCaseMatches(t *testing.T) {
	s := newService(t, middleware.Config{Layers: layers{{Name: "layer", Limit: perMinute(1), Methods: []string{"post"}}}}, nil)
	assert.Equal(t, []int{1, 2}, []int{s.passing(2, "POST /"), s.passing(2, "GET /")})
}
