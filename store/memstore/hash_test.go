package memstore

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratelayer/ratelayer/limiter"
)

func TestSimilarIdentitiesHashApartAndSpread(t *testing.T) {
	const identities, parts = 4096, 16
	limit := limiter.FixedWindow(1, time.Second)
	address := func(n int) netip.Addr {
		return netip.AddrFrom4([4]byte{byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)})
	}
	families := map[string]func(i int) limiter.Check{
		"addresses": func(i int) limiter.Check { return limiter.Check{Limit: limit, IP: address(10<<24 + i)} },
		"networks":  func(i int) limiter.Check { return limiter.Check{Limit: limit, IP: address(i << 16)} },
		"layers":    func(i int) limiter.Check { return limiter.Check{Limit: limit, Layer: fmt.Sprint("api", i)} },
		"layers and periods": func(i int) limiter.Check {
			return limiter.Check{Limit: limiter.FixedWindow(1, time.Duration(1+i/64)*time.Hour), Layer: fmt.Sprint("api", i%64)}
		},
	}
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		h := hasher{layer: random.Uint64() | 1, ipv4: [2]uint64{random.Uint64(), random.Uint64()}}
		for name, checkFor := range families {
			ids, byShard, byHome := map[uint64]bool{}, make([]int, parts), make([]int, parts)
			for i := range identities {
				c := checkFor(i)
				hash := h.sum(&c)
				home, _ := bits.Mul64(hash, parts)
				ids[hash|tagMask] = true
				byShard[hash%parts]++
				byHome[home]++
			}
			assert.Len(t, ids, identities, "%s, seed %d", name, seed)
			assert.Less(t, slices.Max(byShard), 2*identities/parts, "%s, seed %d", name, seed)
			assert.Less(t, slices.Max(byHome), 2*identities/parts, "%s, seed %d", name, seed)
		}
	}
}
