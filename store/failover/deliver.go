package failover

import (
	"context"
	"slices"
	"time"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

const (
	// reportEvery is how long an entry that nobody waits for is held, to be summed.
	reportEvery = 10 * time.Millisecond
	// parcelSize is the most entries under one mark.
	parcelSize = 64
	// maxSending keeps a backlog from holding up the requests behind it.
	maxSending = 1024
)

// A parcel is entries that have been sent together. They stay together under its mark,
// so that the store runs them once however often they are sent.
type parcel struct {
	mark    string
	entries []*entry
	since   time.Duration
}

// A shipment is entries that have been taken out for sending.
type shipment struct {
	store *Store
	// These line up, and an item's Index is its place in them. The items of the entries
	// that have no parcel yet are in fresh, and those of each parcel in repeats.
	entries  []*entry
	accounts []*account
	fresh    []remote.Item
	repeats  [][]remote.Item
}

// ready reports whether the entry can be sent now.
func (e *entry) ready() bool {
	if e.sending || e.server.failing() {
		return false
	}
	for _, earlier := range e.account.entries {
		if earlier == e || !e.follows() {
			break
		}
		if earlier.isSum {
			return false
		}
	}
	return true
}

// take freezes an entry, and adds it with any that share its parcel.
func (sh *shipment) take(e *entry, elapsed time.Duration) {
	if e.parcel == nil {
		sh.store.forgive(e, sh.store.mirror.timeAt(elapsed))
		sh.store.outbox.landings.redirect(e)
		sh.fresh = append(sh.fresh, sh.add(e))
		return
	}
	var items []remote.Item
	for _, sibling := range e.parcel.entries {
		if sibling.element != nil {
			items = append(items, sh.add(sibling))
		}
	}
	sh.repeats = append(sh.repeats, items)
}

func (sh *shipment) add(e *entry) remote.Item {
	e.sending = true
	e.account.users++
	sh.store.outbox.sending++
	sh.entries, sh.accounts = append(sh.entries, e), append(sh.accounts, e.account)
	return remote.Item{Check: e.check, Result: limiter.Result{Allowed: true, Receipt: e.receipt}, Index: len(sh.entries) - 1, Place: remote.Place{Name: e.name}}
}

// send makes parcels of the entries and sends them. It must not have the lock.
func (sh *shipment) send(ctx context.Context, deadline *remote.Deadline, mayBlock bool) {
	if len(sh.entries) == 0 {
		return
	}
	s := sh.store
	var trips []*delivery
	pack := func(items []remote.Item) *delivery {
		d := &delivery{entries: sh.entries, trip: trip{store: s, server: s.health.server(items[0].Server), accounts: sh.accounts}}
		d.owner, d.Part = d, remote.Part{Op: remote.Settle, Items: items, Context: ctx}
		trips = append(trips, d)
		return d
	}
	// Nobody else writes to an entry's parcel or alone while it is being sent.
	for _, items := range sh.repeats {
		s.remote.Locate(items)
		// The store may since have found that it cannot take these together, or with a mark.
		d := pack(items)
		together := !slices.ContainsFunc(items, func(it remote.Item) bool { return it.Group != items[0].Group })
		if d.Repeat = true; together && s.remote.NewMark(items) != "" {
			d.Mark = sh.entries[items[0].Index].parcel.mark
		}
	}
	s.remote.Locate(sh.fresh)
	for group := range byGroup(sh.fresh) {
		size := parcelSize
		alone := slices.ContainsFunc(group, func(it remote.Item) bool { return sh.entries[it.Index].alone })
		if alone {
			size = 1
		}
		for items := range slices.Chunk(group, size) {
			if d := pack(items); alone {
				d.Alone = true
			} else {
				d.Mark = s.remote.NewMark(items)
			}
		}
	}

	for _, d := range trips {
		d.Insist, d.Inline = d.Mark != "", mayBlock && d.Mark != "" && len(trips) == 1
		if d.server.failing() || d.Repeat && d.Mark == "" {
			d.suspend()
		} else {
			d.sendWatched(deadline)
		}
	}
}

// A delivery is the trip of one parcel.
type delivery struct {
	trip
	// entries line up with the trip's accounts.
	entries []*entry
	// released says that its entries no longer count as on their way.
	released bool
}

func (d *delivery) answered(*trip) {
	if d.Mark != "" && !d.Repeat && !d.released { // no other sending can be on its way
		d.store.remote.Unmark(d.Mark)
	}
	for i := range d.Items {
		e := d.entries[d.Items[i].Index]
		if e.result != nil {
			allowed := e.result.Allowed
			*e.result = d.Items[i].Result
			e.result.Allowed = allowed
		}
		if e.isSum && e.element != nil {
			d.store.outbox.landings.note(e, &d.Items[i])
		}
		d.store.remove(e)
	}
}

// overdue lets a marked parcel be sent again. One without a mark has to be waited for.
func (d *delivery) overdue(*trip) {
	if d.Mark != "" && !d.released {
		d.keep(remote.Unanswered)
	}
	d.release()
}

func (d *delivery) ended(_ *trip, fault *remote.Fault) {
	if fault != nil && (d.Mark == "" || !d.released) {
		d.keep(fault)
	}
	d.release()
	for i := range d.Items {
		d.store.mirror.close(d.accounts[d.Items[i].Index])
	}
}

// keep readies the entries of a failed trip for another, or drops those that the
// store might then count twice.
func (d *delivery) keep(fault *remote.Fault) {
	s := d.store
	p := &parcel{mark: d.Mark, since: d.sent}
	for i := range d.Items {
		e := d.entries[d.Items[i].Index]
		s.shorten(e, d.Items[i].Name)
		switch e.sending = false; {
		case e.parcel != nil && d.Mark != "":
		case fault.NotRun && !d.Repeat:
			e.alone = e.alone || fault == remote.Apart
		case d.Mark != "":
			e.parcel, p.entries = p, append(p.entries, e)
		default:
			s.drop(e, s.now())
		}
	}
}

func (d *delivery) release() {
	s := d.store
	o := &s.outbox
	for i := range d.Items {
		e := d.entries[d.Items[i].Index]
		e.server = d.server
		e.notify()
	}
	if !d.released {
		d.released, o.sending = true, o.sending-len(d.Items)
	}
	if s.schedule(d.server); o.backlog && o.sending <= maxSending/2 {
		s.deliverWithin(0)
	}
}
