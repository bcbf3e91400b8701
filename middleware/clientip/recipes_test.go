package clientip_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/middleware/clientip"
)

// TestRecipes gives each recipe of docs/proxies.md the headers that its proxy
// sends. In those, CLIENT is the caller's address, and SENT is whatever the
// caller put in X-Forwarded-For.
func TestRecipes(t *testing.T) {
	local := []string{"127.0.0.1", "::1"}
	subnets := []string{"10.0.0.0/24", "10.0.1.0/24"}
	everyone := []string{"0.0.0.0/0", "::/0"}
	google := []string{"35.191.0.0/16", "130.211.0.0/22"}
	const fly = xff + "SENT CLIENT, 192.0.2.80\nFly-Client-IP: CLIENT\nVia: 2 fly.io"

	for _, tt := range []struct {
		name          string
		cfg           clientip.Config
		peer, headers string
	}{
		{"nginx", clientip.Config{TrustedProxies: local}, "127.0.0.1:1", xff + "SENT CLIENT"},
		{"unix socket", clientip.Config{TrustUnixSocket: true}, "@", xff + "SENT CLIENT"},
		{"AWS balancer", clientip.Config{TrustedProxies: subnets}, "10.0.1.9:1", xff + "SENT CLIENT"},
		{
			"CloudFront", clientip.Config{TrustedProxies: subnets, Header: "CloudFront-Viewer-Address"},
			proxy, xff + "SENT CLIENT, 192.0.2.80\nCloudFront-Viewer-Address: CLIENT:443",
		},
		{
			"Cloudflare tunnel", clientip.Config{TrustedProxies: local, Header: "CF-Connecting-IP"},
			"[::1]:1", xff + "SENT CLIENT\nCF-Connecting-IP: CLIENT",
		},
		{
			"Cloudflare origin pull", clientip.Config{TrustedProxies: []string{"192.0.2.0/24"}, Header: "CF-Connecting-IP"},
			"192.0.2.80:1", xff + "SENT CLIENT\nCF-Connecting-IP: CLIENT",
		},
		{"Google", clientip.Config{TrustedProxies: google, Hops: 2}, "35.191.3.4:1", xff + "SENT CLIENT,192.0.2.80"},
		{"Fly", clientip.Config{TrustedProxies: everyone, Header: "Fly-Client-IP"}, "172.16.0.2:1", fly},
		{
			"CDN before Fly", clientip.Config{TrustedProxies: everyone, Hops: 3},
			"172.16.0.2:1", xff + "SENT CLIENT, 192.0.2.1, 192.0.2.80\nFly-Client-IP: 192.0.2.1",
		},
		{"CDN before a balancer", clientip.Config{TrustedProxies: subnets[:1], Hops: 2}, proxy, xff + "SENT CLIENT, 192.0.2.80"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			res := resolver(t, tt.cfg)
			for _, caller := range []string{client, "2001:db8::1"} {
				for _, sent := range []string{"", "198.51.100.1,", "10.0.0.2, 127.0.0.1,", `"junk,,`} {
					r := request(tt.peer, strings.NewReplacer("CLIENT", caller, "SENT", sent).Replace(tt.headers))
					assert.Equal(t, caller, res.Addr(r).String(), "the caller sent %q", sent)
					assert.Equal(t, sent != "", res.StandsIn(r), "the caller sent %q", sent)
				}
			}
		})
	}
}

// A caller inside the trusted range is taken for a proxy, unless Hops is set.
func TestHopsStopAtACallerAmongTheProxies(t *testing.T) {
	r := request(proxy, xff+"198.51.100.1, 10.0.0.77")
	assert.Equal(t, "198.51.100.1", resolver(t, behind("", 0)).Addr(r).String())
	assert.Equal(t, "10.0.0.77", resolver(t, behind("", 1)).Addr(r).String())
}
