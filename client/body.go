package client

import (
	"bytes"
	"io"
	"net/http"
	"time"
)

// A body is read before a retry so that its connection can be used again, but
// not at any price.
const (
	drainBytes = 64 << 10
	drainTime  = time.Second
)

// peek calls look, and then puts back what it read of the response's body.
func peek(resp *http.Response, look func()) {
	body := resp.Body
	if body == nil {
		look()
		return
	}
	returned := false
	defer func() {
		if !returned { // after a panic, nobody else gets the response
			body.Close()
		}
	}()
	var read bytes.Buffer
	resp.Body = io.NopCloser(io.TeeReader(body, &read))
	look()
	returned = true
	if resp.Body = body; read.Len() > 0 {
		resp.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(&read, body), body}
	}
}

// startOfBody returns up to n bytes of the response's body, or nil if they are
// slow to come. Either way the caller can still read all of it.
func startOfBody(resp *http.Response, n int64) []byte {
	b := &readAhead{ReadCloser: resp.Body, done: make(chan struct{})}
	resp.Body = b
	go func() {
		defer close(b.done)
		b.start, b.err = io.ReadAll(io.LimitReader(b.ReadCloser, n))
	}()
	select {
	case <-b.done:
		return b.start
	case <-time.After(drainTime):
		return nil
	}
}

// A readAhead is a body whose start is read by a goroutine. Closing it ends that read.
type readAhead struct {
	io.ReadCloser
	done  chan struct{} // closed once start and err are set
	start []byte
	err   error
}

func (b *readAhead) Read(p []byte) (int, error) {
	<-b.done
	switch {
	case len(b.start) > 0:
		n := copy(p, b.start)
		b.start = b.start[n:]
		return n, nil
	case b.err != nil:
		return 0, b.err
	}
	return b.ReadCloser.Read(p)
}

// rewound returns a request like r whose body is unread, or nil if there is no
// way to get the body again.
func rewound(r *http.Request) *http.Request {
	if r.Body == nil || r.Body == http.NoBody {
		return r
	}
	if r.GetBody == nil {
		return nil
	}
	body, err := r.GetBody()
	if err != nil {
		return nil
	}
	again := *r
	again.Body = body
	return &again
}

// release frees the connection of a response that is about to be retried. What
// could be read of its body stays readable, in case the retry cannot be sent.
func release(resp *http.Response) {
	if resp == nil || resp.Body == nil {
		return
	}
	body := resp.Body
	giveUp := time.AfterFunc(drainTime, func() { body.Close() })
	text, err := io.ReadAll(io.LimitReader(body, drainBytes))
	if giveUp.Stop() {
		body.Close()
	}
	var kept io.Reader = bytes.NewReader(text)
	if err != nil || len(text) == drainBytes {
		kept = io.MultiReader(kept, cutShort{})
	}
	resp.Body = io.NopCloser(kept)
}

type cutShort struct{}

func (cutShort) Read([]byte) (int, error) { return 0, io.ErrUnexpectedEOF }
