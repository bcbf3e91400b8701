package clientip

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"sync/atomic"
)

// mayBeProxy reports whether peer is on a network of the operator's own.
func mayBeProxy(peer netip.Addr) bool {
	if !peer.Is4() {
		return peer.IsPrivate() || peer.IsLoopback() || peer.IsLinkLocalUnicast()
	}
	// One switch, since every request of a server without proxies comes here.
	switch b := peer.As4(); b[0] {
	case 10, 127:
		return true
	case 100: // 100.64.0.0/10, which some clusters give their pods
		return b[1]&0xc0 == 64
	case 169:
		return b[1] == 254
	case 172:
		return b[1]&0xf0 == 16
	case 192:
		return b[1] == 168
	}
	return false
}

// warnIfForwarded warns if r, whose peer is local and not trusted, came
// through a proxy all the same.
func (res *Resolver) warnIfForwarded(r *http.Request, fix string) {
	if res.warnedOfProxy.Load() {
		return
	}
	// The look-ups cost as much as all the rest, so a server that has had many
	// direct local clients goes on with a sample.
	const inspectFirst, thenOneIn = 1000, 64
	if res.inspected.Load() < inspectFirst {
		res.inspected.Add(1)
	} else if rand.Uint32()%thenOneIn != 0 {
		return
	}
	if h := r.Header; h[xForwardedFor] != nil || h["X-Real-Ip"] != nil || h[forwarded] != nil {
		res.warnOnce(&res.warnedOfProxy,
			"ratelayer: ignoring a forwarding header from a private peer, so all clients behind that proxy count as one", fix)
	}
}

func (res *Resolver) warnOfPort() {
	res.warnOnce(&res.warnedOfPort,
		"ratelayer: RemoteAddr has no port, so earlier middleware may have copied it from a header that callers can forge",
		"remove middleware such as chi's RealIP and set clientip.Config.TrustedProxies")
}

func (res *Resolver) warnOnce(warned *atomic.Bool, problem, fix string) {
	if warned.Load() || warned.Swap(true) {
		return
	}
	// With Func, the advice would name settings that cannot be used.
	if res.custom == nil {
		cmp.Or(res.logger, slog.Default()).Warn(problem, slog.String("fix", fix))
	}
}
