package doctest

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// releasedHelpers are the names that the released docs use without defining them.
const releasedHelpers = `var (
	ctx context.Context; w http.ResponseWriter; r *http.Request; router chi.Router; handler http.Handler
	store limiter.Store; rdb *redis.Client; mw *middleware.Middleware; logger *slog.Logger
	tenantID, userID func(*http.Request) string; authenticate func(http.Handler) http.Handler
)`

// Programs that follow the released docs must keep compiling, however today's
// docs are rewritten.
func TestReleasedSnippetsCompile(t *testing.T) {
	text, err := os.ReadFile("testdata/507c2d0.txt")
	require.NoError(t, err)

	// Each snippet follows a line such as "-- README.md:7 --". What comes before
	// the first is a note to the reader.
	var snippets []snippet
	for _, entry := range strings.Split(string(text), "\n-- ")[1:] {
		where, code, ok := strings.Cut(entry, " --\n")
		require.True(t, ok, "a heading is malformed: %.40q", entry)
		snippets = append(snippets, snippet{where, code})
	}
	require.Len(t, snippets, 57, "the released docs do not change")
	compileAll(t, []string{releasedHelpers}, snippets)
}
