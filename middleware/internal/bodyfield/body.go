// Package bodyfield reads one field of a request's body and leaves the body
// for the handler.
//
// A field that names an account must be the one that the handler will see, or
// a caller could spend from one account's limit while trying another. When each
// reasonable handler finds either one same value or none, as with a lone "Email"
// for "email", the result is that value. When a handler might find a value that
// this package cannot be sure of, the result is "", and [TakeDoubt] says why.
//
// The functions replace r.Body, so they must not run concurrently on one
// request.
package bodyfield

import (
	"io"
	"net/http"
	"slices"
	"strings"
)

// MaxBytes is the size of the largest body that has fields. At most one byte
// more is read.
const MaxBytes = 64 << 10

// maxContentType is the longest Content-Type under which a body has fields.
const maxContentType = 1024

// maxReserved is the most memory that a Content-Length gets before the bytes arrive.
const maxReserved = 4 << 10

// A Doubt is why a field that a handler might find was not returned.
type Doubt uint8

// The doubts.
const (
	NoDoubt Doubt = iota
	Unclear       // the body is broken or compressed, or has several readings
	TooLong       // the body is over MaxBytes
)

// TakeDoubt returns the doubt that has arisen about r since the last call. Key
// functions return only a string, so the doubt travels with the body.
func TakeDoubt(r *http.Request) (doubt Doubt) {
	if body, ok := r.Body.(*replay); ok {
		doubt, body.doubt = body.doubt, NoDoubt
	}
	return doubt
}

// doubt records that r's field is in doubt, and returns the empty key.
func doubt(r *http.Request) string {
	body := peek(r)
	if body == nil {
		body = &replay{source: http.NoBody, err: io.EOF}
		r.Body = body
	}
	if body.doubt = Unclear; body.tooLong {
		body.doubt = TooLong
	}
	return ""
}

// peek reads ahead in r's body, unless that is done. It is nil if r has no body.
func peek(r *http.Request) *replay {
	if r.Body == nil || r.Body == http.NoBody {
		return nil
	}
	body, ok := r.Body.(*replay)
	if !ok {
		body = record(r)
		r.Body = body
	}
	return body
}

// Restore gives an unfinished body back to the HTTP/1 server, once the handler
// has returned. The server then sees if outer middleware closes it early.
func Restore(r *http.Request) {
	if body, ok := r.Body.(*replay); ok && body.serverCloses {
		r.Body = body.source
	}
}

func isEncoded(h http.Header) bool {
	return slices.ContainsFunc(h["Content-Encoding"], func(coding string) bool {
		return coding != "" && !strings.EqualFold(coding, "identity")
	})
}

// A replay is a body whose start has been read ahead.
type replay struct {
	source  io.ReadCloser
	unread  []byte
	err     error // what ended the reading; nil if source has more
	whole   bool  // whether source ended cleanly within MaxBytes
	tooLong bool
	doubt   Doubt

	// serverCloses leaves an unfinished source for the HTTP/1 server to close,
	// as it always does. The server cannot see through a wrapper that a body
	// was closed early, and would take the rest of it for the next request.
	serverCloses bool

	// small spares a short body a second allocation. It fills a size class.
	small [132]byte
}

func record(r *http.Request) *replay {
	b := &replay{source: r.Body}
	data, enough := b.small[:0], MaxBytes+1
	if r.ContentLength > MaxBytes {
		enough = len(b.small) // to tell its format
	} else if r.ContentLength >= int64(len(b.small)) {
		data = make([]byte, 0, min(r.ContentLength+1, maxReserved))
	}
	for b.err == nil && len(data) < enough {
		if len(data) == cap(data) {
			data = append(make([]byte, 0, min(4*len(data), MaxBytes+1)), data...)
		}
		var n int
		n, b.err = b.source.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
	}
	finished := b.err == io.EOF //nolint:errorlint // to a handler, a wrapped EOF is a failure
	b.unread, b.tooLong = data, len(data) >= enough
	b.whole = finished && !b.tooLong
	b.serverCloses = !finished && r.ProtoMajor == 1 && r.Context().Value(http.ServerContextKey) != nil
	return b
}

func (b *replay) Read(p []byte) (int, error) {
	if len(b.unread) > 0 {
		n := copy(p, b.unread)
		b.unread = b.unread[n:]
		return n, nil
	}
	if b.err != nil {
		return 0, b.err
	}
	return b.source.Read(p)
}

func (b *replay) Close() error {
	if b.serverCloses {
		return nil
	}
	return b.source.Close()
}
