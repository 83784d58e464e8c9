package preprocess

import (
	"slices"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

// findDropouts finds long runs in which one channel is constant while others vary, as with a loose electrode.
// A channel may also be constant because its only source is inactive. So it returns nil if the runs are most
// of the training set, or if some source is active only during them.
func (s *TrainingSet) findDropouts(known []badSegment) (found []badSegment) {
	isConstant := func(stats tileSummary) bool { return stats.low == stats.high && stats.missingCount == 0 }
	for row, tiles := range s.tiles {
		x := s.X.Row(row)
		for k := 0; k < len(x)/tileLength; k++ {
			if !isConstant(tiles[k]) || !slices.ContainsFunc(s.tiles, func(other []tileSummary) bool { return other[k].low < other[k].high }) {
				continue
			}
			from, to := extendConstantRun(k, len(x), func(a, b int) bool { return x[a] == x[b] })
			if s.isAbrupt(row, from, to) {
				found = append(found, badSegment{Silence, s.Channels[row], from, to})
			}
			k = (to - 1) / tileLength
		}
	}
	if len(found) == 0 || !s.canExclude(found, known) {
		return nil
	}
	return found
}

// isAbrupt reports whether a row varies on both sides of the constant run [from, to). A low-level passage
// that quantizes to one value is bordered by samples with few distinct values.
func (s *TrainingSet) isAbrupt(row, from, to int) bool {
	const borderSamples, minDistinctValues = 16, 6
	x := s.X.Row(row)
	for _, side := range [][]float32{x[max(0, from-borderSamples):from], x[to:min(to+borderSamples, len(x))]} {
		if distinct := slices.Compact(slices.Sorted(slices.Values(side))); len(side) == borderSamples && len(distinct) < minDistinctValues {
			return false
		}
	}
	return true
}

// canExclude reports whether enough samples, and enough variance in every direction of the channel space,
// remain if runs are excluded in addition to the known segments.
func (s *TrainingSet) canExclude(runs, known []badSegment) bool {
	const minVarianceFraction = 1e-3 // that must remain in each direction
	stride := s.X.Cols/(2048+16*s.X.Rows) + 1
	markCovered := func(segments []badSegment) []bool {
		marks := make([]bool, s.X.Cols/stride+1)
		for _, segment := range segments {
			for k := (segment.from + stride - 1) / stride; k*stride < segment.to; k++ {
				marks[k] = true
			}
		}
		return marks
	}
	fullCovariance, fullCount := s.computeCovariance(stride, markCovered(known))
	remainingCovariance, remainingCount := s.computeCovariance(stride, markCovered(slices.Concat(known, runs)))
	if remainingCount <= 4*s.X.Rows || remainingCount < fullCount/4 {
		return false
	}
	// Test that remainingCovariance - minVarianceFraction fullCovariance is positive definite, up to rounding error.
	kernel.AddScaled(dense.View(remainingCovariance), -minVarianceFraction, dense.View(fullCovariance))
	for i := range s.X.Rows {
		remainingCovariance.Set(i, i, remainingCovariance.At(i, i)+1e-4*minVarianceFraction*fullCovariance.At(i, i))
	}
	return dense.EigenvaluesExceed(remainingCovariance, 0)
}

// computeCovariance returns the covariance of every stride-th sample that is not skipped, and the number of those samples.
func (s *TrainingSet) computeCovariance(stride int, skipped []bool) (*mat.Dense, int) {
	var columns []int
	for t := 0; t < s.X.Cols; t += stride {
		if !skipped[t/stride] {
			columns = append(columns, t)
		}
	}
	if len(columns) < 2 {
		return nil, len(columns)
	}
	x := dense.FromFunc(s.X.Rows, len(columns), func(row, k int) float64 { return float64(s.X.Row(row)[columns[k]]) })
	for row := range s.X.Rows {
		values := x.RawRowView(row)
		floats.AddConst(-stat.Mean(values, nil), values)
	}
	c := dense.MulT(x, x)
	kernel.Scale(dense.View(c), 1/float64(len(columns)-1))
	return c, len(columns)
}
