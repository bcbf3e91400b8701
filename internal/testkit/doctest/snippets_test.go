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
	compileAll(t, helpers(t), snippets)
}

// helpers returns the code that the manual's front page defines for all snippets.
func helpers(t *testing.T) (blocks []string) {
	page, err := os.ReadFile("../../../docs/README.md")
	require.NoError(t, err)
	for _, block := range goBlock.FindAllStringSubmatch(section(t, string(page), "Helpers in the snippets"), -1) {
		blocks = append(blocks, block[1])
	}
	require.NotEmpty(t, blocks)
	return blocks
}

// compileAll compiles each snippet in a subtest of its own. It also checks that
// a wrong snippet is refused, so that passing means something.
func compileAll(t *testing.T, helpers []string, snippets []snippet) {
	c := newCompiler(t)
	c.helpers = helpers
	for _, s := range snippets {
		t.Run(s.where, func(t *testing.T) { require.NoError(t, c.compile(s.where, s.code)) })
	}
	require.ErrorContains(t, c.compile("wrong.md:1", "middleware.ByIP(100)"), "cannot use 100")
}

type compiler struct {
	files    *token.FileSet
	importer types.Importer
	imports  string
	helpers  []string // blocks of declarations that a snippet can use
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
// A whole file gets no helpers, and must use all that it imports and declares.
func (c compiler) compile(where, code string) error {
	line := "\n//line " + where + "\n"
	if _, err := parser.ParseFile(c.files, "", code, parser.PackageClauseOnly); err == nil {
		return c.check(true, line+code)
	}
	if strings.HasPrefix(code, "import") {
		return c.check(true, c.asFile(code, line))
	}
	source := c.asFile(code, line)
	if _, err := parser.ParseFile(c.files, "", source, 0); err != nil {
		source = c.asFile("func _() error {{"+line+code+"}; return nil }", "\n")
	}
	sources := []string{source}
	for _, helper := range c.helpers {
		if helper != code { // the helpers are snippets too
			sources = append(sources, c.asFile(helper, "\n//line helpers:1\n"))
		}
	}
	return c.check(false, sources...)
}

// asFile makes a file of declarations. line is a directive that says where they come from.
func (c compiler) asFile(code, line string) string {
	if strings.HasPrefix(code, "import") {
		return "package snippet" + line + code
	}
	return "package snippet; " + c.imports + line + code
}

// check type-checks the files of one package.
func (c compiler) check(mustUseAll bool, sources ...string) error {
	var files []*ast.File
	for _, source := range sources {
		file, err := parser.ParseFile(c.files, "", source, 0)
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	var errs []error
	config := types.Config{Importer: c.importer, Error: func(err error) {
		if mustUseAll || !strings.Contains(err.Error(), "and not used") {
			errs = append(errs, err)
		}
	}}
	_, _ = config.Check("snippet", c.files, files, nil) // it reports through Error
	return errors.Join(errs...)
}
