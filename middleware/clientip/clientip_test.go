package clientip_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/middleware/clientip"
)

const (
	proxy  = "10.0.0.1:4000"
	client = "203.0.113.9"
	xff    = "X-Forwarded-For: "
	fwd    = "Forwarded: "
)

func resolver(tb testing.TB, cfg clientip.Config) *clientip.Resolver {
	tb.Helper()
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	res, err := clientip.New(cfg)
	require.NoError(tb, err)
	return res
}

func behind(header string, hops int) clientip.Config {
	return clientip.Config{TrustedProxies: []string{"10.0.0.0/8", "fd00::/8"}, Header: header, Hops: hops}
}

func returning(addr netip.Addr) clientip.Config {
	return clientip.Config{Func: func(*http.Request) netip.Addr { return addr }}
}

// request takes its headers as "Name: value" lines.
func request(peer, headers string) *http.Request {
	r := &http.Request{RemoteAddr: peer, Header: http.Header{"Accept": {"*/*"}, "Accept-Encoding": {"gzip"}, "User-Agent": {"test"}}}
	for line := range strings.SplitSeq(headers, "\n") {
		if name, value, ok := strings.Cut(line, ": "); ok {
			r.Header.Add(name, value)
		}
	}
	return r
}

func TestAddr(t *testing.T) {
	none, chain, rfc := clientip.Config{}, behind("", 0), behind("forwarded", 0)
	single, twoHops := behind("cf-connecting-IP", 0), behind("", 2)
	socket := clientip.Config{TrustUnixSocket: true}
	junk := strings.Repeat("x", 1<<20)

	for _, tt := range []struct {
		name                string
		cfg                 clientip.Config
		peer, headers, want string
	}{
		{"peer", none, client + ":1", "", client},
		{"nobody is trusted by default", none, proxy, xff + client, "10.0.0.1"},
		{"IPv6 peer is not masked", none, "[2001:db8::1]:1", "", "2001:db8::1"},
		{"zone", none, "[fe80::1%eth0]:1234", "", "fe80::1"},
		{"no port", none, client, "", client},
		{"IPv6 with no port", none, "2001:db8::1", "", "2001:db8::1"},
		{"mapped peer", none, "[::ffff:203.0.113.9]:1", "", client},
		{"peer without an address", socket, "pipe", xff + client, "0.0.0.0"},

		{"untrusted peer", chain, client + ":1", xff + "198.51.100.1", client},
		{"no header", chain, proxy, "", "10.0.0.1"},
		{"one line", chain, proxy, xff + "198.51.100.1, " + client, client},
		{"two lines", chain, proxy, xff + "198.51.100.1\n" + xff + client, client},
		{"trusted hops across lines", chain, proxy, xff + "198.51.100.1," + client + "\t,fd00::2\n" + xff + "10.0.0.2", client},
		{"all trusted", chain, proxy, xff + "10.0.0.3, 10.0.0.2", "10.0.0.3"},
		{"port", chain, proxy, xff + client + ":50001", client},
		{"brackets", chain, proxy, xff + "[2001:db8::1]:443", "2001:db8::1"},
		{"bare IPv6 is all address", chain, proxy, xff + "2001:db8::1:443", "2001:db8::1:443"},
		{"open quote on the left", chain, proxy, xff + `"junk, ` + client, client},
		{"junk on the right", chain, proxy, xff + "198.51.100.1, unknown", "10.0.0.1"},
		{"junk behind a hop", chain, proxy, xff + "198.51.100.1, unknown, 10.0.0.2", "10.0.0.2"},
		{"empty entry", chain, proxy, xff + "198.51.100.1,", "10.0.0.1"},
		{"empty line", chain, proxy, xff + "198.51.100.1\n" + xff, "10.0.0.1"},
		{"huge junk", chain, proxy, xff + junk + ", 10.0.0.2", "10.0.0.2"},
		{"overlong entry that ends well", chain, proxy, xff + "x" + strings.Repeat(" ", 2000) + client, "10.0.0.1"},
		{"mapped hops", chain, "[::ffff:10.0.0.1]:1", xff + "::ffff:203.0.113.9, ::ffff:a00:2", client},
		{"other headers are not read", chain, proxy, fwd + "for=198.51.100.1\nX-Real-IP: 198.51.100.1\n" + xff + client, client},

		{"Forwarded quoted", rfc, proxy, fwd + `for="[2001:db8::1]:4711"`, "2001:db8::1"},
		{"Forwarded unquoted", rfc, proxy, fwd + "for=[2001:db8::1]", "2001:db8::1"},
		{"Forwarded hidden", rfc, proxy, fwd + "for=198.51.100.1, for=_hidden", "10.0.0.1"},
		{"Forwarded hidden port", rfc, proxy, fwd + `for="203.0.113.9:_p1"`, client},
		{"Forwarded chain", rfc, proxy, fwd + "for=198.51.100.1, proto=https; For=203.0.113.9;by=10.0.0.2, for=10.0.0.2;", client},
		{"Forwarded open quote", rfc, proxy, fwd + `for="198.51.100.1, for="203.0.113.9"`, client},
		{"Forwarded inside a host", rfc, proxy, fwd + `for=203.0.113.9;host="a\",for=198.51.100.1;x=\\"`, client},
		{"Forwarded unbalanced", rfc, proxy, fwd + `host=a";for=198.51.100.1`, "10.0.0.1"},
		{"Forwarded twice in an element", rfc, proxy, fwd + "for=203.0.113.9;for=198.51.100.1", "10.0.0.1"},
		{"Forwarded without for", rfc, proxy, fwd + "for=198.51.100.1, proto=https", "10.0.0.1"},
		{"Forwarded huge junk", rfc, proxy, fwd + junk + `", for=10.0.0.2`, "10.0.0.2"},
		{"Forwarded ignores XFF", rfc, proxy, xff + client, "10.0.0.1"},

		{"single", single, proxy, "CF-Connecting-IP: " + client + "\n" + xff + "198.51.100.1", client},
		{"single from an untrusted peer", single, client + ":1", "CF-Connecting-IP: 198.51.100.1", client},
		{"single is no chain", single, proxy, "CF-Connecting-IP: 198.51.100.1\nCF-Connecting-IP: 198.51.100.2, 10.0.0.2", "10.0.0.2"},

		{"hops", twoHops, proxy, xff + "198.51.100.1, " + client + ", 192.0.2.1", client},
		{"hops stop at a trusted address too", twoHops, proxy, xff + "198.51.100.1, 10.0.0.3, 10.0.0.2", "10.0.0.3"},
		{"hops on a short chain", twoHops, proxy, xff + client, client},
		{"hops never pass junk", twoHops, proxy, xff + "198.51.100.1, unknown", "10.0.0.1"},
		{"hops need a trusted peer", twoHops, client + ":1", xff + "198.51.100.1, 192.0.2.1", client},
		{"hops from any peer", clientip.Config{TrustedProxies: []string{"0.0.0.0/0"}, Hops: 1}, "192.0.2.1:1", xff + "198.51.100.1, " + client, client},

		{"untrusted socket", chain, "@", xff + client, "0.0.0.0"},
		{"socket", socket, "@", xff + "198.51.100.1, " + client, client},
		{"unnamed socket", socket, "", xff + client, client},
		{"socket without a header", socket, "@", "", "0.0.0.0"},
		{"trusting sockets trusts no network peer", socket, "127.0.0.1:1", xff + client, "127.0.0.1"},

		{"Func", returning(netip.MustParseAddr("::ffff:203.0.113.9")), proxy, "", client},
		{"Func with a zone", returning(netip.MustParseAddr("fe80::1%eth0")), proxy, "", "fe80::1"},
		{"Func without an answer", returning(netip.Addr{}), proxy, xff + client, "10.0.0.1"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			res, r := resolver(t, tt.cfg), request(tt.peer, tt.headers)
			assert.Equal(t, netip.MustParseAddr(tt.want), res.Addr(r))
			assert.Zero(t, testing.AllocsPerRun(10, func() { res.Group(res.Addr(r)) }))
		})
	}
}

