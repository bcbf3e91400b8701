// Grpc gives each tenant one quota, which it spends on gRPC calls, on a REST
// route and on a WebSocket's messages alike. The demo tokens are north-erp,
// north-app and south-erp.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/ratelayer/ratelayer/examples/internal/demo"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "address to listen on for REST and WebSockets")
	grpcAddr := flag.String("grpc-addr", "127.0.0.1:0", "address to listen on for gRPC; port 0 is any free port")
	redisURL := flag.String("redis", "", "share the limits through the Redis at `URL` (redis://host:port)")
	flag.Parse()
	if err := run(*addr, *grpcAddr, *redisURL); err != nil {
		log.Fatal(err)
	}
}

func run(addr, grpcAddr, redisURL string) error {
	store, err := demo.Store("grpc", redisURL)
	if err != nil {
		return err
	}
	defer demo.Flush(store)
	mw, err := newLimits(store)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return serve(ctx, mw, addr, grpcAddr, func(url string, grpcAddr net.Addr) {
		fmt.Printf(`grpc is listening on %[1]s, and for gRPC on %[2]s. Try:

  curl -i -H 'Authorization: Bearer north-erp' %[1]s/status
  grpcurl -v -plaintext -H 'Authorization: Bearer north-app' %[2]s grpc.health.v1.Health/Check

`, url, grpcAddr)
	})
}
