// Package oncall serves an example's admin page behind a password. A real service would
// use its single sign-on, so that the audit line has a name that was checked.
package oncall

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/ratelayer/ratelayer/examples/internal/demo"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/admin"
)

const passwordVariable = "ADMIN_PASSWORD"

// AddrFlag defines -admin-addr. Its default is a free port, so that replicas on one machine do not clash.
func AddrFlag(flags *flag.FlagSet, addr *string) {
	flags.StringVar(addr, "admin-addr", "127.0.0.1:0", "private `address` of the admin page, whose password is $"+passwordVariable+"; empty for none")
}

// A Page is an admin page that lets in any user name with the right password.
type Page struct {
	http.Handler
	// hint tells the operator what the password is.
	hint string
}

// New adds the authorization to cfg. The password is $ADMIN_PASSWORD, or else a random one.
// $ADMIN_SECRET, if it is set, gives a caller the same digest on every replica.
func New(mw *middleware.Middleware, cfg admin.Config) (*Page, error) {
	password, hint := os.Getenv(passwordVariable), "in $"+passwordVariable
	if password == "" {
		password = rand.Text()
		hint = password
	}
	cfg.Challenge, cfg.Secret = `Basic realm="limits"`, []byte(os.Getenv("ADMIN_SECRET"))
	cfg.Authorize = func(r *http.Request) (operator string, ok bool) {
		operator, given, _ := r.BasicAuth()
		return operator, operator != "" && subtle.ConstantTimeCompare([]byte(given), []byte(password)) == 1
	}
	page, err := admin.New(mw, cfg)
	return &Page{page, hint}, err
}

// Serve tells out how to reach the page, and serves it until ctx ends.
func (p *Page) Serve(ctx context.Context, addr string, out io.Writer) error {
	router := http.NewServeMux()
	router.Handle("/admin/", p)
	return demo.Serve(ctx, addr, router, func(url string) {
		fmt.Fprintf(out, "The admin page is at %s/admin/ (give your name, and the password %s).\n", url, p.hint)
	})
}
