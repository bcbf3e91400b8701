package redisstore

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"hash"

	"github.com/ratelayer/ratelayer/limiter"
)

// formatVersion is part of every key name. It never changes: a key can hold a
// month's quota, so a new release must go on with the counts of an old one.
const formatVersion = "1"

const (
	tagBytes    = 3  // enough to reach all 16,384 hash slots evenly
	digestBytes = 12 // enough that nobody can find a key that shares another's counter
	tagLen      = tagBytes / 3 * 4
	digestLen   = digestBytes / 3 * 4
	maxLayerLen = 64
	// pieceLen is the most of one field that is copied at a time.
	pieceLen = 512
)

// A namer makes key names: namespace:version:layer:{tag}digest. It is not safe
// for concurrent use, but copies of an unused one are independent.
type namer struct {
	prefix string
	secret []byte

	hash             hash.Hash
	name, input, sum []byte
}

func (n *namer) key(c *limiter.Check) string {
	n.name = append(n.name[:0], n.prefix...)
	// The layer's name is only for people to read: the digest tells layers apart.
	for _, b := range []byte(c.Layer[:min(len(c.Layer), maxLayerLen)]) {
		if b <= ' ' || b == '{' || b == '}' {
			b = '_'
		}
		n.name = append(n.name, b)
	}

	if n.hash == nil {
		n.hash = newHash(n.secret)
	}
	var ip []byte
	if c.IP.IsValid() {
		ip = new(c.IP.As16())[:]
	}
	switch {
	case c.Scope != "":
		n.input = append(n.input[:0], 't')
		n.addText(c.Scope)
	case ip != nil:
		n.input = append(append(n.input[:0], 'a'), ip...)
	default:
		n.input = append(n.input[:0], 't')
		n.addText(c.Key)
	}
	n.name = append(n.name, ":{"...)
	n.appendDigest(tagBytes)
	n.name = append(n.name, '}')

	// This is c.AppendIdentity, without a copy of a long key.
	n.input = binary.AppendUvarint(append(n.input[:0], byte(c.Limit.Algorithm())), uint64(c.Limit.Period().Microseconds()))
	for _, field := range [...]string{c.Layer, c.Scope, c.Key} {
		n.input = binary.AppendUvarint(n.input, uint64(len(field)))
		n.addText(field)
	}
	n.input = append(n.input, ip...)
	n.appendDigest(digestBytes)
	return string(n.name)
}

func newHash(secret []byte) hash.Hash {
	if len(secret) > 0 {
		return hmac.New(sha256.New, secret)
	}
	return sha256.New()
}

// addText adds to the input. A caller chooses how long text is, so it is hashed
// a piece at a time and never copied whole.
func (n *namer) addText(text string) {
	for len(text) > pieceLen {
		n.input = append(n.input, text[:pieceLen]...)
		n.hash.Write(n.input)
		n.input, text = n.input[:0], text[pieceLen:]
	}
	n.input = append(n.input, text...)
}

// appendDigest adds the first bytes of the input's digest to the name.
func (n *namer) appendDigest(size int) {
	n.hash.Write(n.input)
	n.sum = n.hash.Sum(n.sum[:0])
	n.hash.Reset()
	n.name = base64.RawURLEncoding.AppendEncode(n.name, n.sum[:size])
}

// tagOf returns the hash tag in a key name, by which Redis picks its hash slot.
func tagOf(key string) string {
	end := len(key) - digestLen - len("}")
	return key[end-tagLen : end]
}
