package iprange_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/middleware/internal/iprange"
)

func TestContains(t *testing.T) {
	for _, tt := range []struct{ ranges, in, out string }{
		{" 10.0.0.0/8 ,\t192.0.2.7\n", "10.0.0.0 10.255.255.255 192.0.2.7 ::ffff:10.1.2.3", "9.255.255.255 11.0.0.0 192.0.2.8 ::a01:203"},
		{"10.1.2.3/16", "10.1.0.0", "10.2.0.0"},
		{"::ffff:10.0.0.0/104,::ffff:192.0.2.7", "10.9.9.9 192.0.2.7", "11.0.0.0"},
		{"fe80::/10,::1", "fe80::1%eth0 ::1", "::2 0.0.0.1"},
		{"::/0,ffff::/16", ":: ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff", "10.0.0.1 ::ffff:10.0.0.1"},
		{"0.0.0.0/0", "0.0.0.0 255.255.255.255", "::"},
	} {
		set, err := iprange.Parse("Ranges", strings.Split(tt.ranges, ","))
		require.NoError(t, err)
		assert.False(t, set.Empty())
		assert.False(t, set.Contains(netip.Addr{}))
		for addr := range strings.FieldsSeq(tt.in) {
			assert.True(t, set.Contains(netip.MustParseAddr(addr)), "%s in %s", addr, tt.ranges)
		}
		for addr := range strings.FieldsSeq(tt.out) {
			assert.False(t, set.Contains(netip.MustParseAddr(addr)), "%s in %s", addr, tt.ranges)
		}
	}
}

func TestEmpty(t *testing.T) {
	set, err := iprange.Parse("Ranges", nil)
	require.NoError(t, err)
	assert.True(t, set.Empty())
	assert.False(t, set.Contains(netip.IPv4Unspecified()))
}

func TestHasWholeFamily(t *testing.T) {
	for ranges, want := range map[string]bool{
		"0.0.0.0/0": true, "::/0": true, "::ffff:0:0/96": true, "128.0.0.0/1 0.0.0.0/1": true, "::/1 8000::/1": true,
		"0.0.0.0/1 8000::/1": false, "": false,
	} {
		set, err := iprange.Parse("Ranges", strings.Fields(ranges))
		require.NoError(t, err)
		assert.Equal(t, want, set.HasWholeFamily(), ranges)
	}
}

func TestParseNamesEveryFault(t *testing.T) {
	_, err := iprange.Parse("Ranges", []string{"::1", "", "10.0.0.0/33", "10.0.0.1,10.0.0.2", "fe80::1%eth0", "::ffff:10.0.0.0/8"})
	assert.EqualError(t, err, `Ranges[1]: "" is neither a CIDR range such as "10.0.0.0/8" nor an IP address
Ranges[2]: "10.0.0.0/33" is neither a CIDR range such as "10.0.0.0/8" nor an IP address
Ranges[3]: "10.0.0.1,10.0.0.2" is a list; give each range as a string of its own
Ranges[4]: "fe80::1%eth0" has a zone; leave it out, since addresses are compared without one
Ranges[5]: "::ffff:10.0.0.0/8" is IPv4-mapped, so its length must be 96 to 128; or write it as IPv4`)
}

func TestAgreesWithPrefixes(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	// Few distinct bytes make ranges nest and touch.
	randomAddr := func() netip.Addr {
		b := make([]byte, []int{4, 16}[rng.IntN(2)])
		for i := range b {
			b[i] = []byte{0, 0, 1, 255}[rng.IntN(4)]
		}
		addr, _ := netip.AddrFromSlice(b)
		return addr.Unmap()
	}
	for range 500 {
		var prefixes []netip.Prefix
		var texts []string
		var probes []netip.Addr
		for range 1 + rng.IntN(30) {
			addr := randomAddr()
			prefix := netip.PrefixFrom(addr, 1+rng.IntN(addr.BitLen()))
			prefixes, texts = append(prefixes, prefix), append(texts, prefix.String())
			probes = append(probes, addr, addr.Next(), prefix.Masked().Addr().Prev(), randomAddr())
		}
		set, err := iprange.Parse("Ranges", texts)
		require.NoError(t, err)
		for _, addr := range probes {
			want := slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(addr.Unmap()) })
			require.Equal(t, want, set.Contains(addr), "%v in %v", addr, texts)
		}
	}
}

func BenchmarkContains(b *testing.B) {
	for _, count := range []int{1, 500} {
		var ranges []string
		for i := range count {
			ranges = append(ranges, fmt.Sprintf("10.%d.%d.0/24", i/100, i%100*2))
		}
		set, err := iprange.Parse("Ranges", ranges)
		require.NoError(b, err)
		outside := netip.MustParseAddr("10.0.1.1")
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				if set.Contains(outside) {
					b.Fatal("contained")
				}
			}
		})
	}
}
