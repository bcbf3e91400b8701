package admin_test

import (
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/admin"
)

func ExampleNew() {
	mw, err := middleware.New(middleware.Config{Layers: []middleware.Layer{
		{Name: "ip", Limit: limiter.TokenBucket(1, time.Hour)},
	}})
	if err != nil {
		log.Fatal(err)
	}
	const password = "read this from your secrets"
	page, err := admin.New(mw, admin.Config{
		Challenge: `Basic realm="limits"`,
		Authorize: func(r *http.Request) (string, bool) {
			name, given, _ := r.BasicAuth()
			return name, subtle.ConstantTimeCompare([]byte(given), []byte(password)) == 1
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	for range 3 {
		mw.Admit(httptest.NewRequest(http.MethodGet, "/", nil)).Done()
	}

	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/?format=json", nil)
	r.SetBasicAuth("on-call", password)
	page.ServeHTTP(w, r)
	var overview struct {
		MostRefused []struct {
			Caller string
			Count  int
		} `json:"most_refused"`
	}
	if err := json.NewDecoder(w.Body).Decode(&overview); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", overview.MostRefused)
	// Output: [{Caller:192.0.2.1 Count:2}]
}
