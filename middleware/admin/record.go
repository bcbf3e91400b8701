package admin

import (
	"hash/maphash"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware/internal/striped"
	"github.com/ratelayer/ratelayer/middleware/internal/tap"
)

// horizon is how far back the page looks.
const horizon = time.Hour

// A record is what this replica has seen of one layer. Each layer has its own, so a flood
// on one erases nothing of another's. Most decisions only add to a counter; the few that
// change a list take the lock.
type record struct {
	layer  string
	namer  *namer
	seed   maphash.Seed
	second atomic.Pointer[second]
	counts *striped.Counters

	sampler  sampler
	nearGate nearGate

	mu      sync.Mutex
	history history
	refused tallies
	latest  latest
	nearest nearest
}

func newRecord(layer string, n *namer) *record {
	rec := &record{layer: layer, namer: n, seed: maphash.MakeSeed(), counts: new(striped.Counters), refused: newTallies()}
	rec.second.Store(new(second))
	return rec
}

// A second is the present second, as far as a record knows.
type second struct {
	unix int64
	// began is when it began by the store's clock, in Unix microseconds. Each result has the
	// store's time, so it shows that the second is over without the cost of reading a clock.
	began int64
}

// timeOf returns the time of a result from this second, by this process's clock.
func (s *second) timeOf(res *limiter.Result) time.Time {
	return time.UnixMicro(s.unix*1e6 + min(max(res.Receipt.At-s.began, 0), 1e6-1))
}

// A sighting is a caller's counter, as a decision left it.
type sighting struct {
	caller *caller
	at     time.Time
	limit  limiter.Limit
	// limitUnknown reports that limit is the layer's, which stood in for the caller's.
	limitUnknown bool
	// limitIsOwn reports that limit was the caller's own. Comparing it with the layer's later
	// would not tell, since a reload can change the layer's.
	limitIsOwn bool
}

// observe is the layer's [tap.Recorder].
func (l *layer) observe(r *http.Request, c *limiter.Check, res *limiter.Result, details tap.Details, i int) {
	rec := l.record
	now := rec.second.Load()
	if at := res.Receipt.At; at == 0 || uint64(at-now.began) >= 1e6 {
		now = rec.advance(at)
	}
	counts := &rec.counts[striped.Of(c)]
	if res.Allowed {
		counts[allowed].Add(1)
		if level := levelOf(res); level > int(rec.nearGate.floor.Load()) {
			if hash := rec.hash(c); rec.nearGate.isNews(hash, level, now.unix) && !rec.moveNear(hash, &c.Limit, res, now) {
				l.noteNear(r, hash, res, details, i)
			}
		}
		return
	}
	if l.Shadow {
		counts[wouldRefuse].Add(1)
	} else {
		counts[refused].Add(1)
	}
	hash := rec.hash(c)
	if weight := rec.sampler.weight(hash, now.unix); weight > 0 {
		l.noteRefusal(r, hash, weight, c.Cost, res, details, i)
	}
}

// hash tells the layer's counters apart. Each field has its own factor, so that a key and a
// scope of the same text give different hashes.
func (rec *record) hash(c *limiter.Check) (hash uint64) {
	if c.Key != "" {
		hash = maphash.String(rec.seed, c.Key)
	}
	if c.Scope != "" {
		hash += 3 * maphash.String(rec.seed, c.Scope)
	}
	if c.IP.IsValid() {
		address := c.IP.As16()
		hash += 5 * maphash.Bytes(rec.seed, address[:])
	}
	return hash
}

// advance moves the record on to the present second. storeTime is 0 if the store gave none.
func (rec *record) advance(storeTime int64) *second {
	if current := rec.second.Load(); current.unix == time.Now().Unix() {
		return current
	}
	rec.mu.Lock()
	defer rec.mu.Unlock()
	now := time.Now()
	if rec.second.Load().unix != now.Unix() {
		rec.catchUp(now)
		rec.sampler.renew()
		rec.second.Store(&second{unix: now.Unix(), began: storeTime - int64(now.Nanosecond()/1000)})
	}
	return rec.second.Load()
}

// catchUp files the counts under their minute, and drops what has expired. It needs the lock.
func (rec *record) catchUp(now time.Time) {
	rec.history.collect(rec.counts, rec.second.Load().unix/60)
	if rec.sampler.isSpent() {
		sampledAt := time.Unix(rec.second.Load().unix, 0)
		rec.refused.inexactAt, rec.latest.lostAt = sampledAt, sampledAt
	}
	rec.latest.expire(now)
	rec.nearest.expire(now)
	rec.nearGate.setFloor(rec.nearest.floor())
}

