package memstore

import (
	"math/bits"
	"slices"
)

// A cell is one counter in 32 bytes, with no pointer for the collector to follow.
//
// The tag takes the place of the hash's lowest bits. That loses little, since
// those bits choose the shard: a new key has to differ only from the 4,000 or so
// in its own shard, and matches one of them about once in 2×10¹² times.
type cell struct {
	id   uint64 // hash&^tagMask | tag, or 0 when empty
	meta uint64 // expiry<<8 | narrow<<7 | rank<<1 | boxed
	// The counter's numbers take one of two forms. A sliding window needs all of
	// Detail, so it has the narrow one until its counts reach 16 million.
	//
	//	wide    a = Era<<48 | Used              b = Detail<<32 | Aux
	//	narrow  a = Era<<48 | Used<<24 | Aux    b = Detail
	a, b uint64
}

const (
	boxedBit  = 1
	narrowBit = 1 << 7
)

func (s *cell) tag() tag       { return tag(s.id & tagMask) }
func (s *cell) expires() int64 { return int64(s.meta >> 8) }
func (s *cell) rank() rank     { return rank(s.meta&^narrowBit) >> 1 }

// boxed reports that the state is too big for the cell. It is then in the
// shard's boxes, and a is the number of entries that it counts as.
func (s *cell) boxed() bool { return s.meta&boxedBit != 0 }

func (s *cell) entries() int {
	if s.boxed() {
		return int(s.a)
	}
	return 1
}

// A table is a hash table with linear probing. Its size need not be a power of
// two, which keeps it between about 62% and 80% full as it grows.
type table struct {
	cells []cell
	used  int
}

const minCells = 8

// home returns where the search for a hash, or for a cell's id, begins. The
// tag's bits play no part in it.
func (t *table) home(hash uint64) uint64 {
	i, _ := bits.Mul64(hash|tagMask, uint64(len(t.cells)))
	return i
}

func (t *table) find(hash uint64) *cell {
	cells := t.cells
	for i := t.home(hash); i < uint64(len(cells)); {
		switch s := &cells[i]; {
		case s.id == 0:
			return nil
		case s.id^hash <= tagMask:
			return s
		}
		if i++; i == uint64(len(cells)) {
			i = 0
		}
	}
	return nil
}

// vacancy returns the empty cell where a hash that is not in the table belongs.
func (t *table) vacancy(hash uint64) *cell {
	cells, i := t.cells, t.home(hash)
	for cells[i].id != 0 {
		if i++; i == uint64(len(cells)) {
			i = 0
		}
	}
	return &cells[i]
}

// insert needs a table that is not full, and a hash that is not in it.
func (t *table) insert(hash uint64, owner tag) *cell {
	s := t.vacancy(hash)
	s.id = hash&^tagMask | uint64(owner)
	t.used++
	return s
}

func (t *table) full() bool    { return t.reserved()*5 >= len(t.cells)*4 }
func (t *table) crowded() bool { return t.reserved()*10 >= len(t.cells)*7 }
func (t *table) sparse() bool  { return t.reserved()*4 < len(t.cells) && len(t.cells) > minCells }

// reserved counts a small table's keys three times. That costs little, and in a small
// store it puts most keys in the first cell tried.
func (t *table) reserved() int { return max(t.used, min(3*t.used, 192)) }

// resize moves the cells to a table of the right size for them.
func (t *table) resize() {
	old := t.cells
	// The allocator rounds a size up, and what it adds may as well be used.
	cells := slices.Grow([]cell(nil), max(t.reserved()*3/2, minCells))
	t.cells = cells[:cap(cells)]
	for i := range old {
		if old[i].id != 0 {
			*t.vacancy(old[i].id) = old[i]
		}
	}
}

// removeIf calls drop once for each cell in use, and closes the gaps in place.
func (t *table) removeIf(drop func(*cell) bool) {
	if t.used == 0 {
		return
	}
	// Starting at an empty cell, each run of cells is met from its beginning.
	i := 0
	for t.cells[i].id != 0 {
		i++
	}
	gapInRun := false
	for range t.cells {
		if i++; i == len(t.cells) {
			i = 0
		}
		switch s := &t.cells[i]; {
		case s.id == 0:
			gapInRun = false
		case drop(s):
			*s = cell{}
			t.used--
			gapInRun = true
		case gapInRun:
			moved := *s
			*s = cell{}
			*t.vacancy(moved.id) = moved
		}
	}
}
