// Package clientip finds the address of the client that sent an HTTP request,
// also behind proxies, without letting the client choose it.
//
// The address is the peer's, unless the peer is a trusted proxy. Then one
// forwarding header is read from the right, where the proxies write, up to the
// first address that is not a trusted proxy's. Whatever the caller put further
// left is never believed.
package clientip

import (
	"log/slog"
	"net/http"
	"net/netip"
	"sync/atomic"

	"github.com/ratelayer/ratelayer/middleware/internal/iprange"
)

// A Resolver finds and groups client addresses. Make one with [New]. It is
// safe for concurrent use. It allocates only to log a warning, and for a
// malformed IPv6 address, at which it stops reading.
type Resolver struct {
	chain           chainReader
	trustUnixSocket bool
	header          string // in canonical form
	ipv6Prefix      int
	custom          func(*http.Request) netip.Addr
	logger          *slog.Logger

	warnedOfProxy, warnedOfPort atomic.Bool
	inspected                   atomic.Int32 // requests searched for a forwarding header
}

// A source says where the resolver found an address.
type source uint8

const (
	fromPeer       source = iota // It is the peer's, and no header was read.
	fromFunc                     // Config.Func returned it.
	fromChainStart               // It is the header's leftmost entry.
	fromMidChain                 // The header goes on to its left, if only with junk.
)

// Addr returns the client's address: always valid, never IPv4-mapped, without
// a zone and not masked. It is 0.0.0.0 when neither the peer nor a trusted
// header has an IP address, as on a unix socket.
//
// When the client is unknown, the address is that of a proxy. Ask
// [Resolver.StandsIn] before you grant an address anything.
func (res *Resolver) Addr(r *http.Request) netip.Addr {
	addr, _ := res.resolve(r)
	return addr
}

func (res *Resolver) resolve(r *http.Request) (netip.Addr, source) {
	if res.custom != nil {
		if addr := res.custom(r); addr.IsValid() {
			return addr.Unmap().WithZone(""), fromFunc
		}
	}
	peer, hasPort := parseNode(r.RemoteAddr)
	if !peer.IsValid() {
		return res.resolveWithoutPeer(r)
	}
	if !hasPort {
		res.warnOfPort()
	}
	if res.chain.trusted.Empty() {
		if mayBeProxy(peer) {
			res.warnIfForwarded(r, "list the proxy in clientip.Config.TrustedProxies, or pass it to middleware.ByIP")
		}
	} else if res.chain.trusted.Contains(peer) {
		return res.chain.follow(r.Header[res.header], peer)
	}
	return peer, fromPeer
}

func (res *Resolver) resolveWithoutPeer(r *http.Request) (netip.Addr, source) {
	unknown := netip.IPv4Unspecified()
	if !isUnixSocket(r.RemoteAddr) {
		return unknown, fromPeer
	}
	if res.trustUnixSocket {
		return res.chain.follow(r.Header[res.header], unknown)
	}
	res.warnIfForwarded(r, "set clientip.Config.TrustUnixSocket")
	return unknown, fromPeer
}

// isUnixSocket reports whether remote is how package net names a peer on a
// unix socket. An unbound one is "@" on Linux and empty on other systems.
func isUnixSocket(remote string) bool {
	return remote == "" || remote[0] == '@' || remote[0] == '/'
}

// Group returns the address that a limit counts for addr: an IPv4 address
// itself, and an IPv6 address masked to [Config.IPv6Prefix]. An address in the
// NAT64 range 64:ff9b::/96 is kept whole, since it stands for one IPv4 client.
func (res *Resolver) Group(addr netip.Addr) netip.Addr {
	if addr.Is4() {
		return addr
	}
	return res.group6(addr)
}

func (res *Resolver) group6(addr netip.Addr) netip.Addr {
	if addr.Is4In6() {
		return addr.Unmap()
	}
	if iprange.StandsForIPv4(addr) {
		return addr.WithZone("")
	}
	return iprange.Mask(addr, res.ipv6Prefix)
}
