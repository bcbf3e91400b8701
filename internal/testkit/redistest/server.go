// Package redistest starts real Redis servers for tests and benchmarks.
//
// Each listens on a free loopback port, saves nothing, and is killed when its
// test ends. The program is redis-server from PATH. Without one the test is
// skipped, unless RATELAYER_REQUIRE_REDIS is 1, which makes it fail.
package redistest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	host = "127.0.0.1"
	// patience is how long a server may take to get ready on a busy machine.
	patience = 30 * time.Second
)

// A Server is one redis-server process. Its methods fail the test on an error,
// and are for the test's own goroutine.
type Server struct {
	// Addr is the host and port, which stay the same across a restart.
	Addr string

	tb      testing.TB
	program string
	dir     string
	args    []string
	process *exec.Cmd
	exited  chan struct{}
	admin   *redis.Client
}

// Start starts a server with extra arguments, such as "--maxmemory", "1mb",
// and waits until it answers.
func Start(tb testing.TB, args ...string) *Server {
	tb.Helper()
	return start(tb, "", args...)
}

// start takes the text of a configuration file, which some modes insist on.
func start(tb testing.TB, config string, args ...string) *Server {
	tb.Helper()
	program, err := exec.LookPath("redis-server")
	if err != nil && os.Getenv("RATELAYER_REQUIRE_REDIS") == "1" {
		tb.Fatalf("RATELAYER_REQUIRE_REDIS is set: %v", err)
	} else if err != nil {
		tb.Skip("redis-server is not on PATH")
	}

	port := freePort(tb)
	s := &Server{Addr: net.JoinHostPort(host, port), tb: tb, program: program, dir: tb.TempDir()}
	file := filepath.Join(s.dir, "redis.conf")
	config = fmt.Sprintf("bind %s\nport %s\ndir %q\nlogfile redis.log\n%s", host, port, s.dir, config)
	must(tb, os.WriteFile(file, []byte(config), 0o600))
	s.args = slices.Concat([]string{file}, args)
	if !slices.Contains(args, "--sentinel") {
		s.args = append(s.args, "--save", "", "--repl-diskless-sync-delay", "0")
	}
	s.admin = s.Client()
	tb.Cleanup(s.Kill)
	s.Restart()
	return s
}

// freePort returns a port that is free along with the one 10,000 above it,
// which a cluster uses. Both lie below the ports that outgoing connections get,
// so nothing takes them while a server is down.
func freePort(tb testing.TB) string {
	tb.Helper()
	free := func(port int) bool {
		listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
		return err == nil && listener.Close() == nil
	}
	for range 100 {
		if port := 12000 + rand.IntN(10000); free(port) && free(port+10000) {
			return strconv.Itoa(port)
		}
	}
	tb.Fatal("no free port")
	return ""
}

// URL returns the server's address as a redis:// URL.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Client returns a new client with default options, which is closed when the test ends.
func (s *Server) Client() *redis.Client {
	return closeLater(s.tb, redis.NewClient(&redis.Options{Addr: s.Addr}))
}

// Do runs a command and returns its reply.
func (s *Server) Do(args ...any) *redis.Cmd {
	s.tb.Helper()
	cmd := s.admin.Do(context.Background(), args...)
	must(s.tb, cmd.Err())
	return cmd
}

// Info returns a field of a section of INFO, or "" if it is not there.
func (s *Server) Info(section, field string) string {
	text, _ := s.admin.Info(context.Background(), section).Result()
	_, value, _ := strings.Cut(text, "\n"+field+":")
	value, _, _ = strings.Cut(value, "\r")
	return value
}

// Kill ends the process at once, if it is running. Its data is lost.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill() // it may have exited by itself
		<-s.exited
		s.process = nil
	}
}

// Restart kills the process if it is running, starts another on the same port,
// and waits until it answers.
func (s *Server) Restart() {
	s.tb.Helper()
	s.Kill()
	process, exited := exec.Command(s.program, s.args...), make(chan struct{})
	dieWithParent(process)
	must(s.tb, process.Start())
	s.process, s.exited = process, exited
	go func() {
		_ = process.Wait() // being killed is its usual end
		close(exited)
	}()

	probe := redis.NewClient(&redis.Options{Addr: s.Addr})
	defer probe.Close()
	s.await("answer", func() bool {
		conn, err := net.Dial("tcp", s.Addr)
		return err == nil && conn.Close() == nil && probe.Ping(context.Background()).Err() == nil
	})
}

// await fails the test, with the server's log, unless done comes true in time.
func (s *Server) await(what string, done func() bool) {
	s.tb.Helper()
	for timeout := time.After(patience); !done(); {
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-timeout:
		case <-s.exited:
		}
		log, _ := os.ReadFile(filepath.Join(s.dir, "redis.log"))
		s.tb.Fatalf("redis-server at %s did not %s:\n%s", s.Addr, what, log)
	}
}

func (s *Server) port() string { return strings.TrimPrefix(s.Addr, host+":") }

func closeLater[C redis.UniversalClient](tb testing.TB, client C) C {
	tb.Cleanup(func() { _ = client.Close() })
	return client
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
