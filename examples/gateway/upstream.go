package main

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/ratelayer/ratelayer/examples/internal/demo"
	"github.com/ratelayer/ratelayer/middleware"
)

func newUpstream(rawURL string, mw *middleware.Middleware, logger *slog.Logger) (http.Handler, error) {
	if rawURL == "" {
		return http.HandlerFunc(demo.OK), nil
	}
	target, err := url.Parse(rawURL)
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, errors.New("-upstream: want a URL such as http://127.0.0.1:3000")
	}
	if target.User != nil {
		return nil, errors.New("-upstream: a user and password in the URL would not be sent; leave them out")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns // there is only one host
	proxy := &httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  slog.NewLogLogger(logger.Handler(), slog.LevelError),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.SetXForwarded()
			r.Out.Header.Set("X-Forwarded-For", mw.ClientIP(r.In).String())
		},
	}
	return proxy, nil
}
