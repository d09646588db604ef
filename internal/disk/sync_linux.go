package disk

import (
	"os"
	"syscall"
)

// SyncData flushes a file, but not its times, which would cost a second flush.
func SyncData(f *os.File) error {
	for {
		if err := syscall.Fdatasync(int(f.Fd())); err != syscall.EINTR {
			return os.NewSyscallError("fdatasync", err)
		}
	}
}
