// Package parallel runs indexed jobs on multiple cores. Callers store results by job
// index, never by worker index, so that no result depends on the core count.
package parallel

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
)

// WorkerCount returns the exclusive upper bound of the worker index that a job receives.
// It is fixed at process start, so that callers can size per-worker scratch space with it.
func WorkerCount() int { return workerCount }

var workerCount = runtime.GOMAXPROCS(0)

// For runs job for each i in [0, n). Jobs with the same worker index never run concurrently.
func For(n int, job func(worker, i int)) {
	ForLimit(min(workerCount, runtime.GOMAXPROCS(0)), n, job)
}

// ForLimit is [For] with at most maxWorkers workers.
func ForLimit(maxWorkers, n int, job func(worker, i int)) { runJobs(maxWorkers, n, false, job) }

// runJobs implements ForLimit and, if usesPolling, [ForShort].
func runJobs(maxWorkers, n int, usesPolling bool, job func(worker, i int)) {
	if maxWorkers == 1 || n == 1 {
		for i := range n {
			job(0, i)
		}
		return
	}
	var nextIndex, finishedCount atomic.Int64
	var pending sync.WaitGroup
	pending.Add(n)
	// A panic is re-raised in the calling goroutine, where the caller can recover from it.
	var firstPanic atomic.Pointer[any]
	runJob := func(worker, i int) {
		defer pending.Done()
		defer finishedCount.Add(1)
		defer func() {
			if cause := recover(); cause != nil {
				heapCopy := cause // so that only a panic allocates
				firstPanic.CompareAndSwap(nil, &heapCopy)
			}
		}()
		job(worker, i)
	}
	runWorker := func(worker int) {
		for i := int(nextIndex.Add(1)) - 1; i < n; i = int(nextIndex.Add(1)) - 1 {
			runJob(worker, i)
		}
	}
	for worker := 1; worker < min(maxWorkers, n); worker++ {
		if usesPolling {
			startTask(func() { runWorker(worker) })
		} else {
			go runWorker(worker)
		}
	}
	runWorker(0)
	if usesPolling {
		pollUntil(func() bool { return finishedCount.Load() == int64(n) })
	}
	pending.Wait()
	if cause := firstPanic.Load(); cause != nil {
		panic(*cause)
	}
}

// TryFor is [For] with jobs that can fail. It returns the error of the failed job with the lowest
// index. It skips the jobs after that index, and all jobs once ctx is done.
func TryFor(ctx context.Context, n int, job func(worker, i int) error) error {
	var mu sync.Mutex
	var firstErr error
	failedIndex := n
	For(n, func(worker, i int) {
		mu.Lock()
		skip := i > failedIndex
		mu.Unlock()
		if skip {
			return
		}
		err := ctx.Err()
		if err == nil {
			err = job(worker, i)
		}
		mu.Lock()
		defer mu.Unlock()
		if err != nil && i < failedIndex {
			failedIndex, firstErr = i, err
		}
	})
	return firstErr
}

// ForChunks is [TryFor] over the range [0, total), split into chunks of chunkSize.
func ForChunks(ctx context.Context, total, chunkSize int, job func(worker, from, to int) error) error {
	return TryFor(ctx, (total+chunkSize-1)/chunkSize, func(worker, i int) error {
		return job(worker, i*chunkSize, min(total, (i+1)*chunkSize))
	})
}

// ForChunksOrdered is [ForChunks] in two stages: prepare runs on several chunks concurrently, and
// deliver then runs on the same worker, for one chunk at a time and in order.
func ForChunksOrdered(ctx context.Context, total, chunkSize int, prepare, deliver func(worker, from, to int) error) error {
	cond := sync.NewCond(new(sync.Mutex))
	nextIndex := 0
	var err error
	// This cannot deadlock: each goroutine holds one chunk at a time and chunks are claimed
	// in order, so the next chunk to deliver always has a goroutine.
	var stopped atomic.Bool
	For((total+chunkSize-1)/chunkSize, func(worker, i int) {
		from, to := i*chunkSize, min(total, (i+1)*chunkSize)
		prepareErr := errPanicked // unless prepare returns
		defer func() {
			cond.L.Lock()
			defer cond.L.Unlock()
			for nextIndex != i {
				cond.Wait()
			}
			nextIndex++
			cond.Broadcast() // takes effect on unlocking
			if err == nil {
				if err = prepareErr; err == nil {
					err = errPanicked // unless deliver returns
					err = deliver(worker, from, to)
				}
				stopped.Store(err != nil)
			}
		}()
		if ctx.Err() != nil || stopped.Load() {
			prepareErr = ctx.Err()
		} else {
			prepareErr = prepare(worker, from, to)
		}
	})
	return err
}

var errPanicked = errors.New("a job panicked")
