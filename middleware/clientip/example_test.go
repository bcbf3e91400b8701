package clientip_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"

	"github.com/ratelayer/ratelayer/middleware/clientip"
)

func Example() {
	resolver, err := clientip.New(clientip.Config{TrustedProxies: []string{"10.0.0.0/8"}})
	if err != nil {
		log.Fatal(err)
	}

	// The caller claimed 198.51.100.1, and the proxy appended the true address.
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = "10.0.0.5:41000"
	r.Header.Set("X-Forwarded-For", "198.51.100.1, 203.0.113.9")
	fmt.Println(resolver.Addr(r))

	// From anyone else, the header means nothing.
	r.RemoteAddr = "192.0.2.7:41000"
	fmt.Println(resolver.Addr(r))
	// Output:
	// 203.0.113.9
	// 192.0.2.7
}

func ExampleResolver_StandsIn() {
	resolver, err := clientip.New(clientip.Config{})
	if err != nil {
		log.Fatal(err)
	}

	// A machine on your own network calls for itself.
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = "10.0.0.5:41000"
	fmt.Println(resolver.Addr(r), resolver.StandsIn(r))

	// Now it forwards for somebody else, and it is not a trusted proxy.
	r.Header.Set("X-Forwarded-For", "203.0.113.9")
	fmt.Println(resolver.Addr(r), resolver.StandsIn(r))
	// Output:
	// 10.0.0.5 false
	// 10.0.0.5 true
}

func ExampleResolver_Group() {
	resolver, err := clientip.New(clientip.Config{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(resolver.Group(netip.MustParseAddr("2001:db8:0:7::1234")))
	// Output: 2001:db8:0:7::
}
