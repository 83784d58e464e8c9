package main

import (
	"runtime"
	"runtime/debug"
	"syscall"
)

// reserveHugePages avoids 4 KiB page faults, which cost more than a pass over the training set. It requests transparent
// huge pages for an untouched allocation and frees it, so that later allocations reuse its address range.
func reserveHugePages() {
	const reservedBytes = 192 << 20 // enough for the largest training set and its scratch buffers
	gcPercent := debug.SetGCPercent(-1)
	_ = syscall.Madvise(make([]byte, reservedBytes), syscall.MADV_HUGEPAGE) // only a hint
	debug.SetGCPercent(gcPercent)
	runtime.GC()
}
