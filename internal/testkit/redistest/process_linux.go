package redistest

import (
	"os/exec"
	"syscall"
)

// dieWithParent keeps a test that panics or times out from leaving servers behind.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// Pause freezes the process, which then accepts connections and never answers.
func (s *Server) Pause() {
	s.tb.Helper()
	must(s.tb, s.process.Process.Signal(syscall.SIGSTOP))
}

// Resume ends a Pause.
func (s *Server) Resume() {
	s.tb.Helper()
	must(s.tb, s.process.Process.Signal(syscall.SIGCONT))
}
