package separator_test

import (
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/analysis/spatial"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/internal/separator"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/series"
)

const (
	echoDelay = 37 // samples
	echoGain  = 0.5
)

// newEchoCanceller returns the exact separator of x0 = s0, x1 = s1 + echoGain s0.
func newEchoCanceller() *instantaneous.Matrix {
	return &instantaneous.Matrix{
		Unmixing: mat.NewDense(2, 2, []float64{1, 0, -echoGain, 1}), Patterns: mat.NewDense(2, 2, []float64{1, echoGain, 0, 1}),
		Mean: []float64{0, 0}, References: []int{0, 1},
	}
}

func TestDelayedCancelsEchoAndKeepsTimeAlignment(t *testing.T) {
	sources := GenerateNoise(2, 500, 0, 1)
	x, echo := sources.Clone(), make([]float32, sources.Cols)
	for i := echoDelay; i < x.Cols; i++ {
		echo[i] = echoGain * sources.Row(0)[i-echoDelay]
		x.Row(1)[i] += echo[i]
	}
	input, delayed := NewAudio(x), separator.WithDelays(newEchoCanceller(), []int{echoDelay, 0})
	for name, c := range map[string]struct {
		got      series.Reader
		expected series.Block
	}{
		"sources":           {delayed.Separate(input), sources},
		"second source":     {delayed.SelectSources([]int{1}).Separate(input), sources.SliceRows(1, 2)},
		"first image":       {delayed.Images(input, []int{0}), series.FromRows(sources.Row(0), echo)},
		"sum of all images": {delayed.Images(input, []int{0, 1}), x},
	} {
		got := LoadSignal(c.got)
		if got.Rows != c.expected.Rows || got.Cols != c.expected.Cols {
			t.Fatalf("%s: got %d x %d samples, expected %d x %d", name, got.Rows, got.Cols, c.expected.Rows, c.expected.Cols)
		}
		for k := range got.Rows {
			if snr := MeasureSNR(c.expected.Row(k), got.Row(k)); !(snr > 100) {
				t.Errorf("%s: row %d has an SNR of %.1f dB", name, k, snr)
			}
		}
	}
}

func TestWithDelaysReturnsSeparatorIfDelaysAreNil(t *testing.T) {
	if s := newEchoCanceller(); separator.WithDelays(s, nil) != separator.Separator(s) {
		t.Error("the separator was wrapped")
	}
}

func TestDelayedValidatesDelaysAndSeparator(t *testing.T) {
	valid := []int{0, spatial.MaxDelaySamples}
	for _, delays := range [][]int{valid, {0}, {0, 0, 0}, {-1, 0}, {0, spatial.MaxDelaySamples + 1}} {
		if err := separator.WithDelays(newEchoCanceller(), delays).Validate(2); (err == nil) != slices.Equal(delays, valid) {
			t.Errorf("delays %v: got error %v", delays, err)
		}
	}
	if separator.WithDelays(new(instantaneous.Matrix), valid).Validate(2) == nil {
		t.Error("an invalid inner separator was accepted")
	}
}
