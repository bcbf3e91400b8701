package metrics

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/ratelayer/ratelayer/middleware/internal/striped"
)

// layerCounters holds each layer's counters by its name. The zero value is empty.
type layerCounters struct {
	// The map is replaced and never changed, so that requests read it without a lock.
	byName atomic.Pointer[map[string]*striped.Counters]
	adding sync.Mutex
}

func (l *layerCounters) all() map[string]*striped.Counters {
	if byName := l.byName.Load(); byName != nil {
		return *byName
	}
	return nil
}

// of returns a layer's counters, which it makes for the layer's first request.
func (l *layerCounters) of(name string) *striped.Counters {
	if counts := l.all()[name]; counts != nil {
		return counts
	}
	l.adding.Lock()
	defer l.adding.Unlock()
	byName := map[string]*striped.Counters{name: new(striped.Counters)}
	maps.Copy(byName, l.all()) // If another request has just added the layer, its counters win.
	l.byName.Store(&byName)
	return byName[name]
}
