package limiter

import (
	"cmp"
	"slices"
)

// In a log, Used is the sum of the entries and Expires is the last one's. An
// in-flight limit is a log whose entries are refunded when their work ends.

// An entry is the units of a log that stop counting at one moment. A log is
// sorted by that moment, and has one entry for each.
type entry struct {
	Expires int64
	Units   uint32
}

func (c *counter) logExpire(now int64) {
	for len(c.Log) > 0 && c.Log[0].Expires <= now {
		c.logDropOldest()
	}
}

func (c *counter) logDropOldest() {
	c.Used -= int64(c.Log[0].Units)
	c.Log = c.Log[1:]
}

func (c *counter) logFind(expires int64) (i int, found bool) {
	if expires > c.Expires {
		return len(c.Log), false
	}
	return slices.BinarySearchFunc(c.Log, expires, func(e entry, t int64) int { return cmp.Compare(e.Expires, t) })
}

func (c *counter) logAdd(expires, units int64) {
	added := min(units, maxUsed-c.Used)
	if added <= 0 {
		return
	}
	if i, found := c.logFind(expires); found {
		c.Log[i].Units += uint32(added)
	} else {
		c.Log = slices.Insert(c.Log, i, entry{expires, uint32(added)})
	}
	c.Used += added
	c.Expires = max(c.Expires, expires)
}

func (c *counter) logRemove(expires, units int64) {
	i, found := c.logFind(expires)
	if !found {
		return
	}
	removed := min(int64(c.Log[i].Units), units)
	c.Used -= removed
	if c.Log[i].Units -= uint32(removed); c.Log[i].Units > 0 {
		return
	}
	if c.Log = slices.Delete(c.Log, i, i+1); len(c.Log) == 0 {
		c.clear()
	} else {
		c.Expires = c.Log[len(c.Log)-1].Expires
	}
}

// logTrim keeps charged refusals from growing the log: entries behind a full
// count of newer ones can no longer decide anything.
func (c *counter) logTrim(l *Limit) {
	for len(c.Log) > 0 && c.Used-int64(c.Log[0].Units) >= l.count {
		c.logDropOldest()
	}
}

func (c *counter) logRoomAt(l *Limit, cost int64) int64 {
	excess := c.Used + cost - l.count
	for _, e := range c.Log {
		if excess -= int64(e.Units); excess <= 0 {
			return e.Expires
		}
	}
	return c.Expires
}
