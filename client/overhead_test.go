package client_test

import (
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/client"
)

// ampleQuota returns the default fields, which are the most work to read.
func ampleQuota(reset string) http.Header {
	return http.Header{
		"X-Ratelimit-Limit":     {"1000000"},
		"X-Ratelimit-Remaining": {"999999"},
		"X-Ratelimit-Reset":     {reset},
	}
}

func authorizedGet(tb testing.TB, url string) *http.Request {
	r, err := http.NewRequest(http.MethodGet, url+"/api/v1/documents?page=2", nil)
	require.NoError(tb, err)
	r.Header.Set("Authorization", "Bearer 0123456789abcdef0123456789abcdef")
	return r
}

func mustPass(tb testing.TB, transport http.RoundTripper, r *http.Request) {
	if status, err := statusOf(transport, r); status != http.StatusOK {
		tb.Fatal(status, err)
	}
}

// instant is a transport whose base answers at once, without allocating.
func instant() http.RoundTripper {
	resp := &http.Response{StatusCode: http.StatusOK, Header: ampleQuota("1800000060"), Body: http.NoBody}
	resp.Header.Set("Date", "Fri, 15 Jan 2027 08:00:00 GMT")
	return client.New(client.Config{Base: roundTripFunc(func(*http.Request) (*http.Response, error) { return resp, nil })})
}

func TestRequestThatNeedNotWaitDoesNotAllocate(t *testing.T) {
	transport, r := instant(), authorizedGet(t, "http://api.test")
	assert.Zero(t, testing.AllocsPerRun(100, func() { mustPass(t, transport, r) }))
}

func BenchmarkTransportAlone(b *testing.B) {
	transport, r := instant(), authorizedGet(b, "http://api.test")
	b.ReportAllocs()
	for b.Loop() {
		mustPass(b, transport, r)
	}
}

// BenchmarkLoopback takes random turns with and without the transport on one
// connection, so that noise falls on both alike, and compares the medians.
func BenchmarkLoopback(b *testing.B) {
	fields := ampleQuota(strconv.FormatInt(time.Now().Unix()+60, 10))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { maps.Copy(w.Header(), fields) }))
	defer server.Close()
	base := server.Client().Transport
	paced := client.New(client.Config{Base: base, OnWait: func(w client.Wait) { b.Errorf("waited: %+v", w) }})
	r := authorizedGet(b, server.URL)

	const turn = 20
	transports, order := [2]http.RoundTripper{base, paced}, rand.New(rand.NewPCG(1, 2))
	var took [2][]time.Duration
	for b.Loop() {
		i := order.IntN(2)
		start := time.Now()
		for range turn {
			mustPass(b, transports[i], r)
		}
		took[i] = append(took[i], time.Since(start)/turn)
	}
	if min(len(took[0]), len(took[1])) == 0 {
		b.Skip("too few turns to compare")
	}
	median := func(all []time.Duration) float64 {
		slices.Sort(all)
		return float64(all[len(all)/2])
	}
	without, with := median(took[0]), median(took[1])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(without, "plain-ns")
	b.ReportMetric(with, "paced-ns")
	b.ReportMetric(100*(with/without-1), "%added")
}
