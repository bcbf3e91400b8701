// Package ratelayer is the root of a rate-limiting library, and holds no code.
//
// To limit HTTP requests, start with [github.com/ratelayer/ratelayer/middleware].
// To limit anything else, start with [github.com/ratelayer/ratelayer/limiter].
// To stay under another API's limits, use [github.com/ratelayer/ratelayer/client].
package ratelayer
