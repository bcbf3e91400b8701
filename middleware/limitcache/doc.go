// Package limitcache makes a [middleware.Layer.LimitFor] from a lookup that can be
// slow or fail, such as a call to a billing service.
//
// A caller's first request waits briefly for the lookup. Later ones are answered
// from memory, while the value is refreshed in the background. The last known value
// applies for as long as lookups fail. A caller who has none yet gets
// [middleware.LimitUnknown].
//
// Use [LimitFor] when the lookup gives one layer's limit. Use [New] when it gives a
// plan that several layers share, when a change of plan must apply at once, or to
// change a setting.
package limitcache
