package doctest

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	promise      = regexp.MustCompile(`(?m)^- \*\*(.*?)\.?\*\*`)
	rowOfTests   = regexp.MustCompile("(?m)^\\| (.*?) \\| `(.*)` \\|$")
	testFunction = regexp.MustCompile(`(?m)^func ((?:Test|Fuzz)\w+)\(`)
)

// The README may promise only what the architecture page can name tests for.
func TestEveryPromiseHasTests(t *testing.T) {
	texts, exists := pages(t), testsOfTheRepository(t)
	var promised, tested []string
	for _, item := range promise.FindAllStringSubmatch(section(t, texts["../../../README.md"], "Promises"), -1) {
		promised = append(promised, item[1])
	}
	table := section(t, texts["../../../docs/architecture.md"], "The tests behind the promises")
	for _, row := range rowOfTests.FindAllStringSubmatch(table, -1) {
		tested = append(tested, row[1])
		for name := range strings.SplitSeq(row[2], "`, `") {
			assert.True(t, exists[name], "there is no test %s", name)
		}
	}
	require.NotEmpty(t, promised)
	assert.Equal(t, promised, tested)
}

// section returns the text under a page's second-level heading.
func section(t *testing.T, page, title string) string {
	_, text, ok := strings.Cut(page, "\n## "+title+"\n")
	require.True(t, ok, "there is no section %q", title)
	text, _, _ = strings.Cut(text, "\n## ")
	return text
}

// testsOfTheRepository names each test by its folder, as in "memstore.TestConformance".
func testsOfTheRepository(t *testing.T) map[string]bool {
	names, files := map[string]bool{}, os.DirFS("../../..")
	require.NoError(t, fs.WalkDir(files, ".", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(file, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(files, file)
		for _, function := range testFunction.FindAllStringSubmatch(string(text), -1) {
			names[path.Base(path.Dir(file))+"."+function[1]] = true
		}
		return err
	}))
	return names
}
