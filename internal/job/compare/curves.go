package compare

import (
	"math"

	"github.com/bss/bss/internal/linalg/moments"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/internal/separator/instantaneous/refine"
	"github.com/bss/bss/nlpca"
)

// NewGrid returns the values of y at which a result holds score functions and nonlinearities: -4 to 4 in steps of 1/8.
func NewGrid() (grid []float32) {
	for k := -32; k <= 32; k++ {
		grid = append(grid, float32(k)/8)
	}
	return grid
}

// sampleScoreFunctions fits the score function of each source of the baseline, and returns its values on the grid.
func (m *mixture) sampleScoreFunctions() [][]float32 {
	const fitSampleCount = 40_000
	outputs, functions := moments.New(m.Z, 16).ComputeOutputs(m.baseline.W, fitSampleCount), make([][]float32, len(m.outputIndices))
	parallel.For(len(functions), func(_, k int) {
		grid := NewGrid()
		functions[k] = make([]float32, len(grid))
		refine.FitScore(outputs.Row(m.outputIndices[k])).Apply(functions[k], grid)
	})
	return functions
}

// sampleNonlinearity returns the values of g on the grid, or nil if any is not finite.
func sampleNonlinearity(g nlpca.Nonlinearity) (values []float32) {
	for _, y := range NewGrid() {
		value, _ := g.Eval(float64(y))
		if !(math.Abs(value) < math.MaxFloat32) {
			return nil
		}
		values = append(values, float32(value))
	}
	return values
}
