package policy_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/policy"
	"github.com/ratelayer/ratelayer/store/memstore"
)

// watched is a file under a watcher, on fake time.
type watched struct {
	*testing.T
	*policy.Watcher
	path    string
	stop    context.CancelFunc
	reloads chan error
	log     bytes.Buffer
}

func watch(t *testing.T, text string, test func(*watched)) {
	synctest.Test(t, func(t *testing.T) {
		w := &watched{T: t, path: filepath.Join(t.TempDir(), "policy.yaml"), reloads: make(chan error, 10)}
		w.write(text)
		opts := options()
		opts.Logger = slog.New(slog.NewTextHandler(&w.log, nil))
		opts.OnReload = func(err error) { w.reloads <- err }
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		watcher, err := policy.Watch(ctx, w.path, opts)
		require.NoError(t, err)
		w.Watcher, w.stop = watcher, stop
		test(w)
	})
}

func (w *watched) write(text string) {
	require.NoError(w, os.WriteFile(w.path, []byte(text), 0o600))
}

func (w *watched) rename(text string) {
	require.NoError(w, os.WriteFile(w.path+".new", []byte(text), 0o600))
	require.NoError(w, os.Rename(w.path+".new", w.path))
}

// wait lets the watcher read the file n times, and returns what it reported.
func (w *watched) wait(n time.Duration) (reports []error) {
	time.Sleep(n * time.Second)
	synctest.Wait()
	for len(w.reloads) > 0 {
		reports = append(reports, <-w.reloads)
	}
	return reports
}

// applies is for a file that does not mark its end. The first read is a second away.
func (w *watched) applies() {
	w.Helper()
	require.Empty(w, w.wait(10))
	require.Equal(w, []error{nil}, w.wait(1))
}

func (w *watched) refuses(cause string) {
	w.Helper()
	before, reports := w.Policy(), w.wait(4)
	require.Len(w, reports, 1)
	require.ErrorContains(w, reports[0], cause)
	require.Same(w, before, w.Policy())
}

// quota spends one unit, and returns what is left of how much.
func (w *watched) quota() string {
	h := serve(w.Middleware(), request("/")).Header()
	return h.Get("X-RateLimit-Remaining") + " of " + h.Get("X-RateLimit-Limit")
}

func TestWatcherFollowsEveryWayOfSaving(t *testing.T) {
	watch(t, oneLayer("10/day"), func(w *watched) {
		assert.Empty(w, w.wait(5))
		assert.Equal(w, "9 of 10", w.quota())

		before, err := os.Stat(w.path)
		require.NoError(w, err)
		w.write(oneLayer("20/day"))
		require.NoError(w, os.Chtimes(w.path, time.Time{}, before.ModTime()))
		w.applies()
		assert.Equal(w, "18 of 20", w.quota())

		w.rename(oneLayer("30/day"))
		w.applies()
		assert.Equal(w, "27 of 30", w.quota())
		assert.Contains(w, w.Policy().Markdown(), "30 per 24h")

		w.stop()
		w.write(oneLayer("40/day"))
		assert.Empty(w, w.wait(5))
	})
}

func TestWatcherFollowsAConfigMap(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("symbolic links need a privilege")
	}
	watch(t, oneLayer("10/day"), func(w *watched) {
		in := func(name string) string { return filepath.Join(filepath.Dir(w.path), name) }
		require.NoError(w, os.Remove(w.path))
		require.NoError(w, os.Symlink("..data/policy.yaml", w.path))
		for i, want := range []string{"19 of 20", "28 of 30"} {
			dir := fmt.Sprint("..", i)
			require.NoError(w, os.Mkdir(in(dir), 0o700))
			require.NoError(w, os.WriteFile(in(dir+"/policy.yaml"), []byte(oneLayer(fmt.Sprint(20+10*i, "/day"))), 0o600))
			require.NoError(w, os.Symlink(dir, in("..data_tmp")))
			require.NoError(w, os.Rename(in("..data_tmp"), in("..data")))
			require.NoError(w, os.RemoveAll(in(fmt.Sprint("..", i-1))))
			w.applies()
			assert.Equal(w, want, w.quota())
		}
	})
}

func TestBadFileIsReportedOnceAndChangesNothing(t *testing.T) {
	watch(t, oneLayer("10/day"), func(w *watched) {
		w.write(oneLayer("1.200/day"))
		w.refuses("policy.yaml:3: layers[0].limit")
		w.write("")
		w.refuses("empty")
		require.NoError(w, os.Remove(w.path))
		w.refuses("policy.yaml")
		assert.Equal(w, 3, strings.Count(w.log.String(), "level=ERROR"))
		assert.Equal(w, "9 of 10", w.quota())

		w.write(oneLayer("10/day"))
		w.applies()
		assert.Equal(w, "8 of 10", w.quota())
	})
}

