package redistest

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Proxy is the network between one process and a test's servers. It can be
// slow, and it can fail. A client reaches it through [Proxy.Dial], and goes on
// using the servers' own addresses, so a cluster's redirections lead through it too.
//
// Its methods are safe for concurrent use, except those that return a client.
type Proxy struct {
	tb      testing.TB
	servers []*Server
	// fronts holds the address that the proxy listens on for each server's address.
	fronts  map[string]string
	secured *tls.Config
	running sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	faults  faults
	delay   time.Duration
	lost    int
	relays  map[*relay]struct{}
}

// faults is all that [Proxy.Restore] ends.
type faults struct {
	cut, blackHole  bool
	held            [directions]bool
	replyDelay      time.Duration
	toSpare, toLose int
}

// StartProxy starts a proxy in front of the servers, which ends with the test.
func StartProxy(tb testing.TB, servers ...*Server) *Proxy {
	tb.Helper()
	return startProxy(tb, nil, servers)
}

// StartTLSProxy starts a proxy that speaks TLS to its clients.
func StartTLSProxy(tb testing.TB, servers ...*Server) *Proxy {
	tb.Helper()
	return startProxy(tb, selfSigned(tb), servers)
}

func startProxy(tb testing.TB, secured *tls.Config, servers []*Server) *Proxy {
	tb.Helper()
	p := &Proxy{tb: tb, servers: servers, fronts: map[string]string{}, secured: secured, relays: map[*relay]struct{}{}}
	p.changed.L = &p.mu
	tb.Cleanup(func() {
		p.Cut()
		p.running.Wait()
	})
	for _, server := range servers {
		listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
		must(tb, err)
		tb.Cleanup(func() { _ = listener.Close() })
		p.fronts[server.Addr] = listener.Addr().String()
		p.running.Go(func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				p.running.Go(func() { p.serve(conn, server.Addr) })
			}
		})
	}
	return p
}

// Dial connects to the server at addr by way of the proxy. Like a real
// connection it takes a round trip, and another for TLS.
func (p *Proxy) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	front, ok := p.fronts[addr]
	if !ok {
		return nil, fmt.Errorf("redistest: %s is not behind this proxy", addr)
	}
	p.mu.Lock()
	cut, handshakes := p.faults.cut, p.delay
	p.mu.Unlock()
	if cut {
		// The listener stays open, because another test could take a port that was let go.
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	dial := new(net.Dialer).DialContext
	if p.secured != nil {
		dial, handshakes = (&tls.Dialer{Config: p.secured}).DialContext, 2*handshakes
	}
	select {
	case <-time.After(handshakes):
		return dial(ctx, network, front)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Client returns a new client of the first server, with default options. It is
// closed when the test ends.
func (p *Proxy) Client() *redis.Client {
	return cutAndCloseLater(p, redis.NewClient(&redis.Options{Addr: p.servers[0].Addr, Dialer: p.Dial}))
}

// ClusterClient is like [Proxy.Client], for servers that are a cluster.
func (p *Proxy) ClusterClient() *redis.ClusterClient {
	options := &redis.ClusterOptions{Dialer: p.Dial}
	for _, server := range p.servers {
		options.Addrs = append(options.Addrs, server.Addr)
	}
	return cutAndCloseLater(p, redis.NewClusterClient(options))
}

// cutAndCloseLater cuts the link first, because go-redis 9.19 closes a client only
// when its calls have their replies, and waits for those with no deadline.
func cutAndCloseLater[C redis.UniversalClient](p *Proxy, client C) C {
	p.tb.Cleanup(func() {
		p.Cut()
		_ = client.Close()
	})
	return client
}

// SetDelay adds to every round trip. It limits no throughput and keeps the order.
// The whole delay is on the way to the server, so that it costs only one timer.
func (p *Proxy) SetDelay(roundTrip time.Duration) { p.change(func() { p.delay = roundTrip }) }

// DelayReplies makes the replies that the servers send from now on late by d.
func (p *Proxy) DelayReplies(d time.Duration) { p.change(func() { p.faults.replyDelay = d }) }

// HoldReplies keeps all replies back until [Proxy.Restore].
func (p *Proxy) HoldReplies() { p.change(func() { p.faults.held[toClient] = true }) }

// HoldRequests keeps all requests back until [Proxy.Restore]. They then reach
// the server even if their client has hung up, as they do when a server was paused.
func (p *Proxy) HoldRequests() { p.change(func() { p.faults.held[toServer] = true }) }

// LoseReplies closes the connections of the next n script calls, each after the
// server has run the script and before the client has the reply.
func (p *Proxy) LoseReplies(n int) { p.change(func() { p.faults.toLose = n }) }

// LoseReplyAfter lets n script calls have their replies, and loses that of the next.
func (p *Proxy) LoseReplyAfter(n int) { p.change(func() { p.faults.toSpare, p.faults.toLose = n, 1 }) }

// Lost returns how many replies have been lost on request so far.
func (p *Proxy) Lost() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lost
}

// BlackHole discards all that is sent, and tells nobody. A connection that has
// lost anything stays silent even after [Proxy.Restore].
func (p *Proxy) BlackHole() { p.change(func() { p.faults.blackHole = true }) }

// Cut closes every connection and refuses new ones.
func (p *Proxy) Cut() {
	p.change(func() { p.faults.cut = true })
	p.DropConnections()
}

// DropConnections closes every connection, as a server does with idle ones, and
// returns how many there were. New ones are welcome.
func (p *Proxy) DropConnections() (dropped int) {
	p.change(func() {
		dropped = len(p.relays)
		for r := range p.relays {
			r.close()
		}
	})
	return dropped
}

// Restore ends every fault. The delay from [Proxy.SetDelay] stays.
func (p *Proxy) Restore() { p.change(func() { p.faults = faults{} }) }

func (p *Proxy) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
	p.changed.Broadcast()
}
