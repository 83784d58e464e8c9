package clocksync

import (
	"cmp"
	"math"
	"slices"
)

// vote supports, with its weight, every value within tolerance of its value.
type vote struct{ value, tolerance, weight float64 }

func (v vote) supports(value float64) bool { return math.Abs(value-v.value) <= v.tolerance }

func sumSupport(votes []vote, value float64) (sum float64) {
	for _, v := range votes {
		if v.supports(value) {
			sum += v.weight
		}
	}
	return sum
}

// findConsensus finds the value with the most support, and refines it by weighted least squares
// on the votes that support it. It returns 0 if there are no votes.
func findConsensus(votes []vote) (value float64) {
	type edge struct{ value, weightChange float64 }
	edges := make([]edge, 0, 2*len(votes))
	for _, v := range votes {
		edges = append(edges, edge{v.value - v.tolerance, v.weight}, edge{v.value + v.tolerance, -v.weight})
	}
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Compare(a.value, b.value) })
	sum, maxSupport := 0.0, 0.0
	for i, e := range edges {
		if sum += e.weightChange; sum > maxSupport && i+1 < len(edges) {
			value, maxSupport = (e.value+edges[i+1].value)/2, sum
		}
	}
	for range 4 {
		var weightedSum, weightSum float64
		for _, v := range votes {
			if v.supports(value) {
				weightedSum, weightSum = weightedSum+(v.value-value)/(v.tolerance*v.tolerance), weightSum+1/(v.tolerance*v.tolerance)
			}
		}
		value += weightedSum / cmp.Or(weightSum, 1)
	}
	return value
}
