package clientip

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"

	"github.com/ratelayer/ratelayer/internal/fault"
	"github.com/ratelayer/ratelayer/middleware/internal/iprange"
)

const (
	// These names are in canonical form, as the keys of an [http.Header] are.
	xForwardedFor           = "X-Forwarded-For"
	forwarded               = "Forwarded"
	cloudFrontViewerAddress = "Cloudfront-Viewer-Address"

	defaultIPv6Prefix = 64
)

// Config says where the client's address comes from. The zero value takes the
// peer's address, believes no header, and groups IPv6 by /64.
type Config struct {
	// TrustedProxies lists your own proxies, as CIDR ranges or single
	// addresses. Header is read only when the peer is one of them. Whoever
	// connects from these ranges can claim any address, so keep them narrow.
	TrustedProxies []string

	// TrustUnixSocket treats a peer on a unix socket as a trusted proxy.
	TrustUnixSocket bool

	// Header is the one header that your proxies write, in any letter case.
	// "X-Forwarded-For" (the default) and "Forwarded" are chains, read from
	// the right. Any other, such as "CF-Connecting-IP", holds a single
	// address; if it holds several, the last is taken. In
	// "CloudFront-Viewer-Address", what follows the last colon is the port.
	Header string

	// Hops is the number of entries that your proxies append to the chain, for
	// when you cannot list the addresses in those entries. Most proxies append
	// one. Google's load balancer and Fly append two: the client's address and
	// their own. The client is then that many entries from the right, or the
	// leftmost entry of a shorter chain. The peer must still be trusted.
	// A caller who can go around one of the proxies can claim any address.
	//
	// Zero reads the chain up to the first address outside TrustedProxies.
	Hops int

	// IPv6Prefix is how many leading bits of an IPv6 address make one client,
	// from 1 to 128. Zero means 64, the least that a subscriber is given.
	IPv6Prefix int

	// Func finds the address in place of TrustedProxies, TrustUnixSocket,
	// Header and Hops. When it returns the zero Addr, the peer's address is
	// used. It must be safe for concurrent use.
	Func func(*http.Request) netip.Addr

	// Logger receives the warnings about a set-up that looks wrong, each at
	// most once. Nil means [slog.Default] at the time of the warning.
	Logger *slog.Logger
}

// New returns a Resolver for cfg. The error joins every fault, each starting
// with the name of its field. A setting that would have no effect, or would
// let any caller choose its address, is a fault.
func New(cfg Config) (*Resolver, error) {
	trusted, err := iprange.Parse("TrustedProxies", cfg.TrustedProxies)
	header := http.CanonicalHeaderKey(cmp.Or(cfg.Header, xForwardedFor))
	res := &Resolver{
		chain:           chainReader{syntax: syntaxOf(header), trusted: trusted, hops: cfg.Hops},
		trustUnixSocket: cfg.TrustUnixSocket,
		header:          header,
		ipv6Prefix:      cmp.Or(cfg.IPv6Prefix, defaultIPv6Prefix),
		custom:          cfg.Func,
		logger:          cfg.Logger,
	}
	isChain := res.header == xForwardedFor || res.header == forwarded
	trusts := len(cfg.TrustedProxies) > 0 || cfg.TrustUnixSocket

	var faults fault.List
	faults.Add("", err)
	faultIf := func(wrong bool, field, format string, args ...any) {
		if wrong {
			faults.Addf(field, format, args...)
		}
	}
	faultIf(!isHeaderName(res.header), "Header", "%q is not a header name", cfg.Header)
	faultIf(cfg.Hops < 0, "Hops", "%d is negative", cfg.Hops)
	faultIf(cfg.IPv6Prefix < 0 || cfg.IPv6Prefix > 128, "IPv6Prefix", "%d is not between 1 and 128", cfg.IPv6Prefix)
	if cfg.Func != nil {
		const replaced = "has no effect beside Func; set one or the other"
		faultIf(len(cfg.TrustedProxies) > 0, "TrustedProxies", replaced)
		faultIf(cfg.TrustUnixSocket, "TrustUnixSocket", replaced)
		faultIf(cfg.Header != "", "Header", replaced)
		faultIf(cfg.Hops > 0, "Hops", replaced)
	} else {
		const untrusted = "has no effect until TrustedProxies or TrustUnixSocket says which peers to believe"
		faultIf(cfg.Header != "" && !trusts, "Header", untrusted)
		faultIf(cfg.Hops > 0 && !trusts, "Hops", untrusted)
		faultIf(cfg.Hops > 0 && !isChain, "Hops", "has no effect on %q, which holds a single address", cfg.Header)
		faultIf(cfg.Hops == 0 && isChain && trusted.HasWholeFamily(),
			"TrustedProxies", "trusting every address lets a caller choose its own; list your proxies, or set Hops")
	}
	if err := faults.Err(); err != nil {
		return nil, err
	}

	if !isChain {
		res.chain.hops = 1
	}
	return res, nil
}

// isHeaderName reports whether name holds only the bytes of an RFC 9110 token.
func isHeaderName(name string) bool {
	return !strings.ContainsFunc(name, func(c rune) bool {
		return c <= ' ' || c > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, c)
	})
}
