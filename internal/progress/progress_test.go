package progress_test

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/bss/bss/internal/progress"
	"github.com/bss/bss/series"
)

const stageName = "reading"

// newRecorder returns a Func, safe for concurrent use, that appends each reported fraction to *fractions.
func newRecorder(t *testing.T, fractions *[]float64) progress.Func {
	var mu sync.Mutex
	return func(stage string, fraction float64) {
		if stage != stageName {
			t.Errorf("got stage %q, expected %q", stage, stageName)
		}
		mu.Lock()
		defer mu.Unlock()
		*fractions = append(*fractions, fraction)
	}
}

// newTestSignal returns a signal of 2 channels and 4 samples.
func newTestSignal() series.Signal {
	return series.Signal{Block: series.FromRows([]float64{1, 2, 3, 4}, []float64{5, 6, 7, 8})}
}

// readSamples reads sampleCount samples of r from index startSample on.
func readSamples(t *testing.T, r series.Reader, startSample, sampleCount int) series.Block {
	t.Helper()
	dst := series.NewBlock(len(r.Info().Channels), sampleCount)
	if err := r.ReadAt(dst, startSample); err != nil {
		t.Errorf("reading %d samples at index %d: %v", sampleCount, startSample, err)
	}
	return dst
}

func TestReportPassesStageAndFraction(t *testing.T) {
	var got []float64
	newRecorder(t, &got).Report(stageName, 0.25)
	if expected := []float64{0.25}; !slices.Equal(got, expected) {
		t.Errorf("got fractions %v, expected %v", got, expected)
	}
}

func TestNilFuncPassesSamplesThrough(t *testing.T) {
	var f progress.Func
	f.Report(stageName, 1)
	signal := newTestSignal()
	for name, r := range map[string]series.Reader{"WrapReader": f.WrapReader(stageName, signal), "WrapMultipassReader": f.WrapMultipassReader(stageName, signal)} {
		if info := r.Info(); info.Frames != 4 || len(info.Channels) != 2 {
			t.Fatalf("%s: got %d samples of %d channels, expected 4 of 2", name, info.Frames, len(info.Channels))
		}
		if got, expected := readSamples(t, r, 1, 2).Row(1), []float32{6, 7}; !slices.Equal(got, expected) {
			t.Errorf("%s: got samples %v, expected %v", name, got, expected)
		}
	}
}

// The fraction depends on the number of samples read, not on their position.
func TestWrapReaderReportsCumulativeFractionUpToOne(t *testing.T) {
	var got []float64
	r := newRecorder(t, &got).WrapReader(stageName, newTestSignal())
	readSamples(t, r, 3, 1)
	readSamples(t, r, 0, 2)
	readSamples(t, r, 2, 1)
	readSamples(t, r, 0, 4)
	if expected := []float64{0.25, 0.75, 1, 1}; !slices.Equal(got, expected) {
		t.Errorf("got fractions %v, expected %v", got, expected)
	}
}

func TestWrapMultipassReaderApproachesOne(t *testing.T) {
	var got []float64
	r := newRecorder(t, &got).WrapMultipassReader(stageName, newTestSignal())
	for range 3 {
		readSamples(t, r, 0, 4)
	}
	if expected := []float64{1.0 / 2, 2.0 / 3, 3.0 / 4}; !slices.Equal(got, expected) {
		t.Errorf("got fractions %v, expected %v", got, expected)
	}
}

func TestWrapReaderCountsConcurrentReads(t *testing.T) {
	var got []float64
	r := newRecorder(t, &got).WrapReader(stageName, newTestSignal())
	var readers sync.WaitGroup
	for startSample := range 4 {
		readers.Go(func() { readSamples(t, r, startSample, 1) })
	}
	readers.Wait()
	slices.Sort(got)
	if expected := []float64{0.25, 0.5, 0.75, 1}; !slices.Equal(got, expected) {
		t.Errorf("got sorted fractions %v, expected %v", got, expected)
	}
}

func TestWrapReaderReturnsReadError(t *testing.T) {
	expected := errors.New("read failed")
	source := series.Lazy{Description: newTestSignal().Info(), Read: func(series.Block, int) error { return expected }}
	if got := progress.Func(nil).WrapReader(stageName, source).ReadAt(series.NewBlock(2, 1), 0); !errors.Is(got, expected) {
		t.Errorf("got error %v, expected %v", got, expected)
	}
}

func TestReadersReportOnePassForEmptySignal(t *testing.T) {
	var fractions []float64
	report, empty := newRecorder(t, &fractions), series.Signal{Block: series.NewBlock(2, 0)}
	readSamples(t, report.WrapReader(stageName, empty), 0, 0)
	readSamples(t, report.WrapMultipassReader(stageName, empty), 0, 0)
	if expected := []float64{1, 0.5}; !slices.Equal(fractions, expected) {
		t.Errorf("got fractions %v, expected %v", fractions, expected)
	}
}
