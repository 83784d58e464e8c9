package online

import (
	"math"
	"slices"
	"testing"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// lowSampleRate, in Hz, keeps the FFT size small and long runs fast.
const lowSampleRate = 500

// simulateDelayedMixture returns two nonstationary sources s, and a mixture x in which each reaches the
// other's microphone delayed and attenuated.
func simulateDelayedMixture(seconds int, seed uint64) (s, x series.Block) {
	s, rng := series.NewBlock(2, seconds*lowSampleRate), dense.NewRand(seed)
	for i := range 2 {
		level := 0.0
		for t := range s.Cols {
			if t%(170+60*i) == 0 {
				level = math.Pow(rng.Float64(), 3)
			}
			s.Row(i)[t] = float32(level * rng.NormFloat64())
		}
	}
	x = s.Clone()
	for i, lag := range []int{2, 3} {
		delayed := x.SliceRows(i, i+1).Slice(lag, x.Cols)
		kernel.AddWeighted(delayed, 1, delayed, 0.6, s.SliceRows(1-i, 2-i).Slice(0, x.Cols-lag), 0)
	}
	return s, x
}

// measureTrackedSNR processes five more seconds, and returns the lower of the two outputs' SNRs, in dB.
func measureTrackedSNR(tracker *ConvolutiveTracker) float64 {
	s, y := simulateDelayedMixture(5, 99)
	tracker.Process(y, y)
	minSNR, lag := math.Inf(1), tracker.Latency()
	for i := range 2 {
		var signal, noise float64
		for k := 2 * lag; k < y.Cols; k++ {
			expected, got := float64(s.Row(i)[k-lag]), float64(y.Row(i)[k])
			signal, noise = signal+expected*expected, noise+(got-expected)*(got-expected)
		}
		minSNR = min(minSNR, 10*math.Log10(signal/noise))
	}
	return minSNR
}

func TestConvolutiveTrackerToleratesBadInputAndLongRuns(t *testing.T) {
	nan := float32(math.NaN())
	injectSamples := func(v float32, interval int) func(series.Block) {
		return func(x series.Block) {
			for k := 50; k < x.Cols; k += interval {
				x.Row(k % 2)[k] = v
			}
		}
	}
	for _, test := range []struct {
		name    string
		seconds int
		corrupt func(x series.Block)
	}{
		{"a minute of silence", 60, series.Block.Clear},
		{"clicks", 20, injectSamples(1e4, 401)},
		{"clicks of 1e23", 20, injectSamples(1e23, 401)},
		{"scattered NaN", 20, injectSamples(nan, 201)},
		{"a flat channel", 60, func(x series.Block) { clear(x.Row(0)) }},
		{"a NaN channel", 60, func(x series.Block) { copy(x.Row(1), slices.Repeat([]float32{nan}, x.Cols)) }},
		{"a long run", map[bool]int{true: 120, false: 1200}[testing.Short()], func(series.Block) {}},
	} {
		tracker, err := NewConvolutiveTracker(Settings{Channels: 2, SampleRate: lowSampleRate, TimeConstantSeconds: 5, Linear: true})
		if err != nil {
			t.Fatal(err)
		}
		_, x := simulateDelayedMixture(30, 1)
		tracker.Process(x, x)
		_, x = simulateDelayedMixture(test.seconds, 2)
		test.corrupt(x)
		if tracker.Process(x, x); !kernel.IsFinite(x.Row(0)) || !kernel.IsFinite(x.Row(1)) {
			t.Errorf("%s: the output is not finite", test.name)
		}
		if got := measureTrackedSNR(tracker); !(got > 15) || tracker.Status().RecoveryCount > 0 {
			t.Errorf("after %s: SNR = %.1f dB, status = %+v; expected over 15 dB and no recoveries", test.name, got, tracker.Status())
		}
	}
}

func TestConvolutiveTrackerRecoversFromNaNFilters(t *testing.T) {
	tracker, err := NewConvolutiveTracker(Settings{Channels: 2, SampleRate: lowSampleRate, TimeConstantSeconds: 5, Linear: true})
	if err != nil {
		t.Fatal(err)
	}
	_, x := simulateDelayedMixture(60, 1)
	tracker.Process(x.Slice(0, x.Cols/3), x.Slice(0, x.Cols/3))
	tracker.w.Bin(7).Data[1] = complex(math.NaN(), 0)
	tracker.Process(x.Slice(x.Cols/3, x.Cols), x.Slice(x.Cols/3, x.Cols))
	if got := measureTrackedSNR(tracker); !(got > 15) || tracker.Status().RecoveryCount == 0 {
		t.Errorf("SNR = %.1f dB, status = %+v; expected over 15 dB and a recovery", got, tracker.Status())
	}
}
