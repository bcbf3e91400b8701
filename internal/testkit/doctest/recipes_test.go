package doctest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func TestTheRecipesUnderTestAreThoseOfTheDocs(t *testing.T) {
	page, err := os.ReadFile("../../../docs/recipes.md")
	require.NoError(t, err)
	copied, err := os.ReadFile("recipes_copy_test.go")
	require.NoError(t, err)
	for _, declaration := range strings.Split(string(copied), "\nfunc ")[1:] {
		assert.Contains(t, string(page), strings.TrimSpace(declaration))
	}
}

var errWrongPassword = errors.New("wrong password")

// An app does what its path says. It returns errWrongPassword for the framework to answer.
type app func(w http.ResponseWriter, r *http.Request, action string) error

func ginApp(mw *middleware.Middleware, do app) http.Handler {
	gin.SetMode(gin.ReleaseMode)
	engine := gin.New()
	engine.Use(ginFinish, func(c *gin.Context) {
		if c.Next(); len(c.Errors) > 0 {
			c.String(http.StatusUnauthorized, "no")
		}
	}, ginLimit(mw))
	engine.GET("/:action", func(c *gin.Context) {
		if err := do(c.Writer, c.Request, c.Param("action")); err != nil {
			_ = c.Error(err)
		}
	})
	return engine
}

func echoApp(mw *middleware.Middleware, do app) http.Handler {
	e := echo.New()
	e.Use(echoLimit(mw))
	e.GET("/:action", func(c echo.Context) error {
		if do(c.Response(), c.Request(), c.Param("action")) != nil {
			return echo.ErrUnauthorized
		}
		return nil
	})
	return e
}

func TestFrameworkRecipes(t *testing.T) {
	for name, build := range map[string]func(*middleware.Middleware, app) http.Handler{"gin": ginApp, "echo": echoApp} {
		t.Run(name, func(t *testing.T) {
			mw, err := middleware.New(middleware.Config{Layers: []middleware.Layer{
				{Name: "failures", Limit: limiter.SlidingLog(4, time.Hour), Key: middleware.Everyone, Except: []string{"/rows"},
					CountIf: func(status int) bool { return status == http.StatusUnauthorized }},
				{Name: "rows", Limit: limiter.SlidingLog(100, time.Hour), Routes: []string{"/rows"}, Settles: true},
				{Name: "sockets", Limit: limiter.InFlight(1), Key: middleware.Everyone, Routes: []string{"/socket"}},
			}})
			require.NoError(t, err)
			var hangUp func()
			sockets := make(chan net.Conn, 1)
			handler := build(mw, func(w http.ResponseWriter, r *http.Request, action string) error {
				switch action {
				case "rows":
					if err := middleware.Settle(r.Context(), "rows", 30); err != nil {
						return err
					}
					fallthrough
				case "text":
					fmt.Fprint(w, "ok")
				case "status":
					w.WriteHeader(http.StatusUnauthorized)
				case "error":
					return errWrongPassword
				case "hang-up":
					hangUp()
				case "socket":
					conn, _, err := http.NewResponseController(w).Hijack()
					if err != nil {
						return err
					}
					fmt.Fprint(conn, "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
					sockets <- conn
				}
				return nil
			})
			server := httptest.NewServer(handler)
			defer server.Close()
			get := func(path string) string {
				resp, err := server.Client().Get(server.URL + path)
				require.NoError(t, err)
				require.NoError(t, resp.Body.Close())
				return fmt.Sprint(resp.StatusCode, " ", resp.Header.Get("X-RateLimit-Remaining"))
			}

			for _, step := range [][2]string{
				{"/text", "200 4"}, {"/silent", "200 4"}, {"/rows", "200 70"}, {"/status/x", "404 4"},
				{"/status", "401 3"}, {"/error", "401 2"}, {"/socket", "204 "}, {"/socket", "429 0"},
			} {
				assert.Equal(t, step[1], get(step[0]), step[0])
			}
			require.NoError(t, (<-sockets).Close())

			for range 2 {
				ctx, cancel := context.WithCancel(t.Context())
				hangUp = cancel
				handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/hang-up", nil))
				cancel()
			}
			assert.Equal(t, "429 0", get("/text"))
			free, err := mw.Peek(t.Context(), "sockets", middleware.Caller{Key: "everyone"})
			require.NoError(t, err)
			assert.Equal(t, 1, free.Remaining)
		})
	}
}

func TestSheddingRecipe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mw, err := shedLoad(func(r *http.Request) bool { return r.URL.Path == "/background" })
		require.NoError(t, err)
		handler := mw.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) }))
		var wg sync.WaitGroup
		shed := func(n int, path string) (count int) {
			for range n {
				w := httptest.NewRecorder()
				wg.Go(func() { handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil)) })
				if synctest.Wait(); w.Code == http.StatusServiceUnavailable && w.Header().Get("Retry-After") == "1" {
					count++
				}
			}
			return count
		}
		assert.Equal(t, [3]int{0, 20, 10}, [3]int{shed(50, "/"), shed(50, "/background"), shed(30, "/")})
		wg.Wait()
		time.Sleep(time.Second)
	})
}
