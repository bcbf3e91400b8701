package admin

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/netip"
	"strings"
	"unicode"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/internal/tap"
)

const (
	// maxKept is the most bytes of scope and key that are kept for a caller seen in
	// traffic. It has room for a typical JWT.
	maxKept = 2048
	// maxLabel is the most characters of a label that are shown.
	maxLabel = 64
	// shortID is how much of an ID stands for a caller who has no label.
	shortID   = 8
	minSecret = 16
)

// A caller is whom a layer counts. It never changes, and it holds their key, so it must
// never be given to a template, an encoder or a logger. A [callerRow] can be.
type caller struct {
	tap.Caller // without its Limit
	// id is a keyed digest of the scope, key and network. It is the same in every layer
	// that counts these, and tells nothing to someone who tries e-mail addresses against it.
	id string
	// network is the address that the caller is counted under, if there is one.
	network netip.Addr
	label   string
	// partial reports that the scope and key were too long to keep.
	partial bool
}

// name is what the caller is shown as.
func (c *caller) name() string {
	switch {
	case c.label != "":
		return c.label
	case c.Key == "" && c.Scope == "" && !c.partial:
		return c.network.String()
	}
	return c.id[:shortID]
}

// A namer makes callers.
type namer struct {
	secret []byte
	label  func(*http.Request, string) string
}

func newNamer(secret []byte, label func(*http.Request, string) string) *namer {
	if len(secret) == 0 {
		secret = []byte(rand.Text())
	}
	return &namer{secret: bytes.Clone(secret), label: label}
}

// described returns the caller whom l would count for this scope, key and address.
func (n *namer) described(l *layer, who tap.Caller) *caller {
	if l.Caseless {
		who.Key = middleware.FieldKey(who.Key)
	}
	if who.Key != "" && !l.PerIP {
		who.IP = netip.Addr{}
	}
	return n.identify(l, who)
}

// seen returns the caller whom l has counted for r.
func (n *namer) seen(l *layer, who tap.Caller, r *http.Request) *caller {
	c := n.identify(l, who)
	if len(c.Scope)+len(c.Key) > maxKept {
		c.Scope, c.Key, c.partial = "", "", true
	}
	// Each may be a small part of a large buffer.
	c.Scope, c.Key, c.Route = strings.Clone(c.Scope), strings.Clone(c.Key), strings.Clone(c.Route)
	c.label = n.label(r, l.Name)
	return c
}

func (n *namer) identify(l *layer, who tap.Caller) *caller {
	who.Limit = limiter.Limit{}
	c := &caller{Caller: who}
	if who.IP.IsValid() {
		c.network = l.Network(who.IP)
	}
	identity := limiter.Check{Scope: who.Scope, Key: who.Key, IP: c.network}
	mac := hmac.New(sha256.New, n.secret)
	mac.Write(identity.AppendIdentity(nil))
	c.id = hex.EncodeToString(mac.Sum(nil)[:8])
	return c
}

// printable returns a copy of text that is valid UTF-8 and has at most limit characters,
// none of which can break a line or reorder the text around it.
func printable(text string, limit int) string {
	var kept []rune
	for _, r := range text {
		if len(kept) == limit {
			kept[limit-1] = '…'
			break
		}
		if !unicode.IsGraphic(r) {
			r = unicode.ReplacementChar
		}
		kept = append(kept, r)
	}
	return strings.TrimSpace(string(kept))
}
