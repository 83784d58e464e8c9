package parallel

import (
	"runtime"
	"sync/atomic"
	"time"
)

// ForShort is [For] for a loop of tens of microseconds that runs many times in quick succession. A new goroutine takes
// about that long to start on an idle core, so the workers poll briefly for the next loop, as those of OpenMP do.
func ForShort(n int, job func(worker, i int)) {
	runJobs(min(workerCount, runtime.GOMAXPROCS(0)), n, true, job)
}

// pollTimeout covers the serial section between two loops of an iterative method.
const pollTimeout = 200 * time.Microsecond

// mailbox passes a task to a polling worker. It holds nil if it has no worker, idleMarker while that polls, or a task.
type mailbox struct {
	task atomic.Pointer[func()]
	_    [56]byte // fills a cache line
}

var (
	mailboxes  [16]mailbox // further workers exit at once
	idleMarker func()      // always nil; only its address is used
)

// startTask runs task concurrently, on a polling worker if there is one.
func startTask(task func()) {
	for i := range mailboxes {
		if m := &mailboxes[i]; m.task.Load() == &idleMarker && m.task.CompareAndSwap(&idleMarker, &task) {
			return
		}
	}
	go func() {
		for next := task; next != nil; next = waitForTask() {
			next()
		}
	}()
}

// waitForTask returns the next task of the calling worker, or nil after pollTimeout.
func waitForTask() func() {
	for i := range mailboxes[:min(len(mailboxes), workerCount-1)] {
		m := &mailboxes[i]
		if !m.task.CompareAndSwap(nil, &idleMarker) {
			continue
		}
		pollUntil(func() bool { return m.task.Load() != &idleMarker })
		return *m.task.Swap(nil) // idleMarker after a timeout
	}
	return nil
}

// pollUntil returns once isDone is true, or after pollTimeout. It yields to any goroutine that needs the core.
func pollUntil(isDone func() bool) {
	const pollsPerYield = 4096
	for start := time.Now(); time.Since(start) < pollTimeout; runtime.Gosched() {
		for range pollsPerYield {
			if isDone() {
				return
			}
		}
	}
}
