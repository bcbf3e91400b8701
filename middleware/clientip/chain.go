package clientip

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/ratelayer/ratelayer/middleware/internal/iprange"
)

// maxEntry is the most bytes in one entry of a chain. A longer one is junk,
// which bounds the work that a caller's text can cause.
const maxEntry = 1024

// A syntax is the way in which a header writes one entry.
type syntax uint8

const (
	plainSyntax      syntax = iota // 203.0.113.9, with or without a port
	forwardedSyntax                // for=203.0.113.9;proto=https
	cloudFrontSyntax               // 2001:db8::1:443, where 443 is the port
)

// syntaxOf takes a header's name in canonical form.
func syntaxOf(header string) syntax {
	switch header {
	case forwarded:
		return forwardedSyntax
	case cloudFrontViewerAddress:
		return cloudFrontSyntax
	}
	return plainSyntax
}

// A chainReader reads a forwarding header from the right, where proxies append.
type chainReader struct {
	syntax  syntax
	trusted iprange.Set
	hops    int        // the most entries to read; 0: up to the first untrusted one
	target  netip.Addr // if valid, reading also stops at this address
}

// follow reads the header's lines, starting behind the trusted peer, and
// returns the client. An entry without an address ends the chain at the hop
// that wrote it: nobody vouches for what lies further left.
func (c *chainReader) follow(lines []string, peer netip.Addr) (netip.Addr, source) {
	if len(lines) == 0 {
		return peer, fromPeer
	}
	client, hops := peer, 0
	for i, line := range slices.Backward(lines) {
		for end := len(line); end >= 0; {
			window := line[max(0, end-maxEntry-1):end]
			var entry string
			var addr netip.Addr
			switch c.syntax {
			case plainSyntax:
				entry = lastItem(window)
				addr, _ = parseNode(trimSpace(entry))
			case forwardedSyntax:
				entry = lastQuotedItem(window, ',')
				addr, _ = parseNode(forParameter(entry))
			case cloudFrontSyntax:
				entry = lastItem(window)
				addr = parseViewerAddress(trimSpace(entry))
			}
			if !addr.IsValid() || len(entry) > maxEntry {
				return client, fromMidChain
			}
			client = addr
			hops++
			end -= len(entry) + len(",")
			if hops == c.hops || c.hops == 0 && !c.trusted.Contains(client) || client == c.target {
				if end >= 0 || i > 0 {
					return client, fromMidChain
				}
				return client, fromChainStart
			}
		}
	}
	return client, fromChainStart
}

// lastItem returns what follows the last comma, or all of a list without one.
func lastItem(list string) string {
	return list[strings.LastIndexByte(list, ',')+1:]
}

// forParameter returns the unquoted "for" value of an RFC 7239 element, or ""
// unless there is exactly one.
func forParameter(element string) string {
	node, count := "", 0
	for end := len(element); end > 0; {
		pair := lastQuotedItem(element[:end], ';')
		if pair == "" && element[end-1] != ';' {
			return ""
		}
		end -= len(pair) + len(";")
		if name, value, _ := strings.Cut(trimSpace(pair), "="); strings.EqualFold(name, "for") {
			node = value
			count++
		}
	}
	if count != 1 {
		return ""
	}
	if len(node) >= 2 && node[0] == '"' && node[len(node)-1] == '"' {
		return node[1 : len(node)-1]
	}
	return node
}

// lastQuotedItem returns what follows the last separator outside quotes, or ""
// if a quote is left open. It reads from the right, so a quote that a caller
// opened further left cannot swallow what a proxy appended.
func lastQuotedItem(list string, separator byte) string {
	quoted := false
	for i := len(list) - 1; i >= 0; i-- {
		switch c := list[i]; {
		case c == '"':
			// A quote inside a string follows a backslash; the opening one never does.
			quoted = !quoted || i > 0 && list[i-1] == '\\'
		case c == separator && !quoted:
			return list[i+1:]
		}
	}
	if quoted {
		return ""
	}
	return list
}

// trimSpace removes HTTP's optional whitespace, which is spaces and tabs only.
func trimSpace(s string) string {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	for s != "" && (s[len(s)-1] == ' ' || s[len(s)-1] == '\t') {
		s = s[:len(s)-1]
	}
	return s
}
