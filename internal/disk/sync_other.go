//go:build !linux

package disk

import "os"

// SyncData flushes a file.
func SyncData(f *os.File) error { return f.Sync() }
