package socket

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/benchmarks/internal/libraries"
	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

func hello(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write([]byte(`{"message":"hello"}`))
}

// fixedHeaders limits nothing. It shows what net/http and wrk spend on carrying
// three more header lines.
func fixedHeaders(w http.ResponseWriter, r *http.Request) {
	values := []string{"1000000000", "999999999", "1800000000"}
	h := w.Header()
	h["X-Ratelimit-Limit"], h["X-Ratelimit-Remaining"], h["X-Ratelimit-Reset"] = values[:1], values[1:2], values[2:]
	hello(w, r)
}

// BenchmarkWrk gives each server two seconds in each round, in turn, so that the
// machine's drift falls on all alike. Each iteration is a round: use -benchtime 9x.
func BenchmarkWrk(b *testing.B) {
	quota := libraries.Quota{Count: limiter.MaxCount, Period: limiter.MaxPeriod}
	keys := []libraries.KeyFunc{nil, middleware.Header("X-User"), middleware.Header("X-Tenant")}
	var names, urls []string
	serve := func(name string, h http.Handler) {
		server := httptest.NewServer(h)
		b.Cleanup(server.Close)
		names, urls = append(names, name), append(urls, server.URL)
	}
	serve("bare", http.HandlerFunc(hello))
	serve("fixed-headers", http.HandlerFunc(fixedHeaders))
	for _, l := range libraries.All() {
		serve(l.Name, l.Handler(quota, keys, http.HandlerFunc(hello)))
	}

	store, err := redisstore.New(redistest.Start(b).Client(), redisstore.Config{Namespace: "wrk"})
	require.NoError(b, err)
	for name, cfg := range map[string]middleware.Config{
		"ratelayer-no-headers": {Headers: headers.Config{Dialect: headers.None}},
		"ratelayer-redis":      {Store: store},
	} {
		for i, key := range keys {
			cfg.Layers = append(cfg.Layers, middleware.Layer{Name: fmt.Sprint("layer", i), Limit: limiter.TokenBucket(quota.Count, quota.Period), Key: key})
		}
		mw, err := middleware.New(cfg)
		require.NoError(b, err)
		serve(name, mw.Handler(http.HandlerFunc(hello)))
	}

	rates, shares := make([][]float64, len(urls)), make([][]float64, len(urls))
	for round := 0; b.Loop(); round++ {
		for i, url := range urls {
			rates[i] = append(rates[i], wrk(b, url))
			shares[i] = append(shares[i], rates[i][round]/rates[0][round])
		}
	}
	require.Zero(b, store.Stats().Errors, "some requests were decided without Redis")
	for i, name := range names {
		fmt.Printf("%-22s %7.0f requests/s  %5.1f%% of bare\n", name, median(rates[i]), 100*median(shares[i]))
	}
}

var perSecond = regexp.MustCompile(`Requests/sec:\s+([\d.]+)`)

func wrk(b *testing.B, url string) float64 {
	out, err := exec.CommandContext(b.Context(), "wrk", "-t1", "-c64", "-d2s", "-H", "X-User: ann", "-H", "X-Tenant: north", url).Output()
	require.NoError(b, err)
	require.NotRegexp(b, "Non-2xx|Socket errors", string(out))
	match := perSecond.FindSubmatch(out)
	require.NotNil(b, match, "%s", out)
	rate, err := strconv.ParseFloat(string(match[1]), 64)
	require.NoError(b, err)
	return rate
}

func median(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
