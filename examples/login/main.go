// Login guards a sign-in endpoint. After five failures in ten minutes, another
// attempt locks the account for fifteen. Correct logins count for nothing, and
// one address cannot go through a list of accounts. The one account is
// demo@example.com, with the password "correct horse".
package main

import (
	"crypto/subtle"
	"encoding/json"
	"log/slog"
	"net/http"
	"time"

	"github.com/ratelayer/ratelayer/examples/internal/demo"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func main() {
	demo.Main("login", `curl -i -d '{"email":"demo@example.com","password":"wrong"}' URL/login`, newHandler)
}

func newHandler(store limiter.Store) (http.Handler, error) {
	failed := func(status int) bool { return status == http.StatusUnauthorized }
	mw, err := middleware.New(middleware.Config{
		Store: store,
		Layers: []middleware.Layer{
			// A login without an e-mail can only fail, so it need not reach the handler.
			{Name: "account", Limit: limiter.SlidingLog(5, 10*time.Minute).WithLockout(15 * time.Minute),
				Key: middleware.JSONField("email"), RequireKey: true, CountIf: failed},
			// Anyone can send a new e-mail each time, so the address is limited too.
			{Name: "address", Limit: limiter.TokenBucket(30, time.Minute)},
		},
	})
	if err != nil {
		return nil, err
	}
	router := http.NewServeMux()
	router.Handle("POST /login", mw.Handler(signIn(mw)))
	return router, nil
}

func signIn(mw *middleware.Middleware) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var form struct{ Email, Password string }
		if err := json.NewDecoder(r.Body).Decode(&form); err != nil {
			demo.Message(w, http.StatusBadRequest, "Send JSON with an email and a password.")
			return
		}
		email := middleware.FieldKey(form.Email)
		if !passwordMatches(email, form.Password) {
			demo.Message(w, http.StatusUnauthorized, "The e-mail or the password is wrong.")
			return
		}
		if err := mw.Reset(r.Context(), "account", middleware.Caller{Key: email}); err != nil {
			slog.Warn("the account's earlier failures still count", "error", err)
		}
		demo.Message(w, http.StatusOK, "Signed in.")
	}
}

// passwordMatches is as slow as a real password hash, so that logins overlap.
func passwordMatches(email, password string) bool {
	time.Sleep(50 * time.Millisecond)
	return email == "demo@example.com" && subtle.ConstantTimeCompare([]byte(password), []byte("correct horse")) == 1
}