func TestCloudFrontViewerAddress(t *testing.T) {
	res := resolver(t, behind("cloudfront-viewer-ADDRESS", 0))
	addr := func(value string) string {
		return res.Addr(request(proxy, "CloudFront-Viewer-Address: "+value)).String()
	}
	for host, want := range map[string]string{
		client:                    client,
		"::ffff:203.0.113.9":      client,
		"::ffff:cb00:7109":        client,
		"2001:db8::1":             "2001:db8::1",
		"2001:DB8:0:0:0:0:0:1":    "2001:db8::1",
		"[2001:db8::1]":           "2001:db8::1",
		"2001:db8::":              "2001:db8::",
		"::1":                     "::1",
		"2001:db8::5:6:7:8":       "2001:db8::5:6:7:8",
		"2001:db8::4:5:6:7:8":     "2001:db8:0:4:5:6:7:8",
		"2001:db8:3:4:5:6:7:8":    "2001:db8:3:4:5:6:7:8",
		"64:ff9b::198.51.100.100": "64:ff9b::c633:6464",
	} {
		for _, port := range []string{":1", ":443", ":9999", ":65535"} {
			assert.Equal(t, want, addr(host+port), host+port)
		}
	}
	assert.Equal(t, client, addr(client), "an IPv4 address cannot be misread for lack of a port")
	for _, junk := range []string{"", ":443", "2001:db8::1", "2001:db8::1:", "2001:db8::1:https", client + ":1:2", "unknown:443"} {
		assert.Equal(t, "10.0.0.1", addr(junk), junk)
	}
}

