package client_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/client"
)

func TestRetrySchedule(t *testing.T) {
	backoff, once := seconds(0, 1, 3, 7, 15), seconds(0)
	dated := func(retryAfter string) reply {
		return reply{status: 429, header: []string{"Date", "Fri, 15 Jan 2027 07:00:00 GMT", "Retry-After", retryAfter}}
	}
	refusedWith := func(r reply) reply {
		r.status = http.StatusTooManyRequests
		return r
	}
	for name, tc := range map[string]struct {
		reply reply
		want  []time.Duration
	}{
		"429 with Retry-After":               {refusal("7"), seconds(0, 7, 14, 21, 28)},
		"503 with Retry-After":               {reply{status: 503, header: []string{"Retry-After", "7"}}, seconds(0, 7, 14, 21, 28)},
		"IMF date":                           {dated("Fri, 15 Jan 2027 07:00:10 GMT"), seconds(0, 10, 20, 30, 40)},
		"RFC 850 date":                       {dated("Friday, 15-Jan-27 07:00:10 GMT"), seconds(0, 10, 20, 30, 40)},
		"asctime date":                       {dated("Fri Jan 15 07:00:10 2027"), seconds(0, 10, 20, 30, 40)},
		"past date":                          {dated("Fri, 15 Jan 2027 06:00:00 GMT"), backoff},
		"negative":                           {refusal("-5"), backoff},
		"soon":                               {refusal("soon"), backoff},
		"zero":                               {refusal("0"), backoff},
		"centuries":                          {refusal("9999999999"), once},
		"just over MaxWait":                  {refusal("301"), once},
		"bare 429":                           {reply{status: 429}, backoff},
		"429 with only Reset":                {refusedWith(quota(9, 0, 10)), seconds(0, 10, 20, 30, 40)},
		"429 with a far Reset":               {refusedWith(quota(9, 0, 3600)), once},
		"429 for a high cost":                {refusedWith(quota(9, 9, -1)), backoff},
		"429 for a limit of 0":               {refusedWith(quota(0, 0, -1)), once},
		"502":                                {reply{status: 502}, backoff},
		"503":                                {reply{status: 503}, backoff},
		"504":                                {reply{status: 504}, backoff},
		"lost reply":                         {reply{err: io.ErrUnexpectedEOF}, backoff},
		"name server times out":              {reply{err: &net.DNSError{IsTimeout: true}}, backoff},
		"no such host":                       {reply{err: &net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}}, once},
		"400":                                {reply{status: 400}, once},
		"401":                                {reply{status: 401}, once},
		"403 with Retry-After":               {reply{status: 403, header: []string{"Retry-After", "60"}}, seconds(0, 60, 120, 180, 240)},
		"403 with none left":                 {reply{status: 403, header: quota(9, 0, 10).header}, seconds(0, 10, 20, 30, 40)},
		"403 with some left":                 {reply{status: 403, header: quota(9, 5, 10).header}, once},
		"403":                                {reply{status: 403}, once},
		"403 that names a secondary limit":   {gitHub("core", 5000, 4000, 900).saying(403, "You have exceeded a secondary rate limit."), seconds(0, 60, 120, 180, 240)},
		"403 from GitHub for another reason": {gitHub("core", 5000, 4000, 900).saying(403, "Must have admin rights."), once},
		"529":                                {reply{status: 529}, backoff},
		"Retry-After-Ms":                     {reply{status: 429, header: []string{"retry-after-ms", "250", "Retry-After", "1"}}, seconds(0, 0.25, 0.5, 0.75, 1)},
		"429 not to be retried":              {reply{status: 429, header: []string{"x-should-retry", "false"}}, once},
		"503 not to be retried":              {reply{status: 503, header: []string{"x-should-retry", "false"}}, once},
		"404":                                {reply{status: 404}, once},
		"422":                                {reply{status: 422}, once},
		"500":                                {reply{status: 500}, once},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := play(exact(), tc.reply)
				status, err := s.send(plainGet(t))
				assert.Equal(t, tc.reply.status, status)
				assert.Equal(t, tc.reply.err, err)
				assert.Equal(t, tc.want, s.arrivals)
				assert.Equal(t, tc.want[len(tc.want)-1], s.elapsed(), "no sleep follows the last attempt")
			})
		})
	}
}

func TestAttemptsAndMaxWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(client.Config{NoJitter: true, Attempts: 100, MaxWait: 3 * time.Second}, reply{status: 502})
		s.get(t, 1)
		assert.Equal(t, seconds(0, 1, 3, 6, 9), s.arrivals[:5])
		assert.Equal(t, 294*time.Second, s.elapsed())

		s = play(client.Config{Attempts: 1}, refusal("1"))
		s.get(t, 1)
		assert.Len(t, s.arrivals, 1)

		s = play(client.Config{MaxWait: time.Minute}, refusal("60"), reply{})
		s.get(t, 1)
		assert.Equal(t, seconds(0, 60), s.arrivals, "jitter stays under the cap")
	})
}

func TestJitterOnlyAddsALittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(client.Config{Attempts: 50}, refusal("10"))
		s.get(t, 1)
		distinct := map[time.Duration]bool{}
		for _, w := range s.waits {
			assert.GreaterOrEqual(t, w.Duration, 10*time.Second)
			assert.LessOrEqual(t, w.Duration, 11*time.Second)
			distinct[w.Duration] = true
		}
		assert.Greater(t, len(distinct), 40)
	})
}

func TestOnlyWhatIsSafeIsRepeated(t *testing.T) {
	for _, tc := range []struct {
		method, header string
		assume         bool
		first          reply
		repeated       bool
	}{
		{method: "POST", first: refusal("1"), repeated: true},
		{method: "POST", first: reply{status: 529}, repeated: true},
		{method: "POST", first: reply{status: 403, header: []string{"Retry-After", "1"}}, repeated: true},
		{method: "POST", first: reply{status: 500, header: []string{"x-should-retry", "true"}}},
		{method: "POST", first: reply{status: 504}},
		{method: "POST", first: reply{status: 503, header: []string{"Retry-After", "1"}}},
		{method: "POST", first: reply{err: io.EOF}},
		{method: "PATCH", first: reply{status: 502}},
		{method: "POST", header: "Idempotency-Key", first: reply{status: 504}, repeated: true},
		{method: "POST", header: "X-Idempotency-Key", first: reply{err: io.EOF}, repeated: true},
		{method: "POST", assume: true, first: reply{err: io.EOF}, repeated: true},
		{method: "POST", assume: true, first: reply{status: 422}},
		{method: "PUT", first: reply{status: 504}, repeated: true},
		{method: "DELETE", first: reply{err: io.EOF}, repeated: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := play(client.Config{AssumeIdempotent: tc.assume}, tc.first, reply{})
			r := newRequest(t, tc.method, "http://api.test/", strings.NewReader("order"))
			if tc.header != "" {
				r.Header.Set(tc.header, "order-1")
			}
			body := r.Body
			status, _ := s.send(r)
			if tc.repeated {
				assert.Equal(t, []string{"order", "order"}, s.bodies, tc)
				assert.Equal(t, http.StatusOK, status, tc)
			} else {
				assert.Equal(t, []string{"order"}, s.bodies, tc)
				assert.Equal(t, tc.first.status, status, tc)
			}
			assert.Equal(t, body, r.Body, "the caller's request is not changed")
		})
	}
}

func TestRefusalIsReturnedIfTheBodyCannotBeRewound(t *testing.T) {
	for _, getBody := range []func() (io.ReadCloser, error){nil, func() (io.ReadCloser, error) { return nil, io.ErrClosedPipe }} {
		synctest.Test(t, func(t *testing.T) {
			s := play(exact(), refusal("1"), reply{})
			r := newRequest(t, http.MethodPost, "http://api.test/", &stream{Reader: strings.NewReader("order")})
			r.GetBody = getBody
			resp, err := s.RoundTrip(r)
			require.NoError(t, err)
			defer resp.Body.Close()
			text, _ := io.ReadAll(resp.Body)
			assert.Equal(t, http.StatusTooManyRequests, resp.StatusCode)
			assert.Equal(t, "text", string(text))
			assert.Zero(t, s.elapsed())
		})
	}
}

