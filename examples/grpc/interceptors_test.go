package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func listen(t *testing.T, server *grpc.Server) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func interceptedServer(t *testing.T, cfg middleware.Config) (url string) {
	mw, err := middleware.New(cfg)
	require.NoError(t, err)
	return "http://" + listen(t, newGRPCServer(mw))
}

func TestTheInterceptorsRefuseAsHandlerDoes(t *testing.T) {
	for name, want := range refusals {
		t.Run(name, func(t *testing.T) {
			url := interceptedServer(t, want.config())
			grpcUnary(t, url) // This spends the one call that a limit may allow.
			for _, got := range []failure{grpcUnary(t, url), grpcStream(t, url)} {
				assert.Equal(t, want.code, got.code)
				assert.Equal(t, want.waits, got.waits)
				assert.Equal(t, want.pushback, got.header.Get("Grpc-Retry-Pushback-Ms"))
				if want.waits != nil {
					assert.Equal(t, "0", got.header.Get("X-RateLimit-Remaining"))
				}
			}
		})
	}
}

// A scriptedService runs one function for every method.
type scriptedService struct {
	healthpb.UnimplementedHealthServer
	run func(context.Context) error
}

func (s scriptedService) Check(ctx context.Context, _ *request) (*response, error) {
	return &response{}, s.run(ctx)
}

func (s scriptedService) Watch(req *request, stream grpc.ServerStreamingServer[response]) error {
	if req.GetService() == "talkative" {
		if err := stream.Send(&response{}); err != nil {
			return err
		}
	}
	return s.run(stream.Context())
}

// script serves run behind a quota of 10, in which only successes count.
func script(t *testing.T, run func(context.Context) error) (*middleware.Middleware, string) {
	mw, err := middleware.New(middleware.Config{Layers: []middleware.Layer{{
		Name: "all", Limit: limiter.AnchoredWindow(10, time.Minute), Key: middleware.Everyone, Settles: true,
		CountIf: func(status int) bool { return status == http.StatusOK },
	}}})
	require.NoError(t, err)
	server := grpc.NewServer(grpc.UnaryInterceptor(limitUnary(mw)), grpc.StreamInterceptor(limitStream(mw)))
	healthpb.RegisterHealthServer(server, scriptedService{run: run})
	return mw, listen(t, server)
}

func TestAStreamThatFailsBeforeItsFirstMessageIsFree(t *testing.T) {
	_, addr := script(t, func(context.Context) error { return status.Error(codes.PermissionDenied, "no") })
	got := grpcStream(t, addr)
	assert.Equal(t, codes.PermissionDenied, got.code)
	assert.Equal(t, "10", got.header.Get("X-RateLimit-Remaining"))
}

func TestAStreamSettlesAndSendsItsOwnHeaders(t *testing.T) {
	_, addr := script(t, func(ctx context.Context) error {
		if err := grpc.SendHeader(ctx, metadata.Pairs("own", "header")); err != nil {
			return err
		}
		return middleware.Settle(ctx, "all", 4)
	})
	assert.Equal(t, "6", grpcStream(t, addr).header.Get("X-RateLimit-Remaining"))
}

func TestAStreamSettlesAfterItsFirstMessage(t *testing.T) {
	mw, addr := script(t, func(ctx context.Context) error { return middleware.Settle(ctx, "all", 4) })
	stream, err := dial(t, addr).Watch(t.Context(), &request{Service: "talkative"})
	require.NoError(t, err)
	for err == nil {
		_, err = stream.Recv()
	}
	require.ErrorIs(t, err, io.EOF)
	res, err := mw.Peek(t.Context(), "all", middleware.Caller{Key: "everyone"})
	require.NoError(t, err)
	assert.Equal(t, 6, res.Remaining)
}

func TestHangingUpIsNotFree(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	mw, addr := script(t, func(ctx context.Context) error {
		hangUp()
		<-ctx.Done()
		return ctx.Err()
	})
	_, err := dial(t, addr).Check(ctx, &request{})
	require.Equal(t, codes.Canceled, status.Code(err))
	assert.Never(t, func() bool {
		res, err := mw.Peek(t.Context(), "all", middleware.Caller{Key: "everyone"})
		return err != nil || res.Remaining != 9
	}, 200*time.Millisecond, 10*time.Millisecond)
}
