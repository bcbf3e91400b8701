// Package demo holds what the example services have in common and has nothing
// to do with their limits: flags, a server that shuts down cleanly, and JSON.
package demo

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/memstore"
	"github.com/ratelayer/ratelayer/store/redisstore"
)

// Main parses the flags -addr and -redis, and serves what build returns until
// SIGINT or SIGTERM. In try, a command to print, URL stands for the server's.
func Main(name, try string, build func(limiter.Store) (http.Handler, error)) {
	addr := flag.String("addr", "127.0.0.1:8080", "address to listen on")
	redisURL := flag.String("redis", "", "share the limits through the Redis at `URL` (redis://host:port)")
	flag.Parse()

	store, err := Store(name, *redisURL)
	if err != nil {
		log.Fatal(err)
	}
	handler, err := build(store)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = Serve(ctx, *addr, handler, func(url string) {
		fmt.Printf("%s is listening on %s. Try:\n\n  %s\n\n", name, url, strings.ReplaceAll(try, "URL", url))
	})
	stop()
	Flush(store)
	if err != nil {
		log.Fatal(err)
	}
}

// Store returns a store on the Redis at redisURL, or in memory if that is empty.
func Store(namespace, redisURL string) (limiter.Store, error) {
	if redisURL == "" {
		return memstore.New(memstore.Config{}), nil
	}
	options, err := redis.ParseURL(redisURL)
	if err != nil { // its text can quote a password
		return nil, errors.New("-redis: want a URL such as redis://host:port, with any password percent-encoded")
	}
	store, err := redisstore.New(redis.NewClient(options), redisstore.Config{Namespace: namespace})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), redisPatience)
	defer cancel()
	if err := store.Check(ctx); err != nil { // The service starts all the same, and counts alone until that is cured.
		slog.Error("Redis cannot share the limits", "error", err)
	}
	return store, nil
}

const redisPatience = 3 * time.Second

// Flush tells Redis what only this process knows. Call it after the last request.
func Flush(store limiter.Store) {
	if shared, ok := store.(*redisstore.Store); ok {
		ctx, cancel := context.WithTimeout(context.Background(), redisPatience)
		defer cancel()
		if err := shared.Flush(ctx); err != nil {
			slog.Error("Redis has not heard of every request", "error", err)
		}
	}
}

// Serve tells listening the server's URL, and serves until ctx ends. It then
// gives the requests under way a few seconds to finish.
func Serve(ctx context.Context, addr string, handler http.Handler, listening func(url string)) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	listening("http://" + listener.Addr().String())

	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return server.Shutdown(grace)
}

// Reply answers with a JSON body.
func Reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only when the caller has gone
}

// Message answers with a JSON body that holds only a message.
func Message(w http.ResponseWriter, status int, message string) {
	Reply(w, status, map[string]string{"message": message})
}

// OK stands in for a service's real work.
func OK(w http.ResponseWriter, r *http.Request) {
	Reply(w, http.StatusOK, map[string]string{"method": r.Method, "path": r.URL.Path})
}
