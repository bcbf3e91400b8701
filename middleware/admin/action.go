package admin

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
)

// actionTimeout bounds an action on a store that has no deadline of its own.
const actionTimeout = 10 * time.Second

// An action is a change to a counter.
type action struct {
	name  string
	apply func(ctx context.Context, mw *middleware.Middleware, t *target) error
	// done says what has happened, once it has.
	done string
	// amount is the duration or the units, for the audit line.
	amount slog.Attr
}

// parseAction returns nil if the input only looks a caller up.
func parseAction(in input) (*action, *problem) {
	switch in.Action {
	case "", "look":
		return nil, nil
	case "reset":
		return &action{name: "reset", done: "The counter was reset, and any block lifted.",
			apply: func(ctx context.Context, mw *middleware.Middleware, t *target) error {
				return mw.Reset(ctx, t.layer.Name, t.counter())
			}}, nil
	case "block":
		d, err := time.ParseDuration(strings.ReplaceAll(in.Duration, " ", ""))
		if err != nil || d < time.Second || d > limiter.MaxPeriod {
			return nil, problemf(http.StatusBadRequest, "The duration must be like 90s, 15m or 24h, and from 1s to %dh.", limiter.MaxPeriod/time.Hour)
		}
		return &action{name: "block", amount: slog.Duration("duration", d), done: fmt.Sprintf("The caller was blocked for %v.", seconds(d)),
			apply: func(ctx context.Context, mw *middleware.Middleware, t *target) error {
				return mw.Block(ctx, t.layer.Name, t.counter(), d)
			}}, nil
	case "grant":
		units, err := strconv.Atoi(strings.TrimSpace(in.Units.String()))
		if err != nil || units < 1 || int64(units) > limiter.MaxWindowCount {
			return nil, problemf(http.StatusBadRequest, "The units must be a whole number from 1 to %s.", grouped(int64(limiter.MaxWindowCount)))
		}
		return &action{name: "grant", amount: slog.Int("units", units), done: fmt.Sprintf("The caller was granted %s more, until their window ends.", grouped(units)),
			apply: func(ctx context.Context, mw *middleware.Middleware, t *target) error {
				return mw.Grant(ctx, t.layer.Name, t.counter(), units)
			}}, nil
	}
	return nil, problemf(http.StatusBadRequest, "The action must be look, reset, block or grant.")
}

// An outcome is what became of an action.
type outcome struct {
	Action   string    `json:"action"`
	Operator string    `json:"operator"`
	Time     time.Time `json:"time"`
	Result   result    `json:"result"`
	Message  string    `json:"message"`

	status int
	err    error // the store's
}

type result string

const (
	done        result = "done"
	notDone     result = "not_done"
	unconfirmed result = "unconfirmed" // the store did not answer, but may have heard
)

// perform carries out an action, writes its audit line, and returns the status to answer with.
func (h *handler) perform(ctx context.Context, operator string, t *target, a *action) int {
	// An operator who hangs up must not leave an action half done.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), actionTimeout)
	defer cancel()
	o := h.attempt(ctx, t, a)
	o.Action, o.Operator, o.Time = a.name, printable(operator, 2*maxLabel), time.Now().UTC()
	t.lastAction = &o
	h.links.outcomes.Add(t.link(), &o)
	if o.Result == done {
		t.layer.record.forgetNear(t.caller)
	}
	h.audit(ctx, t.row(), a, &o)
	return o.status
}

func (h *handler) attempt(ctx context.Context, t *target, a *action) outcome {
	refuse := func(status int, why string) outcome {
		return outcome{Result: notDone, status: status, Message: why + " Nothing was changed."}
	}
	before := h.peek(ctx, t)
	switch {
	case before.State == unlimited:
		return refuse(http.StatusConflict, "This caller is unlimited in this layer, so there is no counter to change.")
	case a.name == "grant" && !before.CanGrant:
		return refuse(http.StatusConflict, "A grant lasts until a window ends, so it needs a fixed, anchored or calendar window.")
	case a.name == "reset" && (before.State == noCounter || before.State == zeroLimit):
		return refuse(http.StatusNotFound, "There is no such counter to reset.")
	case a.name == "reset" && before.State == unknown:
		return refuse(http.StatusServiceUnavailable, "The store did not say whether there is such a counter.")
	}
	if err := a.apply(ctx, h.mw, t); err != nil {
		message := "The store did not confirm the " + a.name + ". It may have arrived, but it will not be sent again. " +
			"Once the store answers, look at the standing before you repeat it."
		if a.name == "reset" && h.setup.Load().storeKind() == sharedStore {
			message += " Until then, this replica alone has forgotten the count."
		}
		return outcome{Result: unconfirmed, status: http.StatusServiceUnavailable, Message: message, err: err}
	}
	o := outcome{Result: done, status: http.StatusOK, Message: a.done}
	if a.name == "grant" && t.lookupFailed {
		o.Message += " It does not apply until their limit can be looked up again."
	} else if before.State == noCounter {
		o.Message += " They had no counter before. If you expected one, check what you typed."
	}
	return o
}

func (h *handler) audit(ctx context.Context, row callerRow, a *action, o *outcome) {
	attrs := []slog.Attr{
		slog.String("operator", o.Operator), slog.String("action", o.Action), slog.String("result", string(o.Result)),
		slog.String("layer", row.Layer), slog.String("caller", row.Caller), slog.String("id", row.ID),
	}
	if row.Address != "" && row.Address != row.Caller {
		attrs = append(attrs, slog.String("address", row.Address))
	}
	if row.Route != "" {
		attrs = append(attrs, slog.String("route", row.Route))
	}
	if a.amount.Key != "" {
		attrs = append(attrs, a.amount)
	}
	if o.err != nil {
		attrs = append(attrs, slog.Any("error", o.err))
	}
	// It is a warning because many services drop everything below that.
	h.logger().LogAttrs(ctx, slog.LevelWarn, "ratelayer: an operator acted on a caller", attrs...)
}
