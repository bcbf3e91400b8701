// Package race tells tests whether the race detector is on. It makes sync.Pool
// drop items at random, so allocation counts mean nothing under it.
package race
