package doctest

// These are the recipes of docs/recipes.md, word for word, so that they can be run.

import (
	"bufio"
	"net"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

func ginLimit(mw *middleware.Middleware) gin.HandlerFunc {
	return func(c *gin.Context) {
		admission := mw.Admit(c.Request)
		w := ginWriter{c.Writer, admission}
		if admitted, ok := c.Value("ratelayer").(*[]ginWriter); ok {
			*admitted = append(*admitted, w) // ginFinish ends it
		} else {
			defer admission.Done()
		}
		if admission.Status != 0 {
			admission.Refuse(c.Writer)
			c.Abort()
			return
		}
		c.Request, c.Writer = admission.Request(), w
		if c.Next(); len(c.Errors) == 0 || w.Status() != http.StatusOK {
			w.answerUnwritten()
		}
	}
}

// ginFinish goes first in the chain. It lets middleware ahead of ginLimit give the
// status, as one that recovers from panics or turns c.Errors into responses does.
func ginFinish(c *gin.Context) {
	var admitted []ginWriter
	c.Set("ratelayer", &admitted)
	defer func() {
		for _, w := range admitted {
			w.admission.Done()
		}
	}()
	c.Next()
	for _, w := range admitted {
		w.answerUnwritten()
	}
}

// A ginWriter answers the admission just before gin sends the status.
type ginWriter struct {
	gin.ResponseWriter
	admission *middleware.Admission
}

func (w ginWriter) answerUnwritten() {
	status := w.Status()
	if status == http.StatusOK {
		status = 0 // gin says 200 even if the handler gave up
	}
	w.admission.Answer(status, w.Header())
}

func (w ginWriter) WriteHeaderNow() {
	w.admission.Answer(w.Status(), w.Header())
	w.ResponseWriter.WriteHeaderNow()
}

func (w ginWriter) Write(b []byte) (int, error)       { w.WriteHeaderNow(); return w.ResponseWriter.Write(b) }
func (w ginWriter) WriteString(s string) (int, error) { return w.Write([]byte(s)) }
func (w ginWriter) Flush()                            { w.WriteHeaderNow(); w.ResponseWriter.Flush() }
func (w ginWriter) Unwrap() http.ResponseWriter       { return w.ResponseWriter }

func (w ginWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(w.admission.Wrap(w.ResponseWriter)).Hijack()
}

func echoLimit(mw *middleware.Middleware) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			handle := next
			for _, name := range c.ParamNames() {
				// echo serves /reports/7/x as /reports/:id, which no pattern in Routes foresees.
				if name != "*" && strings.Contains(c.Param(name), "/") {
					handle = echo.NotFoundHandler
				}
			}
			admission, response := mw.Admit(c.Request()), c.Response()
			defer admission.Done()
			if admission.Status != 0 {
				admission.Refuse(response)
				return nil
			}
			c.SetRequest(admission.Request())
			response.Writer = admission.Wrap(response.Writer)
			if err := handle(c); err != nil {
				c.Error(err) // now, so that CountIf sees the error's status
			}
			admission.Answer(0, response.Header()) // in case the handler wrote nothing
			return nil
		}
	}
}

func shedLoad(isBackground func(*http.Request) bool) (*middleware.Middleware, error) {
	return middleware.New(middleware.Config{Layers: []middleware.Layer{{
		Name: "capacity", Limit: limiter.InFlight(100), Key: middleware.Everyone,
		LimitFor: func(r *http.Request) (limiter.Limit, bool) { return limiter.InFlight(80), isBackground(r) },
		Refuse: func(w http.ResponseWriter, _ *http.Request, _ *middleware.Decision) {
			headers.Remove(w.Header()) // it is not the caller's quota; Retry-After stays
			http.Error(w, "The service is busy. Try again shortly.", http.StatusServiceUnavailable)
		},
	}}})
}
