// Package redis measures the Redis store beside other libraries, on real servers.
// docs/redis-performance.md has the commands and the results.
package redis
