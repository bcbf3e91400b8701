package limitcache

import (
	"crypto/sha256"
	"errors"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A digest stands for a key, so that a key of any length takes the same memory.
type digest [sha256.Size]byte

func digestOf(key string) digest { return sha256.Sum256([]byte(key)) }

// An entry is what is known of one key.
type entry[V any] struct {
	value V
	// answered reports that a lookup has given a value or ErrNoLimit.
	answered bool
	// err is nil with a value. Without an answer, it is why there is none.
	err error
	// due is the time from which a request may start a lookup.
	due time.Time
	// waitUntil is when requests stop waiting for this try. It belongs to the key, so
	// that a request does not wait once more for each of its layers.
	waitUntil time.Time
	// try is the lookup under way, or nil.
	try *try
}

// A table holds the entries. It is not safe for concurrent use.
type table[V any] struct {
	// Anyone can make up keys without a value, so those cannot evict the others.
	withValue, withoutValue *simplelru.LRU[digest, *entry[V]]
	// running keeps an entry that is evicted during its lookup from getting a second.
	running map[digest]*entry[V]
}

func newTable[V any](size int) (table[V], error) {
	with, err1 := simplelru.NewLRU[digest, *entry[V]](size, nil)
	without, err2 := simplelru.NewLRU[digest, *entry[V]](size, nil)
	return table[V]{with, without, map[digest]*entry[V]{}}, errors.Join(err1, err2)
}

// entry returns the entry for id, which it adds if there is none.
func (t *table[V]) entry(id digest) *entry[V] {
	if e, ok := t.withValue.Get(id); ok {
		return e
	}
	if e, ok := t.withoutValue.Get(id); ok {
		return e
	}
	if e, ok := t.running[id]; ok {
		return e
	}
	e := &entry[V]{err: errLate}
	t.withoutValue.Add(id, e)
	return e
}

// file puts an entry with those that have a value, or with those that have none.
func (t *table[V]) file(id digest, e *entry[V]) {
	from, to := t.withoutValue, t.withValue
	if e.err != nil {
		from, to = to, from
	}
	from.Remove(id)
	to.Add(id, e)
}
