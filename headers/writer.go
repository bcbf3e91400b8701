package headers

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
)

// A writer cuts values from blocks that it allocates for many responses at
// once. No part is handed out twice, so responses share nothing that can change.
type writer struct {
	values  []string
	block   strings.Builder
	scratch []byte // always empty

	limit, remaining, reset, retryAfter, cost, wait lastNumber
}

// A lastNumber is a field's previous value, which the next is often equal to.
type lastNumber struct {
	n    int64
	text string
}

// A response that lives long keeps its blocks alive, so they are small.
const (
	valuesPerBlock = 32
	bytesPerBlock  = 512
)

var writers = sync.Pool{New: func() any { return &writer{scratch: make([]byte, 0, bytesPerBlock)} }}

func (w *writer) set(h http.Header, name, value string) {
	values := w.take(1)
	values[0] = value
	h[name] = values
}

// take returns room for n values. It is capped, so that Header.Add cannot reach
// another field's.
func (w *writer) take(n int) (values []string) {
	if len(w.values) < n {
		w.values = make([]string, valuesPerBlock)
	}
	values, w.values = w.values[:n:n], w.values[n:]
	return values
}

func (w *writer) text(b []byte) string {
	if w.block.Cap()-w.block.Len() < len(b) {
		w.block.Reset()
		w.block.Grow(max(len(b), bytesPerBlock))
	}
	start := w.block.Len()
	w.block.Write(b)
	return w.block.String()[start:]
}

func (w *writer) number(last *lastNumber, n int64) string {
	if last.n != n || last.text == "" {
		last.n, last.text = n, w.text(strconv.AppendInt(w.scratch, n, 10))
	}
	return last.text
}