func TestFileThatIsStillChangingWaits(t *testing.T) {
	watch(t, oneLayer("10/day"), func(w *watched) {
		for i := range 5 {
			w.write(oneLayer(fmt.Sprint(20+i, "/day")))
			assert.Empty(w, w.wait(9))
		}
		assert.Equal(w, []error{nil}, w.wait(2))
	})
}

const (
	firstLayer  = "layers:\n  - name: a\n    limit: 10/day\n"
	secondLayer = "  - name: b\n    limit: 5/min\n    routes:\n      - /b\n"
	lastLayer   = "  - name: c\n    limit: 5/min\n    routes:\n      - /c\n      - /c/d/\n"
	threeLayers = firstLayer + secondLayer + lastLayer
	addedLayer  = "  - name: d\n    limit: 1/min\n    routes: [/d]\n"
)

func TestAWriterMayStallAnywhere(t *testing.T) {
	const asJSON = `{"layers": [{"name": "a", "limit": "10/day"}, {"name": "b", "limit": "5/min"}]}`
	for name, c := range map[string]struct {
		next  string
		takes time.Duration
	}{
		"unmarked":     {threeLayers + addedLayer, 11},
		"marked":       {threeLayers + addedLayer + "...", 1},
		"JSON":         {asJSON, 1},
		"JSON, padded": {"\ufeff" + asJSON, 1},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, threeLayers, func(w *watched) {
				before := w.Policy()
				for n := range len(c.next) {
					w.rename(c.next[:n])
					w.wait(3)
					require.Same(w, before, w.Policy(), n)
				}
				w.write(c.next)
				assert.Empty(w, w.wait(c.takes-1))
				assert.Equal(w, []error{nil}, w.wait(1))
			})
		})
	}
}

func TestAShorterFileIsNotTakenForAHalfWrittenOne(t *testing.T) {
	for _, old := range []string{firstLayer + "    shadow: true\n", threeLayers, threeLayers + "...\n"} {
		for _, next := range []string{firstLayer, strings.TrimSuffix(firstLayer, "\n"), inUTF16(firstLayer)} {
			watch(t, old, func(w *watched) {
				w.write(next)
				w.applies()
				assert.Equal(w, "9 of 10", w.quota())
			})
		}
	}
}

func TestReloadDoesNotWait(t *testing.T) {
	watch(t, threeLayers, func(w *watched) {
		w.write(firstLayer)
		assert.Empty(w, w.wait(2))
		require.NoError(w, w.Reload())
		assert.Len(w, w.Policy().Config().Layers, 1)
		assert.Len(w, w.wait(20), 1, "it is not applied again")
	})
}

func TestWatchRefusesABadFileAtTheStart(t *testing.T) {
	_, err := policy.Watch(t.Context(), "testdata/version1.yaml", policy.Options{})
	require.ErrorContains(t, err, `unknown condition "internal"; the program has registered none`)
}

func TestThousandReloadsUnderLoad(t *testing.T) {
	const limit, workers, perReload = 1_000_000, 4, 10
	path := filepath.Join(t.TempDir(), "policy.yaml")
	save := func(i int) {
		// The counted layer changes its limit and its place.
		counted := fmt.Sprintf("  - {name: counted, limit: %d/day (anchored window)}\n", limit+i)
		other := fmt.Sprintf("  - {name: other-%d, limit: 1000000000/day}\n", i%3)
		if i%2 == 0 {
			counted, other = other, counted
		}
		require.NoError(t, os.WriteFile(path, []byte("layers:\n"+counted+other+"...\n"), 0o600))
	}
	var sent, passed, observed atomic.Int64
	store, opts := memstore.New(memstore.Config{}), options()
	opts.Store, opts.Interval = store, time.Millisecond // so that it reads files that are being written
	opts.Observe = func(*http.Request, *middleware.Decision) { observed.Add(1) }
	save(0)
	watcher, err := policy.Watch(t.Context(), path, opts)
	require.NoError(t, err)

	var group sync.WaitGroup
	rounds := make(chan struct{})
	for range workers {
		group.Go(func() {
			for range rounds {
				for range perReload {
					sent.Add(1)
					if serve(watcher.Middleware(), request("/")).Code == http.StatusOK {
						passed.Add(1)
					}
				}
			}
		})
	}
	for i := 1; i <= 1000; i++ {
		save(i)
		for range workers {
			rounds <- struct{}{}
		}
		require.NoError(t, watcher.Reload())
	}
	close(rounds)
	group.Wait()

	assert.EqualValues(t, 1000*workers*perReload, sent.Load())
	assert.Equal(t, sent.Load(), passed.Load())
	assert.Equal(t, sent.Load(), observed.Load())
	assert.Equal(t, 4, store.Stats().Keys)
	assert.Equal(t, strconv.FormatInt(limit+1000-sent.Load()-1, 10), serve(watcher.Middleware(), request("/")).Header().Get("X-RateLimit-Remaining"))
}
