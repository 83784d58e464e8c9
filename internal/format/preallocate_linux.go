package format

import (
	"os"
	"syscall"
)

// preallocate reserves disk blocks, so that each write does not have to allocate them.
func preallocate(f *os.File, start, size int64) {
	if size >= ChunkBytes {
		_ = syscall.Fallocate(int(f.Fd()), 0, start, size) // only a hint: the writes report a full disk
	}
}
