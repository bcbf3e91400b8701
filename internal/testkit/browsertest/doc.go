// Package browsertest drives the admin page in headless Chromium. It is a module of its own,
// which keeps the browser's driver out of users' builds.
//
// The program is chromium from PATH. Without one the test is skipped, unless
// RATELAYER_REQUIRE_CHROMIUM is 1, which makes it fail. To keep screenshots:
//
//	go test . -screenshots shots
package browsertest
