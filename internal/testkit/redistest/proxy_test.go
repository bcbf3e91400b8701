package redistest_test

import (
	"bufio"
	"io"
	"net"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/redistest"
)

// A wire is one connection, without a client's retries.
type wire struct {
	t    *testing.T
	conn net.Conn
	in   *bufio.Reader
}

func connect(t *testing.T, proxy *redistest.Proxy, server *redistest.Server) wire {
	conn, err := proxy.Dial(t.Context(), "tcp", server.Addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return wire{t, conn, bufio.NewReader(conn)}
}

func (w wire) send(command string) wire {
	_, err := io.WriteString(w.conn, command+"\r\n")
	require.NoError(w.t, err)
	return w
}

func (w wire) read(within time.Duration) (string, error) {
	require.NoError(w.t, w.conn.SetReadDeadline(time.Now().Add(within)))
	return w.in.ReadString('\n')
}

func (w wire) expect(want string) {
	w.t.Helper()
	got, err := w.read(10 * time.Second)
	require.NoError(w.t, err)
	require.Equal(w.t, want+"\r\n", got)
}

func (w wire) expectSilence() {
	w.t.Helper()
	_, err := w.read(30 * time.Millisecond)
	require.ErrorIs(w.t, err, os.ErrDeadlineExceeded)
}

func (w wire) expectClosed() {
	w.t.Helper()
	_, err := w.read(10 * time.Second)
	require.Error(w.t, err)
	require.NotErrorIs(w.t, err, os.ErrDeadlineExceeded)
}

func TestDelayKeepsTheOrderAndDoesNotAddUp(t *testing.T) {
	const delay, commands = 100 * time.Millisecond, 100
	server := redistest.Start(t)
	proxy := redistest.StartProxy(t, server)
	w := connect(t, proxy, server)
	proxy.SetDelay(delay)
	start := time.Now()
	for range commands {
		w.send("incr n")
		time.Sleep(100 * time.Microsecond)
	}
	for i := range commands {
		w.expect(":" + strconv.Itoa(i+1))
		require.GreaterOrEqual(t, time.Since(start), delay)
	}
	assert.Less(t, time.Since(start), commands*delay/4)
}

func TestFaults(t *testing.T) {
	server := redistest.Start(t)
	for name, start := range map[string]func(testing.TB, ...*redistest.Server) *redistest.Proxy{
		"plain": redistest.StartProxy, "TLS": redistest.StartTLSProxy,
	} {
		t.Run(name, func(t *testing.T) {
			server.Do("flushall")
			proxy := start(t, server)
			w := connect(t, proxy, server)
			for i, hold := range []func(){proxy.HoldRequests, proxy.HoldReplies} {
				hold()
				w.send("incr n").expectSilence()
				proxy.Restore()
				w.expect(":" + strconv.Itoa(i+1))
			}

			proxy.LoseReplies(1)
			w.send("ping").expect("+PONG")
			w.send("*3\r\n$4\r\neval\r\n$22\r\nredis.call('incr','n')\r\n$1\r\n0").expectClosed()
			assert.Equal(t, 1, proxy.Lost())

			w = connect(t, proxy, server)
			w.send("incr n").expect(":4")
			proxy.Cut()
			w.expectClosed()
			_, err := proxy.Dial(t.Context(), "tcp", server.Addr)
			require.ErrorIs(t, err, syscall.ECONNREFUSED)
			proxy.Restore()

			w = connect(t, proxy, server)
			w.send("incr n").expect(":5")
			assert.Equal(t, 1, proxy.DropConnections())
			w.expectClosed()

			proxy.BlackHole()
			connect(t, proxy, server).send("incr n").expectSilence()
			assert.Equal(t, "5", server.Do("get", "n").Val())
		})
	}
}

func TestEveryNodeOfAClusterIsBehindTheProxy(t *testing.T) {
	proxy := redistest.StartProxy(t, redistest.StartCluster(t).Masters...)
	client := proxy.ClusterClient()
	for i := range 20 {
		require.NoError(t, client.Incr(t.Context(), strconv.Itoa(i)).Err())
	}
	assert.GreaterOrEqual(t, proxy.DropConnections(), 3)
}
