package middleware

import (
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/internal/route"
)

// An exchange is the working memory of one request. It is pooled, which is how
// a request gets by without allocating.
type exchange struct {
	plan   *plan
	tab    *limiter.Tab
	fields *headers.Writer
	// layers line up with the tab's checks: there is one for each layer that applies.
	layers []applied
	// filledFor says whose check each place in the tab still holds, from earlier requests too.
	filledFor []*layer

	addr    netip.Addr // the client's if hasAddr, and otherwise an earlier client's
	hasAddr bool
	// hasSlots reports that a check is under an in-flight limit.
	hasSlots bool
	// needsOutcome reports that a charge depends on what the handler does.
	needsOutcome bool
	// headersWait reports that the headers are written only when the handler answers.
	headersWait bool
	// hasUnknown reports that a layer does not know the caller's limit.
	hasUnknown bool
	// hasTwins reports that a layer has several checks, one for each of its routes.
	hasTwins bool
	// missed is the indexes of the layers in which the store has missed a Charge.
	missed []int

	selected, spared route.Set
	decision         Decision
	// flawed is what a recorder gets in place of the check of a layer with a flaw.
	flawed limiter.Check
}

// An applied is a layer that applies to the request. At more than four words it
// would be copied through memory, which every request would pay for.
type applied struct {
	*layer
	// flaw is set if the layer cannot tell whom to count, and so refuses.
	flaw *reason
	// retry is set if the caller's limit is unknown, to the time until the next try.
	retry time.Duration
	// added is the units of Charge.
	added int
}

func newExchange(p *plan) *exchange {
	x := &exchange{plan: p, tab: p.group.NewTab(), fields: p.Headers.NewWriter(), selected: slices.Clone(p.unrouted), spared: slices.Clone(p.unrouted)}
	x.tab.OnError = p.logFailure
	return x
}

func (x *exchange) release() {
	x.tab.Clear()
	x.layers, x.missed = x.layers[:0], x.missed[:0]
	x.hasAddr = false
	x.hasSlots, x.needsOutcome, x.headersWait, x.hasUnknown, x.hasTwins = false, false, false, false, false
	x.plan.exchanges.Put(x)
}

// serve calls next if r passes the plan's layers. refundable says that a layer
// further in may have to give back what these have charged.
func (p *plan) serve(w http.ResponseWriter, r *http.Request, next http.Handler, refundable bool) {
	x := p.exchanges.Get().(*exchange)
	x.collect(r)
	if x.hasSlots || x.needsOutcome || p.reachable || refundable {
		x.serveHeld(w, r, next, refundable)
		return
	}
	passes := x.decide(w, r)
	if p.Meter != nil {
		x.meter(r)
	}
	x.release()
	if passes {
		next.ServeHTTP(w, r)
	}
}

// decide asks the engine, and answers the request unless it passes.
func (x *exchange) decide(w http.ResponseWriter, r *http.Request) (passes bool) {
	if len(x.layers) == 0 {
		return true
	}
	p := x.plan
	passes, _ = x.tab.Decide(r.Context()) // the tab keeps the error
	if x.isTapped() {
		x.tellRecorders(r)
	}
	if !passes {
		w, d := x.prepareRefusal(w, r)
		if p.Observe != nil {
			p.Observe(r, d)
		}
		x.refuser(d)(w, r, d)
		return false
	}
	// Outer middleware may have sent a 1xx.
	if h := w.Header(); p.Headers.Dialect != headers.None && !x.headersWait && (len(h) == 0 || !headerIsBusy(r)) {
		if verdict := x.fields.Write(h, x.shownChecks(), x.tab.Results); p.Observe != nil {
			p.Observe(r, x.record(verdict))
		}
	} else if p.Observe != nil {
		p.Observe(r, x.record(x.verdict()))
	}
	return true
}

func (x *exchange) verdict() headers.Verdict {
	return headers.Judge(x.shownChecks(), x.tab.Results)
}

// writeHeaders is spelled out in decide, where the extra call is measurable.
func (x *exchange) writeHeaders(h http.Header) headers.Verdict {
	return x.fields.Write(h, x.shownChecks(), x.tab.Results)
}

// shownChecks returns the checks as the headers name them, and readies the results
// to be shown.
func (x *exchange) shownChecks() []limiter.Check {
	if x.hasUnknown || x.hasTwins {
		return x.showOnce(x.showUnknown())
	}
	return x.tab.Checks
}
