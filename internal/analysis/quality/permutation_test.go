package quality_test

import (
	"math"
	"testing"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/kernel"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// swapBand returns the images of two sources at their microphones, with the sources exchanged from fromHz to toHz.
func swapBand(recording samples.Take, fromHz, toHz int) series.Reader {
	const fftSize = 4096
	a, b := recording.Images[0], recording.Images[1]
	images, info := NewAudio(series.FromRows(a.Row(0), b.Row(1), b.Row(0), a.Row(1))), recording.Info()
	return stft.Filter(images, info, fftSize, func(dst, src *stft.Spectra) {
		for f := range src.BinCount {
			firstRow := 0
			if hz := f * samples.Rate / fftSize; fromHz <= hz && hz < toHz {
				firstRow = 2
			}
			dst.Bin(f).SliceRows(0, 2).Copy(src.Bin(f).SliceRows(firstRow, firstRow+2))
			dst.Bin(f).SliceRows(2, 4).Copy(src.Bin(f).SliceRows(4+firstRow, 6+firstRow))
		}
	})
}

func TestPermutedBandIsCrosstalk(t *testing.T) {
	SkipIfShort(t)
	recordings := LoadRecordings(4, 7.5)
	// The bass plays in time with the tabla, and is at the singer's microphone.
	duet, envelope := series.FromRows(recordings.Row(0), recordings.Row(3)).Clone(), 0.0
	for k, v := range duet.Row(1) {
		envelope = max(0.998*envelope, math.Abs(float64(v)))
		duet.Row(0)[k] += float32(0.7 * envelope * math.Sin(2*math.Pi*50*float64(k)/samples.Rate))
	}
	for name, c := range map[string]struct {
		recording    samples.Take
		fromHz, toHz int
	}{
		"speakers at an array":         {SimulateRoom(recordings.SliceRows(0, 2), samples.Table(2, 2)), 0, 500},
		"a bass at a close microphone": {SimulateRoom(duet, samples.Room{Radius: 0.6, Distance: 0.25}), 0, 75},
	} {
		evaluate := func(outputs series.Reader) quality.Report {
			return Must(quality.Case{Outputs: outputs, Input: c.recording, References: []int{0, 1}, Filtered: true, IsLinear: true}.Evaluate(t.Context()))
		}
		if exact := evaluate(LoadSignal(swapBand(c.recording, 0, 0))); exact.Status != quality.Separated {
			t.Errorf("%s, exact: %v", name, exact.Reasons())
		}
		outputs, minSIR := LoadSignal(swapBand(c.recording, c.fromHz, c.toHz)), math.Inf(1)
		for i := range 2 {
			other := c.recording.Images[1-i].Row(i)
			crosstalk := math.Pow(kernel.Dot(outputs.Row(i), other), 2) / kernel.Energy(other)
			minSIR = min(minSIR, 10*math.Log10(kernel.Energy(outputs.Row(i))/crosstalk))
		}
		if permuted := evaluate(outputs); math.Abs(permuted.MinSIR()-minSIR) > 6 {
			t.Errorf("%s, permuted: predicted SIR %.1f dB, true %.1f: %v", name, permuted.MinSIR(), minSIR, permuted.Reasons())
		}
	}
}
