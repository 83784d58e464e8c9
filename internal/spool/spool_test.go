package spool

import (
	"slices"
	"testing"

	_ "github.com/bss/bss/internal/rapidseed"
	"github.com/bss/bss/series"
	"pgregory.net/rapid"
)

func TestSignalRoundTripsForAnyChunkSizeInMemoryAndOnDisk(t *testing.T) {
	pagesInUse.Add(maxPages - 1) // leave one page, so that the remainder spills to the file
	defer pagesInUse.Add(1 - maxPages)
	spilled := false
	rapid.Check(t, func(t *rapid.T) {
		x := series.NewBlock(rapid.IntRange(1, 3).Draw(t, "channels"), rapid.IntRange(1, 100_000).Draw(t, "samples"))
		for i := range x.Data {
			x.Data[i] = float32(i)
		}
		s, chunkSamples := NewSignal(series.Signal{Block: x}.Info()), rapid.IntRange(100, 50_000).Draw(t, "chunkSamples")
		for start := 0; start < x.Cols; start += chunkSamples {
			if err := s.Append(x.Slice(start, min(start+chunkSamples, x.Cols))); err != nil {
				t.Fatal(err)
			}
		}
		start := rapid.IntRange(0, x.Cols-1).Draw(t, "start")
		got := series.NewBlock(x.Rows, x.Cols-start)
		if err := s.ReadAt(got, start); err != nil {
			t.Fatal(err)
		}
		for c := range x.Rows {
			if !slices.Equal(got.Row(c), x.Row(c)[start:]) {
				t.Fatalf("channel %d differs", c)
			}
		}
		spilled = spilled || s.bytes.file != nil
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
	})
	if !spilled {
		t.Error("no case spilled to the temporary file")
	}
}
