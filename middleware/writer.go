package middleware

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
)

// An outcomeWriter tells a hold the response's status, just before it is sent.
type outcomeWriter struct {
	http.ResponseWriter
	hold     *hold
	answered bool
}

func (w *outcomeWriter) answer(status int) {
	if !w.answered {
		w.answered = true
		w.hold.answer(status)
	}
}

func (w *outcomeWriter) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols { // the others are interim
		w.answer(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *outcomeWriter) Write(b []byte) (int, error) {
	w.answer(http.StatusOK)
	return w.ResponseWriter.Write(b)
}

// ReadFrom keeps sendfile working. The first bytes go through Write, as the
// status is still open if r fails before it has any.
func (w *outcomeWriter) ReadFrom(r io.Reader) (n int64, err error) {
	if !w.answered {
		const first = 512
		if n, err = io.Copy(struct{ io.Writer }{w}, io.LimitReader(r, first)); err != nil || n < first {
			return n, err
		}
	}
	rest, err := io.Copy(w.ResponseWriter, r)
	return n + rest, err
}

// CloseNotify is for frameworks that stream only if it is there, such as gin.
func (w *outcomeWriter) CloseNotify() <-chan bool {
	closed := make(chan bool, 1)
	context.AfterFunc(w.hold.Context, func() { closed <- true })
	return closed
}

func (w *outcomeWriter) Flush() {
	_ = w.FlushError() // http.Flusher has no way to report it
}

func (w *outcomeWriter) FlushError() error {
	w.answer(http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *outcomeWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.answer(http.StatusSwitchingProtocols)
	}
	return conn, buffers, err
}

// Unwrap lets http.ResponseController reach the deadlines and full duplex.
func (w *outcomeWriter) Unwrap() http.ResponseWriter {
	return w.ResponseWriter
}
