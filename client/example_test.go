package client_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/ratelayer/ratelayer/client"
)

func Example() {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer server.Close()

	httpClient := &http.Client{Transport: client.New(client.Config{
		OnWait: func(w client.Wait) { fmt.Println("attempt", w.Attempt, "waited after a", w.Status) },
	})}
	resp, err := httpClient.Get(server.URL)
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status)
	// Output:
	// attempt 2 waited after a 429
	// 200 OK
}
