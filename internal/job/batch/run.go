package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/bss/bss/audio"

	"golang.org/x/sync/semaphore"

	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/internal/progress"
)

// SelectShard returns shard shardNumber (from 1) of shardCount, of files sorted by name. Each Kind is
// assigned round-robin, so that metadata files do not unbalance the shards' recordings.
func SelectShard(files []File, shardNumber, shardCount int) (shard []File) {
	files = slices.Clone(files)
	slices.SortStableFunc(files, func(a, b File) int { return cmp.Compare(a.Kind, b.Kind) })
	for k, file := range files {
		if k%shardCount == shardNumber-1 {
			shard = append(shard, file)
		}
	}
	slices.SortFunc(shard, compareByName)
	return shard
}

// ProcessFiles calls process for every file that is not up to date, on jobCount files concurrently, and collects the rows.
func ProcessFiles(ctx context.Context, files []File, jobCount int, state State[Row], process func(File, *output.Dir) (Row, error), onProgress progress.Func) *Result {
	state.staging = output.OpenSharedStaging(state.Dir)
	defer state.staging.Close()
	rows := make([]Row, len(files))
	var finishedCount atomic.Int64
	errs := forEachFile(ctx, files, jobCount, func(i int) error {
		if err := files[i].CheckReadable(ctx); err != nil {
			return err
		}
		row, reused, err := state.ProcessFile(ctx, files[i], func(out *output.Dir) (Row, error) { return process(files[i], out) })
		rows[i], rows[i].Reused = row, reused
		return err
	}, func() {
		n := finishedCount.Add(1)
		onProgress.Report(fmt.Sprintf("%d of %d files", n, len(files)), float64(n)/float64(len(files)))
	})
	result := &Result{Rows: []Row{}}
	for i, file := range files {
		switch err := errs[i]; {
		case err == nil && file.Kind == Sidecar:
		case err == nil:
			rows[i].File, rows[i].Output, rows[i].Page = file.Name, file.OutputDirectory(), file.Partition.ResolveName(output.ReportFile)
			result.Rows = append(result.Rows, rows[i])
		case file.Kind != Recording && errors.Is(err, audio.ErrUnknownFormat):
			result.Skipped = append(result.Skipped, file.Name)
		default:
			if fileErr, ok := err.(*audio.FileError); ok && fileErr.Path == file.Path { //nolint:errorlint // only the outermost path is redundant
				err = fileErr.Err
			}
			result.Rows = append(result.Rows, Row{File: file.Name, Verdict: StatusError, Reasons: []string{err.Error()}, Err: err})
		}
	}
	return result
}

// Processing a file takes up to about memoryPerInputByte times its size in memory. Files run concurrently
// while the total is within memoryBudgetBytes; a larger file runs alone, on all cores.
const memoryBudgetBytes, memoryPerInputByte = 128 << 20, 12

// forEachFile calls process for each file, on jobCount files concurrently, and returns their errors.
// A panic becomes the error of its file. If jobCount is zero, it runs one file per core,
// within the memory budget.
func forEachFile(ctx context.Context, files []File, jobCount int, process func(i int) error, onFinished func()) []error {
	errs := make([]error, len(files))
	memory := semaphore.NewWeighted(memoryBudgetBytes)
	parallel.ForLimit(cmp.Or(jobCount, parallel.WorkerCount()), len(files), func(_, i int) {
		var requiredBytes int64
		if jobCount == 0 {
			requiredBytes = min(memoryBudgetBytes, memoryPerInputByte*min(memoryBudgetBytes, files[i].Size))
		}
		errs[i] = memory.Acquire(ctx, requiredBytes)
		if errs[i] == nil {
			errs[i] = callWithRecover(func() error { return process(i) })
			memory.Release(requiredBytes)
			onFinished()
		}
	})
	return errs
}

// callWithRecover calls process, and converts a panic to an error.
func callWithRecover(process func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error, which is a bug in bss: %v", cause)
		}
	}()
	return process()
}
