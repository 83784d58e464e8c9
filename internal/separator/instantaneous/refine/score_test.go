package refine

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/bss/bss/internal/linalg/dense"
)

func TestFittedScoresMatchClosedForms(t *testing.T) {
	const logisticScale = 1.8137993642342178 // π/√3, for unit variance
	for name, c := range map[string]struct {
		draw        func(*rand.Rand) float64
		score       func(float64) float64
		information float64
	}{
		"gaussian": {(*rand.Rand).NormFloat64, func(y float64) float64 { return y }, 1},
		"laplace": {
			func(r *rand.Rand) float64 { return (r.ExpFloat64() - r.ExpFloat64()) / math.Sqrt2 },
			func(y float64) float64 { return math.Copysign(math.Sqrt2, y) }, 2,
		},
		"logistic": {
			func(r *rand.Rand) float64 { return math.Log(r.ExpFloat64()/r.ExpFloat64()) / logisticScale },
			func(y float64) float64 { return logisticScale * math.Tanh(logisticScale*y/2) }, logisticScale * logisticScale / 3,
		},
	} {
		rng, y := dense.NewRand(1), make([]float32, 200000)
		for i := range y {
			y[i] = float32(c.draw(rng))
		}
		score, points, got := FitScore(y), []float32{-2, -1, -0.4, 0.4, 1, 2}, make([]float32, 6)
		score.Apply(got, points)
		for i, v := range points {
			if expected := c.score(float64(v)); math.Abs(float64(got[i])-expected) > 0.15 {
				t.Errorf("%s: ψ(%v) = %.2f, expected %.2f", name, v, got[i], expected)
			}
		}
		if math.Abs(score.Information/c.information-1) > 0.07 {
			t.Errorf("%s: information %.3f, expected %.3f", name, score.Information, c.information)
		}
	}
}

func BenchmarkFitScore(b *testing.B) {
	rng, y := dense.NewRand(1), make([]float32, 10000)
	for i := range y {
		y[i] = float32((rng.ExpFloat64() - rng.ExpFloat64()) / math.Sqrt2)
	}
	for b.Loop() {
		FitScore(y)
	}
}
