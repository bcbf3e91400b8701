package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/ratelayer/ratelayer/examples/internal/demo"
	"github.com/ratelayer/ratelayer/middleware"
)

// serve runs the HTTP server and the gRPC server until ctx ends or one fails.
func serve(ctx context.Context, mw *middleware.Middleware, addr, grpcAddr string, listening func(url string, grpcAddr net.Addr)) error {
	listener, err := net.Listen("tcp", grpcAddr)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	grpcServer, grpcErr := newGRPCServer(mw), make(chan error, 1)
	go func() {
		grpcErr <- grpcServer.Serve(listener)
		cancel()
	}()

	// The HTTP server does not wait for WebSockets, so they are counted here.
	var sockets sync.WaitGroup
	router := http.NewServeMux()
	router.HandleFunc("GET /status", demo.OK)
	router.HandleFunc("GET /echo", func(w http.ResponseWriter, r *http.Request) {
		sockets.Add(1)
		defer sockets.Done()
		echo(ctx, mw, w, r)
	})
	err = demo.Serve(ctx, addr, mw.Handler(router), func(url string) { listening(url, listener.Addr()) })
	cancel()

	// A stream such as Watch never ends by itself, so it is cut off after a grace.
	cutOff := time.AfterFunc(2*time.Second, grpcServer.Stop)
	defer cutOff.Stop()
	grpcServer.GracefulStop()
	sockets.Wait()
	if grpcErr := <-grpcErr; !errors.Is(grpcErr, grpc.ErrServerStopped) {
		return errors.Join(err, grpcErr)
	}
	return err
}

func newGRPCServer(mw *middleware.Middleware) *grpc.Server {
	server := grpc.NewServer(grpc.ChainUnaryInterceptor(limitUnary(mw)), grpc.ChainStreamInterceptor(limitStream(mw)))
	service := healthService{health.NewServer()}
	service.SetServingStatus("documents", healthpb.HealthCheckResponse_SERVING)
	service.SetServingStatus("search", healthpb.HealthCheckResponse_SERVING)
	healthpb.RegisterHealthServer(server, service)
	reflection.RegisterV1(server)
	return server
}

// A healthService stands in for a service of your own. It comes with grpc-go,
// and has both unary and streaming methods.
type healthService struct{ *health.Server }

// List knows its cost only once it has the answer.
func (s healthService) List(ctx context.Context, req *healthpb.HealthListRequest) (*healthpb.HealthListResponse, error) {
	list, err := s.Server.List(ctx, req)
	if err != nil {
		return nil, err
	}
	return list, middleware.Settle(ctx, "tenant", len(list.GetStatuses()))
}
