package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

// These tests read the middleware's default refusal with real clients. They are
// here so that the library's own module does not depend on those clients.

const checkMethod = healthpb.Health_Check_FullMethodName

type (
	request  = healthpb.HealthCheckRequest
	response = healthpb.HealthCheckResponse
)

// A failure is what a client makes of a refusal.
type failure struct {
	code    codes.Code
	message string
	waits   []time.Duration // one for each RetryInfo
	header  http.Header
}

func connectFailure(t *testing.T, err error) failure {
	e, ok := errors.AsType[*connect.Error](err)
	require.True(t, ok, "got %v", err)
	require.True(t, connect.IsWireError(err), "the client made up %v", err)
	f := failure{code: codes.Code(e.Code()), message: e.Message(), header: e.Meta()}
	for _, detail := range e.Details() {
		value, err := detail.Value()
		require.NoError(t, err)
		f.waits = append(f.waits, value.(*errdetails.RetryInfo).GetRetryDelay().AsDuration())
	}
	return f
}

func grpcFailure(err error, trailer metadata.MD) failure {
	s := status.Convert(err)
	f := failure{code: s.Code(), message: s.Message(), header: http.Header{}}
	for _, detail := range s.Details() {
		f.waits = append(f.waits, detail.(*errdetails.RetryInfo).GetRetryDelay().AsDuration())
	}
	for name, values := range trailer {
		f.header[http.CanonicalHeaderKey(name)] = values
	}
	return f
}

