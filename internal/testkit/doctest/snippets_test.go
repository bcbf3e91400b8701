package doctest

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// given are the variables that a snippet of statements can use.
const given = `ctx context.Context, w http.ResponseWriter, r *http.Request, router chi.Router, handler http.Handler,
	store limiter.Store, rdb *redis.Client, mw *middleware.Middleware, logger *slog.Logger,
	tenantID, userID func(*http.Request) string, authenticate func(http.Handler) http.Handler`

var goBlock = regexp.MustCompile("(?ms)^ *```go\\b[^\\n]*\\n(.*?)^ *```")

func pages(t *testing.T) map[string]string {
	paths, err := filepath.Glob("../../../docs/*.md")
	require.NoError(t, err)
	texts := map[string]string{}
	for _, path := range append(paths, "../../../README.md", "../../../CHANGELOG.md") {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		texts[path] = string(text)
	}
	return texts
}

// A snippet is a block of Go code, and the page and line at which it starts.
type snippet struct{ where, code string }

func TestSnippetsCompile(t *testing.T) {
	var snippets []snippet
	for path, text := range pages(t) {
		for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			where := fmt.Sprintf("%s:%d", filepath.Base(path), 1+strings.Count(text[:at[2]], "\n"))
			snippets = append(snippets, snippet{where, text[at[2]:at[3]]})
		}
	}
	assert.Greater(t, len(snippets), 20)
	compileAll(t, snippets)
}

// compileAll compiles each snippet in a subtest of its own. It also checks that
// a wrong snippet is refused, so that passing means something.
func compileAll(t *testing.T, snippets []snippet) {
	c := newCompiler(t)
	for _, s := range snippets {
		t.Run(s.where, func(t *testing.T) { require.NoError(t, c.compile(s.where, s.code)) })
	}
	require.ErrorContains(t, c.compile("wrong.md:1", "middleware.ByIP(100)"), "cannot use 100")
}

type compiler struct {
	files    *token.FileSet
	importer types.Importer
	imports  string
}

func newCompiler(t *testing.T) compiler {
	c, packages := compiler{files: token.NewFileSet()}, slices.Clone(standard)
	list, err := parser.ParseFile(c.files, "imports_test.go", nil, parser.ImportsOnly)
	require.NoError(t, err)
	for _, spec := range list.Imports {
		packages = append(packages, strings.Trim(spec.Path.Value, `"`))
	}
	c.imports = `import ("` + strings.Join(packages, `"; "`) + `")`

	args := slices.Concat([]string{"list", "-export", "-f", "{{.ImportPath}}={{.Export}}"}, packages, namesakes)
	out, err := exec.CommandContext(t.Context(), "go", args...).Output()
	require.NoError(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		exports[path] = file
	}
	c.importer = importer.ForCompiler(c.files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	return c
}

// compile takes a snippet as a whole file, as declarations or as statements.
// Only a whole file must use all that it imports and declares.
func (c compiler) compile(where, code string) error {
	if strings.HasPrefix(code, "import") {
		code = "package snippet; " + code
	}
	code = "\n//line " + where + "\n" + code
	var file *ast.File
	var err error
	for i, source := range []string{
		code,
		"package snippet; " + c.imports + code,
		"package snippet; " + c.imports + "; func _(" + given + ") error {{" + code + "}; return nil }",
	} {
		if file, err = parser.ParseFile(c.files, "", source, 0); err != nil {
			continue
		}
		var errs []error
		config := types.Config{Importer: c.importer, Error: func(err error) {
			if i == 0 || !strings.Contains(err.Error(), "and not used") {
				errs = append(errs, err)
			}
		}}
		_, _ = config.Check("snippet", c.files, []*ast.File{file}, nil) // it reports through Error
		return errors.Join(errs...)
	}
	return err
}
