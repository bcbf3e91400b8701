package policy

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/internal/tap"
)

// A Watcher keeps a middleware in step with a policy file. It is safe for
// concurrent use. Make one with [Watch].
type Watcher struct {
	path       string
	opts       Options
	middleware *middleware.Middleware
	policy     atomic.Pointer[Policy]

	mu   sync.Mutex
	last sight
	// next is what last says, until that has been applied or refused.
	next *reading
}

// A sight is the outcome of one read of the file.
type sight struct {
	data []byte
	err  error
}

// A reading is the policy in a sight, or why there is none, and when that is final.
type reading struct {
	policy *Policy
	err    error
	due    time.Time
}

// settleTime is how long a file that does not mark its end must stay unchanged. YAML that
// is cut short is often still valid, so nothing else tells that its writer has finished.
const settleTime = 10 * time.Second

// endMarker is YAML's own, which cannot be part of a value.
var endMarker = regexp.MustCompile(`[\r\n]\.\.\.(?:\s+#[^\r\n]*)*\s*$`)

func look(path string) (s sight) {
	s.data, s.err = readFile(path)
	return s
}

func (s sight) same(other sight) bool {
	return bytes.Equal(s.data, other.data) && fmt.Sprint(s.err) == fmt.Sprint(other.err)
}

// Watch loads the policy at path, makes a middleware of it, and follows the file
// until ctx ends. It reads by path every [Options.Interval], so it sees a write,
// a rename and a swapped symbolic link alike.
//
// A file that marks its end applies as soon as it is read: JSON, or YAML whose last line
// is "...". Any other may be half-written, and applies once it has been unchanged for
// ten seconds. A file that is missing, empty or invalid leaves the policy in force, and
// is logged once.
func Watch(ctx context.Context, path string, opts Options) (*Watcher, error) {
	w := &Watcher{path: path, opts: opts, last: look(path)}
	first := w.read()
	if first.err == nil {
		w.middleware, first.err = middleware.New(first.policy.config)
	}
	if first.err != nil {
		return nil, first.err
	}
	w.policy.Store(first.policy)
	go func() {
		for {
			// Unlike a ticker, this leaves a whole interval between any two reads.
			select {
			case <-time.After(w.interval()):
				w.poll()
			case <-ctx.Done():
				return
			}
		}
	}()
	return w, nil
}

// Middleware returns the middleware, which is the same one after every reload.
func (w *Watcher) Middleware() *middleware.Middleware { return w.middleware }

// Policy returns the policy in force.
func (w *Watcher) Policy() *Policy { return w.policy.Load() }

// Reload applies the file now, for a caller who knows that it is written, such
// as a handler of SIGHUP. If it returns nil, the next request meets the new policy.
func (w *Watcher) Reload() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.last = look(w.path)
	return w.apply(w.read())
}

func (w *Watcher) poll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now := look(w.path); !now.same(w.last) {
		w.last = now
		w.next = w.read()
	}
	if w.next != nil && !time.Now().Before(w.next.due) {
		_ = w.apply(w.next) // which reports it
	}
}

// read parses the last sight.
func (w *Watcher) read() *reading {
	r := &reading{err: w.last.err, due: time.Now()}
	if r.err == nil {
		r.policy, r.err = Parse(w.path, w.last.data, w.opts)
	}
	switch {
	case r.err != nil: // The next read may find it whole.
		r.due = r.due.Add(w.interval())
	case !r.policy.inBraces && !endMarker.Match(w.last.data):
		r.due = r.due.Add(settleTime)
	}
	return r
}

func (w *Watcher) interval() time.Duration { return cmp.Or(max(w.opts.Interval, 0), time.Second) }

func (w *Watcher) apply(r *reading) error {
	w.next = nil
	err := r.err
	if err == nil {
		err = w.middleware.Reconfigure(r.policy.config)
	}
	if err == nil {
		w.policy.Store(r.policy)
	} else {
		tap.Of(w.middleware).LastReload.Store(&tap.Reload{At: time.Now(), Err: err})
	}
	if logger := cmp.Or(w.opts.Logger, slog.Default()); err != nil {
		logger.Error("ratelayer: the policy file was refused, so the old policy stays in force", "file", w.path, "error", err)
	} else {
		logger.Info("ratelayer: the policy file was applied", "file", w.path)
	}
	if w.opts.OnReload != nil {
		w.opts.OnReload(err)
	}
	return err
}
