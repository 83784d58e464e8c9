// Package statistics computes medians, quantiles and noise floors. An exact quantile is always an
// element of its input: there is no interpolation. NaNs rank below all numbers.
package statistics

import (
	"math"
	"slices"
)

// Float is the constraint on the element type.
type Float interface{ ~float32 | ~float64 }

// Sorted holds values in ascending order, so that several quantiles cost one sort.
type Sorted[T Float] []T

// Sort returns a sorted copy of x.
func Sort[T Float](x []T) Sorted[T] {
	sorted := slices.Clone(x)
	slices.Sort(sorted)
	return sorted
}

// Quantile returns the smallest element whose empirical distribution function exceeds fraction,
// which is in [0, 1]; for 1, the maximum. It returns 0 if s is empty.
func (s Sorted[T]) Quantile(fraction float64) T { return s.selectRank(int(fraction * float64(len(s)))) }

// LowerQuantile returns the smallest element whose empirical distribution function is at least
// fraction. It differs from Quantile, by one rank, only where fraction times len(s) is an integer.
func (s Sorted[T]) LowerQuantile(fraction float64) T {
	return s.selectRank(int(math.Ceil(fraction*float64(len(s)))) - 1)
}

// selectRank returns the element at rank, clamped to the valid range, or 0 if s is empty.
func (s Sorted[T]) selectRank(rank int) T {
	if len(s) == 0 {
		return 0
	}
	return s[max(0, min(rank, len(s)-1))]
}

// Quantile returns [Sorted.Quantile] of x, which it does not modify.
func Quantile[T Float](x []T, fraction float64) T { return Sort(x).Quantile(fraction) }

// LowerQuantile returns [Sorted.LowerQuantile] of x, which it does not modify.
func LowerQuantile[T Float](x []T, fraction float64) T { return Sort(x).LowerQuantile(fraction) }

// Median returns the median of x: for an even length the upper one, and 0 if x is empty.
func Median[T Float](x []T) T { return Quantile(x, 0.5) }

// LowerMedian returns the median of x: for an even length the lower one, and 0 if x is empty.
func LowerMedian[T Float](x []T) T { return LowerQuantile(x, 0.5) }
