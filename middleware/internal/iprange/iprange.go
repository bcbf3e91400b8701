// Package iprange parses lists of IP ranges and tests addresses against them.
package iprange

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/ratelayer/ratelayer/internal/fault"
)

// A Set is a set of IP addresses. The zero value is empty. A Set is immutable
// and safe for concurrent use.
type Set struct {
	// The families are kept apart so that "::/0" holds no IPv4 address.
	v4, v6 spans
}

// Parse returns the union of ranges, each a CIDR or a single address with
// optional space around it. An IPv4-mapped range stands for its IPv4 form.
// The error joins one fault per bad range, each starting with "field[i]: ".
func Parse(field string, ranges []string) (Set, error) {
	var prefixes []netip.Prefix
	var faults fault.List
	for i, text := range ranges {
		prefix, err := parsePrefix(strings.TrimSpace(text))
		if err != nil {
			faults.Addf(fault.Index(field, i), "%q %w", text, err)
			continue
		}
		prefixes = append(prefixes, prefix)
	}
	if len(faults) > 0 {
		return Set{}, faults.Err()
	}

	slices.SortFunc(prefixes, netip.Prefix.Compare)
	var set Set
	for _, prefix := range prefixes {
		if prefix.Addr().Is4() {
			set.v4 = set.v4.add(prefix)
		} else {
			set.v6 = set.v6.add(prefix)
		}
	}
	return set, nil
}

func parsePrefix(text string) (netip.Prefix, error) {
	if strings.Contains(text, ",") {
		return netip.Prefix{}, errors.New("is a list; give each range as a string of its own")
	}
	if strings.Contains(text, "%") {
		return netip.Prefix{}, errors.New("has a zone; leave it out, since addresses are compared without one")
	}
	if addr, err := netip.ParseAddr(text); err == nil {
		text = fmt.Sprintf("%s/%d", text, addr.BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return netip.Prefix{}, errors.New(`is neither a CIDR range such as "10.0.0.0/8" nor an IP address`)
	}
	if addr := prefix.Addr(); addr.Is4In6() {
		const mappedBits = 96
		if prefix.Bits() < mappedBits {
			return netip.Prefix{}, errors.New("is IPv4-mapped, so its length must be 96 to 128; or write it as IPv4")
		}
		prefix = netip.PrefixFrom(addr.Unmap(), prefix.Bits()-mappedBits)
	}
	return prefix.Masked(), nil
}

// Contains reports whether addr is in the set, in time logarithmic in the
// number of ranges. It ignores a zone and reads an IPv4-mapped address as IPv4.
func (s Set) Contains(addr netip.Addr) bool {
	if addr.Unmap().Is4() {
		return s.v4.contains(addr)
	}
	return addr.IsValid() && s.v6.contains(addr)
}

// Empty reports whether the set holds no address.
func (s Set) Empty() bool { return len(s.v4) == 0 && len(s.v6) == 0 }

// HasWholeFamily reports whether the set holds all of IPv4 or all of IPv6.
func (s Set) HasWholeFamily() bool {
	return slices.Contains(s.v4, spanOf(netip.PrefixFrom(netip.IPv4Unspecified(), 0))) ||
		slices.Contains(s.v6, spanOf(netip.PrefixFrom(netip.IPv6Unspecified(), 0)))
}

// A number is an address as a 128-bit integer.
type number struct{ hi, lo uint64 }

func numberOf(addr netip.Addr) number {
	b := addr.As16()
	return number{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:])}
}

func (n number) less(m number) bool { return n.hi < m.hi || n.hi == m.hi && n.lo < m.lo }

func (n number) next() number {
	if n.lo == math.MaxUint64 {
		return number{n.hi + 1, 0}
	}
	return number{n.hi, n.lo + 1}
}

// A span is the addresses from first to last, both included.
type span struct{ first, last number }

func spanOf(prefix netip.Prefix) span {
	first := numberOf(prefix.Addr())
	hostBits := prefix.Addr().BitLen() - prefix.Bits()
	return span{first, number{first.hi | (1<<max(hostBits-64, 0) - 1), first.lo | (1<<hostBits - 1)}}
}

// spans are in ascending order, with a gap between each and the next.
type spans []span

// add adds a prefix that starts no earlier than any added before.
func (s spans) add(prefix netip.Prefix) spans {
	added := spanOf(prefix)
	if len(s) == 0 {
		return spans{added}
	}
	top := &s[len(s)-1]
	if top.last.less(added.first) && top.last.next() != added.first {
		return append(s, added)
	}
	if top.last.less(added.last) {
		top.last = added.last
	}
	return s
}

func (s spans) contains(addr netip.Addr) bool {
	n := numberOf(addr)
	for len(s) > 0 {
		switch mid := len(s) / 2; {
		case n.less(s[mid].first):
			s = s[:mid]
		case s[mid].last.less(n):
			s = s[mid+1:]
		default:
			return true
		}
	}
	return false
}
