// Gateway is a reverse proxy that applies a policy file, reloads it when it
// changes or on SIGHUP, logs refusals, exports metrics and serves an admin page. With
// no flags it runs the policy.yaml that is built into it, in front of a built-in upstream.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	_ "time/tzdata" // for calendar limits in an image without time zones

	"github.com/ratelayer/ratelayer/examples/internal/demo"
	"github.com/ratelayer/ratelayer/examples/internal/oncall"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/admin"
	"github.com/ratelayer/ratelayer/middleware/metrics"
	"github.com/ratelayer/ratelayer/middleware/policy"
)

//go:embed policy.yaml
var builtInPolicy []byte

type settings struct {
	addr, upstream, policy, redis, metricsAddr, adminAddr string
	check                                                 bool
}

// parseFlags refuses whatever would fall back on a built-in by accident, such as
// "-check my.yaml", or a shell variable that is not set.
func parseFlags(args []string) (s settings, err error) {
	flags := flag.NewFlagSet("gateway", flag.ExitOnError)
	flags.StringVar(&s.addr, "addr", "127.0.0.1:8080", "address to listen on")
	flags.StringVar(&s.upstream, "upstream", "", "`URL` of the service to protect (default: a built-in one)")
	flags.StringVar(&s.policy, "policy", "", "policy `file`, in YAML or JSON (default: a built-in one)")
	flags.StringVar(&s.redis, "redis", "", "share the limits through the Redis at `URL` (redis://host:port)")
	flags.StringVar(&s.metricsAddr, "metrics-addr", "", "`address` on which to serve /metrics and /limits (default: none)")
	oncall.AddrFlag(flags, &s.adminAddr)
	flags.BoolVar(&s.check, "check", false, "validate the policy, print its limits and exit")
	_ = flags.Parse(args) // it exits on an error
	if flags.NArg() > 0 {
		return s, errors.New("there is an argument without a flag; a policy file goes after -policy")
	}
	flags.Visit(func(f *flag.Flag) {
		if f.Value.String() == "" && f.Name != "redis" && f.Name != "metrics-addr" && f.Name != "admin-addr" {
			err = fmt.Errorf("-%s is empty; leave it out for the default", f.Name)
		}
	})
	return s, err
}

func main() {
	s, err := parseFlags(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, s, os.Stdout, slog.Default())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings, out io.Writer, logger *slog.Logger) error {
	if s.check {
		p, err := loadPolicy(s.policy, policy.Options{})
		if err == nil {
			_, err = io.WriteString(out, p.Markdown())
		}
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	store, err := demo.Store("gateway", s.redis)
	if err != nil {
		return err
	}
	defer demo.Flush(store)
	collector, logRefusal := metrics.New(store), refusalLogger(logger)
	mw, current, err := followPolicy(ctx, s.policy, policy.Options{
		Store:    collector.Store(),
		OnReload: collector.Reloaded,
		Logger:   logger,
		Observe: func(r *http.Request, d *middleware.Decision) {
			collector.Observe(r, d)
			logRefusal(r, d)
		},
	})
	if err != nil {
		return err
	}
	upstream, err := newUpstream(s.upstream, mw, logger)
	if err != nil {
		return err
	}

	servers := []func() error{func() error {
		return demo.Serve(ctx, s.addr, mw.Handler(upstream), func(url string) {
			fmt.Fprintf(out, "gateway is listening on %s. Try:\n\n  curl -i -H \"X-API-Key: demo-small\" %[1]s/search\n\n", url)
		})
	}}
	if s.metricsAddr != "" {
		servers = append(servers, func() error {
			return demo.Serve(ctx, s.metricsAddr, metricsHandler(collector, current), func(url string) {
				logger.Info("serving /metrics and /limits", "url", url)
			})
		})
	}
	if s.adminAddr != "" {
		// The page finds the overrides and the reloads by itself. Nothing here knows whose
		// key is whose, so there is no Label, and callers are shown by digest.
		page, err := oncall.New(mw, admin.Config{})
		if err != nil {
			return err
		}
		servers = append(servers, func() error { return page.Serve(ctx, s.adminAddr, out) })
	}

	errs := make([]error, len(servers))
	var running sync.WaitGroup
	for i, serve := range servers {
		running.Go(func() {
			defer cancel() // when one server ends, so do the others
			errs[i] = serve()
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

func loadPolicy(path string, opts policy.Options) (*policy.Policy, error) {
	if path == "" {
		return policy.Parse("policy.yaml", builtInPolicy, opts)
	}
	return policy.Load(path, opts)
}

// followPolicy returns a middleware, and a way to the policy that it has in force.
func followPolicy(ctx context.Context, path string, opts policy.Options) (*middleware.Middleware, func() *policy.Policy, error) {
	if path == "" {
		p, err := loadPolicy(path, opts)
		if err != nil {
			return nil, nil, err
		}
		mw, err := middleware.New(p.Config())
		return mw, func() *policy.Policy { return p }, err
	}

	watcher, err := policy.Watch(ctx, path, opts)
	if err != nil {
		return nil, nil, err
	}
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		defer signal.Stop(hangUps)
		for {
			select {
			case <-hangUps:
				_ = watcher.Reload() // it logs the outcome
			case <-ctx.Done():
				return
			}
		}
	}()
	return watcher.Middleware(), watcher.Policy, nil
}
