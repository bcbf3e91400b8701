package metrics_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/metrics"
)

func Example() {
	m := metrics.New(nil)
	registry := prometheus.NewRegistry()
	registry.MustRegister(m)
	mw, err := middleware.New(middleware.Config{
		Store:   m.Store(),
		Observe: m.Observe,
		Layers:  []middleware.Layer{{Name: "address", Limit: limiter.TokenBucket(2, time.Hour)}},
	})
	if err != nil {
		log.Fatal(err)
	}

	r := httptest.NewRequest(http.MethodGet, "/", nil)
	for range 3 {
		mw.Handler(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), r)
	}
	page := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, r)
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, "ratelayer_decisions_total") {
			fmt.Print(line)
		}
	}
	// Output:
	// ratelayer_decisions_total{layer="address",outcome="allowed"} 2
	// ratelayer_decisions_total{layer="address",outcome="refused"} 1
	// ratelayer_decisions_total{layer="address",outcome="shadow_refused"} 0
	// ratelayer_decisions_total{layer="address",outcome="undecided"} 0
}
