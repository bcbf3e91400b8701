package main

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/ratelayer/ratelayer/middleware"
)

// A reply answers one message of a WebSocket.
type reply struct {
	Echo       string `json:"echo,omitempty"`
	Error      string `json:"error,omitempty"`
	RetryAfter int    `json:"retry_after,omitempty"` // in seconds
}

// echo serves a WebSocket until the caller leaves or ctx ends. A refused message
// gets an error, and the socket stays open.
func echo(ctx context.Context, mw *middleware.Middleware, w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered.
	}
	defer conn.CloseNow() //nolint:errcheck // It fails only if the socket is closed already.
	stop := context.AfterFunc(ctx, func() { _ = conn.Close(websocket.StatusGoingAway, "The server is shutting down.") })
	defer stop()

	// Each message is admitted as a request from the same caller. That request has
	// a path of its own, or it would count as another open socket.
	message := r.Clone(r.Context())
	message.URL = &url.URL{Path: "/echo/message"}
	for {
		_, text, err := conn.Read(r.Context())
		if err != nil {
			return
		}
		if err := wsjson.Write(r.Context(), conn, answer(mw, message, string(text))); err != nil {
			return
		}
	}
}

func answer(mw *middleware.Middleware, message *http.Request, text string) reply {
	admission := mw.Admit(message)
	defer admission.Done()
	if admission.Status != 0 {
		h := http.Header{}
		admission.WriteHeaders(h)
		seconds, _ := strconv.Atoi(h.Get("Retry-After")) // It is 0 if no wait is known.
		return reply{Error: admission.Message(), RetryAfter: seconds}
	}
	return reply{Echo: text}
}
