package memstore

import (
	"hash/maphash"
	"math/rand/v2"

	"github.com/ratelayer/ratelayer/limiter"
)

// A hasher has a seed for each part of an identity, so that no text can be
// moved from one part to another and keep its hash.
type hasher struct {
	layer, scope, key, ip maphash.Seed
	kind                  uint64
}

func newHasher() hasher {
	return hasher{
		layer: maphash.MakeSeed(), scope: maphash.MakeSeed(), key: maphash.MakeSeed(), ip: maphash.MakeSeed(),
		kind: rand.Uint64() | 1, // odd, so that multiplying by it loses nothing
	}
}

func (h *hasher) sum(c *limiter.Check) uint64 {
	return h.withKey(h.withoutKey(c), c.Key)
}

func (h *hasher) withoutKey(c *limiter.Check) uint64 {
	kind := uint64(c.Limit.Period())<<4 | uint64(c.Limit.Algorithm())
	sum := kind*h.kind ^ maphash.Comparable(h.layer, c.Layer)
	if c.Scope != "" {
		sum ^= maphash.Comparable(h.scope, c.Scope)
	}
	if c.IP.Is4() {
		sum ^= maphash.Comparable(h.ip, c.IP.As4())
	} else if c.IP.IsValid() {
		sum ^= maphash.Comparable(h.ip, c.IP)
	}
	return sum
}

func (h *hasher) withKey(sum uint64, key string) uint64 {
	if key != "" {
		sum ^= maphash.String(h.key, key)
	}
	return sum
}
