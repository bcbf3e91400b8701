package clientip

import (
	"net/netip"
	"strings"
)

// parseNode parses an IP address with optional brackets, zone and port. The
// address is unmapped and has no zone; it is the zero Addr for anything else.
// IPv6 needs brackets to have a port.
func parseNode(s string) (addr netip.Addr, hasPort bool) {
	var port string
	if v4, n := scanIPv4(s); n > 0 {
		addr, port = netip.AddrFrom4([4]byte{byte(v4 >> 24), byte(v4 >> 16), byte(v4 >> 8), byte(v4)}), s[n:]
	} else if inner, bracketed := strings.CutPrefix(s, "["); !bracketed {
		return parseIPv6(s), false
	} else if host, rest, closed := strings.Cut(inner, "]"); closed {
		addr, port = parseIPv6(host), rest
	}
	if port == "" {
		return addr, false
	}
	if !isPort(port) {
		return netip.Addr{}, false
	}
	return addr, true
}

// parseViewerAddress parses CloudFront's form, in which a port follows even an
// IPv6 address without brackets. Read as a whole, 2001:db8::1:443 would be
// another address, and one that changes with the caller's port.
func parseViewerAddress(s string) netip.Addr {
	if colon := strings.LastIndexByte(s, ':'); colon >= 0 {
		if !isPort(s[colon:]) {
			return netip.Addr{}
		}
		s = s[:colon]
	}
	addr, hasSecondPort := parseNode(s)
	if hasSecondPort {
		return netip.Addr{}
	}
	return addr
}

// isPort reports whether s is a colon and then digits, or one of RFC 7239's
// obfuscated ports, which start with an underscore.
func isPort(s string) bool {
	if len(s) < 2 || s[0] != ':' {
		return false
	}
	for i := 1; i < len(s); i++ {
		if s[i]-'0' > 9 {
			return s[1] == '_'
		}
	}
	return true
}

// scanIPv4 reads the dotted address that starts s, and returns it with its
// length in bytes. The length is 0 if there is none. Most requests come this
// way, and one pass both reads the address and finds where its port starts.
func scanIPv4(s string) (addr uint32, n int) {
	for field := 0; ; field++ {
		if n >= len(s) || s[n]-'0' > 9 {
			return 0, 0
		}
		octet := uint32(s[n] - '0')
		n++
		// A zero takes no more digits: some parsers would read them as octal.
		if octet != 0 && n < len(s) && s[n]-'0' <= 9 {
			octet = octet*10 + uint32(s[n]-'0')
			n++
			if n < len(s) && s[n]-'0' <= 9 {
				octet = octet*10 + uint32(s[n]-'0')
				n++
			}
		}
		if octet > 255 {
			return 0, 0
		}
		addr = addr<<8 | octet
		if field == 3 {
			return addr, n
		}
		if n >= len(s) || s[n] != '.' {
			return 0, 0
		}
		n++
	}
}

// parseIPv6 parses an IPv6 address, drops its zone and unmaps it. It returns
// the zero Addr for anything else.
func parseIPv6(s string) netip.Addr {
	// Package netip allocates for a zone and for an error. So it never sees the
	// zone, nor text without a colon, such as "unknown" or a unix socket's "@".
	s, zone, hasZone := strings.Cut(s, "%")
	if hasZone && zone == "" || !strings.Contains(s, ":") {
		return netip.Addr{}
	}
	addr, err := netip.ParseAddr(s)
	if err != nil {
		return netip.Addr{}
	}
	return addr.Unmap()
}
