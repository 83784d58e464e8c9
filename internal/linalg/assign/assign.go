// Package assign solves the linear assignment problem, and the permutation problem of
// frequency-domain source separation.
package assign

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
)

// MaximizeScore returns the one-to-one assignment of rows to columns with the maximum total
// score: the column index of each row, or -1 for an unassigned row. Non-finite scores count as 0.
//
// It uses the Hungarian algorithm with shortest augmenting paths, in cubic time.
func MaximizeScore(score mat.Matrix) []int {
	rows, cols := score.Dims()
	if rows > cols {
		return invertAssignment(MaximizeScore(score.T()), rows)
	}
	computeCost := func(i, j int) float64 {
		if v := score.At(i, j); v-v == 0 {
			return -v
		}
		return 0
	}
	// The extra column at index cols is the root of each row's augmenting path search.
	rowPotential, colPotential := make([]float64, rows), make([]float64, cols+1)
	assignedRow, previousCol := slices.Repeat([]int{-1}, cols+1), make([]int, cols+1)
	for row := range rows {
		assignedRow[cols] = row
		slack, visited := slices.Repeat([]float64{math.Inf(1)}, cols+1), make([]bool, cols+1)
		currentCol := cols
		for assignedRow[currentCol] >= 0 {
			visited[currentCol] = true
			nextCol := -1
			for j := range cols {
				if visited[j] {
					continue
				}
				if reducedCost := computeCost(assignedRow[currentCol], j) - rowPotential[assignedRow[currentCol]] - colPotential[j]; reducedCost < slack[j] {
					slack[j], previousCol[j] = reducedCost, currentCol
				}
				if nextCol < 0 || slack[j] < slack[nextCol] {
					nextCol = j
				}
			}
			delta := slack[nextCol]
			for j, isVisited := range visited {
				slack[j] -= delta
				if isVisited {
					rowPotential[assignedRow[j]] += delta
					colPotential[j] -= delta
				}
			}
			currentCol = nextCol
		}
		for ; currentCol != cols; currentCol = previousCol[currentCol] {
			assignedRow[currentCol] = assignedRow[previousCol[currentCol]]
		}
	}
	return invertAssignment(assignedRow[:cols], rows)
}

func invertAssignment(assignment []int, n int) []int {
	inverse := slices.Repeat([]int{-1}, n)
	for i, j := range assignment {
		if j >= 0 {
			inverse[j] = i
		}
	}
	return inverse
}
