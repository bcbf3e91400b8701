package main

import (
	"io"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/time/rate"

	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/metrics"
	"github.com/ratelayer/ratelayer/middleware/policy"
)

// refusalLogger logs up to ten refusals a second, so that a flood of requests is
// not a flood of logs. It leaves out the URL, which may hold a key.
func refusalLogger(logger *slog.Logger) func(*http.Request, *middleware.Decision) {
	budget := rate.NewLimiter(10, 10)
	return func(r *http.Request, d *middleware.Decision) {
		if d.Status != 0 && budget.Allow() {
			logger.InfoContext(r.Context(), "refused", "status", d.Status, "layer", d.Tightest, "retry_after", d.RetryAfter)
		}
	}
}

func metricsHandler(collector *metrics.Collector, current func() *policy.Policy) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector)
	router := http.NewServeMux()
	router.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	router.HandleFunc("GET /limits", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/markdown; charset=utf-8")
		_, _ = io.WriteString(w, current().Markdown()) // it fails only when the caller has gone
	})
	return router
}
