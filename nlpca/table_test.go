package nlpca

import (
	"math"
	"testing"

	"github.com/bss/bss/series"
)

func TestTableMatchesEvalInsideAndOutsideItsRange(t *testing.T) {
	y := series.NewBlock(2, 3001)
	for k := range y.Cols {
		y.Row(0)[k], y.Row(1)[k] = float32(k-1500)/401, float32(k-1500)/37
	}
	for _, exact := range []Nonlinearity{Gauss, Softsign, Linear} {
		tabulated, g, derivativeSums := exact.Tabulate(), y.Clone(), make([]float64, y.Rows)
		tabulated.Apply(g, y, derivativeSums)
		for i := range y.Rows {
			expectedSum := 0.0
			for k, v := range y.Row(i) {
				expected, derivative := exact.Eval(float64(v))
				expectedSum += derivative
				if scalar, _ := tabulated.Eval(float64(v)); math.Abs(scalar-expected) > 3e-5 || math.Abs(float64(g.Row(i)[k])-expected) > 3e-5 {
					t.Fatalf("%s(%v): Eval %v, Apply %v, expected %v", exact.Name, v, scalar, g.Row(i)[k], expected)
				}
			}
			if math.Abs(derivativeSums[i]-expectedSum) > 1e-4*float64(y.Cols) {
				t.Errorf("%s: derivatives sum to %v, expected %v", exact.Name, derivativeSums[i], expectedSum)
			}
		}
	}
}

func BenchmarkApply(b *testing.B) {
	y, g := series.NewBlock(4, 1024), series.NewBlock(4, 1024)
	for k := range y.Data {
		y.Data[k] = float32(2 * math.Sin(float64(k*k)))
	}
	for _, n := range []Nonlinearity{Tanh(1), Gauss.Tabulate()} {
		b.Run(n.Name, func(b *testing.B) {
			for derivativeSums := make([]float64, y.Rows); b.Loop(); {
				n.Apply(g, y, derivativeSums)
			}
		})
	}
}
