package ratelayer_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/ratelayer/ratelayer/"

// A place is what a package may depend on. A pattern is a package's path, and
// one that ends in "/..." also matches the packages below it.
type place struct {
	pattern string
	// imports are the packages of this module that it may import, besides the
	// helpers that are directly under internal.
	imports []string
	// links are the packages from elsewhere that it may depend on, directly or
	// not, besides the standard library and x/time.
	links []string
	// noHTTP keeps net/http out of it.
	noHTTP bool
	// forTests marks a package that only tests use, which may need internal/testkit.
	forTests bool
}

const (
	anything   = "..."
	testkit    = "internal/testkit/..."
	goRedis    = "github.com/redis/go-redis/..."
	prometheus = "github.com/prometheus/..."
	lru        = "github.com/hashicorp/golang-lru/v2/..."
	yaml       = "go.yaml.in/yaml/..."
)

// layout places every package, by the first pattern that matches it. The product
// is listed from the bottom up. Test files may import what they like.
var layout = []place{
	{pattern: "."},
	{pattern: testkit, imports: []string{anything}, links: []string{anything}, forTests: true},
	{pattern: "internal/...", noHTTP: true},
	{pattern: "limiter/internal/...", noHTTP: true},
	{pattern: "limiter", imports: []string{"limiter/internal/..."}, noHTTP: true},
	{pattern: "store/internal/...", imports: []string{"limiter", "store/internal/..."}, noHTTP: true},
	{pattern: "store/memstore", imports: []string{"limiter"}, noHTTP: true},
	{pattern: "store/failover", imports: []string{"limiter", "store/internal/...", "store/memstore"}, noHTTP: true},
	{pattern: "store/redisstore", imports: []string{"limiter", "store/internal/...", "store/failover"}, links: []string{goRedis}},
	{pattern: "store/storetest", imports: []string{"limiter", testkit}, noHTTP: true, forTests: true},
	{pattern: "headers", imports: []string{"limiter"}},
	{pattern: "client", imports: []string{"limiter", "headers"}},
	{pattern: "middleware/internal/tap", imports: []string{"limiter", "middleware/internal/rider"}},
	{pattern: "middleware/internal/storestats", imports: []string{"limiter", "store/memstore", "store/failover"}},
	{pattern: "middleware/internal/...", imports: []string{"middleware/internal/..."}},
	{pattern: "middleware/clientip", imports: []string{"middleware/internal/..."}},
	{pattern: "middleware", imports: []string{"limiter", "store/memstore", "headers", "middleware/internal/...", "middleware/clientip"}},
	{pattern: "middleware/policy", imports: []string{"limiter", "headers", "middleware/internal/...", "middleware/clientip", "middleware"}, links: []string{yaml}},
	{pattern: "middleware/metrics", imports: []string{"limiter", "store/memstore", "middleware/internal/...", "middleware"}, links: []string{prometheus}},
	{pattern: "middleware/admin", imports: []string{"limiter", "middleware/internal/...", "middleware"}, links: []string{lru}},
	{pattern: "middleware/limitcache", imports: []string{"limiter", "middleware"}, links: []string{lru}},
	{pattern: "examples/...", imports: []string{anything}, links: []string{anything}},
}

func TestImportsGoOneWay(t *testing.T) {
	forEachPackage(t, func(t *testing.T, g graph, pkg string, p place) {
		for _, imported := range g[pkg] {
			if own, ok := strings.CutPrefix(imported, module); ok {
				helper := path.Dir(own) == "internal" && !matches(own, testkit)
				assert.True(t, helper || matches(own, p.imports...), "%s imports %s", pkg, own)
			}
		}
	})
}

func TestTheProductNeedsNoTestHelpers(t *testing.T) {
	forEachPackage(t, func(t *testing.T, g graph, pkg string, p place) {
		for dep := range g.dependencies(pkg) {
			assert.False(t, !p.forTests && matches(dep, module+testkit), "%s needs %s", pkg, dep)
		}
	})
}

func TestPackagesLinkOnlyWhatTheyMay(t *testing.T) {
	forEachPackage(t, func(t *testing.T, g graph, pkg string, p place) {
		for dep := range g.dependencies(pkg) {
			host, _, _ := strings.Cut(dep, "/")
			if strings.Contains(host, ".") && !strings.HasPrefix(dep, module) {
				assert.True(t, matches(dep, "golang.org/x/time/...") || matches(dep, p.links...), "%s needs %s", pkg, dep)
			}
			// These are all the standard packages that bring net/http with them.
			assert.False(t, p.noHTTP && matches(dep, "net/http/...", "net/rpc/...", "expvar"), "%s needs %s", pkg, dep)
		}
	})
}

func TestOnlyThoseWhoImportAdminLinkItsPage(t *testing.T) {
	forEachPackage(t, func(t *testing.T, g graph, pkg string, _ place) {
		if deps := g.dependencies(pkg); !matches(pkg, "middleware/admin", "examples/...") {
			for _, heavy := range []string{module + "middleware/admin", "html/template", "text/template"} {
				assert.False(t, deps[heavy], "%s needs %s", pkg, heavy)
			}
		}
	})
}

func forEachPackage(t *testing.T, check func(t *testing.T, g graph, pkg string, p place)) {
	g := readGraph(t)
	require.Contains(t, g["middleware"], module+"limiter", "the source was not read")
	for pkg := range g {
		i := slices.IndexFunc(layout, func(p place) bool { return matches(pkg, p.pattern) })
		if assert.NotEqual(t, -1, i, "%s has no place in the layout", pkg) {
			check(t, g, pkg, layout[i])
		}
	}
}

func matches(pkg string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if parent, ok := strings.CutSuffix(pattern, "..."); ok {
			return strings.HasPrefix(pkg+"/", parent)
		}
		return pkg == pattern
	})
}

// A graph holds the import paths of each of this module's packages, by its folder.
type graph map[string][]string

// readGraph parses the files of every platform. It does not ask "go list",
// because the test cache watches only what the test's own process reads.
func readGraph(t *testing.T) graph {
	g := graph{}
	require.NoError(t, fs.WalkDir(os.DirFS("."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && outsideModule(name):
			return fs.SkipDir
		case entry.IsDir() || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		require.NoError(t, err)
		imports := g[path.Dir(name)]
		for _, spec := range file.Imports {
			imported, err := strconv.Unquote(spec.Path.Value)
			require.NoError(t, err)
			imports = append(imports, imported)
		}
		slices.Sort(imports)
		g[path.Dir(name)] = slices.Compact(imports)
		return nil
	}))
	return g
}

// outsideModule reports whether the go command leaves a folder out of "./...".
func outsideModule(dir string) bool {
	if base := path.Base(dir); base[0] == '.' || base[0] == '_' || base == "testdata" || base == "vendor" {
		return true
	}
	_, err := os.Stat(path.Join(dir, "go.mod"))
	return err == nil
}

// dependencies returns all that pkg imports, directly or through this module's packages.
func (g graph) dependencies(pkg string) map[string]bool {
	found := map[string]bool{}
	var visit func(pkg string)
	visit = func(pkg string) {
		for _, imported := range g[pkg] {
			if own, ok := strings.CutPrefix(imported, module); ok && !found[imported] {
				found[imported] = true
				visit(own)
			}
			found[imported] = true
		}
	}
	visit(pkg)
	return found
}
