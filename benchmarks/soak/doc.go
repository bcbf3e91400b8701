// Package soak runs the middleware for minutes, with churning keys and a Redis
// that is frozen, killed and restarted. It is too long for CI:
//
//	go test -run '^$' -bench Soak -benchtime 1x -timeout 15m ./soak -duration 10m
package soak
