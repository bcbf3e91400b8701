// Package doctest compiles the Go snippets of the README and docs/, and follows
// their links. It is a module of its own, so that the frameworks which the
// recipes show stay out of users' builds.
package doctest
