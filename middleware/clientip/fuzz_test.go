package clientip_test

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	withPort    = regexp.MustCompile(`(?s)^(?:([0-9.]+)|\[([^\]]*:[^\]]*)\])(?::[0-9]+|:_.*)?$`)
	trustedNets = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fd00::/8")}

	// The elements that a proxy could write, by RFC 7239's grammar.
	pair      = `([a-zA-Z]+)=([^",; \t\\]+|"(?:[^"\\]|\\.)*")`
	onePair   = regexp.MustCompile(pair)
	wellMade  = regexp.MustCompile(`^` + pair + `(?:;` + pair + `)*$`)
	proxyAddr = netip.MustParseAddrPort(proxy).Addr()
)

func naiveNode(text string) netip.Addr {
	if m := withPort.FindStringSubmatch(text); m != nil {
		text = m[1] + m[2]
	}
	addr, _ := netip.ParseAddr(text)
	return addr.WithZone("").Unmap()
}

func isTrusted(addr netip.Addr) bool {
	return slices.ContainsFunc(trustedNets, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func FuzzPeer(f *testing.F) {
	for seed := range strings.FieldsSeq(`1.2.3.4:5 255.255.255.255 1.2.3.256 1.2.3.04 01.2.3.4 1.2.3 1.2.3.4.5 1.2.3.4: 1.2.3.4444 [1.2.3.4]
		:: ::: ::1 1:: 1::2::3 :1 1: [::1 [::1]x [fe80::1%eth0]:1 fe80::1% 12345:: ::G 1:2:3:4:5:6:7:8 1:2:3:4:5:6:7:8:9
		1:2:3:4:5:6:7:: 1:2:3:4::5:6:7:8 ::FFFF:1.2.3.4 1:2:3:4:5:6:1.2.3.4 1:2:3:4:5:6:7:1.2.3.4 1:1.2.3.4 ::1.2.3.4:5 @`) {
		f.Add(seed)
	}
	res := resolver(f, behind("", 0))
	f.Fuzz(func(t *testing.T, peer string) {
		want := naiveNode(peer)
		if !want.IsValid() {
			want = netip.IPv4Unspecified()
		}
		require.Equal(t, want, res.Addr(request(peer, "")))
	})
}

func FuzzXForwardedFor(f *testing.F) {
	f.Add("198.51.100.1, 203.0.113.9:1\n10.0.0.2,\t[fd00::1]:2", uint8(0))
	f.Add(`"junk,, ::ffff:10.0.0.2`, uint8(0))
	f.Add("192.0.2.1,unknown,192.0.2.2", uint8(3))
	f.Fuzz(func(t *testing.T, header string, hops uint8) {
		lines := strings.Split(header, "\n")
		entries := strings.Split(strings.Join(lines, ","), ",")
		slices.Reverse(entries)
		want, read := proxyAddr, 0
		for i, entry := range entries {
			addr := naiveNode(strings.Trim(entry, " \t"))
			if !addr.IsValid() || len(entry) > 1024 {
				break
			}
			read++
			if want = addr; i+1 == int(hops) || hops == 0 && !isTrusted(addr) {
				break
			}
		}
		r := request(proxy, "")
		r.Header["X-Forwarded-For"] = lines
		res := resolver(t, behind("", int(hops)))
		require.Equal(t, want, res.Addr(r))
		require.Equal(t, read < len(entries) || want.IsUnspecified(), res.StandsIn(r))
	})
}

// Whatever the caller sent, the element that the proxy appended decides.
func FuzzForwarded(f *testing.F) {
	f.Add(`for="198.51.100.1`, `for="[2001:db8::1]:4711";proto=https`)
	f.Add(`x="\`, `host="a\",for=198.51.100.1;\\";For=203.0.113.9`)
	f.Add(`for=198.51.100.1`, `for=_hidden`)
	res := resolver(f, behind("Forwarded", 0))
	f.Fuzz(func(t *testing.T, sent, appended string) {
		r := request(proxy, "")
		r.Header.Set("Forwarded", sent+", "+appended)
		got := res.Addr(r)
		require.True(t, got.IsValid())
		if !wellMade.MatchString(appended) || len(appended) > 1000 {
			return
		}

		var nodes []string
		for _, m := range onePair.FindAllStringSubmatch(appended, -1) {
			if strings.EqualFold(m[1], "for") {
				nodes = append(nodes, strings.TrimSuffix(strings.TrimPrefix(m[2], `"`), `"`))
			}
		}
		if len(nodes) != 1 || !naiveNode(nodes[0]).IsValid() {
			require.Equal(t, proxyAddr, got)
		} else if want := naiveNode(nodes[0]); !isTrusted(want) {
			require.Equal(t, want, got)
		}
	})
}