func TestHostileTextAllocatesOnceAtMost(t *testing.T) {
	res := resolver(t, behind("", 0))
	for _, piece := range []string{":", "1:", "::g,", "fd00::1%zone,", "[fd00::1%zone]:1,", "[:", "%"} {
		for _, repeats := range []int{1, 100, 10_000} {
			r := request(proxy, xff+strings.Repeat(piece, repeats)+"fd00::2")
			assert.LessOrEqual(t, testing.AllocsPerRun(5, func() { res.Addr(r) }), 1.0, "%d of %q", repeats, piece)
		}
	}
}

func TestRealUnixSocket(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	require.NoError(t, err)
	res := resolver(t, clientip.Config{TrustUnixSocket: true})
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, res.Addr(r))
	})}
	go server.Serve(listener) //nolint:errcheck // it ends when the server is closed
	defer server.Close()

	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", path) }}
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/", nil)
	require.NoError(t, err)
	r.Header.Set("X-Forwarded-For", client)
	resp, err := transport.RoundTrip(r)
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Equal(t, client, string(body))
}

func TestGroup(t *testing.T) {
	for _, tt := range []struct {
		prefix     int
		addr, want string
	}{
		{0, client, client},
		{8, "::ffff:203.0.113.9", client},
		{0, "2001:db8:1:2:3:4:5:6", "2001:db8:1:2::"},
		{56, "2001:db8:1:2ff::1", "2001:db8:1:200::"},
		{128, "fe80::1%eth0", "fe80::1"},
		{0, "64:ff9b::203.0.113.9", "64:ff9b::203.0.113.9"},
	} {
		res := resolver(t, clientip.Config{IPv6Prefix: tt.prefix})
		assert.Equal(t, netip.MustParseAddr(tt.want), res.Group(netip.MustParseAddr(tt.addr)))
	}
}

func TestNewNamesEveryFault(t *testing.T) {
	custom := func(*http.Request) netip.Addr { return netip.Addr{} }
	for _, tt := range []struct {
		cfg    clientip.Config
		fields string
	}{
		{clientip.Config{TrustedProxies: []string{"::1", "proxy", ""}, Header: "X Real", Hops: -1, IPv6Prefix: 129}, "TrustedProxies[1] TrustedProxies[2] Header Hops IPv6Prefix"},
		{clientip.Config{IPv6Prefix: -1}, "IPv6Prefix"},
		{clientip.Config{Header: "X-Forwarded-For", Hops: 1}, "Header Hops"},
		{behind("X-Real-IP", 1), "Hops"},
		{behind("X-Real-IP:", 0), "Header"},
		{clientip.Config{TrustedProxies: []string{"0.0.0.0/0"}}, "TrustedProxies"},
		{clientip.Config{TrustedProxies: []string{"::/0"}, Header: "Forwarded"}, "TrustedProxies"},
		{clientip.Config{Func: custom, TrustedProxies: []string{"::1"}, TrustUnixSocket: true, Header: "Forwarded", Hops: 1, IPv6Prefix: 48}, "TrustedProxies TrustUnixSocket Header Hops"},
	} {
		_, err := clientip.New(tt.cfg)
		require.Error(t, err, tt.fields)
		var fields []string
		for line := range strings.Lines(err.Error()) {
			field, _, _ := strings.Cut(line, ": ")
			fields = append(fields, field)
		}
		assert.Equal(t, strings.Fields(tt.fields), fields)
	}
}

