package redistest

import (
	"bytes"
	"crypto/tls"
	"net"
	"sync"
	"time"
)

type direction int

const (
	toServer direction = iota
	toClient
	directions
)

// maxChunks is how many reads can be on their way along one connection. A client
// that waits for its replies never gets near it.
const maxChunks = 1024

// A relay carries one connection through a proxy.
type relay struct {
	proxy          *Proxy
	client, server net.Conn

	// These are guarded by the proxy's lock.
	closed, silent bool
	inScript       bool // A script call awaits its reply.
}

// A chunk is the bytes of one read, and the time to pass them on.
type chunk struct {
	data []byte
	due  time.Time
}

// serve returns when the connection has ended.
func (p *Proxy) serve(client net.Conn, addr string) {
	if p.secured != nil {
		client = tls.Server(client, p.secured)
	}
	server, err := net.Dial("tcp", addr)
	if err != nil {
		_ = client.Close()
		return
	}
	r := &relay{proxy: p, client: client, server: server}
	p.change(func() {
		if p.relays[r] = struct{}{}; p.faults.cut {
			r.close()
		}
	})
	var both sync.WaitGroup
	both.Go(func() { r.carry(toServer, client, server) })
	both.Go(func() { r.carry(toClient, server, client) })
	both.Wait()
}

// close needs the proxy's lock.
func (r *relay) close() {
	r.closed = true
	delete(r.proxy.relays, r)
	_, _ = r.client.Close(), r.server.Close()
}

// carry reads on one goroutine and writes on another, so that the wait of one
// chunk does not add to that of the next.
func (r *relay) carry(way direction, from, to net.Conn) {
	chunks := make(chan chunk, maxChunks)
	r.proxy.running.Go(func() {
		defer close(chunks)
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			if due, ok := r.admit(way, buffer[:n]); ok {
				chunks <- chunk{bytes.Clone(buffer[:n]), due}
			}
			if err != nil {
				return
			}
		}
	})

	var alarm alarm
	defer alarm.close()
	for c := range chunks {
		alarm.sleep(time.Until(c.due))
		if r.awaitRelease(way) {
			_, _ = to.Write(c.data) // The other direction's read sees the failure too.
		}
	}
	r.proxy.change(r.close)
}

// admit returns when data is due at the other end, unless it is to be lost.
func (r *relay) admit(way direction, data []byte) (due time.Time, ok bool) {
	if len(data) == 0 {
		return due, false
	}
	p, now := r.proxy, time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.silent = r.silent || p.faults.blackHole; r.silent || r.closed {
		return due, false
	}
	if way == toServer {
		r.inScript = r.inScript || bytes.Contains(data, []byte("\r\neval")) || bytes.Contains(data, []byte("\r\nEVAL"))
		return now.Add(p.delay), true
	}
	ran := r.inScript && !bytes.HasPrefix(data, []byte("-NOSCRIPT"))
	if r.inScript = false; ran && p.faults.toSpare > 0 {
		p.faults.toSpare--
	} else if ran && p.faults.toLose > 0 {
		p.faults.toLose--
		p.lost++
		r.close()
		p.changed.Broadcast()
		return due, false
	}
	return now.Add(p.faults.replyDelay), true
}

// awaitRelease waits while the direction is held, and reports whether the
// connection is still open.
func (r *relay) awaitRelease(way direction) bool {
	p := r.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.faults.held[way] && !r.closed {
		p.changed.Wait()
	}
	return !r.closed
}
