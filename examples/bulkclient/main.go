// Bulkclient sends one request many times, as fast as the server's rate limit
// allows. Start one of the example services, and then one of:
//
//	go run ./examples/bulkclient -n 250 "http://127.0.0.1:8080/api/v1/leads?apiKey=demo-a"
//	go run ./examples/bulkclient -n 40 -H "Authorization: Bearer north-erp" http://127.0.0.1:8080/api/v1/search
//	go run ./examples/bulkclient -n 150 http://127.0.0.1:8080/api/v1/seller/products
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

func main() {
	j, err := parseJob(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = j.run(ctx, http.DefaultTransport, os.Stderr, os.Stdout)
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bulkclient:", err)
		os.Exit(1)
	}
}

// parseJob repeats neither the URL nor a header in an error: they may hold a key.
func parseJob(args []string, usage io.Writer) (*job, error) {
	j := &job{header: http.Header{}}
	var fields []string
	flags := flag.NewFlagSet("bulkclient [flags] URL", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.IntVar(&j.calls, "n", 250, "number of calls")
	flags.IntVar(&j.workers, "workers", 16, "calls at a time")
	flags.Float64Var(&j.perSecond, "per-second", 0, "a fixed pace (default: as the server allows)")
	flags.StringVar(&j.method, "method", http.MethodGet, "HTTP method")
	flags.StringVar(&j.body, "body", "", "request body")
	flags.Func("H", "a request `header`, as \"Name: value\"; may be repeated", func(field string) error {
		fields = append(fields, field)
		return nil
	})
	if err := flags.Parse(args); err != nil {
		return nil, err
	}

	for _, field := range fields {
		name, value, found := strings.Cut(field, ":")
		if !found {
			return nil, errors.New(`-H needs the form "Name: value"`)
		}
		j.header.Add(name, strings.TrimSpace(value))
	}
	j.url = flags.Arg(0)
	if u, err := url.Parse(j.url); flags.NArg() != 1 || err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("give one http or https URL, after the flags (-h lists them)")
	}
	if j.calls < 1 || j.workers < 1 {
		return nil, errors.New("-n and -workers must be at least 1")
	}
	return j, nil
}