// sight returns a sighting of the caller whose counter has this hash. The application's
// Label is called only for one who has no row yet, and never under the lock.
func (l *layer) sight(r *http.Request, hash uint64, d *tap.Detail) sighting {
	s := sighting{caller: l.record.callerOf(hash), at: time.Now(), limit: d.Caller.Limit}
	s.limitUnknown, s.limitIsOwn = d.LimitUnknown, s.limit != l.Limit
	if s.caller == nil {
		s.caller = l.record.namer.seen(l, d.Caller, r)
	}
	return s
}

func (rec *record) callerOf(hash uint64) *caller {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	if i := rec.nearest.index(hash); i >= 0 {
		return rec.nearest[i].caller
	}
	if t := rec.refused.find(hash); t != nil {
		return t.last.caller
	}
	return nil
}

// moveNear brings a caller's row among the nearest up to date. It reports false if they have
// none under this limit. A caller's requests mostly come here once they are near, so this reads
// no clock and takes the lock once.
func (rec *record) moveNear(hash uint64, limit *limiter.Limit, res *limiter.Result, now *second) bool {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	i := rec.nearest.index(hash)
	if i < 0 || rec.nearest[i].limit != *limit {
		return false
	}
	rec.nearest[i].move(res, now.timeOf(res))
	rec.nearGate.setFloor(rec.nearest.floor())
	return true
}

func (l *layer) noteNear(r *http.Request, hash uint64, res *limiter.Result, details tap.Details, i int) {
	rec, d := l.record, details.Detail(i)
	row := near{sighting: l.sight(r, hash, &d), hash: hash}
	row.move(res, row.at)
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.nearest.put(row)
	rec.nearGate.setFloor(rec.nearest.floor())
}

func (l *layer) noteRefusal(r *http.Request, hash uint64, weight, cost int, res *limiter.Result, details tap.Details, i int) {
	rec, d := l.record, details.Detail(i)
	next := refusal{sighting: l.sight(r, hash, &d), cost: cost, wait: res.RetryAfter, cause: cause{
		reason: d.Reason, shadow: l.Shadow, locked: res.Locked, degraded: res.Degraded,
	}}
	rec.mu.Lock()
	defer rec.mu.Unlock()
	t := rec.refused.find(hash)
	if t == nil {
		// One sample is too little to go by: in a flood of new keys, each was refused once.
		t, weight = rec.refused.start(hash, next.at), 1
	}
	rec.refused.add(t, weight, next.at)
	next.count = weight
	t.last = rec.latest.add(t.last, next)
}

// forgetNear drops a caller's row from those nearest their limit, after an action has made it wrong.
func (rec *record) forgetNear(c *caller) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.nearest.remove(c)
	rec.nearGate.setFloor(rec.nearest.floor())
}

// A snapshot is a copy of a record, for use without the lock.
type snapshot struct {
	minutes  []minute
	refused  []refusedCaller
	refusals []refusal
	nearest  []near
	// estimated reports that the counts in refused and refusals may be off.
	estimated bool
	// incomplete reports that some of the hour's refusals have no row.
	incomplete bool
}

func (rec *record) snapshot(now time.Time) snapshot {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.catchUp(now)
	all := rec.refused.all()
	s := snapshot{
		minutes:    rec.history.lastHour(now),
		refusals:   rec.latest.since(now.Add(-horizon), all),
		nearest:    append([]near(nil), rec.nearest...),
		estimated:  now.Sub(rec.refused.inexactAt) < horizon,
		incomplete: now.Sub(rec.latest.lostAt) < horizon,
	}
	for _, t := range all {
		if count := t.total(now); count > 0 {
			s.refused = append(s.refused, refusedCaller{*t.last, count})
		}
	}
	return s
}

// lastSighting returns the sighting that says most about a caller's own limit. Its
// caller is nil if there is none.
func (s *snapshot) lastSighting(id string) (last sighting) {
	consider := func(other sighting) {
		if other.caller.id == id && (last.caller == nil || other.supersedes(last)) {
			last = other
		}
	}
	for _, r := range s.refusals {
		consider(r.sighting)
	}
	for _, n := range s.nearest {
		consider(n.sighting)
	}
	return last
}

// supersedes reports whether s says more about the caller's own limit than other does.
func (s *sighting) supersedes(other sighting) bool {
	if s.limitUnknown != other.limitUnknown {
		return other.limitUnknown
	}
	return s.at.After(other.at)
}