func TestWaitPastTheDeadlineIsNotBegun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(exact(), refusal("60"))
		get := newRequest(t, http.MethodGet, "http://api.test/?apiKey=secret", nil)
		status, err := s.send(within(t, 5*time.Second, get))
		require.NoError(t, err)
		assert.Equal(t, http.StatusTooManyRequests, status)

		body := &stream{Reader: strings.NewReader("order")}
		_, err = s.send(within(t, 5*time.Second, newRequest(t, http.MethodPost, "http://api.test/?apiKey=secret", body)))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.EqualError(t, err, "client: not sent: the rate limit calls for a wait of 1m0s, past the request's deadline")
		assert.True(t, body.closed)

		_, err = (&http.Client{Transport: s, Timeout: 5 * time.Second}).Do(get) //nolint:bodyclose // there is no response
		netErr, ok := errors.AsType[net.Error](err)
		assert.True(t, ok && netErr.Timeout(), err)
		assert.Len(t, s.arrivals, 1)
		assert.Zero(t, s.elapsed())
	})
}

func TestCancellationEndsEveryWait(t *testing.T) {
	for _, first := range []reply{refusal("60"), {status: 503, header: []string{"Retry-After", "60"}}} {
		synctest.Test(t, func(t *testing.T) {
			s := play(exact(), first)
			ctx, cancel := context.WithCancelCause(t.Context())
			cause := errors.New("shutting down")
			time.AfterFunc(time.Second, func() { cancel(cause) })
			again := &stream{Reader: strings.NewReader("order")}
			r := newRequest(t, http.MethodPut, "http://api.test/", strings.NewReader("order")).WithContext(ctx)
			r.GetBody = func() (io.ReadCloser, error) { return again, nil }

			_, err := s.send(r)
			require.ErrorIs(t, err, cause)
			assert.Equal(t, time.Second, s.elapsed())
			assert.True(t, again.closed)
		})
	}
}

func TestDiscardedBodyThatStallsIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		status, err := statusOf(client.New(client.Config{NoJitter: true, Attempts: 2, Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
			body, _ := io.Pipe()
			return &http.Response{StatusCode: http.StatusBadGateway, Body: body}, nil
		})}), plainGet(t))
		require.NoError(t, err)
		assert.Equal(t, http.StatusBadGateway, status)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestInvalidConfigFailsEveryRequest(t *testing.T) {
	s := play(client.Config{Attempts: -1, MaxWait: -time.Second, FirstWait: -1, PerSecond: math.NaN()}, reply{})
	_, err := s.send(plainGet(t))
	for _, field := range []string{"Attempts", "MaxWait", "FirstWait", "PerSecond"} {
		require.ErrorContains(t, err, field)
	}
	assert.Empty(t, s.arrivals)
}

func TestRetriesShareOneConnection(t *testing.T) {
	var requests, connections, closed atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		http.Error(w, "slow down", http.StatusTooManyRequests)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			connections.Add(1)
		case http.StateClosed:
			closed.Add(1)
		}
	}
	server.Start()
	defer server.Close()

	c := &http.Client{Timeout: 10 * time.Second, Transport: client.New(client.Config{Base: &http.Transport{MaxConnsPerHost: 1}, MaxWait: ms})}
	resp, err := c.Get(server.URL)
	require.NoError(t, err)
	text, err := io.ReadAll(resp.Body)
	require.NoError(t, errors.Join(err, resp.Body.Close()))
	assert.Equal(t, "slow down\n", string(text))
	assert.EqualValues(t, 5, requests.Load())
	assert.EqualValues(t, 1, connections.Load())

	c.CloseIdleConnections()
	assert.Eventually(t, func() bool { return closed.Load() == 1 }, 5*time.Second, ms)
}

