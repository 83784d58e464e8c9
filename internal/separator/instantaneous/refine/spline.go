package refine

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/bss/bss/internal/linalg/kernel"
)

// unreachableKnot is above all samples. A ramp from it is a constant, and one from its negative is linear.
const unreachableKnot = 1 << 20

// splineFit is a least-squares problem of FitScore. Basis function 0 is 1, and k+1 is the ramp from knot k.
// Knot 0 is below all samples, so its ramp is linear.
type splineFit struct {
	knots       []tailMoments
	inverse     [][]float64 // of E[b b']
	weights     []float64
	sampleCount float64
}

// newSquareMatrix returns the rows of an n x n matrix of zeros.
func newSquareMatrix(n int) [][]float64 {
	return slices.AppendSeq(make([][]float64, 0, n), slices.Chunk(make([]float64, n*n), n))
}

// invertSymmetric inverts a in place by Gauss-Jordan elimination, which at these sizes takes a fraction of
// the time of LAPACK. It returns false, as for a matrix that is not positive definite, unless every pivot exceeds minPivot.
func invertSymmetric(a [][]float64, minPivot float64) bool {
	for k, pivotRow := range a {
		pivot := pivotRow[k]
		if !(pivot > minPivot) {
			return false
		}
		pivotRow[k] = 1
		floats.Scale(1/pivot, pivotRow)
		for i, row := range a {
			if factor := row[k]; i != k {
				row[k] = 0
				floats.AddScaled(row, -factor, pivotRow)
			}
		}
	}
	return true
}

// computeGram returns E[b b'].
func computeGram(knots []tailMoments) [][]float64 {
	gram := newSquareMatrix(len(knots) + 1)
	gram[0][0] = 1
	for k, upper := range knots {
		row := gram[k+1]
		row[0] = upper.firstMoment - upper.position*upper.fraction
		for l, lower := range knots[:k+1] {
			row[l+1] = upper.secondMoment - upper.position*upper.firstMoment - lower.position*row[0]
		}
		for l, v := range row[:k+1] {
			gram[l][k+1] = v
		}
	}
	return gram
}

func newSplineFit(knots []tailMoments, sampleCount float64) (_ splineFit, ok bool) {
	gram := computeGram(knots)
	ok = invertSymmetric(gram, 0)
	return solveSpline(knots, gram, sampleCount), ok
}

// fitTanh restricts the spline to the combinations of 1, y and the linear interpolant of tanh y at the knots.
func fitTanh(knots []tailMoments, sampleCount float64) (_ splineFit, ok bool) {
	const tailSlope = 0.02 // of tanh beyond the outer knots, on average
	const minPivot = 1e-9  // below this, tanh is linear over the samples
	// Column l of basis holds the weights of basis function l in 1, y and tanh y.
	n, previousSlope := len(knots)+1, tailSlope
	basis := [3][]float64{make([]float64, n), make([]float64, n), make([]float64, n)}
	basis[0][0], basis[1][1] = 1, 1
	for k := 1; k < len(knots); k++ {
		slope := tailSlope
		if k+1 < len(knots) {
			from, to := knots[k].position, knots[k+1].position
			slope = (math.Tanh(to) - math.Tanh(from)) / (to - from)
		}
		basis[2][k+1], previousSlope = slope-previousSlope, slope
	}
	restricted := newSquareMatrix(len(basis))
	for k, row := range computeGram(knots) {
		for j, right := range basis {
			product := floats.Dot(row, right)
			for i, left := range basis {
				restricted[i][j] += left[k] * product
			}
		}
	}
	ok = invertSymmetric(restricted, minPivot)
	inverse := newSquareMatrix(n)
	for k, row := range inverse {
		for j, right := range basis {
			floats.AddScaled(row, floats.Dot([]float64{basis[0][k], basis[1][k], basis[2][k]}, restricted[j]), right)
		}
	}
	return solveSpline(knots, inverse, sampleCount), ok
}

func solveSpline(knots []tailMoments, inverse [][]float64, sampleCount float64) splineFit {
	f := splineFit{knots: knots, inverse: inverse, weights: make([]float64, len(knots)+1), sampleCount: sampleCount}
	for l, knot := range knots {
		floats.AddScaled(f.weights, knot.fraction, inverse[l+1])
	}
	return f
}

// computeInformation returns the mean slope of the spline.
func (f *splineFit) computeInformation() (information float64) {
	for k, knot := range f.knots {
		information += f.weights[k+1] * knot.fraction
	}
	return information
}

func (f *splineFit) buildScore() Score {
	score, offset := Score{ramps: make([]kernel.Ramp, 0, len(f.knots)+1), Information: f.computeInformation()}, f.weights[0]
	for k, knot := range f.knots {
		weight := f.weights[k+1]
		score.ramps = append(score.ramps, kernel.Ramp{Knot: float32(knot.position), Slope: float32(weight)})
		offset -= weight * knot.position
	}
	score.ramps[0].Knot = -unreachableKnot
	score.ramps = append(score.ramps, kernel.Ramp{Knot: unreachableKnot, Slope: float32(offset / unreachableKnot)})
	return score
}

// computeOverfit returns the information that the ramps gain from sampling error alone:
// the trace of E[b b']^-1 E[db/dy db/dy'], over the sample count.
func (f *splineFit) computeOverfit() (trace float64) {
	for k, knot := range f.knots {
		row := f.inverse[k+1]
		trace += (2*floats.Sum(row[1:k+1]) + row[k+1]) * knot.fraction
	}
	return trace / f.sampleCount
}

// dropWeakestKnot removes the knot with the smallest Wald statistic. It returns false if
// all knots are significant.
func (f *splineFit) dropWeakestKnot() bool {
	weakestIndex, minWald := -1, float64(minWaldStatistic)
	for k := 2; k < len(f.weights); k++ {
		if wald := f.weights[k] * f.weights[k] / f.computeWeightVariance(k); wald < minWald {
			weakestIndex, minWald = k, wald
		}
	}
	if weakestIndex < 0 {
		return false
	}
	pivotRow := f.inverse[weakestIndex]
	f.inverse, f.knots = slices.Delete(f.inverse, weakestIndex, weakestIndex+1), slices.Delete(f.knots, weakestIndex-1, weakestIndex)
	eliminate := func(row []float64) []float64 {
		floats.AddScaled(row, -row[weakestIndex]/pivotRow[weakestIndex], pivotRow)
		return slices.Delete(row, weakestIndex, weakestIndex+1)
	}
	f.weights = eliminate(f.weights)
	for i, row := range f.inverse {
		f.inverse[i] = eliminate(row)
	}
	return true
}

// computeWeightVariance returns the sampling variance of weight k, which is the mean slope of the
// spline whose coefficients are row k of f.inverse.
func (f *splineFit) computeWeightVariance(k int) float64 {
	slope, sum := 0.0, 0.0
	for l, slopeChange := range f.inverse[k][1:] {
		sum += (2*slope + slopeChange) * slopeChange * f.knots[l].fraction
		slope += slopeChange
	}
	return sum / f.sampleCount
}
