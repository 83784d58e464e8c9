package entropy

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/moments"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/series"
)

func generateRows(rowCount, sampleCount int, draw func(*rand.Rand) float64) series.Block {
	x, rng := series.NewBlock(rowCount, sampleCount), dense.NewRand(1)
	for i := range rowCount {
		for t := range sampleCount {
			x.Row(i)[t] = float32(draw(rng))
		}
	}
	return x
}

func TestEstimatesMatchClosedForms(t *testing.T) {
	for name, c := range map[string]struct {
		draw     func(*rand.Rand) float64
		expected float64
	}{
		"gaussian": {func(r *rand.Rand) float64 { return 3 * r.NormFloat64() }, math.Log(2*math.Pi*math.E*9) / 2},
		"laplace":  {func(r *rand.Rand) float64 { return r.ExpFloat64() - r.ExpFloat64() }, 1 + math.Ln2},
		"uniform":  {func(r *rand.Rand) float64 { return 4*r.Float64() - 2 }, math.Log(4)},
	} {
		x := generateRows(2, 50000, c.draw)
		if plain, heldOut := Estimate(x.Row(0)), EstimateHeldOut(x.Row(0), x.Row(1)); max(math.Abs(plain-c.expected), math.Abs(heldOut-c.expected)) > 0.025 {
			t.Errorf("%s: entropy %.3f, held out %.3f, expected %.3f", name, plain, heldOut, c.expected)
		}
	}
}

// A pulse train with a duty of 20% has almost the kurtosis of a Gaussian, and tanh prefers mixtures of them.
func TestEscapeLocalOptimaSeparatesPulseTrains(t *testing.T) {
	data := moments.New(generateRows(4, 8000, func(r *rand.Rand) float64 {
		return (math.Floor(r.Float64()+0.2) - 0.2 + 0.1*r.NormFloat64()) / math.Sqrt(0.17)
	}), 16)
	hadamard := mat.NewDense(4, 4, []float64{1, 1, 1, 1, 1, -1, 1, -1, 1, 1, -1, -1, 1, -1, -1, 1})
	dense.NormalizeRows(hadamard)
	if w, found := EscapeLocalOptima(data, hadamard); !found || slices.Min(metrics.SIR(w)) < 15 {
		t.Errorf("found is %v, and the SIR %.0f dB, expected at least 15", found, metrics.SIR(w))
	}
	if _, found := EscapeLocalOptima(data, dense.Identity(4)); found {
		t.Error("the sources were rotated")
	}
}
