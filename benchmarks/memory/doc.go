// Package memory measures ratelayer's memory store and middleware beside other
// Go rate limiters. Each benchmark is named Work/library.
package memory
