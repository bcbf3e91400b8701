package main

import (
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/ratelayer/ratelayer/examples/internal/demo"
	"github.com/ratelayer/ratelayer/headers"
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
	proxy := httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  slog.NewLogLogger(logger.Handler(), slog.LevelError),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.SetXForwarded()
			r.Out.Header.Set("X-Forwarded-For", mw.ClientIP(r.In).String())
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The proxy clears the response's headers when it relays a 1xx, and adds the
		// upstream's to them. The caller is to get one set of quota headers: ours.
		ours, proxy := w.Header().Clone(), proxy
		proxy.ModifyResponse = func(response *http.Response) error {
			headers.Remove(response.Header)
			maps.Copy(w.Header(), ours)
			return nil
		}
		proxy.ServeHTTP(w, r)
	}), nil
}
