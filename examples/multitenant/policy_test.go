package main

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/examples/internal/demo"
	"github.com/ratelayer/ratelayer/internal/testkit/demotest"
	"github.com/ratelayer/ratelayer/middleware/policy"
)

var names = policy.Options{
	Keys:       map[string]func(*http.Request) string{"tenant": tenantID, "caller": callerID},
	Conditions: map[string]func(*http.Request) bool{"user": isUser, "integration": isIntegration},
}

func TestScenarioFromPolicy(t *testing.T) {
	p, err := policy.Load("policy.yaml", names)
	require.NoError(t, err)
	scenario.Run(t, func() (http.Handler, error) { return newHandler(p.Config()) })
}

func TestChangedTenantLimitAppliesAtOnceAndKeepsTheCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		original, err := os.ReadFile("policy.yaml")
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), "policy.yaml")
		require.NoError(t, os.WriteFile(path, original, 0o600))
		watcher, err := policy.Watch(t.Context(), path, names)
		require.NoError(t, err)
		setTenantLimit := func(limit string) {
			require.NoError(t, os.WriteFile(path, bytes.Replace(original, []byte("600/min"), []byte(limit), 1), 0o600))
			require.NoError(t, watcher.Reload())
		}
		handler := authenticate(watcher.Middleware().Handler(http.HandlerFunc(demo.OK)))
		bi := demotest.Client{T: t, Handler: handler}.WithToken("north-bi")

		bi.Expect(50, http.StatusOK, light)
		setTenantLimit("10/min")
		bi.Exhaust(0, light)
		setTenantLimit("100/min")
		assert.Equal(t, "Limit=100 Remaining=49", demotest.Quota(bi.Expect(1, http.StatusOK, light)))
		bi.Exhaust(49, light)
	})
}
