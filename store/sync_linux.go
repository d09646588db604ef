package store

import (
	"os"
	"syscall"
)

// syncData leaves out the file's times, which would cost a second flush.
func syncData(f *os.File) error {
	for {
		if err := syscall.Fdatasync(int(f.Fd())); err != syscall.EINTR {
			return os.NewSyscallError("fdatasync", err)
		}
	}
}
