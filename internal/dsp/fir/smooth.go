package fir

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Smoother applies one short FIR filter along rows. It is not safe for concurrent use.
type Smoother struct {
	taps      []float32 // time-reversed: the first tap weights the earliest sample
	lookahead int       // number of taps that weight future samples
	padded    []float32
}

// NewMovingAverage returns a Smoother that averages the samples from t-before to t+after.
func NewMovingAverage(before, after int) Smoother {
	n := before + 1 + after
	return Smoother{taps: slices.Repeat([]float32{1 / float32(n)}, n), lookahead: after}
}

// NewExponentialDecay returns a causal Smoother with the impulse response
// h[k] = (1 - fraction) δ[k] + fraction (1 - decay) decay^k, a model of reverberation.
func NewExponentialDecay(fraction, decay float64) Smoother {
	const minRelativeTap = 0.03 // the response is truncated where decay^k falls to this
	taps := make([]float32, int(math.Round(math.Log(minRelativeTap)/math.Log(decay))))
	for k := range taps {
		taps[k] = float32(fraction * (1 - decay) * math.Pow(decay, float64(len(taps)-1-k)))
	}
	taps[len(taps)-1] += float32(1 - fraction)
	return Smoother{taps: taps}
}

// Apply filters each row of x into dst, which may alias x. Rows are zero-padded at both ends.
func (s *Smoother) Apply(dst, x series.Block) {
	lookbehind, length := len(s.taps)-1-s.lookahead, x.Cols+len(s.taps)-1
	s.padded = slices.Grow(s.padded[:0], length)[:length]
	clear(s.padded[length-s.lookahead:])
	for i := range x.Rows {
		copy(s.padded[lookbehind:], x.Row(i))
		kernel.MatMul(kernel.RowView(dst, i), kernel.RowVector(s.taps), kernel.View(s.padded, len(s.taps), x.Cols, 1))
	}
}
