package main

import (
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/ratelayer/ratelayer/examples/internal/demo"
	"github.com/ratelayer/ratelayer/middleware"
)

// A prompt is charged on admission, and the answer one chunk at a time.
const promptTokens, chunkTokens = 100, 100

// export pretends that a slow query found as many rows as ?rows= says.
func export(w http.ResponseWriter, r *http.Request) {
	rows, err := strconv.ParseUint(r.URL.Query().Get("rows"), 10, 20)
	if err != nil {
		demo.Message(w, http.StatusBadRequest, "Give rows, a number up to a million.")
		return
	}
	time.Sleep(200 * time.Millisecond)
	if err := middleware.Settle(r.Context(), "rows", int(rows)); err != nil {
		slog.Warn("the rows were not charged", "error", err)
	}
	demo.Reply(w, http.StatusOK, map[string]uint64{"rows": rows})
}

// generate pretends that a model streams as many tokens as ?tokens= says.
func generate(w http.ResponseWriter, r *http.Request) {
	tokens, err := strconv.ParseUint(r.URL.Query().Get("tokens"), 10, 20)
	if err != nil {
		demo.Message(w, http.StatusBadRequest, "Give tokens, a number up to a million.")
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for left := int(tokens); left > 0 && r.Context().Err() == nil; {
		chunk := min(left, chunkTokens)
		left -= chunk
		fmt.Fprintf(w, "data: %d tokens\n\n", chunk)
		_ = http.NewResponseController(w).Flush() // A caller who has gone ends the context.

		budget, err := middleware.Charge(r.Context(), "tokens", chunk)
		if err != nil {
			slog.Warn("the tokens were not charged", "error", err)
			return
		}
		if budget.Remaining == 0 && left > 0 {
			fmt.Fprint(w, "event: error\ndata: the budget is spent\n\n")
			return
		}
	}
}
