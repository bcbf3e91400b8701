package policy

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/middleware"
)

// A Watcher keeps a middleware in step with a policy file. It is safe for
// concurrent use. Make one with [Watch].
type Watcher struct {
	path       string
	opts       Options
	middleware *middleware.Middleware
	policy     atomic.Pointer[Policy]

	mu      sync.Mutex
	inForce []byte // and not its document, which the garbage collector would walk again and again
	last    sight
	// pending reports that last is neither applied nor refused yet, and inPlace
	// that it came from writing to the file, not from replacing it.
	pending, inPlace bool
}

// A sight is the outcome of one read of the file.
type sight struct {
	data []byte
	info fs.FileInfo
	err  error
}

func look(path string) (s sight) {
	s.data, s.info, s.err = readFile(path)
	return s
}

func (s sight) same(other sight) bool {
	return bytes.Equal(s.data, other.data) && fmt.Sprint(s.err) == fmt.Sprint(other.err)
}

// Watch loads the policy at path, makes a middleware of it, and follows the file
// until ctx ends. It reads by path every [Options.Interval], so it sees a write,
// a rename and a swapped symbolic link alike.
//
// A change applies once two reads in a row agree. A file that is missing, empty,
// invalid or half-written leaves the policy in force, and is logged once.
//
// JSON, and YAML whose last line is "...", show where they end. While such a
// file is in force, no file that was cut short is ever applied. Other YAML is
// refused if it was written in place and stops before the end of the policy in
// force; but if its writer stalls later than that, what is there applies.
func Watch(ctx context.Context, path string, opts Options) (*Watcher, error) {
	w := &Watcher{path: path, opts: opts, last: look(path)}
	if err := w.apply(); err != nil {
		return nil, err
	}
	go func() {
		for {
			// Unlike a ticker, this leaves a whole interval between any two reads.
			select {
			case <-time.After(cmp.Or(max(opts.Interval, 0), time.Second)):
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
	w.last, w.inPlace = look(w.path), false
	return w.reload()
}

func (w *Watcher) poll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.last
	w.last = look(w.path)
	// A file that was missing a moment ago may have been created and then written.
	inPlace := before.err != nil || os.SameFile(before.info, w.last.info)
	// What was refused as half-written is meant, if it comes again as a new file.
	confirmed := w.inPlace && !inPlace && !bytes.Equal(w.last.data, w.inForce)
	if !w.last.same(before) || confirmed {
		w.pending, w.inPlace = true, inPlace
	} else if w.pending {
		_ = w.reload() // which reports it
	}
}

func (w *Watcher) reload() error {
	w.pending = false
	err := w.apply()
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

func (w *Watcher) apply() error {
	if w.last.err != nil {
		return w.last.err
	}
	doc, err := parseDocument(w.path, w.last.data)
	if err != nil {
		return err
	}
	p, err := doc.policy(w.opts)
	if err != nil {
		return err
	}
	if w.inForce == nil {
		w.middleware, err = middleware.New(p.config)
	} else {
		err = w.replace(doc, p)
	}
	if err == nil {
		w.inForce = doc.data
		w.policy.Store(p)
	}
	return err
}

func (w *Watcher) replace(doc *document, p *Policy) error {
	old, err := parseDocument(w.path, w.inForce)
	if err != nil {
		return err
	}
	if err := old.checkSuccessor(doc, w.inPlace); err != nil {
		return err
	}
	return w.middleware.Reconfigure(p.config)
}
