package clientip

import (
	"encoding/binary"
	"net/netip"
	"strings"
)

// Addresses are scanned here because package netip allocates for each error
// and zone, and a caller decides which of its texts have those.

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
// length in bytes. The length is 0 if there is none.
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
	s, zone, hasZone := strings.Cut(s, "%")
	if hasZone && zone == "" {
		return netip.Addr{}
	}
	var b [16]byte
	filled, gap := 0, -1 // gap is where in b the "::" stands
	if rest, ok := strings.CutPrefix(s, "::"); ok {
		s, gap = rest, 0
	}
	for s != "" {
		group, n := scanHex(s)
		if n == 0 || filled == len(b) {
			return netip.Addr{}
		}
		if n < len(s) && s[n] == '.' {
			v4, n := scanIPv4(s)
			if n != len(s) || filled > len(b)-4 {
				return netip.Addr{}
			}
			binary.BigEndian.PutUint32(b[filled:], v4)
			filled += 4
			break
		}
		binary.BigEndian.PutUint16(b[filled:], group)
		filled += 2
		switch s = s[n:]; {
		case s == "":
		case len(s) < 2 || s[0] != ':':
			return netip.Addr{}
		case s[1] == ':' && gap < 0:
			s, gap = s[2:], filled
		default:
			s = s[1:]
		}
	}
	missing := len(b) - filled
	if (missing > 0) != (gap >= 0) {
		return netip.Addr{}
	}
	if missing > 0 {
		copy(b[gap+missing:], b[gap:filled])
		clear(b[gap : gap+missing])
	}
	return netip.AddrFrom16(b).Unmap()
}

// scanHex reads up to four hexadecimal digits, and says how many.
func scanHex(s string) (group uint16, n int) {
	for ; n < min(len(s), 4); n++ {
		digit := s[n] - '0'
		if digit > 9 {
			letter := s[n] | 0x20 - 'a'
			if letter > 5 {
				break
			}
			digit = letter + 10
		}
		group = group<<4 | uint16(digit)
	}
	return group, n
}
