package bodyfield_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/internal/testkit/race"
	"github.com/ratelayer/ratelayer/middleware/internal/bodyfield"
)

const (
	jsonType = "application/json"
	formType = "application/x-www-form-urlencoded"

	jsonLogin = `{"email":"user@example.com","password":"correct horse"}`
	formLogin = `email=user%40example.com&password=correct+horse`
)

func post(contentType, body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/login", strings.NewReader(body))
	if contentType != "" {
		r.Header.Set("Content-Type", contentType)
	}
	return r
}

func readAll(t *testing.T, r *http.Request) string {
	t.Helper()
	body, err := io.ReadAll(r.Body)
	require.NoError(t, err)
	return string(body)
}

// padded returns a login of exactly size bytes.
func padded(size int) string {
	const start, end = `{"email":"a","pad":"`, `"}`
	return start + strings.Repeat("x", size-len(start)-len(end)) + end
}

// The outcomes of a field in doubt.
const (
	unclear = "(unclear)"
	tooLong = "(too long)"
)

// outcome returns what read finds under "email", or else its doubt.
func outcome(read func(*http.Request, string) string, r *http.Request) string {
	value := read(r, "email")
	return value + map[bodyfield.Doubt]string{bodyfield.Unclear: unclear, bodyfield.TooLong: tooLong}[bodyfield.TakeDoubt(r)]
}

type spy struct {
	io.Reader
	read, closed int
}

var errClosing = errors.New("closing")

func (s *spy) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	s.read += n
	return n, err
}

func (s *spy) Close() error {
	s.closed++
	return errClosing
}

func TestHandlerGetsTheSameBody(t *testing.T) {
	sources := map[string]func(io.Reader) io.Reader{
		"plain":         func(r io.Reader) io.Reader { return r },
		"short reads":   iotest.HalfReader,
		"EOF with data": iotest.DataErrReader,
	}
	sizes := []int{30, 131, 132, 133, 4096, bodyfield.MaxBytes - 1, bodyfield.MaxBytes, bodyfield.MaxBytes + 1, 10 << 20}
	for name, wrap := range sources {
		for _, size := range sizes {
			body, want := padded(size), "a"
			if size > bodyfield.MaxBytes {
				want = tooLong
			}
			for _, declared := range []int{size, -1, 5} {
				source := &spy{Reader: wrap(strings.NewReader(body))}
				r := post(jsonType, "")
				r.Body, r.ContentLength = source, int64(declared)

				assert.Equal(t, want, outcome(bodyfield.JSON, r), "%s, %d bytes, %d declared", name, size, declared)
				assert.LessOrEqual(t, source.read, bodyfield.MaxBytes+1)
				assert.Zero(t, strings.Compare(body, readAll(t, r)), "%s, %d bytes, %d declared", name, size, declared)
				require.ErrorIs(t, r.Body.Close(), errClosing)
				assert.Equal(t, 1, source.closed)
			}
		}
	}
}

func TestADeclaredHugeBodyIsReadOnlyToTellItsFormat(t *testing.T) {
	for start, want := range map[string]string{jsonLogin: tooLong, "": tooLong, "\x89PNG": "", formLogin: ""} {
		source := &spy{Reader: strings.NewReader(start + strings.Repeat(" ", 10<<20))}
		r := post(jsonType, "")
		r.Body, r.ContentLength = source, 10<<20
		assert.Equal(t, want, outcome(bodyfield.JSON, r), start)
		assert.Less(t, source.read, 200)
	}
	assert.Equal(t, tooLong, outcome(bodyfield.Form, post(formType, formLogin+strings.Repeat("&", bodyfield.MaxBytes))))
}

func TestHandlerGetsTheSameError(t *testing.T) {
	r := post(jsonType, "")
	r.Body = io.NopCloser(iotest.TimeoutReader(strings.NewReader(jsonLogin))) // fails once only
	assert.Equal(t, unclear, outcome(bodyfield.JSON, r))
	body, err := io.ReadAll(r.Body)
	require.ErrorIs(t, err, iotest.ErrTimeout)
	assert.Equal(t, jsonLogin, string(body)) //nolint:testifylint // the bytes must match, not only their meaning

	r = post(formType, formLogin)
	r.Body = http.MaxBytesReader(nil, r.Body, 30)
	assert.Equal(t, unclear, outcome(bodyfield.Form, r))
	var tooLarge *http.MaxBytesError
	assert.ErrorAs(t, r.ParseForm(), &tooLarge)
}

