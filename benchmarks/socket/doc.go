// Package socket measures whole servers on loopback, with wrk as the client.
package socket
