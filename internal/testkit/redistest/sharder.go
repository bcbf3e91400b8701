package redistest

import (
	"bufio"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
)

// StartSharder starts a proxy like twemproxy, and returns its address. It looks
// like a single server, but sends each command to one of several by its first
// key. A script's other keys silently end up on that server too.
//
// It hashes the part of a key that shardBy returns. Close its clients before
// the test ends.
func StartSharder(tb testing.TB, shardBy func(key string) string, servers ...*Server) string {
	tb.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	must(tb, err)
	tb.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go shard(conn, shardBy, servers)
		}
	}()
	return listener.Addr().String()
}

// shard serves one client until a connection fails.
func shard(client net.Conn, shardBy func(key string) string, servers []*Server) {
	defer client.Close()
	var shards []*bufio.ReadWriter
	for _, server := range servers {
		conn, err := net.Dial("tcp", server.Addr)
		if err != nil {
			return
		}
		defer conn.Close()
		shards = append(shards, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)))
	}

	for in := bufio.NewReader(client); ; {
		var command, reply message
		if command.read(in) != nil {
			return
		}
		if key, ok := command.firstKey(); ok {
			to := shards[crc32.ChecksumIEEE([]byte(shardBy(key)))%uint32(len(shards))]
			_, _ = to.Write(command.raw) // Flush returns its error.
			if to.Flush() != nil || reply.read(to.Reader) != nil {
				return
			}
		} else if len(command.texts) == 1 && strings.EqualFold(command.texts[0], "ping") {
			reply.raw = []byte("+PONG\r\n")
		} else {
			reply.raw = []byte("-ERR unknown command\r\n")
		}
		if _, err := client.Write(reply.raw); err != nil {
			return
		}
	}
}

// A message is one value in version 2 of Redis's protocol.
type message struct {
	raw []byte
	// texts are its bulk strings, which in a command are the name and the arguments.
	texts []string
}

func (m *message) read(in *bufio.Reader) error {
	line, err := in.ReadString('\n')
	if err != nil {
		return err
	}
	if m.raw = append(m.raw, line...); line[0] != '*' && line[0] != '$' {
		return nil
	}
	size, err := strconv.Atoi(strings.TrimSpace(line[1:]))
	switch {
	case err != nil:
		return fmt.Errorf("the length in %q: %w", line, err)
	case line[0] == '*':
		for i := 0; i < size && err == nil; i++ {
			err = m.read(in)
		}
	case size >= 0:
		text := make([]byte, size+len("\r\n"))
		_, err = io.ReadFull(in, text)
		m.raw, m.texts = append(m.raw, text...), append(m.texts, string(text[:size]))
	}
	return err
}

func (m *message) firstKey() (key string, ok bool) {
	if len(m.texts) < 2 {
		return "", false
	}
	switch strings.ToLower(m.texts[0]) {
	case "eval", "evalsha":
		if len(m.texts) > 3 && m.texts[2] != "0" {
			return m.texts[3], true
		}
	case "get", "set", "del":
		return m.texts[1], true
	}
	return "", false
}
