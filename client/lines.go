package client

import (
	"container/list"
	"hash/maphash"
	"strings"
	"sync"
	"sync/atomic"
)

// maxLines is how many groups a transport remembers. One that was forgotten
// starts again as a new one.
const maxLines = 10_000

// lines holds the line of each recently used group. It knows a group only by a
// randomly seeded hash, so it keeps no credential.
type lines struct {
	seed   maphash.Seed
	config *Config
	pace   *pace // nil without PerSecond

	// front is the most recently used line, which is found without the lock.
	front atomic.Pointer[line]

	mu     sync.Mutex
	byHash map[uint64]*list.Element
	recent list.List // of *line, the most recently used first
}

func newLines(config *Config) *lines {
	ls := &lines{seed: maphash.MakeSeed(), config: config, byHash: make(map[uint64]*list.Element)}
	if config.PerSecond > 0 {
		ls.pace = newPace(config.PerSecond)
	}
	return ls
}

func (ls *lines) get(host, group string) *line {
	hash := maphash.Comparable(ls.seed, [2]string{strings.ToLower(host), group})
	if l := ls.front.Load(); l != nil && l.hash == hash {
		return l
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.bringToFront(hash)
	ls.front.Store(l)
	return l
}

func (ls *lines) bringToFront(hash uint64) *line {
	if e, found := ls.byHash[hash]; found {
		ls.recent.MoveToFront(e)
		return e.Value.(*line)
	}
	if len(ls.byHash) == maxLines {
		delete(ls.byHash, ls.recent.Remove(ls.recent.Back()).(*line).hash)
	}
	l := &line{hash: hash, pace: ls.pace, pacer: pacer{config: ls.config}}
	ls.byHash[hash] = ls.recent.PushFront(l)
	return l
}
