package main

import (
	"math"
	"os"
	"runtime/debug"
)

// configureHeap tunes the Go runtime for jobs that last milliseconds, in which page
// faults and garbage collection would otherwise take longer than the computation.
func configureHeap() {
	reserveHugePages()
	setHeapLimits(800, 1)
}

// configureBatchHeap is for jobCount concurrent jobs on many files. Collecting sooner lets each file reuse
// the memory of the previous ones, which is cheaper than the page faults of a growing heap.
func configureBatchHeap(jobCount int) { setHeapLimits(400, jobCount) }

// setHeapLimits sets the heap growth between garbage collections, and a soft memory limit for
// jobCount concurrent jobs. It does nothing if GOGC or GOMEMLIMIT is set.
func setHeapLimits(growthPercent, jobCount int) {
	const bytesPerJob, maxJobCount = 160 << 20, 1 << 10
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(growthPercent)
		debug.SetMemoryLimit(bytesPerJob * int64(min(max(1, jobCount), maxJobCount)))
	}
}

// removeMemoryLimit is for jobs whose memory use grows with the channel count: above a soft limit, the garbage
// collector would run continuously. Collection then occurs at every 25% of heap growth.
func removeMemoryLimit() {
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(25)
		debug.SetMemoryLimit(math.MaxInt64)
	}
}
