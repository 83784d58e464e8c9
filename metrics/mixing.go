// Package metrics measures separation quality, either from the known mixing matrix
// (SIR, Amari index) or from the reference sources (BSS Eval, SI-SDR).
//
// A global matrix is the product of the unmixing and the mixing matrix, with shape
// [outputs x sources]. The functions that take one assume sources of equal power.
package metrics

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/assign"
)

// Crosstalk returns the power of each source in each output, in decibels relative to
// that output's total. It has the shape of global.
func Crosstalk(global mat.Matrix) *mat.Dense {
	levels := computePowerFractions(global)
	levels.Apply(func(_, _ int, fraction float64) float64 { return computeRatioDB(fraction, 1) }, levels)
	return levels
}

// Match returns the output index of each source under the optimal one-to-one
// assignment, or -1 for an unassigned source.
func Match(global mat.Matrix) []int { return assign.MaximizeScore(computePowerFractions(global).T()) }

// SIR returns each source's signal-to-interference ratio in decibels, in the output
// that [Match] assigns to it. An unassigned source gets -Limit.
func SIR(global mat.Matrix) []float64 {
	fractions := computePowerFractions(global)
	outputs := Match(global)
	ratios := make([]float64, len(outputs))
	for source, output := range outputs {
		ratios[source] = -Limit
		if output >= 0 {
			row := fractions.RawRowView(output)
			ratios[source] = computeRatioDB(row[source], floats.Sum(row[:source])+floats.Sum(row[source+1:]))
		}
	}
	return ratios
}

// Amari returns the index of Amari, Cichocki and Yang (1996), normalised to range from 0,
// for a scaled permutation, to 1, if every output contains all sources equally.
func Amari(global mat.Matrix) float64 {
	rows, cols := global.Dims()
	maxIndex := rows*(cols-1) + cols*(rows-1)
	return (sumAmariRowTerms(global) + sumAmariRowTerms(global.T())) / float64(max(maxIndex, 1))
}

// sumAmariRowTerms returns the sum over the rows of ‖row‖₁ / ‖row‖∞ - 1.
// A zero or non-finite row contributes the maximum, cols - 1.
func sumAmariRowTerms(m mat.Matrix) float64 {
	rows, cols := m.Dims()
	total := 0.0
	for i := range rows {
		row := mat.Row(nil, i, m)
		normRatio := floats.Norm(row, 1) / floats.Norm(row, math.Inf(1))
		if math.IsNaN(normRatio) {
			normRatio = float64(cols)
		}
		total += normRatio - 1
	}
	return total
}

// computePowerFractions squares the elements of global and normalises each row to sum to one.
// A zero or non-finite row is set to zero.
func computePowerFractions(global mat.Matrix) *mat.Dense {
	fractions := mat.DenseCopyOf(global)
	for i := range fractions.RawMatrix().Rows {
		row := fractions.RawRowView(i)
		norm := floats.Norm(row, 2)
		if !(norm > 0) || math.IsInf(norm, 0) {
			clear(row)
			continue
		}
		floats.Scale(1/norm, row)
		floats.Mul(row, row)
	}
	return fractions
}
