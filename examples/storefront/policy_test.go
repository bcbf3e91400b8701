package main

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/middleware/policy"
)

func TestScenarioFromPolicy(t *testing.T) {
	p, err := policy.Load("policy.yaml", policy.Options{
		Conditions: map[string]func(*http.Request) bool{"storefront key": hasStorefrontKey},
	})
	require.NoError(t, err)
	scenario.Run(t, func() (http.Handler, error) { return newHandler(p.Config()) })
}
