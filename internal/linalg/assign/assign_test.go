package assign

import (
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/combin"
	"pgregory.net/rapid"

	_ "github.com/bss/bss/internal/rapidseed"
)

func TestMaximizeScoreMatchesExhaustiveSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.IntRange(1, 5).Draw(t, "rows")
		cols := rapid.IntRange(rows, 6).Draw(t, "cols")
		score := mat.NewDense(rows, cols, rapid.SliceOfN(rapid.Float64Range(-9, 9), rows*cols, rows*cols).Draw(t, "score"))
		sumScores := func(columns []int) (sum float64) {
			for i, j := range columns {
				sum += score.At(i, j)
			}
			return sum
		}
		for _, got := range [][]int{MaximizeScore(score), invertAssignment(MaximizeScore(score.T()), rows)} {
			if len(slices.Compact(slices.Sorted(slices.Values(got)))) != rows {
				t.Fatalf("%v uses a column twice", got)
			}
			for _, candidate := range combin.Permutations(cols, rows) {
				if sumScores(candidate) > sumScores(got)+1e-9 {
					t.Fatalf("assignment %v has a higher score than the result %v", candidate, got)
				}
			}
		}
	})
}
