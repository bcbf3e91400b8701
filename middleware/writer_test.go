package middleware_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func TestStreamsWorkBehindTheLimiter(t *testing.T) {
	for name, countIf := range map[string]func(int) bool{"plain": nil, "wrapped": func(int) bool { return true }} {
		t.Run(name, func(t *testing.T) {
			received := make(chan struct{})
			router := http.NewServeMux()
			router.HandleFunc("/events", func(w http.ResponseWriter, _ *http.Request) {
				assert.NoError(t, http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)))
				w.(http.Flusher).Flush()
				<-received
				_, err := w.(io.ReaderFrom).ReadFrom(strings.NewReader("data: one\n"))
				assert.NoError(t, err)
			})
			file := strings.Repeat("0123456789", 500) + "\n"
			router.HandleFunc("/file", func(w http.ResponseWriter, _ *http.Request) {
				n, err := w.(io.ReaderFrom).ReadFrom(strings.NewReader(file))
				assert.NoError(t, err)
				assert.EqualValues(t, len(file), n)
			})
			router.HandleFunc("/socket", func(w http.ResponseWriter, _ *http.Request) {
				conn, buffers, err := w.(http.Hijacker).Hijack()
				if assert.NoError(t, err) {
					defer conn.Close()
					_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
					line, _ := buffers.ReadString('\n')
					_, _ = io.WriteString(conn, line)
				}
			})
			s := newService(t, middleware.Config{Layers: layers{{Name: "ip", Limit: perMinute(5), CountIf: countIf}}}, router.ServeHTTP)
			server := httptest.NewServer(s.handler)
			defer server.Close()
			firstLine := func(body io.Reader) string {
				line, err := bufio.NewReader(body).ReadString('\n')
				require.NoError(t, err)
				return line
			}

			events, err := server.Client().Get(server.URL + "/events")
			require.NoError(t, err)
			defer events.Body.Close()
			close(received)
			assert.Equal(t, "4", events.Header.Get("X-RateLimit-Remaining"))
			assert.Equal(t, "data: one\n", firstLine(events.Body))

			download, err := server.Client().Get(server.URL + "/file")
			require.NoError(t, err)
			defer download.Body.Close()
			assert.Equal(t, file, firstLine(download.Body))

			socket, err := server.Client().Get(server.URL + "/socket")
			require.NoError(t, err)
			defer socket.Body.Close()
			_, err = io.WriteString(socket.Body.(io.Writer), "ping\n")
			require.NoError(t, err)
			assert.Equal(t, "ping\n", firstLine(socket.Body))
		})
	}
}

// A hijackable is a recorder with a connection.
type hijackable struct{ *httptest.ResponseRecorder }

func (hijackable) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, _ := net.Pipe()
	return conn, nil, nil
}

func newHijacker(t *testing.T, got func(net.Conn)) *service {
	return newService(t, middleware.Config{Layers: layers{{Name: "sockets", Limit: limiter.InFlight(1), Key: user}}},
		func(w http.ResponseWriter, _ *http.Request) {
			conn, _, err := http.NewResponseController(w).Hijack()
			assert.NoError(t, err)
			got(conn)
		})
}

func TestAHijackedConnectionHoldsItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var open []net.Conn
		s := newHijacker(t, func(conn net.Conn) { open = append(open, conn) })
		for range 5 {
			s.handler.ServeHTTP(hijackable{httptest.NewRecorder()}, request("GET /", "X-User: ann"))
			time.Sleep(time.Minute)
		}
		require.Len(t, open, 1)
		for range 2 {
			require.NoError(t, open[0].Close())
		}
		assert.Equal(t, 1, s.remaining("sockets", ann))
	})
}

func TestADroppedConnectionFreesItsSlot(t *testing.T) {
	s := newHijacker(t, func(net.Conn) {})
	s.handler.ServeHTTP(hijackable{httptest.NewRecorder()}, request("GET /", "X-User: ann"))
	assert.Eventually(t, func() bool {
		runtime.GC()
		return s.remaining("sockets", ann) == 1
	}, 10*time.Second, time.Millisecond)
}

func TestNoHeaderIsWrittenForACallerWhoHasGone(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	s := newService(t, middleware.Config{Layers: layers{{Name: "ip", Limit: perMinute(1), CountIf: failure}}},
		func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			hangUp()
		})
	for range 2 { // it passes, and then is refused
		w, r := httptest.NewRecorder(), request("GET /").WithContext(ctx)
		r.ProtoMajor = 2
		w.Header().Set("Link", "</a.css>")
		s.handler.ServeHTTP(w, r)
		assert.Equal(t, http.Header{"Link": {"</a.css>"}}, w.Header())
	}
}

// The server reads the header map on a goroutine of its own to send a 103. The
// race detector, or the runtime itself, catches a write beside that.
func TestEarlyHintsAndThenAHangUpOverHTTP2(t *testing.T) {
	type connKey struct{}
	s := newService(t, middleware.Config{Layers: layers{{Name: "ip", Limit: perMinute(999), CountIf: failure}}},
		func(w http.ResponseWriter, r *http.Request) {
			for i := range 300 {
				w.Header().Set(fmt.Sprint("X-Hint-", i), strings.Repeat("x", 100))
			}
			go r.Context().Value(connKey{}).(net.Conn).Close()
			w.WriteHeader(http.StatusEarlyHints)
		})
	server := httptest.NewUnstartedServer(s.handler)
	server.Config.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	server.Config.Protocols = protocols
	server.Start()
	defer server.Close()

	for range 200 {
		transport := &http.Transport{Protocols: protocols}
		if resp, err := (&http.Client{Transport: transport}).Get(server.URL); err == nil {
			_ = resp.Body.Close()
		}
		transport.CloseIdleConnections()
	}
	assert.Less(t, s.remaining("ip", middleware.Caller{IP: netip.MustParseAddr("127.0.0.1")}), 999, "no caller hung up in time")
}
