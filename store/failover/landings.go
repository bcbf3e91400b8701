package failover

import (
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

const landingPlaces = 1 << 10

// landings remembers where the units of an anchored window went, when another process had
// opened the remote store's window after this one opened its own. A refund must name the
// window that has them. Each counter has one place, which the newest takes; a refund
// that finds none gives nothing back.
type landings struct {
	places *[landingPlaces]landing // nil until the first
}

type landing struct {
	id            uint64
	named, actual int64
}

// note follows the answer to a sum.
func (m *landings) note(e *entry, it *remote.Item) {
	if e.check.Limit.Algorithm() != limiter.AlgorithmAnchoredWindow || it.Result.Locked {
		return
	}
	if actual := it.Result.Receipt.At + it.Result.ResetAfter.Microseconds(); actual > e.receipt.Expires {
		if m.places == nil {
			m.places = new([landingPlaces]landing)
		}
		m.places[e.account.id%landingPlaces] = landing{e.account.id, e.receipt.Expires, actual}
	}
}

// redirect has a refund name the window in which its units landed.
func (m *landings) redirect(e *entry) {
	if m.places != nil && e.check.Mode == limiter.Backdated && e.givesBack() {
		if l := &m.places[e.account.id%landingPlaces]; l.id == e.account.id && l.named == e.receipt.Expires {
			e.receipt.Expires = l.actual
		}
	}
}
