package instantaneous

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/internal/separator"
	"github.com/bss/bss/series"
)

func generateMatrix(rowCount, columnCount int) *mat.Dense {
	rng, a := rand.New(rand.NewPCG(1, 2)), mat.NewDense(rowCount, columnCount, nil)
	a.Apply(func(_, _ int, _ float64) float64 { return rng.NormFloat64() }, a)
	return a
}

func TestComputePatternsAgreesWithGonumAtAnyChannelScale(t *testing.T) {
	unmixing := generateMatrix(4, 4)
	var inverse mat.Dense
	if err := inverse.Inverse(unmixing); err != nil {
		t.Fatal(err)
	}
	for _, scales := range [][]float64{{1, 1, 1, 1}, {1e13, 1e5, 1, 1e-9}} {
		var scaled, got mat.Dense
		scaling := mat.NewDiagDense(4, scales)
		scaled.Mul(unmixing, scaling)
		got.Mul(scenariotest.Must(ComputePatterns(&scaled)), scaling)
		if !mat.EqualApprox(&got, inverse.T(), 1e-10) {
			t.Errorf("scales %v: got\n%.4f\nexpected\n%.4f", scales, mat.Formatted(&got), mat.Formatted(inverse.T()))
		}
	}
	if _, err := ComputePatterns(mat.NewDense(2, 2, []float64{1, 2, 2, 4})); err == nil {
		t.Error("a singular matrix was inverted")
	}
}

// With more channels than sources, the pseudo-inverse is that of channels scaled to unit norm.
func TestComputeUnmixingAgreesWithGonum(t *testing.T) {
	const sourceCount = 3
	for _, channelCount := range []int{2, 3, 5} {
		patterns := generateMatrix(sourceCount, channelCount)
		scaling := mat.NewDiagDense(channelCount, nil)
		for c := range channelCount {
			scaling.SetDiag(c, 1/mat.Norm(patterns.ColView(c), 2))
		}
		var mixing, expected mat.Dense
		mixing.Mul(scaling, patterns.T())
		if err := expected.Solve(&mixing, scaling); err != nil { // the least-squares or minimum-norm solution
			t.Fatal(err)
		}
		if got := scenariotest.Must(ComputeUnmixing(patterns)); !mat.EqualApprox(got, &expected, 1e-9) {
			t.Errorf("%d channels: got\n%.4f\nexpected\n%.4f", channelCount, mat.Formatted(got), mat.Formatted(&expected))
		}
	}
}

func TestExtendToSquarePutsSourcesAtReferenceChannels(t *testing.T) {
	patterns := mat.NewDense(2, 3, []float64{0.2, 0.1, 1, 1, 0.3, 0.2}) // the reference channels are 2 and 0
	square := scenariotest.Must(ExtendToSquare(scenariotest.Must(ComputeUnmixing(patterns)), patterns))
	var global mat.Dense
	if global.Mul(square, patterns.T()); !mat.EqualApprox(&global, mat.NewDense(3, 2, []float64{0, 1, 0, 0, 1, 0}), 1e-9) {
		t.Errorf("the global matrix is\n%.4f", mat.Formatted(&global))
	}
}

// newTestMatrix returns the separator of x0 = s0 + s1 + 10, x2 = 2 s0 + s1 + 20. Channel 1 is excluded.
func newTestMatrix() *Matrix {
	return &Matrix{
		Unmixing: mat.NewDense(2, 3, []float64{-1, 0, 1, 2, 0, -1}), Patterns: mat.NewDense(2, 3, []float64{1, 0, 2, 1, 0, 1}),
		Mean: []float64{10, 0, 20}, References: []int{0, 2},
	}
}

func TestMatrixImplementsSeparator(t *testing.T) {
	var s separator.Separator = newTestMatrix()
	x := series.Signal{Block: series.FromRows([]float64{14, 7}, []float64{math.NaN(), 99}, []float64{25, 19})}
	second := s.SelectSources([]int{1})
	for name, c := range map[string]struct {
		got      series.Reader
		expected [][]float32
	}{
		"sources":           {s.Separate(x), [][]float32{{1, 2}, {3, -5}}},
		"second source":     {second.Separate(x), [][]float32{{3, -5}}},
		"first image":       {s.Images(x, []int{0}), [][]float32{{1, 2}, {0, 0}, {2, 4}}},
		"sum of all images": {s.Images(x, []int{0, 1}), [][]float32{{4, -3}, {0, 0}, {5, -1}}},
	} {
		signal := scenariotest.LoadSignal(c.got)
		var got [][]float32
		for k := range signal.Rows {
			got = append(got, signal.Row(k))
		}
		if !slices.EqualFunc(got, c.expected, slices.Equal) {
			t.Errorf("%s: got %v, expected %v", name, got, c.expected)
		}
	}
	if s.SourceCount() != 2 || second.SourceCount() != 1 || !slices.Equal(second.ReferenceChannels(), []int{2}) {
		t.Errorf("got %d sources, and %d selected with the reference channels %v", s.SourceCount(), second.SourceCount(), second.ReferenceChannels())
	}
}

func TestMatrixValidateRejectsInvalidParameters(t *testing.T) {
	if err := newTestMatrix().Validate(3); err != nil {
		t.Fatal(err)
	}
	for name, corrupt := range map[string]func(*Matrix){
		"no patterns":           func(m *Matrix) { m.Patterns = nil },
		"wrong channel count":   func(m *Matrix) { m.Unmixing = generateMatrix(2, 2) },
		"unequal source counts": func(m *Matrix) { m.Patterns = generateMatrix(1, 3) },
		"float32 overflow":      func(m *Matrix) { m.Patterns.Set(0, 0, 1e39) },
		"zero unmixing":         func(m *Matrix) { m.Unmixing.Zero() },
	} {
		m := newTestMatrix()
		if corrupt(m); m.Validate(3) == nil {
			t.Errorf("%s: got no error", name)
		}
	}
}

func TestFindReferencesRequiresUnitGain(t *testing.T) {
	if got := FindReferences(mat.NewDense(2, 2, []float64{3, 1, 1, -0.5})); !slices.Equal(got, []int{1, 0}) {
		t.Errorf("got %v, expected [1 0]", got)
	}
	if got := FindReferences(mat.NewDense(2, 2, []float64{3, 1, -1, 0.5})); got != nil {
		t.Errorf("got %v, expected nil", got)
	}
}
