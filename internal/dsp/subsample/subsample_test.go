package subsample_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/series"
)

var errOutOfRange = errors.New("read out of range")

// newRamp returns a signal whose sample t is t in channel 0 and -t in channel 1.
func newRamp(sampleCount int) series.Reader {
	info := series.Info{Channels: series.Numbered("ch", 2), Frames: sampleCount, Rate: 600}
	return series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		if startSample < 0 || startSample+dst.Cols > sampleCount {
			return errOutOfRange
		}
		for t := range dst.Cols {
			dst.Row(0)[t], dst.Row(1)[t] = float32(startSample+t), -float32(startSample+t)
		}
		return nil
	}}
}

// checkRampSamples checks that x holds the samples of a ramp at the expected indices.
func checkRampSamples(t *testing.T, x series.Block, expected []int) {
	t.Helper()
	if x.Cols != len(expected) {
		t.Fatalf("got %d samples, expected %d", x.Cols, len(expected))
	}
	for k, index := range expected {
		if x.Row(0)[k] != float32(index) || x.Row(1)[k] != -float32(index) {
			t.Fatalf("column %d = (%v, %v), expected ±%d", k, x.Row(0)[k], x.Row(1)[k], index)
		}
	}
}

func listMultiples(factor, end int) (multiples []int) {
	for index := 0; index < end; index += factor {
		multiples = append(multiples, index)
	}
	return multiples
}

func TestPositionsMatchKnownValues(t *testing.T) {
	for name, c := range map[string]struct{ got, expected []int }{
		"indices":               {subsample.Indices(10, 4), []int{0, 2, 5, 7}},
		"all indices":           {subsample.Indices(3, 8), []int{0, 1, 2}},
		"no indices":            {subsample.Indices(0, 8), nil},
		"spanning":              {subsample.NewSpanningBlocks(4, 10, 102).Starts, []int{0, 30, 61, 92}},
		"one spanning block":    {subsample.NewSpanningBlocks(1, 10, 102).Starts, []int{0}},
		"longer than signal":    {subsample.NewSpanningBlocks(2, 10, 4).Starts, []int{0, 0}},
		"periodic at max hop":   {subsample.NewPeriodicBlocks(4, 10, subsample.MaxHop(4, 10, 102)).Starts, []int{0, 30, 60, 90}},
		"leading":               {subsample.NewLeadingBlocks(4, 10, 102).Starts, []int{0, 25, 50, 75}},
		"leading lengths":       {[]int{subsample.NewLeadingBlocks(4, 10, 102).Length, subsample.NewLeadingBlocks(4, 99, 102).Length}, []int{10, 25}},
		"no leading blocks":     {subsample.NewLeadingBlocks(0, 10, 102).Starts, nil},
		"product above 32 bits": {[]int{subsample.Index(3000, 4000, 2e9)}, []int{15e8}},
	} {
		if !slices.Equal(c.got, c.expected) {
			t.Errorf("%s: got %v, expected %v", name, c.got, c.expected)
		}
	}
}

func TestStrideBoundsIndexCount(t *testing.T) {
	for n := range 200 {
		if count := len(listMultiples(subsample.Stride(n, 16), n)); count > 16 || count < min(n, 8) {
			t.Errorf("n = %d: %d indices, expected %d to 16", n, count, min(n, 8))
		}
	}
}

