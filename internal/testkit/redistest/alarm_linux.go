package redistest

import (
	"os"
	"syscall"
	"time"
	"unsafe"
)

// An alarm sleeps more exactly than [time.Sleep], which an idle process rounds
// up to whole milliseconds. That would make a short link longer for a library
// that leaves the process idle than for one that keeps it busy. A timer of the
// kernel's wakes the process as a packet does.
type alarm struct {
	fd   uintptr
	file *os.File
}

func (a *alarm) sleep(d time.Duration) {
	if d > 0 && !a.ring(d) {
		time.Sleep(d)
	}
}

// ring waits for d, and reports whether the kernel's timer worked.
func (a *alarm) ring(d time.Duration) bool {
	if a.file == nil {
		const monotonic = 1
		fd, _, errno := syscall.RawSyscall(syscall.SYS_TIMERFD_CREATE, monotonic, syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
		if errno != 0 {
			return false
		}
		a.fd, a.file = fd, os.NewFile(fd, "timerfd")
	}
	setting := struct{ interval, value syscall.Timespec }{value: syscall.NsecToTimespec(d.Nanoseconds())}
	if _, _, errno := syscall.RawSyscall6(syscall.SYS_TIMERFD_SETTIME, a.fd, 0, uintptr(unsafe.Pointer(&setting)), 0, 0, 0); errno != 0 {
		return false
	}
	var expirations [8]byte
	_, err := a.file.Read(expirations[:])
	return err == nil
}

func (a *alarm) close() {
	if a.file != nil {
		_ = a.file.Close()
	}
}
