//go:build !linux

package redistest

import "os/exec"

func dieWithParent(*exec.Cmd) {}

// Pause skips the test: it freezes the process only on Linux.
func (s *Server) Pause() { s.tb.Skip("pausing a server needs Linux") }

// Resume ends a Pause.
func (s *Server) Resume() {}
