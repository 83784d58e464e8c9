package batch_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/internal/job/jobtest"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// writeMixtureDirectory returns a temporary directory of instantaneous mixtures.
func writeMixtureDirectory(t testing.TB, fileCount, sampleCount int, families ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := range uint64(fileCount) {
		sources, err := samples.Generate(families, sampleCount, i)
		if err != nil {
			t.Fatal(err)
		}
		mixed, err := samples.Mix(series.Signal{Block: sources}, samples.RandomMixing(sources.Rows, sources.Rows, 5, i))
		if err != nil {
			t.Fatal(err)
		}
		signal, err := series.Load(t.Context(), mixed)
		if err != nil {
			t.Fatal(err)
		}
		jobtest.WriteSignal(t, signal, filepath.Join(dir, fmt.Sprintf("%03d.npy", i)))
	}
	return dir
}

func countReusedRows(b *bss.BatchResult) (n int) {
	for _, row := range b.Rows {
		if row.Reused {
			n++
		}
	}
	return n
}

func TestShardedBatchEqualsUnshardedBatch(t *testing.T) {
	in, shardedDirectory, unshardedDirectory := []string{writeMixtureDirectory(t, 7, 3000, "laplace", "uniform")}, t.TempDir(), t.TempDir()
	var shards sync.WaitGroup
	for i := range 3 {
		shards.Go(func() {
			if b, err := bss.Batch(t.Context(), in, shardedDirectory, bss.BatchOptions{Shard: i + 1, Shards: 3}); err != nil || countReusedRows(b) > 0 {
				t.Errorf("shard %d: %+v, %v", i+1, b, err)
			}
		})
	}
	shards.Wait()
	if b, err := bss.Batch(t.Context(), in, shardedDirectory, bss.BatchOptions{}); err != nil || countReusedRows(b) != 7 || b.Count(bss.Separated) != 7 {
		t.Fatalf("merging: %+v, %v", b, err)
	}
	if _, err := bss.Batch(t.Context(), in, unshardedDirectory, bss.BatchOptions{Jobs: 1}); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"summary.csv", "006.npy/sources.npy"} {
		got, err := os.ReadFile(filepath.Join(shardedDirectory, name))
		if expected, _ := os.ReadFile(filepath.Join(unshardedDirectory, name)); err != nil || string(got) != string(expected) {
			t.Errorf("%s differs: %v", name, err)
		}
	}
}

func TestBatchResumesAfterCancel(t *testing.T) {
	in, out := []string{writeMixtureDirectory(t, 4, 3000, "laplace", "uniform")}, t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	o := bss.BatchOptions{Jobs: 1,
		Progress: func(_ string, fraction float64) {
			if fraction >= 0.5 {
				cancel()
			}
		}}
	if _, err := bss.Batch(ctx, in, out, o); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	if b, err := bss.Batch(t.Context(), in, out, bss.BatchOptions{}); err != nil || countReusedRows(b) != 2 || b.Count(bss.Separated) != 4 {
		t.Fatalf("%+v, %v", b, err)
	}
}

// BenchmarkBatch separates 200 files of 4 channels and 10,000 samples.
func BenchmarkBatch(b *testing.B) {
	in := []string{writeMixtureDirectory(b, 200, 10000, "laplace", "uniform", "laplace", "uniform")}
	run := func(b *testing.B, out string) {
		if result, err := bss.Batch(b.Context(), in, out, bss.BatchOptions{}); err != nil || result.Count(bss.Errored) > 0 {
			b.Fatal(result, err)
		}
	}
	b.Run("new", func(b *testing.B) {
		for b.Loop() {
			run(b, b.TempDir())
		}
	})
	b.Run("up-to-date", func(b *testing.B) {
		out := b.TempDir()
		for run(b, out); b.Loop(); {
			run(b, out)
		}
	})
}

func TestBatchTracksSidecarFilesAndReportsUnreadableRecordings(t *testing.T) {
	t.Chdir(t.TempDir())
	jobtest.WriteBrainVision(t, "study/sub-1_eeg", 1)
	for _, name := range []string{"lost.eeg", "old.cnt", "sub-2_eeg.xyz", "net.mff/signal1.bin", "x-trans.fif"} {
		jobtest.WriteFile(t, "study/"+name, "\x00\x01")
	}
	assertOutcomes := func(first string) {
		t.Helper()
		formattest.AssertPrintsAs(t, jobtest.RunCleaningBatch(t, "out", bss.BatchOptions{}), "[lost.eeg! net.mff! old.cnt! "+first+" sub-2_eeg.xyz! x-trans.fif]")
	}
	assertOutcomes("sub-1_eeg.vhdr")
	assertOutcomes("sub-1_eeg.vhdr=")
	jobtest.WriteBrainVision(t, "study/sub-1_eeg", 2) // only the samples differ
	assertOutcomes("sub-1_eeg.vhdr")
	if !bytes.Equal(formattest.ReadFile(t, "out/sub-1_eeg.vhdr/cleaned.eeg"), formattest.ReadFile(t, "study/sub-1_eeg.eeg")) {
		t.Error("the output is stale")
	}
	jobtest.WriteFile(t, "study/sub-1_channels.tsv", "name\nA\nB\nC\n")
	if got := jobtest.RunCleaningBatch(t, "out", bss.BatchOptions{Match: []string{"*.vhdr"}}); got[0] != "sub-1_eeg.vhdr" {
		t.Errorf("a new sidecar gave %v", got)
	}
	formattest.Must(t, os.Remove("study/sub-1_eeg.vmrk"))
	formattest.AssertPrintsAs(t, jobtest.RunCleaningBatch(t, "out", bss.BatchOptions{Match: []string{"*.vhdr"}}), "[sub-1_eeg.vhdr!]")
}