func TestNoBody(t *testing.T) {
	for _, body := range []io.ReadCloser{nil, http.NoBody} {
		for _, contentType := range []string{jsonType, formType, multipartType} {
			r := post(contentType, "")
			r.Body = body
			assert.Empty(t, bodyfield.JSON(r, "email"))
			assert.Empty(t, bodyfield.Form(r, "email"))
			assert.Equal(t, body, r.Body)
		}
	}
}

func TestContentEncoding(t *testing.T) {
	for codings, want := range map[string]string{"Identity": "user@example.com", "gzip": unclear, "identity br": unclear} {
		j, f := post(jsonType, jsonLogin), post(formType, formLogin)
		j.Header["Content-Encoding"] = strings.Fields(codings)
		f.Header["Content-Encoding"] = strings.Fields(codings)
		assert.Equal(t, want, outcome(bodyfield.JSON, j), codings)
		assert.Equal(t, want, outcome(bodyfield.Form, f), codings)
	}
}

func TestLayersShareOneCopy(t *testing.T) {
	r := post(jsonType, jsonLogin)
	assert.Equal(t, "user@example.com", bodyfield.JSON(r, "email"))
	wrapper := r.Body
	assert.Equal(t, "correct horse", bodyfield.JSON(r, "password"))
	assert.Empty(t, bodyfield.Form(r, "email"))
	assert.Same(t, wrapper, r.Body)
	require.NoError(t, iotest.TestReader(r.Body, []byte(jsonLogin)))
	assert.Empty(t, bodyfield.JSON(r, "email"), "nothing is left for a handler")
}

// What a handler leaves of a body must not become the connection's next request.
func TestUnfinishedBodyEndsTheConnection(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, bodyfield.JSON(r, "email"))
		r.Body.Close()
	}))
	defer server.Close()

	for size, wantClose := range map[int]bool{100: false, 100 << 10: false, 330 << 10: true} {
		chunked := struct{ io.Reader }{strings.NewReader(padded(size))}
		resp, err := server.Client().Post(server.URL, jsonType, chunked)
		require.NoError(t, err)
		assert.Equal(t, wantClose, resp.Close, "%d bytes", size)
		require.NoError(t, resp.Body.Close())
	}
}

// rewinder lets one request be read many times.
type rewinder struct{ strings.Reader }

func (*rewinder) Close() error { return nil }

func repeatable(field func(*http.Request, string) string, contentType, body string) func() string {
	r, source := post(contentType, body), new(rewinder)
	return func() string {
		source.Reset(body)
		r.Body = source
		return field(r, "email")
	}
}

func TestAllocations(t *testing.T) {
	if race.Enabled {
		t.Skip("encoding/json's pool drops items under the race detector")
	}
	allocs := func(read func() string) int {
		return int(testing.AllocsPerRun(100, func() { require.Len(t, read(), len("user@example.com")) }))
	}
	constant := allocs(func() string { return "user@example.com" })
	assert.LessOrEqual(t, allocs(repeatable(bodyfield.JSON, jsonType, jsonLogin))-constant, 2)
	assert.LessOrEqual(t, allocs(repeatable(bodyfield.Form, formType, formLogin))-constant, 3)
}

func BenchmarkField(b *testing.B) {
	const email = "user@example.com"
	for _, bench := range []struct {
		name string
		read func() string
	}{
		{"JSON", repeatable(bodyfield.JSON, jsonType, jsonLogin)},
		{"JSON with charset", repeatable(bodyfield.JSON, jsonType+"; charset=utf-8", jsonLogin)},
		{"JSON 1KB", repeatable(bodyfield.JSON, jsonType, "{"+strings.Repeat(`"key":"value",`, 70)+jsonLogin[1:])},
		{"JSON 60KB", repeatable(bodyfield.JSON, jsonType, "{"+strings.Repeat(`"key":"value",`, 4300)+jsonLogin[1:])},
		{"JSON 60KB of escaped names", repeatable(bodyfield.JSON, jsonType, "{"+strings.Repeat(`"\n":1,`, 8600)+jsonLogin[1:])},
		{"form", repeatable(bodyfield.Form, formType, formLogin)},
		{"form with charset", repeatable(bodyfield.Form, formType+"; charset=UTF-8", formLogin)},
		{"multipart", repeatable(bodyfield.Form, multipartType, parts(part(`name="email"`, email), part(`name="password"`, "x")))},
	} {
		b.Run(bench.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if got := bench.read(); got != email {
					b.Fatalf("got %q", got)
				}
			}
		})
	}
}
