package artifact

import (
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// FindBadSegments reads the whole output, and returns the segments in which the power of the good channels, above 1 Hz,
// is that of a transient or is unknown. It omits what the input already marks, and finds none in ECG or EMG.
func (a *Assessment) FindBadSegments(ctx context.Context) (segments []series.Span, err error) {
	const windowSeconds, windowsPerChunk = 0.5, 40
	if a.Modality != Brain {
		return nil, nil
	}
	info, output := a.Info(), a.HighPass(Subtract(a.Recording, a.estimate))
	windowLength := int(windowSeconds * info.Rate)
	powers := make([]float64, (info.Frames+windowLength-1)/windowLength)
	err = parallel.ForChunks(ctx, len(powers), windowsPerChunk, func(_, from, to int) error {
		x := series.NewBlock(len(info.Channels), min(to*windowLength, info.Frames)-from*windowLength)
		if err := output.ReadAt(x, from*windowLength); err != nil {
			return err
		}
		for c, weight := range a.Weights {
			if weight > 0 && a.BadChannels[c] == "" {
				for w, power := range a.computeWindowPowers(x, c, windowLength) {
					powers[from+w] += power
				}
			}
		}
		return nil
	})
	knownPowers := slices.DeleteFunc(slices.Clone(powers), math.IsNaN)
	if err != nil || len(knownPowers) == 0 {
		return nil, err
	}
	maxPower := transientPowerRatio*statistics.Median(knownPowers) + kernel.Epsilon
	for w, power := range powers {
		window, last := series.Span{From: w * windowLength, To: min((w+1)*windowLength, info.Frames)}, len(segments)-1
		switch {
		case power <= maxPower || slices.ContainsFunc(info.Bad, func(bad series.Span) bool { return bad.From <= window.From && window.To <= bad.To }):
		case last >= 0 && segments[last].To == window.From:
			segments[last].To = window.To
		default:
			segments = append(segments, window)
		}
	}
	return segments, nil
}

// ComputeVarianceFraction returns the fraction of the input's variance, without drift and line noise, that a component explains.
func (a *Assessment) ComputeVarianceFraction(component int) float64 {
	budget := varianceBudget{weights: a.Weights}
	return min(1, budget.computePatternVariance(a.Patterns.RowView(component))/max(a.inputVariance, math.SmallestNonzeroFloat64))
}
