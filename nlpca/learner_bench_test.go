package nlpca

import (
	"fmt"
	"slices"
	"testing"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/whiten"
)

// The real-time budget at 48 kHz is 20.8 µs per update.
func BenchmarkUpdate(b *testing.B) {
	for _, algorithm := range []Algorithm{NonlinearPCA, LeastSquares, Bigradient} {
		for _, hierarchic := range []bool{false, true} {
			for _, n := range []int{8, 64} {
				b.Run(fmt.Sprintf("%s/hierarchic=%t/channels=%d", algorithm, hierarchic, n), func(b *testing.B) {
					rng := dense.NewRand(1)
					x := dense.FromFunc(4096, n, func(int, int) float64 { return rng.NormFloat64() })
					learner, err := NewLearner(algorithm, dense.RandomOrthonormal(rng, n, n), LearnerOptions{Hierarchic: hierarchic})
					if err != nil {
						b.Fatal(err)
					}
					b.ReportAllocs()
					for t := 0; b.Loop(); t++ {
						learner.Update(x.RawRowView(t%4096), 0.001)
					}
				})
			}
		}
	}
}

func BenchmarkMiniBatches64Sources(b *testing.B) {
	x, err := samples.Generate(slices.Repeat([]string{"laplace"}, 64), 20000, 1)
	if err != nil {
		b.Fatal(err)
	}
	z, _, err := whiten.Fit(b.Context(), x, whiten.Settings{})
	if err != nil {
		b.Fatal(err)
	}
	for _, algorithm := range []Algorithm{NonlinearPCA, LeastSquares, Bigradient} {
		b.Run(string(algorithm), func(b *testing.B) {
			for b.Loop() {
				if _, err := Fit(b.Context(), z, Settings{Algorithm: algorithm}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
