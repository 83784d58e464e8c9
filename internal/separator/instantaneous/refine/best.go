package refine

import (
	"context"
	"math"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/series"
)

// SignalKind says which source models suit a signal.
type SignalKind int

// The kinds of signal.
const (
	Generic   SignalKind = iota
	Audio                // in contiguous blocks
	Biosignal            // its sources lag each other, so their spectra do not identify them
)

// RunBest runs each source model that suits z, and takes each pair of sources from the
// estimate with the lowest predicted crosstalk between them, including initial.
func RunBest(ctx context.Context, z series.Block, initial Estimate, signal SignalKind, observe Observer) (Estimate, error) {
	const decisiveGainDB, minLikelihoodRatio = 5, 1.3 // see Estimate.likelihoodRatio
	// LocalPower already uses the time structure of audio, and allows for its noise. So audio gets
	// EntropyRate only if the mean predicted SIR is still below this, in dB.
	const minIdentifiedSIR = 20
	best, isAudio := initial, signal == Audio
	for _, kind := range []Kind{LocalPower, EntropyRate} {
		switch {
		case kind == LocalPower && (!isAudio || z.Cols < stft.MinSampleCount):
			continue
		case signal == Biosignal, kind == EntropyRate && isAudio && computeMeanSIR(best) > minIdentifiedSIR:
			kind = Density
		}
		candidate, err := Run(ctx, z, best, kind, observe)
		if ctx.Err() != nil {
			return best, ctx.Err()
		}
		if err != nil { // the refinement diverged
			continue
		}
		gainDB := computeMeanSIR(candidate) - computeMeanSIR(best)
		// The first stage's prediction is too high at a local optimum, and for sources that share an envelope.
		if candidate.IsRestarted && gainDB > 0 || !isAudio && (candidate.IsRestarted || candidate.Kind == EntropyRate && candidate.Converged) {
			return candidate, nil
		}
		if candidate.IsRestarted {
			continue
		}
		// Non-audio sources are rarely strictly independent, so prefer the estimate with the lower mutual information.
		if gainDB > 0 || !isAudio && candidate.likelihoodRatio > minLikelihoodRatio {
			best, candidate = candidate, best
		}
		var changed bool
		best, changed = mergeEstimates(best, candidate)
		if best.Kind == LocalPower && gainDB > decisiveGainDB && !changed && !best.hasUnidentifiablePair {
			break // another model would be much worse
		}
	}
	return best, nil
}

func computeMeanSIR(e Estimate) float64 { return stat.Mean(PredictSIR(e.Crosstalk), nil) }

// mergeEstimates copies into base the solution of other for each pair whose predicted crosstalk
// is lower in other by more than minCrosstalkRatio.
func mergeEstimates(base, other Estimate) (_ Estimate, changed bool) {
	const minCrosstalkRatio = 8
	base.Passes = max(base.Passes, other.Passes)
	inverse, err := dense.Inverse(base.W)
	if err != nil {
		return base, false
	}
	n := base.W.RawMatrix().Rows
	toOther, correction, crosstalk := dense.Mul(other.W, inverse), dense.Identity(n), mat.DenseCopyOf(base.Crosstalk)
	for i := range n {
		// Only the pairs that limit the SIR of output i matter; the errors of the remaining pairs are small.
		otherTotal := mat.Sum(other.Crosstalk.RowView(i))
		for j := range n {
			baseCrosstalk := base.Crosstalk.At(i, j)
			if baseCrosstalk > minCrosstalkRatio*other.Crosstalk.At(i, j) && baseCrosstalk > otherTotal && math.Abs(toOther.At(i, i)) > 0.1 {
				correction.Set(i, j, toOther.At(i, j)/toOther.At(i, i))
				crosstalk.Set(i, j, other.Crosstalk.At(i, j))
				changed = true
			}
		}
	}
	base.W, base.Crosstalk = dense.Mul(correction, base.W), crosstalk
	dense.NormalizeRows(base.W)
	return base, changed
}
