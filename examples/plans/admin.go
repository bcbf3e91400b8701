package main

import (
	"context"
	"net/http"

	"github.com/ratelayer/ratelayer/examples/internal/oncall"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/admin"
)

// accountNames are what the admin page calls the accounts, since a token is a secret.
var accountNames = map[string]string{"free": "Account 1", "startup": "Account 2", "pro": "Account 3", "enterprise": "Account 4", "flaky": "Account 5"}

func (s *service) adminPage() (*oncall.Page, error) {
	return oncall.New(s.limits, admin.Config{
		Label: func(r *http.Request, _ string) string { return accountNames[account(r)] },
		LimitOf: func(ctx context.Context, layer string, caller middleware.Caller) (limiter.Limit, error) {
			p, err := s.plans.Get(ctx, caller.Key)
			return map[string]limiter.Limit{"requests": p.requests, "rows": p.rows, "tokens": p.tokens}[layer], err
		},
	})
}
