package doctest

// A snippet can use these packages, and standard's, without importing them.
import (
	_ "github.com/gin-gonic/gin"
	_ "github.com/go-chi/chi/v5"
	_ "github.com/go-chi/httprate"
	_ "github.com/gorilla/mux"
	_ "github.com/labstack/echo/v4"
	_ "github.com/prometheus/client_golang/prometheus"
	_ "github.com/prometheus/client_golang/prometheus/promhttp"
	_ "github.com/redis/go-redis/v9"
	_ "github.com/rs/cors"
	_ "go.opentelemetry.io/otel"
	_ "go.opentelemetry.io/otel/attribute"
	_ "go.opentelemetry.io/otel/metric"
	_ "go.opentelemetry.io/otel/trace"

	_ "github.com/ratelayer/ratelayer/client"
	_ "github.com/ratelayer/ratelayer/headers"
	_ "github.com/ratelayer/ratelayer/limiter"
	_ "github.com/ratelayer/ratelayer/middleware"
	_ "github.com/ratelayer/ratelayer/middleware/admin"
	_ "github.com/ratelayer/ratelayer/middleware/clientip"
	_ "github.com/ratelayer/ratelayer/middleware/limitcache"
	_ "github.com/ratelayer/ratelayer/middleware/metrics"
	_ "github.com/ratelayer/ratelayer/middleware/policy"
	_ "github.com/ratelayer/ratelayer/store/failover"
	_ "github.com/ratelayer/ratelayer/store/memstore"
	_ "github.com/ratelayer/ratelayer/store/redisstore"
	_ "github.com/ratelayer/ratelayer/store/storetest"
	_ "golang.org/x/time/rate"
)

var standard = []string{
	"bufio", "context", "crypto/subtle", "crypto/tls", "crypto/x509", "encoding/json", "errors", "flag", "fmt", "io", "log", "log/slog", "math",
	"net", "net/http", "net/http/httptest",
	"net/http/httputil", "net/netip", "net/url", "path",
	"os", "os/signal", "slices", "strconv", "strings", "sync", "syscall", "testing", "testing/synctest", "time",
}

// These packages share a name with one above, so a snippet must import them itself.
var namesakes = []string{"github.com/go-chi/chi/v5/middleware"}
