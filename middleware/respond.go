package middleware

import (
	"net/http"

	"github.com/ratelayer/ratelayer/headers"
)

// prepareRefusal sets the headers of a refusal, and returns the writer to answer on.
func (x *exchange) prepareRefusal(w http.ResponseWriter, r *http.Request) (http.ResponseWriter, *Decision) {
	h := w.Header()
	if len(h) > 0 {
		if headerIsBusy(r) {
			h = http.Header{}
			w = unsent{w, h}
		}
		dropInherited(w)
	}
	if x.plan.atRoute {
		x.plan.refundOuter(r.Context(), h)
	}
	return w, x.describeRefusal(h)
}

func (x *exchange) describeRefusal(h http.Header) *Decision {
	d := x.record(x.writeHeaders(h))
	if d.Status != http.StatusTooManyRequests {
		headers.Remove(h) // no quota would help
		delete(h, "Retry-After")
		h.Set("Cache-Control", "no-store")
	}
	return d
}

// refuser returns the function that answers a refusal.
func (x *exchange) refuser(d *Decision) RefuseFunc {
	if d.tightest != nil {
		return d.tightest.Refuse
	}
	return x.plan.Refuse
}

// unsent is the writer for a caller who has hung up, with headers that go nowhere.
type unsent struct {
	http.ResponseWriter
	header http.Header
}

func (w unsent) Header() http.Header { return w.header }
