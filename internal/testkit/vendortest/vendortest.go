// Package vendortest has mocks of public APIs, written from their documentation,
// and a bulk job for each of their limits.
package vendortest

import (
	"fmt"
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/ratelayer/ratelayer/client"
	"github.com/ratelayer/ratelayer/internal/testkit/bulktest"
)

// A Case is a job of five windows' worth of requests.
type Case struct {
	Name string
	bulktest.Job
	// Refusals is how many the job may draw. It is 0 where the fields say enough.
	Refusals int
}

// Cases returns the jobs.
func Cases() []Case {
	primaryOnly := func() http.Handler { return gitHub(math.MaxInt) }
	searches, issues := get("/search/issues?page=%d"), get("/repos/acme/shop/issues/%d")
	mixed := func(i int) *http.Request {
		if i%4 == 0 {
			return searches(i)
		}
		return issues(i)
	}
	smallOpenAI := func() http.Handler { return openAI(500, 30_000) }
	return []Case{
		patient(newCase("GitHub, 5,000 an hour", primaryOnly, 5*5000, issues)),
		newCase("GitHub, searches among other calls", primaryOnly, 5*30*4, mixed),
		refused(4, newCase("GitHub, secondary limit", func() http.Handler { return gitHub(900) }, 5*900, issues)),
		newCase("OpenAI, requests", func() http.Handler { return openAI(60, 150_000) }, 5*60, prompts(10, 6, false)),
		newCase("OpenAI, tokens with costs", smallOpenAI, 5*30, prompts(800, 200, true)),
		newCase("OpenAI, tokens without costs", smallOpenAI, 5*30, prompts(800, 200, false)),
		newCase("Anthropic, requests", anthropic, 5*50, prompts(100, 50, false)),
		newCase("Anthropic, input tokens with costs", anthropic, 5*20, prompts(1000, 100, true)),
		newCase("Anthropic, output tokens with costs", anthropic, 5*20, prompts(100, 400, true)),
		newCase("Anthropic, tokens without costs", anthropic, 5*20, prompts(1000, 100, false)),
		newCase("Discord, one channel", discord, 5*5, messages(1)),
		newCase("Discord, four channels", discord, 5*5*4, messages(4)),
		// The job is as long as five of a channel's windows. In five of the global
		// limit's, the last requests' round trips alone would add a tenth.
		newCase("Discord, global limit", discord, 5*5*50, messages(125)),
		newCase("Shopify, standard", func() http.Handler { return shopify(40, 2) }, 5*40, get("/admin/api/2025-01/orders/%d.json")),
		newCase("Shopify Plus", func() http.Handler { return shopify(400, 20) }, 5*400, get("/admin/api/2025-01/orders/%d.json")),
		newCase("HubSpot", hubSpot, 5*100, get("/crm/v3/objects/contacts/%d")),
	}
}

func newCase(name string, server func() http.Handler, requests int, request func(int) *http.Request) Case {
	return Case{Name: name, Job: bulktest.Job{Server: func(*testing.T) http.Handler { return server() }, Request: request, Requests: requests}}
}

func refused(most int, c Case) Case {
	c.Refusals = most
	return c
}

// patient raises MaxWait, as a job has to that sits out an hourly quota.
func patient(c Case) Case {
	c.Client = func(network http.RoundTripper) http.RoundTripper {
		return client.New(client.Config{Base: network, MaxWait: 2 * time.Hour})
	}
	return c
}

func get(format string) func(int) *http.Request {
	return func(i int) *http.Request { return bulktest.Request(http.MethodGet, fmt.Sprintf(format, i)) }
}

// prompts returns requests of a half to one and a half times the given sizes.
func prompts(input, output int, withCost bool) func(int) *http.Request {
	return func(i int) *http.Request {
		percent := 50 + i*37%101
		cost := client.Cost{InputTokens: input * percent / 100, OutputTokens: output * percent / 100}
		r := bulktest.Request(http.MethodPost, fmt.Sprintf("/v1/messages?input=%d&output=%d", cost.InputTokens, cost.OutputTokens))
		if withCost {
			return r.WithContext(client.WithCost(r.Context(), cost))
		}
		return r
	}
}

func messages(channels int) func(int) *http.Request {
	return func(i int) *http.Request {
		return bulktest.Request(http.MethodPost, fmt.Sprintf("/api/v10/channels/%d/messages", 1000+i%channels))
	}
}