func dial(t *testing.T, addr string, options ...grpc.DialOption) healthpb.HealthClient {
	conn, err := grpc.NewClient("passthrough:///"+addr, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return healthpb.NewHealthClient(conn)
}

// A call is one way to call a server, which is expected to refuse.
type call func(t *testing.T, url string) failure

func grpcUnary(t *testing.T, url string) failure {
	var trailer metadata.MD
	_, err := dial(t, strings.TrimPrefix(url, "http://")).Check(t.Context(), &request{}, grpc.Trailer(&trailer))
	return grpcFailure(err, trailer)
}

func grpcStream(t *testing.T, url string) failure {
	stream, err := dial(t, strings.TrimPrefix(url, "http://")).Watch(t.Context(), &request{})
	require.NoError(t, err)
	_, err = stream.Recv()
	return grpcFailure(err, stream.Trailer())
}

type connectClient = connect.Client[request, response]

var connectShapes = map[string]func(context.Context, *connectClient) error{
	"unary": func(ctx context.Context, c *connectClient) error {
		_, err := c.CallUnary(ctx, connect.NewRequest(&request{}))
		return err
	},
	"server stream": func(ctx context.Context, c *connectClient) error {
		stream, err := c.CallServerStream(ctx, connect.NewRequest(&request{}))
		if err != nil {
			return err
		}
		defer stream.Close()
		stream.Receive()
		return stream.Err()
	},
	"client stream": func(ctx context.Context, c *connectClient) error {
		stream := c.CallClientStream(ctx)
		_ = stream.Send(&request{}) // The server's error comes with the response.
		_, err := stream.CloseAndReceive()
		return err
	},
	"two-way stream": func(ctx context.Context, c *connectClient) error {
		stream := c.CallBidiStream(ctx)
		defer stream.CloseResponse() //nolint:errcheck // The call has failed already.
		_ = stream.Send(&request{})  // The server's error comes with the response.
		_, err := stream.Receive()
		return err
	},
}

func connectCall(major int, shape string, options ...connect.ClientOption) call {
	return func(t *testing.T, url string) failure {
		transport := &http.Transport{Protocols: new(http.Protocols)}
		transport.Protocols.SetHTTP1(major == 1)
		transport.Protocols.SetUnencryptedHTTP2(major == 2)
		defer transport.CloseIdleConnections()
		client := connect.NewClient[request, response](&http.Client{Transport: transport}, url+checkMethod, options...)
		return connectFailure(t, connectShapes[shape](t.Context(), client))
	}
}

func everyCall() map[string]call {
	calls := map[string]call{"grpc-go gRPC unary": grpcUnary, "grpc-go gRPC stream": grpcStream}
	for name, options := range map[string][]connect.ClientOption{
		"Connect":       nil,
		"Connect JSON":  {connect.WithProtoJSON()},
		"Connect GET":   {connect.WithHTTPGet(), connect.WithIdempotency(connect.IdempotencyNoSideEffects)},
		"gRPC":          {connect.WithGRPC()},
		"gRPC JSON":     {connect.WithGRPC(), connect.WithProtoJSON()},
		"gRPC-Web":      {connect.WithGRPCWeb()},
		"gRPC-Web JSON": {connect.WithGRPCWeb(), connect.WithProtoJSON()},
	} {
		for shape := range connectShapes {
			if name == "Connect GET" && shape != "unary" {
				continue
			}
			calls["connect-go "+name+" "+shape+" over HTTP2"] = connectCall(2, shape, options...)
			if shape != "two-way stream" {
				calls["connect-go "+name+" "+shape+" over HTTP1"] = connectCall(1, shape, options...)
			}
		}
	}
	return calls
}

// limitedServer serves HTTP/1.1 and HTTP/2. Whatever passes gets a 404, which
// gRPC clients read as unimplemented.
func limitedServer(t *testing.T, cfg middleware.Config) (url string) {
	mw, err := middleware.New(cfg)
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(mw.Handler(http.NotFoundHandler()))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

type downStore struct{ limiter.Store }

func (downStore) Decide(context.Context, []limiter.Check, []limiter.Result) error {
	return limiter.ErrUnavailable
}

// A refusal is a way to be refused, and what the client should learn.
type refusal struct {
	store             limiter.Store
	layer             middleware.Layer
	code              codes.Code
	message, pushback string
	waits             []time.Duration
}

func (r refusal) config() middleware.Config {
	r.layer.Name = "test"
	return middleware.Config{Store: r.store, Layers: []middleware.Layer{r.layer}, Headers: headers.Config{MinRetryAfter: time.Hour}}
}

var refusals = map[string]refusal{
	"over the limit": {
		layer: middleware.Layer{Limit: limiter.AnchoredWindow(1, time.Minute)},
		code:  codes.ResourceExhausted, message: "Too many requests. Wait, and then try again.",
		waits: []time.Duration{time.Hour}, pushback: "3600000",
	},
	"no wait helps": {
		layer: middleware.Layer{Limit: limiter.AnchoredWindow(0, time.Minute)},
		code:  codes.ResourceExhausted, message: "The limit allows no requests.", pushback: "-1",
	},
	"no key": {
		layer: middleware.Layer{Limit: limiter.AnchoredWindow(1, time.Minute), Key: middleware.BearerToken, RequireKey: true},
		code:  codes.InvalidArgument, message: "The request does not say whom it is for.", pushback: "-1",
	},
	"store down": {
		store: downStore{}, layer: middleware.Layer{Limit: limiter.AnchoredWindow(1, time.Minute), OnFailure: limiter.FailClosed},
		code: codes.Unavailable, message: "The rate limit could not be checked. Try again shortly.",
	},
}

func TestClientsUnderstandTheDefaultRefusal(t *testing.T) {
	for name, want := range refusals {
		t.Run(name, func(t *testing.T) {
			url := limitedServer(t, want.config())
			grpcUnary(t, url) // This spends the one call that a limit may allow.
			for name, call := range everyCall() {
				t.Run(name, func(t *testing.T) {
					got := call(t, url)
					assert.Equal(t, want.code, got.code)
					assert.Equal(t, want.message, got.message)
					assert.Equal(t, want.waits, got.waits)
					if strings.Contains(name, "gRPC") {
						assert.Equal(t, want.pushback, got.header.Get("Grpc-Retry-Pushback-Ms"))
					}
					if want.waits != nil {
						assert.Equal(t, "3600", got.header.Get("Retry-After"))
						assert.Equal(t, "0", got.header.Get("X-RateLimit-Remaining"))
					}
				})
			}
		})
	}
}

func TestALongBodyExhaustsAResource(t *testing.T) {
	url := limitedServer(t, refusal{layer: middleware.Layer{Limit: limiter.AnchoredWindow(1, time.Minute), Key: middleware.JSONField("service")}}.config())
	client := connect.NewClient[request, response](http.DefaultClient, url+checkMethod, connect.WithProtoJSON())
	_, err := client.CallUnary(t.Context(), connect.NewRequest(&request{Service: strings.Repeat("x", 65<<10)}))
	got := connectFailure(t, err)
	assert.Equal(t, codes.ResourceExhausted, got.code)
	assert.Equal(t, "The body is over 64 KiB.", got.message)
	assert.Empty(t, got.waits)
}

// eagerRetries would use up its attempts within milliseconds, if the server did
// not push back.
var eagerRetries = grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 4,
	"initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["RESOURCE_EXHAUSTED"]}}]}`)

func TestARetryPolicyObeysThePushback(t *testing.T) {
	for front, start := range map[string]func(*testing.T, middleware.Config) string{"Handler": limitedServer, "interceptors": interceptedServer} {
		for count, want := range []struct {
			attempts int32
			refused  bool
		}{{1, true}, {2, false}} {
			t.Run(front+" with a limit of "+strconv.Itoa(count), func(t *testing.T) {
				t.Parallel()
				var attempts atomic.Int32
				url := start(t, middleware.Config{
					Layers:  []middleware.Layer{{Name: "test", Limit: limiter.AnchoredWindow(count, time.Second)}},
					Observe: func(*http.Request, *middleware.Decision) { attempts.Add(1) },
				})
				client := dial(t, strings.TrimPrefix(url, "http://"), eagerRetries)
				_, _ = client.Check(t.Context(), &request{}) // This spends the one call that a limit may allow.
				attempts.Store(0)

				_, err := client.Check(t.Context(), &request{})
				assert.Equal(t, want.refused, status.Code(err) == codes.ResourceExhausted, "got %v", err)
				assert.Equal(t, want.attempts, attempts.Load())
			})
		}
	}
}
