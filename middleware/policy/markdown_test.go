package policy_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMarkdown(t *testing.T) {
	want := `| Layer | Limit | Counted per | Applies to | Notes |
|---|---|---|---|---|
| address | 300 per minute (sliding window) | IP address | all routes except 'OPTIONS', '/static/' | Café rules apply. Refused requests count too. |
| rows | 1000 per calendar month (Europe/Paris) | bearer token within header 'X-Tenant' | 'GET /export' | The key is required. A caller can have a limit of their own, at least 10, at most 5000. A request costs 'rows'. The final cost depends on the response. |
| login | 5 per 15m (sliding log, lockout 1h) | JSON field 'email' and IP address | 'POST /login' | Only responses with status 401, 403-404, 5xx count. |
| uploads | 4 in flight | cookie 'session' and query parameter 'folder' | 'POST', 'PUT' on all routes, when 'not internal' | Not enforced. A request costs '2'. |

No limit applies to 'GET /healthz'.
`
	got := parse(t, version1(t)).Markdown()
	assert.Equal(t, strings.ReplaceAll(want, "'", "`"), got)
}

func TestMarkdownKeepsTextAsText(t *testing.T) {
	page := parse(t, oneLayer("1/s",
		`description: "a|b\n# <i>&amp; [c](http://d) www.e *f* \\| \u202e{{g}}"`,
		"key: 'query:`<b>'", "routes: /a|b")).Markdown()
	assert.Contains(t, page, ` a\|b \# \<i\>\&amp; \[c\](http\://d) www\.e \*f\* \\\| \{\{g\}\} |`)
	assert.Contains(t, page, "| query parameter \\`\\<b\\> | /a\\|b |")
}
