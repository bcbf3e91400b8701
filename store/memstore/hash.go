package memstore

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"

	"github.com/ratelayer/ratelayer/limiter"
)

// A hasher has a secret for each part of an identity, so that no text can be
// moved from one part to another and keep its hash.
type hasher struct {
	scope, key, ipv6 maphash.Seed
	layer            uint64 // odd, so that multiplying by it loses nothing
	ipv4             [2]uint64
}

func newHasher() hasher {
	return hasher{
		scope: maphash.MakeSeed(), key: maphash.MakeSeed(), ipv6: maphash.MakeSeed(),
		layer: rand.Uint64() | 1, ipv4: [2]uint64{rand.Uint64(), rand.Uint64()},
	}
}

func (h *hasher) sum(c *limiter.Check) uint64 {
	// A layer's name is short and no caller can choose it, so a cheaper mix than maphash will do.
	sum := uint64(c.Limit.Period())<<4 | uint64(c.Limit.Algorithm())
	for i := range len(c.Layer) {
		sum = bits.RotateLeft64(sum*h.layer, 32) ^ uint64(c.Layer[i])
	}
	sum *= h.layer

	if c.Scope != "" {
		sum ^= maphash.String(h.scope, c.Scope)
	}
	if c.IP.Is4() {
		ip := c.IP.As4()
		sum ^= fold(fold(uint64(binary.BigEndian.Uint32(ip[:]))^h.ipv4[0], h.ipv4[1]), h.ipv4[0])
	} else if c.IP.IsValid() {
		sum ^= maphash.Comparable(h.ipv6, c.IP)
	}
	return h.withKey(sum, c.Key)
}

// withKey adds a key to the sum of a check that has none.
func (h *hasher) withKey(sum uint64, key string) uint64 {
	if key != "" {
		sum ^= maphash.String(h.key, key)
	}
	return sum
}

// fold mixes two numbers, as the runtime's hash of integers does where it has no AES.
func fold(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi ^ lo
}
