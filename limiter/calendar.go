package limiter

import "time"

// A calendar window runs from one anniversary of its anchor to the next. A reading
// of a zone's clocks, such as "15 January, 09:30", is kept here as that time in UTC,
// so that arithmetic on it knows no daylight saving.

// defaultAnchor is a midnight that starts a week, a month and a year.
var defaultAnchor = time.Date(2001, time.January, 1, 0, 0, 0, 0, time.UTC)

func (l *Limit) anchorReading() time.Time {
	if !l.hasAnchor {
		return defaultAnchor
	}
	return time.UnixMicro(l.anchor).UTC()
}

// reading returns what the clocks of t's zone show at t.
func reading(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// calendarEnd returns the first anniversary after now.
func (l *Limit) calendarEnd(now int64) int64 {
	anchor, today := l.anchorReading(), reading(time.UnixMicro(now).In(l.zone))
	const secondsInADay = 24 * 60 * 60
	elapsedDays := int((today.Unix() - anchor.Unix()) / secondsInADay)
	elapsedMonths := 12*(today.Year()-anchor.Year()) + int(today.Month()-anchor.Month())
	step := traitsOf[l.algorithm].step
	// n starts at an anniversary that is not past the one sought.
	for n := (elapsedDays*min(step.days, 1) + elapsedMonths*min(step.months, 1)) / (step.days + step.months); ; n++ {
		if end := reaches(l.zone, anniversary(anchor, step, n-1)).UnixMicro(); end > now {
			return end
		}
	}
}

// A calendarStep is the length of a calendar window, in days or in months.
type calendarStep struct{ days, months int }

// anniversary returns the reading n steps from the anchor. In a month that is too
// short for the anchor's day, it is on the last.
func anniversary(anchor time.Time, step calendarStep, n int) time.Time {
	if step.days > 0 {
		return anchor.AddDate(0, 0, n*step.days)
	}
	year, month, day := anchor.Date()
	lastOfMonth := time.Date(year, month+time.Month(n*step.months)+1, 0, anchor.Hour(), anchor.Minute(), anchor.Second(), anchor.Nanosecond(), time.UTC)
	return lastOfMonth.AddDate(0, 0, min(day-lastOfMonth.Day(), 0))
}

// reaches returns the first instant at which the zone's clocks show the reading, or
// jump past it. time.Date will not do: it may pick either side where a zone skips
// or repeats an hour.
func reaches(zone *time.Location, wanted time.Time) time.Time {
	withOffsetOf := func(t time.Time) time.Time {
		_, offset := t.In(zone).Zone()
		return wanted.Add(-time.Duration(offset) * time.Second).In(zone)
	}
	byOldOffset, byNewOffset := withOffsetOf(wanted.Add(-day)), withOffsetOf(wanted.Add(day))
	switch {
	case reading(byOldOffset).Equal(wanted):
		return byOldOffset
	case reading(byNewOffset).Equal(wanted):
		return byNewOffset
	}
	jump, _ := byOldOffset.ZoneBounds()
	return jump
}
