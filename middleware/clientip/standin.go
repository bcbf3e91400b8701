package clientip

import (
	"net/http"
	"net/netip"
	"slices"
)

// forwardingHeaders are the headers, in canonical form, by which proxies
// commonly show that they passed a request on.
var forwardingHeaders = []string{
	xForwardedFor, forwarded, "Via", "Cdn-Loop",

	// These name the client.
	"X-Real-Ip", "X-Client-Ip", "Client-Ip", "True-Client-Ip", "X-Cluster-Client-Ip",
	"X-Forwarded", "Forwarded-For", "X-Original-Forwarded-For",
	"Cf-Connecting-Ip", "Cf-Connecting-Ipv6", cloudFrontViewerAddress, "Fastly-Client-Ip", "Fly-Client-Ip",
	"X-Appengine-User-Ip", "X-Azure-Clientip", "X-Azure-Socketip", "X-Envoy-External-Address",

	// These describe the request as it reached the proxy.
	"X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Prefix", "X-Forwarded-Proto",
	"X-Forwarded-Scheme", "X-Forwarded-Server", "X-Forwarded-Ssl",
}

// StandsIn reports whether the address that [Resolver.Addr] returns only takes
// the place of a client that the resolver cannot name. Such an address may be
// counted, but must earn no exemption, since everyone behind it
// would get that too. An address stands in when:
//
//   - It is the peer's, and the request has a forwarding header, even an empty
//     one: [Config.Header], X-Forwarded-For, Via, X-Real-IP or the like.
//   - Anything lies to its left in [Config.Header], X-Forwarded-For or
//     Forwarded, even an entry that is no address.
//   - It is 0.0.0.0 or ::.
//
// Any other address that [Config.Func] returns is taken to be the client's. So
// is that of a proxy which adds no header, since it looks like a client.
//
// StandsIn repeats the work of Addr, so call it after the address has matched.
func (res *Resolver) StandsIn(r *http.Request) bool {
	addr, from := res.resolve(r)
	switch {
	case addr.IsUnspecified(), from == fromMidChain:
		return true
	case from == fromPeer:
		return res.isForwarded(r.Header)
	case from == fromChainStart:
		return res.isProxyIn(r.Header, xForwardedFor, addr) || res.isProxyIn(r.Header, forwarded, addr)
	}
	return false
}

// isForwarded reports whether a proxy has left a header on the request.
func (res *Resolver) isForwarded(h http.Header) bool {
	has := func(name string) bool { return h[name] != nil }
	return has(res.header) || slices.ContainsFunc(forwardingHeaders, has)
}

// isProxyIn reports whether the named chain has entries to the left of addr.
// A header such as X-Real-IP holds one address and cannot show that it is a
// proxy's, but a chain beside it can. That chain need not be trusted, because
// a caller who forges it can only lose by it.
func (res *Resolver) isProxyIn(h http.Header, name string, addr netip.Addr) bool {
	if name == res.header {
		return false // resolve has read this one to its start
	}
	// Only what lies left of addr is the caller's, so a few entries are enough
	// to find it, and a long header costs no more than a short one.
	const mostProxies = 16
	search := chainReader{syntax: syntaxOf(name), hops: mostProxies, target: addr}
	found, from := search.follow(h[name], netip.Addr{})
	return found == addr && from == fromMidChain
}
