package iprange

import "net/netip"

// StandsForIPv4 reports whether addr is an IPv4 address, or one in the NAT64 range
// 64:ff9b::/96, whose last 32 bits are an IPv4 client's.
func StandsForIPv4(addr netip.Addr) bool {
	b := addr.As16()
	return addr.Is4() || [12]byte(b[:12]) == [12]byte{0x00, 0x64, 0xff, 0x9b}
}

// Mask returns the first bits of addr, which has at least so many.
func Mask(addr netip.Addr, bits int) netip.Addr {
	prefix, _ := addr.Prefix(bits)
	return prefix.Addr()
}
