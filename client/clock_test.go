package client

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestServerClockIsNeverAheadAndClosesIn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	var clock serverClock
	now := time.Unix(1_800_000_000, 0)
	for range 50 {
		// Each round, the server's clock steps by more than Date can hide.
		skew := upTo(48*time.Hour) - 24*time.Hour
		var behind time.Duration
		for range 200 {
			sent := now.Add(upTo(time.Second))
			written := sent.Add(upTo(20 * time.Millisecond))
			now = written.Add(upTo(20 * time.Millisecond))
			date := written.Add(skew).Truncate(time.Second)
			behind = now.Add(skew).Sub(date.Add(clock.pastDate(date, sent, now)))
			require.GreaterOrEqual(t, behind, time.Duration(0))
		}
		require.Less(t, behind, 100*time.Millisecond)
	}
}
