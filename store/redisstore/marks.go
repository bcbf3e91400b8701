package redisstore

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/store/internal/remote"
)

const (
	// markLayer takes the place of the layer in a mark's name.
	markLayer = "ratelayer.mark"
	// sweepEvery is how long spent marks are gathered, to be deleted together.
	sweepEvery = 100 * time.Millisecond
	// maxSpentMarks bounds those that are gathered. Any more are left to expire.
	maxSpentMarks = 1 << 15
)

// marks names the keys by which Redis drops a repeated settlement, and deletes those
// that have served. Each would otherwise stay for markLife.
type marks struct {
	router *router
	// process is random, and serial counts up from a random start.
	process [digestBytes - 8]byte
	serial  atomic.Uint64

	mu       sync.Mutex
	spent    []string
	sweeping bool
}

func (m *marks) start(r *router) {
	var seed [digestBytes]byte
	rand.Read(seed[:])
	m.router, m.process = r, [len(m.process)]byte(seed[8:])
	m.serial.Store(binary.BigEndian.Uint64(seed[:]))
}

// NewMark implements [remote.Store]. A mark has the shape of a counter's name, and the
// hash tag of the first counter that it guards.
func (r *router) NewMark(items []remote.Item) string {
	if r.currentGrain() == oneKey {
		return ""
	}
	m := &r.marks
	id := binary.BigEndian.AppendUint64(append(make([]byte, 0, digestBytes), m.process[:]...), m.serial.Add(1))
	return r.names.prefix + markLayer + ":{" + tagOf(items[0].Name) + "}" + base64.RawURLEncoding.EncodeToString(id)
}

// Unmark implements [remote.Store].
func (r *router) Unmark(mark string) {
	m := &r.marks
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.spent) < maxSpentMarks {
		m.spent = append(m.spent, mark)
	}
	if !m.sweeping {
		m.sweeping = true
		time.AfterFunc(sweepEvery, m.sweep)
	}
}

func (m *marks) sweep() {
	m.mu.Lock()
	spent := m.spent
	m.spent = nil
	m.mu.Unlock()

	size := maxChecks
	if m.router.currentGrain() != anyKeys {
		size = 1
	}
	ctx, cancel := context.WithTimeout(context.Background(), remote.Patience)
	defer cancel()
	_ = remote.Contain(func() error { // a mark that is not deleted expires
		pipe := m.router.client.Pipeline()
		for keys := range slices.Chunk(spent, size) {
			pipe.Del(ctx, keys...)
		}
		_, err := pipe.Exec(ctx)
		return err
	})

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sweeping = len(m.spent) > 0; m.sweeping {
		time.AfterFunc(sweepEvery, m.sweep)
	}
}
