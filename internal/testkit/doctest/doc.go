// Package doctest compiles the Go snippets of the README and docs/, and follows
// their links. The snippets can use the helpers that docs/README.md defines. It
// also compiles the snippets of the released docs, which are kept in testdata. And
// it checks that the messages and the tests which the docs name exist. It is a
// module of its own, so that the frameworks which the recipes show stay out of
// users' builds.
package doctest
