package redisstore

import "github.com/ratelayer/ratelayer/limiter"

// SetClock replaces Redis's clock, before the store's first use.
func (s *Store) SetClock(micros func() int64) { s.backend.router.clock = micros }

// KeyName returns the name of a check's key.
func (s *Store) KeyName(c limiter.Check) string {
	names := s.backend.names
	return names.key(&c)
}
