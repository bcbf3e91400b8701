package main

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/client"
	"github.com/ratelayer/ratelayer/internal/testkit/bulktest"
)

func TestBulkJob(t *testing.T) {
	job := func(requests int, methods ...string) bulktest.Job {
		return bulktest.Job{
			Server: func(t *testing.T) http.Handler {
				handler, err := newHandler(limits(nil))
				require.NoError(t, err)
				return handler
			},
			Request: func(i int) *http.Request {
				return bulktest.Request(methods[i%len(methods)], "/api/v1/leads?apiKey=demo-a")
			},
			Requests: requests,
		}
	}
	t.Run("reads", job(5*200, "GET").AssertClean)
	t.Run("writes", job(5*100, "POST", "PUT", "PATCH", "DELETE").AssertClean)

	both := job(5*300, "GET", "GET", "POST")
	both.Client = func(network http.RoundTripper) http.RoundTripper {
		return client.New(client.Config{Base: network, Group: func(r *http.Request) string {
			return r.Method + " " + client.Credential(r)
		}})
	}
	t.Run("reads and writes, grouped apart", both.AssertClean)
	t.Run("reads and writes in one group", job(5*300, "GET", "GET", "POST").AssertClean)
}
