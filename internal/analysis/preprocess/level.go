package preprocess

import (
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// maxSafeExponent bounds the binary exponent of amplitudes whose fourth powers stay within the range of float32.
const maxSafeExponent = 24

// ChooseExponent returns the power of two that brings the amplitude of r near 1, or 0 if it is in a safe range already.
func ChooseExponent(ctx context.Context, r series.Reader) (int, error) {
	const probeCount, maxSpikeCount, maxExponent = 32, 2, 126
	info := r.Info()
	if info.Frames < tileLength || len(info.Channels) == 0 {
		return 0, nil
	}
	x, peaks := series.NewBlock(len(info.Channels), tileLength), make([]float32, probeCount)
	for k := range peaks {
		if err := r.ReadAt(x, subsample.BlockStart(k, probeCount, tileLength, info.Frames)); err != nil {
			return 0, err
		}
		peaks[k] = measurePeak(x)
	}
	slices.Sort(peaks)
	peak := peaks[probeCount-1-maxSpikeCount]
	if _, exponent := math.Frexp(float64(peak)); exponent < -maxSafeExponent { // the probes may have missed all the sound
		for from := 0; from < info.Frames && ctx.Err() == nil; from += blockLength {
			x.Resize(x.Rows, min(blockLength, info.Frames-from))
			if err := r.ReadAt(x, from); err != nil {
				return 0, err
			}
			peak = max(peak, measurePeak(x))
		}
	}
	if _, exponent := math.Frexp(float64(peak)); max(exponent, -exponent) > maxSafeExponent {
		return min(max(-exponent, -maxExponent), maxExponent), ctx.Err()
	}
	return 0, ctx.Err()
}

// measurePeak returns the largest finite magnitude in x, in which it zeroes the other values.
func measurePeak(x series.Block) (peak float32) {
	kernel.ZeroOutOfRange(x, float32(math.Inf(1)))
	for c := range x.Rows {
		low, high, _ := kernel.MinMaxSum(x.Row(c))
		peak = max(peak, high, -low)
	}
	return peak
}
