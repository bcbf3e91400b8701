package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheSlowestAlgorithmMeetsTheFastestPeer(t *testing.T) {
	works := parse(`
BenchmarkHTTPRefused/ratelayer-fixed     10   50.0 ns/op
BenchmarkHTTPRefused/ratelayer-bucket    10   90.0 ns/op
BenchmarkHTTPRefused/ratelayer-bucket    10   100 ns/op
BenchmarkHTTPRefused/ratelayer-bucket    10   900 ns/op
BenchmarkHTTPRefused/ratelayer-bucket-2  10   40 ns/op
BenchmarkHTTPRefused/x-time              10   300 ns/op
BenchmarkHTTPRefused/x-time-2            10   20 ns/op
BenchmarkHTTPRefused/ulule               10   400 ns/op
BenchmarkAllowOneKey/near/ratelayer-fixed-2 10 10 ns/op
BenchmarkAllowOneKey/near/x-time-2       10   20 ns/op
BenchmarkAllowOneKey/far/ratelayer-fixed-2  10 10 ns/op
BenchmarkAllowOneKey/far/x-time-2        10   30 ns/op
`)
	assert.Contains(t, table(works), "near the rate | 2 | 10 | x-time 20 | 2.00× |  |\n| Allow, one key, far under it | 2 | 10 | x-time 30 | 3.00× |")
	assert.Contains(t, table(works), "| HTTP, refused | 1 | 100 | x-time 300 | 3.00× | ulule 400 |\n| HTTP, refused | 2 | 40 | x-time 20 | 0.50× |")
	assert.Contains(t, chart(works), `width="120.0" height="13" fill="#0969da"`)
}
