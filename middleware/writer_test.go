package middleware_test

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
