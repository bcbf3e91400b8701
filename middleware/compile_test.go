package middleware_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/clientip"
)

func TestNewNamesEveryFault(t *testing.T) {
	own := func(*http.Request) (limiter.Limit, bool) { return limiter.Limit{}, false }
	_, err := middleware.New(middleware.Config{
		Layers: layers{
			{},
			{Name: "twin", Limit: limiter.TokenBucket(-1, 0), PerIP: true, RequireKey: true, MaxCount: 5},
			{Name: "twin", Limit: perMinute(1), Routes: []string{"/ok", "/users/:id"}, Except: []string{"/files/*"}},
			{Name: "a b", Limit: perMinute(1), Methods: []string{"PSOT"}, ExceptMethods: []string{"GET, PUT"}, OnFailure: 9},
			{Name: "slots", Limit: limiter.InFlight(1), ChargeRefused: true, Settles: true, CountIf: func(int) bool { return true }},
			{Name: "bounds", Limit: perMinute(1), LimitFor: own, MinCount: 9, MaxCount: 5},
		},
		Exempt:   middleware.Exempt{Routes: []string{"health"}, IPs: []string{"10.0.0.0/33"}},
		ClientIP: clientip.Config{TrustedProxies: []string{"proxy"}},
		Headers:  headers.Config{Dialect: headers.Draft6, Reset: headers.ResetSeconds, MinRetryAfter: -time.Second},
	})
	require.Error(t, err)
	var fields []string
	for _, line := range strings.Split(err.Error(), "\n")[1:] {
		field, cause, _ := strings.Cut(line, ": ")
		require.NotEmpty(t, cause)
		fields = append(fields, field)
	}
	assert.Equal(t, []string{
		`Layers[0].Name`, `Layers[0].Limit`,
		`Layers[1].Limit (layer "twin")`, `Layers[1].Limit (layer "twin")`, `Layers[1].PerIP (layer "twin")`,
		`Layers[1].RequireKey (layer "twin")`, `Layers[1].MaxCount (layer "twin")`,
		`Layers[2].Name (layer "twin")`, `Layers[2].Routes[1] (layer "twin")`, `Layers[2].Except[0] (layer "twin")`,
		`Layers[3].Name (layer "a b")`, `Layers[3].Methods[0] (layer "a b")`, `Layers[3].ExceptMethods[0] (layer "a b")`,
		`Layers[3].ExceptMethods (layer "a b")`, `Layers[3].OnFailure (layer "a b")`,
		`Layers[4].ChargeRefused (layer "slots")`, `Layers[4].CountIf (layer "slots")`, `Layers[4].Settles (layer "slots")`,
		`Layers[5].MinCount (layer "bounds")`,
		`Exempt.Routes[0]`, `Exempt.IPs[0]`, `ClientIP.TrustedProxies[0]`, `Headers.Reset`, `Headers.MinRetryAfter`,
	}, fields)
	assert.ErrorContains(t, err, "/users/{id}", "the right spelling")
}

func TestTheNumberOfLayers(t *testing.T) {
	_, err := middleware.New(middleware.Config{})
	require.ErrorContains(t, err, "nothing would be limited")
	_, err = middleware.New(middleware.Config{Layers: make(layers, middleware.MaxLayers+1)})
	require.ErrorContains(t, err, "more than the 1000 allowed")
}

func TestByIPPanicsOnAMistake(t *testing.T) {
	assert.Panics(t, func() { middleware.ByIP(limiter.Limit{}) })
	assert.Panics(t, func() { middleware.ByIP(perMinute(1), "proxy") })
}

func TestTheConfigIsCopied(t *testing.T) {
	cfg := middleware.Config{Layers: layers{{Name: "writes", Limit: perMinute(1), Methods: []string{"POST"}}}}
	s := newService(t, cfg, nil)
	cfg.Layers[0].Methods[0], cfg.Layers[0].Limit = "PUT", perMinute(9)
	assert.Equal(t, 1, s.passing(3, "POST /"))
}
