// Package redis measures the Redis store beside other libraries, on real servers.
// docs/performance.md has the commands and the results.
package redis
