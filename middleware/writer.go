package middleware

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
)

// The statuses of a handler that ended without writing one.
const (
	statusPanicked  = -1
	statusUnwritten = 0
)

func hungUp(ctx context.Context) bool {
	return ctx.Err() == context.Canceled
}

// headerIsBusy reports that the response's header map must be left alone. When
// a caller hangs up, an HTTP/2 server may still be reading the map to send a 1xx,
// and a write beside that read is fatal.
func headerIsBusy(r *http.Request) bool {
	return r.ProtoMajor >= 2 && hungUp(r.Context())
}

// An outcomeWriter tells its listener what becomes of a response.
type outcomeWriter struct {
	http.ResponseWriter
	request          *http.Request
	listener         listener
	answered, hinted bool
}

type listener interface {
	// answer is called once, just before the status is sent. header is nil if it
	// must be left alone.
	answer(status int, header http.Header)
	// hijacked returns the connection that the handler is to get.
	hijacked(net.Conn) net.Conn
}

func (w *outcomeWriter) answer(status int) {
	if !w.answered {
		w.answered = true
		w.listener.answer(status, w.safeHeader())
	}
}

// safeHeader returns the response's header, or nil if it must be left alone.
func (w *outcomeWriter) safeHeader() http.Header {
	if headerIsBusy(w.request) || w.hinted && hungUp(w.request.Context()) {
		return nil
	}
	return w.Header()
}

func (w *outcomeWriter) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.answer(status)
		w.ResponseWriter.WriteHeader(status)
		return
	}
	if h := w.safeHeader(); h != nil && h["Content-Length"] == nil {
		// When a connection drops, the HTTP/2 server lets a 1xx return a moment before
		// hungUp can tell. With this field, which it leaves out of a 1xx, it sends a copy.
		h["Content-Length"] = nil
		defer delete(h, "Content-Length")
	}
	w.hinted = true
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
	context.AfterFunc(w.request.Context(), func() { closed <- true })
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
	if err != nil {
		return nil, nil, err
	}
	w.answer(http.StatusSwitchingProtocols)
	conn = w.listener.hijacked(conn)
	if buffers != nil && buffers.Writer != nil && buffers.Writer.Buffered() == 0 {
		buffers.Writer.Reset(conn) // so that a handler which keeps only the buffers has not dropped conn
	}
	return conn, buffers, nil
}

// Unwrap lets http.ResponseController reach the deadlines and full duplex.
func (w *outcomeWriter) Unwrap() http.ResponseWriter {
	return w.ResponseWriter
}
