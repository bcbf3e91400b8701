package clientip_test

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/middleware/clientip"
)

func TestStandsIn(t *testing.T) {
	none, chain, rfc := clientip.Config{}, behind("", 0), behind("Forwarded", 0)
	single, socket := behind("X-Real-IP", 0), clientip.Config{TrustUnixSocket: true}
	const realIP, inner = "X-Real-IP: ", "192.168.0.7"

	for _, tt := range []struct {
		name                string
		cfg                 clientip.Config
		peer, headers, addr string
		want                bool
	}{
		{"direct", none, proxy, "", "10.0.0.1", false},
		{"direct beside the proxies", chain, inner + ":1", "", inner, false},
		{"a trusted proxy's health check", chain, proxy, "", "10.0.0.1", false},
		{"named", chain, proxy, xff + client + "\nVia: 1.1 proxy\n" + realIP + client, client, false},
		{"named through two proxies", chain, proxy, xff + client + "\n" + xff + "10.0.0.2", client, false},
		{"named and in the trusted range", chain, proxy, xff + "10.0.0.3, 10.0.0.2", "10.0.0.3", false},
		{"named by Forwarded", rfc, proxy, fwd + `for=203.0.113.9;host="a,b"`, client, false},
		{"named on a socket", socket, "@", xff + client, client, false},
		{"named at the last hop", behind("", 2), proxy, xff + client + ", 192.0.2.1", client, false},
		{"named before the last hop", behind("", 2), proxy, xff + client, client, false},

		{"untrusted proxy as the peer", chain, inner + ":1", xff + client, inner, true},
		{"untrusted proxy in the chain", chain, proxy, xff + client + ", " + inner, inner, true},
		{"untrusted proxy on its own line", chain, proxy, xff + client + "\n" + xff + inner, inner, true},
		{"untrusted proxy in Forwarded", rfc, proxy, fwd + "for=_hidden, for=" + inner, inner, true},
		{"untrusted proxy that names nobody", chain, proxy, xff + "," + inner, inner, true},
		{"untrusted proxy after an empty line", chain, proxy, xff + "\n" + xff + inner, inner, true},
		{"hops stop short", behind("", 1), proxy, xff + client + ", 10.0.0.2", "10.0.0.2", true},

		{"junk", chain, proxy, xff + "unknown", "10.0.0.1", true},
		{"junk behind a hop", chain, proxy, xff + "unknown, 10.0.0.2", "10.0.0.2", true},
		{"overlong entry", rfc, proxy, fwd + "for=" + client + ";host=" + strings.Repeat("x", 2000), "10.0.0.1", true},
		{"junk in a single header", single, proxy, realIP + "unknown", "10.0.0.1", true},

		{"single", single, proxy, realIP + client, client, false},
		{"single at the start of a chain", single, proxy, realIP + client + "\n" + xff + client + ", 192.0.2.1", client, false},
		{"single beside another's chain", single, proxy, realIP + client + "\n" + xff + "192.0.2.1, 192.0.2.2", client, false},
		{"single with two values", single, proxy, realIP + client + ", " + inner, inner, true},
		{"single that a chain shows to be a proxy", single, proxy, realIP + inner + "\n" + xff + client + ", " + inner + ", 192.0.2.1", inner, true},
		{"single that Forwarded shows to be a proxy", single, proxy, realIP + inner + "\n" + fwd + "for=" + client + ", for=" + inner, inner, true},

		{"untrusted socket", none, "@", "", "0.0.0.0", true},
		{"trusted socket without a header", socket, "@", "", "0.0.0.0", true},
		{"peer without an address", chain, "pipe", "", "0.0.0.0", true},
		{"named as 0.0.0.0", chain, proxy, xff + "0.0.0.0", "0.0.0.0", true},
		{"named as ::", chain, proxy, xff + "::", "::", true},

		{"Func", returning(netip.MustParseAddr(inner)), proxy, xff + client + ", " + inner, inner, false},
		{"Func without an answer, direct", returning(netip.Addr{}), proxy, "", "10.0.0.1", false},
		{"Func without an answer, forwarded", returning(netip.Addr{}), proxy, xff + client, "10.0.0.1", true},
		{"Func that answers 0.0.0.0", returning(netip.IPv4Unspecified()), proxy, "", "0.0.0.0", true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			res, r := resolver(t, tt.cfg), request(tt.peer, tt.headers)
			assert.Equal(t, tt.addr, res.Addr(r).String())
			assert.Equal(t, tt.want, res.StandsIn(r))
			assert.Zero(t, testing.AllocsPerRun(10, func() { res.StandsIn(r) }))
		})
	}
}

func TestAnyForwardingHeaderMakesThePeerAStandIn(t *testing.T) {
	res := resolver(t, behind("X-Our-Client", 0))
	for name := range strings.FieldsSeq(`X-Our-Client X-Forwarded-For Forwarded Via CDN-Loop X-Real-IP X-Client-IP
		Client-IP True-Client-IP X-Cluster-Client-IP X-Forwarded Forwarded-For X-Original-Forwarded-For
		CF-Connecting-IP CF-Connecting-IPv6 CloudFront-Viewer-Address Fastly-Client-IP Fly-Client-IP
		X-AppEngine-User-IP X-Azure-ClientIP X-Azure-SocketIP X-Envoy-External-Address X-Forwarded-Host
		X-Forwarded-Port X-Forwarded-Prefix X-Forwarded-Proto X-Forwarded-Scheme X-Forwarded-Server X-Forwarded-SSL`) {
		assert.True(t, res.StandsIn(request("192.168.0.7:1", name+": "+client)), "%s from an untrusted peer", name)
		assert.True(t, res.StandsIn(request("192.168.0.7:1", name+": ")), "empty %s from an untrusted peer", name)
		assert.True(t, res.StandsIn(request(proxy, name+": ")), "empty %s from a trusted peer", name)
	}
	assert.False(t, res.StandsIn(&http.Request{RemoteAddr: proxy}), "a request without any header")
}
