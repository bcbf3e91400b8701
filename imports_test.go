package ratelayer_test

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/ratelayer/ratelayer/"

// dependencies lists all that a package imports, directly or not.
func dependencies(t *testing.T, pkg string) []string {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{join .Deps " "}}`, "./"+pkg).Output()
	require.NoError(t, err)
	return strings.Fields(string(out))
}

func TestTheCoreNeedsOnlyTheStandardLibraryAndXTime(t *testing.T) {
	for _, pkg := range []string{"limiter", "headers", "middleware", "client", "store/memstore", "store/failover", "store/storetest"} {
		for _, dep := range dependencies(t, pkg) {
			host, _, _ := strings.Cut(dep, "/")
			if strings.Contains(host, ".") && !strings.HasPrefix(dep, module) {
				assert.Equal(t, "golang.org/x/time", path.Dir(dep), "%s needs %s", pkg, dep)
			}
		}
	}
}

func TestImportsGoOneWay(t *testing.T) {
	for pkg, forbidden := range map[string][]string{
		"limiter":            {"net/http", module + "store", module + "headers"},
		"store/memstore":     {"net/http"},
		"store/failover":     {"net/http"},
		"store/redisstore":   {module + "middleware", module + "headers"},
		"headers":            {module + "store", module + "middleware"},
		"client":             {module + "store", module + "middleware"},
		"middleware/policy":  {"github.com/redis", "github.com/prometheus"},
		"middleware/metrics": {"github.com/redis"},
	} {
		for _, dep := range dependencies(t, pkg) {
			assert.False(t, slices.ContainsFunc(forbidden, func(prefix string) bool { return strings.HasPrefix(dep, prefix) }), "%s needs %s", pkg, dep)
		}
	}
}
