// Package limiter describes rate limits and applies them outside HTTP.
//
// A [Limit] says how much may pass: [FixedWindow], [SlidingWindow],
// [TokenBucket], [SlidingLog], [InFlight], or a calendar limit such as [Monthly].
// A [Limiter] applies one to any number of keys, and keeps its counters in a [Store]. A
// [Group] decides several limits together. For HTTP, use package middleware.
// All three run on one engine, the [Tab].
//
// # Sharing
//
// A counter is identified by its layer name, algorithm, period, scope and key.
// Whoever uses the same store and the same identity uses the same counter:
// that is how replicas share a limit. The count is not part of the identity,
// so a changed count applies to the next request and keeps what was used.
//
// # Writing a store
//
// [Check], [State] and [Receipt] are for people who implement [Store]. A store
// only loads and saves states: the methods of State hold all the arithmetic,
// in integers and whole microseconds. Package storetest checks the result.
package limiter
