package metrics

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// sampleGap is the time that is aimed for between two timed decisions.
	sampleGap = time.Millisecond
	// maxWeight is the most decisions that one timed decision can stand for.
	maxWeight = 256
	// The buckets end at 1 µs, 2 µs, 4 µs and so on, up to just over a second.
	latencyBuckets = 21
)

// latency is the histogram of the time that the store takes to decide.
//
// To time every decision would about double the cost of metrics, so a busy store
// is sampled. At 50 decisions a millisecond, for example, one in about 50 is
// timed, and it is recorded as 50 decisions of that duration. That number is its
// weight. A prometheus.Histogram takes no weights, so the buckets are kept here.
type latency struct {
	desc *prometheus.Desc
	// Times are measured from origin, because time.Since is cheaper than time.Now.
	origin time.Time
	// weight is 1 while every decision is timed.
	weight atomic.Uint64

	// The last bucket holds the decisions that were too slow for all the others.
	buckets [latencyBuckets + 1]atomic.Uint64
	nanos   atomic.Uint64
	// lastStart is when the last timed decision began.
	lastStart atomic.Int64
}

func newLatency() *latency {
	l := &latency{
		desc:   newDesc("store_duration_seconds", "Time that the store took to decide. Sampled under load."),
		origin: time.Now(),
	}
	l.weight.Store(1)
	l.lastStart.Store(-int64(sampleGap))
	return l
}

func (l *latency) now() time.Duration { return time.Since(l.origin) }

// choose says whether to time a decision, and with what weight. It draws at
// random, so that it cannot keep picking one kind of request from regular traffic.
func (l *latency) choose() (weight uint64, chosen bool) {
	weight = l.weight.Load()
	return weight, rand.Uint64N(weight) == 0
}

// record adds a decision that began at start and has just ended.
func (l *latency) record(start time.Duration, weight uint64) {
	nanos := uint64(l.now() - start)
	bucket := bits.Len64((max(nanos, 1) - 1) / 1000)
	l.buckets[min(bucket, latencyBuckets)].Add(weight)
	l.nanos.Add(weight * nanos)
	l.adjustWeight(start, weight)
}

// adjustWeight sets the weight that would have put the last two timed decisions
// sampleGap apart. It at most doubles, so that one close pair changes little.
func (l *latency) adjustWeight(start time.Duration, weight uint64) {
	// Decisions that overlap can end out of order, which would make the gap negative.
	gap := max(int64(start)-l.lastStart.Swap(int64(start)), 1)
	ideal := weight * uint64(sampleGap) / uint64(gap)
	// Every decision reads the weight, so a needless write would slow other processors.
	if next := max(min(ideal, 2*weight, maxWeight), 1); next != weight {
		l.weight.Store(next)
	}
}

func (l *latency) collect(s scrape) {
	buckets := make(map[float64]uint64, latencyBuckets)
	var count uint64
	for i := range latencyBuckets {
		count += l.buckets[i].Load()
		buckets[float64(int(1)<<i)/1e6] = count
	}
	count += l.buckets[latencyBuckets].Load()
	s <- prometheus.MustNewConstHistogram(l.desc, count, float64(l.nanos.Load())/1e9, buckets)
}