func TestWarnings(t *testing.T) {
	none := clientip.Config{}
	for _, tt := range []struct {
		cfg                clientip.Config
		peer, headers, fix string
	}{
		{none, proxy, xff + client, "TrustedProxies"},
		{none, "127.0.0.1:1", "X-Real-IP: " + client, "TrustedProxies"},
		{none, "172.31.0.1:1", fwd + "for=" + client, "TrustedProxies"},
		{none, "192.168.0.1:1", xff + client, "TrustedProxies"},
		{none, "100.127.0.1:1", xff + client, "TrustedProxies"},
		{none, "[::1]:1", xff + client, "TrustedProxies"},
		{behind("", 0), "@", xff + client, "TrustUnixSocket"},
		{none, client, "", "RealIP"},
		{behind("", 0), client, "", "RealIP"},

		{none, proxy, "", ""},
		{none, "172.32.0.1:1", xff + client, ""},
		{none, "[2001:db8::1]:1", xff + client, ""},
		{behind("", 0), proxy, xff + client, ""},
		{clientip.Config{Func: func(*http.Request) netip.Addr { return netip.Addr{} }}, proxy, xff + client, ""},
	} {
		var log bytes.Buffer
		tt.cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
		res := resolver(t, tt.cfg)
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() { res.Addr(request(tt.peer, tt.headers)) })
		}
		wg.Wait()
		if tt.fix == "" {
			assert.Empty(t, log.String(), "%+v", tt)
			continue
		}
		assert.Equal(t, 1, strings.Count(log.String(), "level=WARN"), "%+v", tt)
		assert.Contains(t, log.String(), tt.fix)
		assert.NotContains(t, log.String(), client)
	}
}

func TestWarningAfterMuchDirectTraffic(t *testing.T) {
	var log bytes.Buffer
	res := resolver(t, clientip.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	for _, r := range []*http.Request{request(proxy, ""), request(proxy, xff+client)} {
		assert.Empty(t, log.String())
		for range 10_000 {
			res.Addr(r)
		}
	}
	assert.Equal(t, 1, strings.Count(log.String(), "TrustedProxies"))
}

func TestWarningGoesToTheCurrentDefaultLogger(t *testing.T) {
	res, err := clientip.New(clientip.Config{})
	require.NoError(t, err)
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	res.Addr(request(client, ""))
	assert.Contains(t, log.String(), "RealIP")
}

func BenchmarkAddr(b *testing.B) {
	none, chain := clientip.Config{}, behind("", 0)
	for _, bench := range []struct {
		name                string
		cfg                 clientip.Config
		peer, headers, want string
	}{
		{"IPv4", none, client + ":54321", "", client},
		{"private", none, "10.20.30.40:54321", "", "10.20.30.40"},
		{"IPv6", none, "[2001:db8:85a3:8d3:1319:8a2e:370:7348]:54321", "", "2001:db8:85a3:8d3::"},
		{"one proxy", chain, proxy, xff + client, client},
		{"Forwarded", behind("Forwarded", 0), proxy, fwd + "for=" + client + ";proto=https", client},
		{"50 untrusted hops", chain, proxy, xff + strings.Repeat("198.51.100.1, ", 49) + client, client},
		{"50 trusted hops", chain, proxy, xff + client + strings.Repeat(", 10.20.30.40", 49), client},
		{"1MB left of the client", chain, proxy, xff + strings.Repeat("x", 1<<20) + ", " + client, client},
		{"1MB left of a trusted hop", chain, proxy, xff + strings.Repeat("x", 1<<20) + ", 10.0.0.2", "10.0.0.2"},
	} {
		b.Run(bench.name, func(b *testing.B) {
			res, r, want := resolver(b, bench.cfg), request(bench.peer, bench.headers), netip.MustParseAddr(bench.want)
			b.ReportAllocs()
			for b.Loop() {
				if got := res.Group(res.Addr(r)); got != want {
					b.Fatalf("got %v", got)
				}
			}
		})
	}
}
