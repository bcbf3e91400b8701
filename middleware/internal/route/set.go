package route

// MaxIDs is the number of ids that a [Table] can tell apart, from 0 up.
const MaxIDs = 1024

// A Set is a bitset of ids.
type Set []uint64

// NewSet returns an empty Set with room for the ids from 0 to ids-1.
func NewSet(ids int) Set { return make(Set, (ids+63)/64) }

// Add puts id in the set, which must have room for it.
func (s Set) Add(id int) { s[uint(id)/64] |= 1 << (uint(id) % 64) }

// Has reports whether id is in the set.
func (s Set) Has(id int) bool {
	word := uint(id) / 64
	return word < uint(len(s)) && s[word]&(1<<(uint(id)%64)) != 0
}

// union adds the ids of other, which is no longer than s.
func (s Set) union(other Set) {
	for i, word := range other {
		s[i] |= word
	}
}

// intersect drops the ids that other, which is as long as s, does not have.
func (s Set) intersect(other Set) {
	for i, word := range other {
		s[i] &= word
	}
}