func TestBlocksLoadTheSamplesAtSourceIndex(t *testing.T) {
	for decimation, expected := range map[int][]int{0: {2, 3, 4, 13, 14, 15}, 3: {2, 5, 8, 13, 16, 19}} {
		blocks := subsample.Blocks{Starts: []int{2, 13}, Length: 3, Decimation: decimation}
		x, err := blocks.Load(t.Context(), newRamp(22))
		if err != nil {
			t.Fatal(err)
		}
		checkRampSamples(t, x.Block, expected)
		step := expected[1] - expected[0]
		for k, index := range append(expected, expected[5]+step) {
			if got := blocks.SourceIndex(k); got != index {
				t.Errorf("decimation %d: SourceIndex(%d) = %d, expected %d", decimation, k, got, index)
			}
		}
		if got, spans := blocks.Spans(), []series.Span{{From: 2, To: 2 + 3*step}, {From: 13, To: 13 + 3*step}}; !slices.Equal(got, spans) {
			t.Errorf("decimation %d: spans = %v, expected %v", decimation, got, spans)
		}
	}
	if got := (subsample.Blocks{}).SourceIndex(7); got != 7 {
		t.Errorf("without blocks, SourceIndex(7) = %d, expected 7", got)
	}
}

func TestBlocksLoadReturnsErrors(t *testing.T) {
	blocks := subsample.Blocks{Starts: []int{0, 8}, Length: 2, Decimation: 2}
	if _, err := blocks.Load(t.Context(), newRamp(10)); !errors.Is(err, errOutOfRange) {
		t.Errorf("got %v, expected %v", err, errOutOfRange)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := blocks.Load(ctx, newRamp(20)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, expected %v", err, context.Canceled)
	}
}

func TestDecimationKeepsMultiplesOfFactor(t *testing.T) {
	sampleCount := 2*newRamp(1<<30).Info().BlockFrames() + 5 // several chunks
	ramp := newRamp(sampleCount)
	for _, factor := range []int{1, 3, 1000} {
		expected, decimated := listMultiples(factor, sampleCount), subsample.Decimate(ramp, factor)
		loaded, err := series.Load(t.Context(), decimated)
		if rate := decimated.Info().Rate; err != nil || rate != 600/float64(factor) {
			t.Fatalf("factor %d: rate = %v, error = %v", factor, rate, err)
		}
		checkRampSamples(t, loaded.Block, expected[:sampleCount/factor])

		x := series.NewBlock(2, subsample.CountMultiples(sampleCount, factor))
		if err := subsample.ReadDecimated(ramp, x, 0, factor, new(series.Block)); err != nil {
			t.Fatal(err)
		}
		checkRampSamples(t, x, expected)

		x.Clear()
		for from := 0; from < sampleCount; from += 700 {
			chunk := series.NewBlock(2, min(700, sampleCount-from))
			if err := ramp.ReadAt(chunk, from); err != nil {
				t.Fatal(err)
			}
			subsample.DecimateChunk(x, chunk, from, factor)
		}
		checkRampSamples(t, x, expected)
	}
}

func TestConcatSpansFadesEachSpanAtAnyReadSize(t *testing.T) {
	spans := []series.Span{{From: 1, To: 6}, {From: 8, To: 13}}
	for fadeSamples, expected := range map[int][]float32{0: {1, 2, 3, 4, 5, 8, 9, 10, 11, 12}, 2: {0, 1, 3, 4, 2.5, 0, 4.5, 10, 11, 6}} {
		for _, readSize := range []int{1, 3, 10} {
			x, err := series.Load(t.Context(), series.InPieces(subsample.ConcatSpans(newRamp(13), spans, fadeSamples), readSize))
			if err != nil {
				t.Fatal(err)
			}
			if !slices.EqualFunc(x.Row(0), expected, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-5 }) {
				t.Errorf("fade of %d samples, reads of %d: got %v, expected %v", fadeSamples, readSize, x.Row(0), expected)
			}
		}
	}
}

func TestAppendSpanMergesOnlyAdjacentSpans(t *testing.T) {
	var spans []series.Span
	for _, from := range []int{0, 2, 5} {
		spans = subsample.AppendSpan(spans, series.Span{From: from, To: from + 2})
	}
	if expected := []series.Span{{From: 0, To: 4}, {From: 5, To: 7}}; !slices.Equal(spans, expected) {
		t.Errorf("got %v, expected %v", spans, expected)
	}
}
