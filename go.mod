// These are the lowest versions that work, since each raises an adopter's own.
// CI also tests the newest, which are in .ci/newest.mod.

module github.com/ratelayer/ratelayer

go 1.26.0

require (
	github.com/alicebob/miniredis/v2 v2.30.0
	github.com/go-chi/chi/v5 v5.0.12
	github.com/gorilla/mux v1.8.0
	github.com/hashicorp/golang-lru/v2 v2.0.1
	github.com/prometheus/client_golang v1.19.1
	github.com/redis/go-redis/v9 v9.19.0 // The first whose commands can refuse a retry.
	github.com/stretchr/testify v1.10.0
	go.yaml.in/yaml/v4 v4.0.0
	golang.org/x/time v0.2.0
	pgregory.net/rapid v1.1.0
)

require (
	github.com/alicebob/gopher-json v0.0.0-20200520072559-a9ecdc9d1d3a // indirect
	github.com/beorn7/perks v1.0.1 // indirect
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/davecgh/go-spew v1.1.1 // indirect
	github.com/kr/text v0.2.0 // indirect
	github.com/pmezard/go-difflib v1.0.0 // indirect
	github.com/prometheus/client_model v0.5.0 // indirect
	github.com/prometheus/common v0.48.0 // indirect
	github.com/prometheus/procfs v0.12.0 // indirect
	github.com/yuin/gopher-lua v0.0.0-20220504180219-658193537a64 // indirect
	go.uber.org/atomic v1.11.0 // indirect
	golang.org/x/sys v0.30.0 // indirect
	google.golang.org/protobuf v1.33.0 // indirect
	gopkg.in/yaml.v3 v3.0.1 // indirect
)
