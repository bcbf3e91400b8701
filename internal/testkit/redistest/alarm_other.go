//go:build !linux

package redistest

import "time"

// An alarm is only as exact as Go's timers here, so measure a short delay.
type alarm struct{}

func (*alarm) sleep(d time.Duration) { time.Sleep(d) }

func (*alarm) close() {}
