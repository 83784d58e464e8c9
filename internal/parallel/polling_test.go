package parallel

import (
	"slices"
	"sync"
	"testing"
	"time"
)

func TestForShortRunsEachJobOnceForConcurrentCallers(t *testing.T) {
	const callerCount, loopCount, jobCount = 3, 500, 5
	var callers sync.WaitGroup
	for range callerCount {
		callers.Go(func() {
			runCounts, workerCounts := make([]int, jobCount), make([]int, WorkerCount())
			for loop := range loopCount {
				ForShort(jobCount, func(worker, i int) {
					runCounts[i]++
					workerCounts[worker]++ // the race detector reports a worker index that is shared
				})
				if loop%100 == 0 {
					time.Sleep(2 * pollTimeout)
				}
			}
			if !slices.Equal(runCounts, slices.Repeat([]int{loopCount}, jobCount)) {
				t.Errorf("the jobs ran %v times, expected %d each", runCounts, loopCount)
			}
		})
	}
	callers.Wait()
}

func TestPollingWorkersExit(t *testing.T) {
	ForShort(4, func(_, _ int) { time.Sleep(pollTimeout) })
	for i := range mailboxes {
		for deadline := time.Now().Add(10 * time.Second); mailboxes[i].task.Load() != nil; time.Sleep(pollTimeout) {
			if time.Now().After(deadline) {
				t.Fatalf("mailbox %d still has a worker", i)
			}
		}
	}
}
