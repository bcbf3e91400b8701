package client

import (
	"container/list"
	"hash/maphash"
	"strings"
	"sync"
)

// maxLines is how many groups a transport remembers. One that was forgotten
// starts again with a single request.
const maxLines = 10_000

// lines holds the line of each recently used group. It knows a group only by a
// randomly seeded hash, so it keeps no credential.
type lines struct {
	seed maphash.Seed

	mu     sync.Mutex
	byHash map[uint64]*list.Element
	recent list.List // of *line, the most recently used first
}

func newLines() *lines {
	return &lines{seed: maphash.MakeSeed(), byHash: make(map[uint64]*list.Element)}
}

func (ls *lines) get(host, group string) *line {
	hash := maphash.Comparable(ls.seed, [2]string{strings.ToLower(host), group})
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if e, found := ls.byHash[hash]; found {
		ls.recent.MoveToFront(e)
		return e.Value.(*line)
	}
	if len(ls.byHash) == maxLines {
		delete(ls.byHash, ls.recent.Remove(ls.recent.Back()).(*line).hash)
	}
	l := &line{hash: hash}
	ls.byHash[hash] = ls.recent.PushFront(l)
	return l
}
