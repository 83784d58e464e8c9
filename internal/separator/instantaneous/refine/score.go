package refine

import (
	"math"

	"github.com/bss/bss/internal/linalg/kernel"
)

// Score is a piecewise linear estimate of the score function ψ = -p'/p, for the density p of
// a signal of unit variance.
type Score struct {
	ramps []kernel.Ramp
	// Information is the Fisher information E[ψ'] = E[ψ²]. It is 1 for a Gaussian, and greater otherwise.
	Information float64
}

// Apply sets dst = ψ(y).
func (s Score) Apply(dst, y []float32) { kernel.PiecewiseLinear(dst, y, s.ramps) }

// minWaldStatistic is the critical value, in squared standard errors, for keeping a knot that was
// selected from many. It is high because a spurious knot adds much variance.
const minWaldStatistic = 16

// FitScore fits ψ to the samples y by least squares: for basis functions b, the optimal weights are
// E[b b']^-1 E[db/dy] (Pham and Garat 1997). Every basis has 1 and y. It may add tanh y, ramps from a fixed
// grid of knots, or ramps from the significant ones of many quantiles. The most penalized information wins.
func FitScore(y []float32) Score {
	// Penalties are multiples of the overfit. Akaike's is 2; a basis that was selected from several needs more.
	const tanhPenalty, gridPenalty, quantilePenalty = 2, 3, 10
	const minLikelihoodRatio = 4 // the chi-square by which a score must beat the linear one
	// Quantiles find narrow peaks and edges, but their selection changes with the last bit of y.
	// So they must add this fraction to the non-Gaussian part of the information.
	const minQuantileGain = 0.25
	best := Score{ramps: []kernel.Ramp{{Knot: -math.MaxFloat32, Slope: 1}}, Information: 1}
	if len(y) == 0 {
		return best
	}
	var h histogram
	h.fill(y)
	quantileKnots, sampleCount := h.selectQuantileKnots(), float64(len(y))
	// A linear score has the information 1 / variance, and a subset's variance is only approximately 1.
	linearInformation := 1 / (quantileKnots[0].secondMoment - quantileKnots[0].firstMoment*quantileKnots[0].firstMoment)
	maxGain := minLikelihoodRatio / sampleCount
	consider := func(f splineFit, penalty float64) {
		if gain := f.computeInformation() - linearInformation - penalty*f.computeOverfit(); gain > maxGain {
			best, maxGain = f.buildScore(), gain
		}
	}
	if f, ok := fitTanh(h.selectKnots([]float64{2.2, 1.2, 0.55, -0.55, -1.2, -2.2}, 1), sampleCount); ok {
		consider(f, tanhPenalty)
	}
	for _, positions := range listKnotGrids(len(y)) {
		const minSamplesBetweenKnots = 10
		if f, ok := newSplineFit(h.selectKnots(positions, minSamplesBetweenKnots), sampleCount); ok {
			consider(f, gridPenalty)
		}
	}
	if f, ok := newSplineFit(quantileKnots, sampleCount); ok {
		maxGain *= 1 + minQuantileGain
		// The overfit is no information about the density, so pruning cannot win with less than the remainder.
		for f.computeInformation()-linearInformation-f.computeOverfit() > maxGain && f.dropWeakestKnot() {
		}
		consider(f, quantilePenalty)
	}
	return best
}

// listKnotGrids returns the candidate sets of descending knot positions, in standard deviations.
func listKnotGrids(sampleCount int) [][]float64 {
	const maxEvenGridSamples = 8192 // with more samples, the quantiles resolve the peaks of multimodal densities
	grids := [][]float64{
		{3, 1.4, 0.5, -0.5, -1.4, -3},
		{4, 2, 1, 0.4, 0.1, -0.1, -0.4, -1, -2, -4},
		{2, 0.4, 0.04, -0.04, -0.4, -2}, // for a cusp
	}
	if sampleCount <= maxEvenGridSamples {
		for _, spacing := range []float64{1.5, 1, 0.75, 0.5, 0.35, 0.25} {
			grids = append(grids, spaceEvenly(spacing))
		}
	}
	return grids
}

// spaceEvenly returns the multiples of spacing within 3 standard deviations, in descending order.
func spaceEvenly(spacing float64) (positions []float64) {
	const maxPosition = 3
	for k := int(maxPosition / spacing); float64(k)*spacing >= -maxPosition; k-- {
		positions = append(positions, float64(k)*spacing)
	}
	return positions
}
