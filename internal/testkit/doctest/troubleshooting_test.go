package doctest

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	quotedLine   = regexp.MustCompile(`(?m)^ *((?:ratelayer|client): .*)$`)
	quotedMetric = regexp.MustCompile("`ratelayer_(\\w+)")
	joinedString = regexp.MustCompile(`"\s*\+\s*"`)
)

// An operator searches for these word for word, so a reworded message must change the page too.
func TestTroubleshootingQuotesTheSource(t *testing.T) {
	page, err := os.ReadFile("../../../docs/troubleshooting.md")
	require.NoError(t, err)
	source := sourceOf(t, "client", "middleware", "store")
	for _, pattern := range []*regexp.Regexp{quotedLine, quotedMetric} {
		quotes := pattern.FindAllStringSubmatch(string(page), -1)
		require.NotEmpty(t, quotes)
		for _, quote := range quotes {
			literal := regexp.MustCompile(`"` + regexp.QuoteMeta(quote[1]) + ` ?"`)
			assert.True(t, literal.MatchString(source), "no string in the source is %q", quote[1])
		}
	}
}

// sourceOf returns the Go code under the folders, without tests. A string that is
// written in several pieces is put together.
func sourceOf(t *testing.T, folders ...string) string {
	var source strings.Builder
	for _, folder := range folders {
		files := os.DirFS(filepath.Join("../../..", folder))
		require.NoError(t, fs.WalkDir(files, ".", func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			text, err := fs.ReadFile(files, path)
			source.Write(text)
			return err
		}))
	}
	return joinedString.ReplaceAllString(source.String(), "")
}
