package middleware

import "net/http"

// A FinalCharge is what one layer charged for a request in the end, after
// [Settle], [Charge], [Layer.CountIf] and any refund. It holds no key.
type FinalCharge struct {
	// Units is the charge. It is above 0.
	Units int
	// LayerResult is the layer's standing when the store was last asked. Its Used
	// includes the estimates of the caller's requests that were running, and Units
	// unless it is Degraded.
	LayerResult
}

// meter tells Config.Meter of the request's charges, once none can change.
func (x *exchange) meter(r *http.Request) {
	for i := range x.layers {
		if units := x.tab.Charged(i); units > 0 && (i == 0 || x.layers[i-1].layer != x.layers[i].layer) { // once, if on several routes
			charge := FinalCharge{Units: units}
			x.describeLayer(i, &charge.LayerResult)
			x.plan.Meter(r, charge)
		}
	}
}
