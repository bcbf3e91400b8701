package middleware

import (
	"errors"
	"net"
	"net/http"
	"runtime"
	"sync"
	"syscall"
)

// canHijack reports whether a handler could take over the connection through w.
func canHijack(w http.ResponseWriter) bool {
	switch w := w.(type) {
	case http.Hijacker:
		return true
	case interface{ Unwrap() http.ResponseWriter }:
		return canHijack(w.Unwrap())
	}
	return false
}

// A watchedConn is a hijacked connection that reports its end.
type watchedConn struct {
	net.Conn
	ended func()
}

// watch calls ended once: when the connection that it returns is closed, or is
// dropped without being closed.
func watch(conn net.Conn, ended func()) net.Conn {
	c := &watchedConn{Conn: conn, ended: sync.OnceFunc(ended)}
	runtime.AddCleanup(c, func(ended func()) { go ended() }, c.ended)
	return c
}

func (c *watchedConn) Close() error {
	defer c.ended()
	return c.Conn.Close()
}

// NetConn returns the server's own connection, as [crypto/tls.Conn] does.
func (c *watchedConn) NetConn() net.Conn { return c.Conn }

// CloseWrite lets a proxy pass on one side's end of a stream.
func (c *watchedConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

// SyscallConn is for servers that poll their connections themselves.
func (c *watchedConn) SyscallConn() (syscall.RawConn, error) {
	if conn, ok := c.Conn.(syscall.Conn); ok {
		return conn.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}
