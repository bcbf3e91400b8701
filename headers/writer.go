package headers

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
)

// A Writer is [Config.Write] for one goroutine at a time, which makes it a little
// faster. Get one from [Config.NewWriter]; the zero value writes as the zero Config
// does. Do not copy a Writer that has been used.
//
// It cuts values from blocks that it allocates for many responses at once. No part
// is handed out twice, so responses share nothing that can change.
type Writer struct {
	config  Config
	values  *[valuesPerBlock]string
	left    int // how many of the values have not been handed out
	block   strings.Builder
	scratch []byte // always empty

	limit, remaining, reset, retryAfter, cost, wait lastNumber
}

// NewWriter returns a writer of c's fields.
func (c Config) NewWriter() *Writer {
	return &Writer{config: c, scratch: make([]byte, 0, bytesPerBlock)}
}

// A lastNumber is a field's previous value, which the next is often equal to.
type lastNumber struct {
	n    int64
	text string
}

// A response that lives long keeps its blocks alive, so they are small.
const (
	valuesPerBlock = 63 // 1 KB, with the allocator's header
	bytesPerBlock  = 512
)

var writers = sync.Pool{New: func() any { return Config{}.NewWriter() }}

func (w *Writer) set(h http.Header, name, value string) {
	values := w.take(1)
	values[0] = value
	h[name] = values
}

// take returns room for n values. It is capped, so that Header.Add cannot reach
// another field's.
func (w *Writer) take(n int) []string {
	if w.left < n {
		w.values, w.left = new([valuesPerBlock]string), valuesPerBlock
	}
	w.left -= n
	return w.values[w.left:][:n:n]
}

func (w *Writer) text(b []byte) string {
	if w.block.Cap()-w.block.Len() < len(b) {
		w.block.Reset()
		w.block.Grow(max(len(b), bytesPerBlock))
	}
	start := w.block.Len()
	w.block.Write(b)
	return w.block.String()[start:]
}

func (w *Writer) number(last *lastNumber, n int64) string {
	if last.n != n || last.text == "" {
		last.n, last.text = n, w.text(strconv.AppendInt(w.scratch, n, 10))
	}
	return last.text
}