// Some of these are recognised by their text, so they come from the real net/http.
func TestOnlyFailuresThatCanHealAreRetried(t *testing.T) {
	listen := func(start func(*httptest.Server), config *tls.Config) *httptest.Server {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
		server.Config.ErrorLog, server.TLS = log.New(io.Discard, "", 0), config
		start(server)
		t.Cleanup(server.Close)
		return server
	}
	plain := listen((*httptest.Server).Start, nil)
	secure := listen((*httptest.Server).StartTLS, nil)
	mutual := listen((*httptest.Server).StartTLS, &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12})

	for name, tc := range map[string]struct {
		url      string
		spoil    func(*http.Request)
		base     http.RoundTripper
		attempts int
	}{
		"connection dropped":    {url: plain.URL, attempts: 5},
		"unknown authority":     {url: secure.URL, attempts: 1},
		"no client certificate": {url: mutual.URL, base: mutual.Client().Transport, attempts: 1},
		"not TLS":               {url: "https://" + plain.Listener.Addr().String(), attempts: 1},
		"scheme":                {url: "ftp://" + plain.Listener.Addr().String(), attempts: 1},
		"no host":               {url: "http:///path", attempts: 1},
		"port":                  {url: "http://127.0.0.1:99999", attempts: 1},
		"header":                {url: plain.URL, spoil: func(r *http.Request) { r.Header.Set("Note", "a\nb") }, attempts: 1},
		"nil header":            {url: plain.URL, spoil: func(r *http.Request) { r.Header = nil }, attempts: 1},
		"query":                 {url: plain.URL, spoil: func(r *http.Request) { r.URL.RawQuery = "a\nb" }, attempts: 1},
		"length":                {url: plain.URL, spoil: func(r *http.Request) { r.ContentLength = 3 }, attempts: 1},
		"no URL":                {url: plain.URL, spoil: func(r *http.Request) { r.URL = nil }},
	} {
		t.Run(name, func(t *testing.T) {
			if tc.base == nil {
				tc.base = &http.Transport{}
			}
			attempts := 0
			transport := client.New(client.Config{MaxWait: ms, Base: roundTripFunc(func(r *http.Request) (*http.Response, error) {
				attempts++
				return tc.base.RoundTrip(r)
			})})
			r := newRequest(t, http.MethodGet, tc.url, nil)
			if tc.spoil != nil {
				tc.spoil(r)
			}
			_, err := statusOf(transport, r)
			require.Error(t, err)
			assert.Equal(t, tc.attempts, attempts, err)
		})
	}
}

func TestRetryThatCannotGoInTimeReturnsTheLastAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(client.Config{PerSecond: 0.1}, reply{err: io.EOF})
		_, err := s.send(within(t, 5*time.Second, plainGet(t)))
		assert.Equal(t, io.EOF, err)

		// Another request's refusal holds the line while the first waits to retry.
		s = play(exact(), reply{status: http.StatusGatewayTimeout}, refusal("60"))
		time.AfterFunc(ms, func() { _, _ = s.send(within(t, time.Second, plainGet(t))) })
		resp, err := s.RoundTrip(within(t, 5*time.Second, plainGet(t)))
		require.NoError(t, err)
		text, err := io.ReadAll(resp.Body)
		require.NoError(t, errors.Join(err, resp.Body.Close()))
		assert.Equal(t, http.StatusGatewayTimeout, resp.StatusCode)
		assert.Equal(t, "text", string(text))
		assert.Equal(t, time.Second, s.elapsed())
	})
}

func TestKeptBodySaysThatItWasCutShort(t *testing.T) {
	resp, err := client.New(client.Config{PerSecond: 0.001, MaxWait: ms, Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusBadGateway, Body: io.NopCloser(strings.NewReader(strings.Repeat("a", 1<<20)))}, nil
	})}).RoundTrip(within(t, time.Minute, plainGet(t)))
	require.NoError(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Len(t, text, 64<<10)
}
