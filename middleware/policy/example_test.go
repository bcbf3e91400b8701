package policy_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/ratelayer/ratelayer/middleware/policy"
)

func ExampleWatch() {
	watcher, err := policy.Watch(context.Background(), "policy.yaml", policy.Options{})
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", watcher.Middleware().Handler(http.DefaultServeMux)))
}

func ExampleParse() {
	_, err := policy.Parse("policy.yaml", []byte(`layers:
  - name: search
    limit: 30
    per_ip: true
`), policy.Options{})
	fmt.Println(err)
	// Output:
	// policy.yaml:3: layers[0].limit: "30": the period is missing, as in "120/min"
	// policy.yaml:4: layers[0].per_ip: there is no key to split; a layer without one counts by address already
}

func ExamplePolicy_Markdown() {
	p, err := policy.Parse("policy.yaml", []byte(`layers:
  - name: search
    description: Cache the results.
    limit: 30/min
    key: bearer
    routes: [GET /search]
`), policy.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(p.Markdown())
	// Output:
	// | Layer | Limit | Counted per | Applies to | Notes |
	// |---|---|---|---|---|
	// | search | 30 per minute (sliding window) | bearer token | `GET /search` | Cache the results. |
}
