package policy

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

// MaxSize is the most bytes that a policy can have, as written and with its
// aliases expanded.
const MaxSize = 1 << 20

// Options are the part of a policy that is code. The zero value gives the
// built-in names and a memory store. The maps must not change once in use.
type Options struct {
	// Store, Observe, Meter and Logger go into [middleware.Config] as they are.
	Store   limiter.Store
	Observe func(*http.Request, *middleware.Decision)
	Meter   func(*http.Request, middleware.FinalCharge)
	Logger  *slog.Logger
	// ClientIP, if set, finds the client's address in place of the file's client_ip.
	ClientIP func(*http.Request) netip.Addr

	// Keys are names for the fields key and scope. Like all the names here, they
	// hide a built-in one, so that a later release cannot change a file's meaning.
	Keys map[string]func(*http.Request) string
	// Conditions are names for the field when.
	Conditions map[string]func(*http.Request) bool
	// Costs are names for the field cost.
	Costs map[string]func(*http.Request) int
	// Limits are names for the field limit_for.
	Limits map[string]func(*http.Request) (limiter.Limit, bool)
	// Refusals are names for the field refuse.
	Refusals map[string]middleware.RefuseFunc

	// Interval is how often [Watch] reads the file. 0 or less means a second.
	Interval time.Duration
	// OnReload is told of each change that a [Watcher] applied (nil) or refused,
	// one at a time. It must not call [Watcher.Reload].
	OnReload func(error)
}

// A Policy is a valid policy file. It never changes, and is safe for concurrent use.
type Policy struct {
	config middleware.Config
	labels []labels // one for each layer
	// inBraces reports that the file is JSON or like it, and so shows where it ends.
	inBraces bool
}

// Load reads the policy in the file at path. See [Parse].
func Load(path string, opts Options) (*Policy, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data, opts)
}

// Parse reads a policy in YAML or JSON. Its error joins an [*Error] for each
// mistake, in the order of the file, for which name stands.
func Parse(name string, data []byte, opts Options) (*Policy, error) {
	root, err := parseDocument(name, data)
	if err != nil {
		return nil, err
	}
	return readPolicy(name, root, opts)
}

// Config returns the configuration, for [middleware.New] or
// [middleware.Middleware.Reconfigure]. The caller may set its fields and those
// of its layers, but must not write into their lists.
func (p *Policy) Config() middleware.Config {
	cfg := p.config
	cfg.Layers = slices.Clone(cfg.Layers)
	return cfg
}

// readFile reads no more than it takes to tell that a file is too large.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("policy: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("policy: %w", err)
	}
	return data, nil
}
