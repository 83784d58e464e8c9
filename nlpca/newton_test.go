package nlpca

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/metrics"
	"gonum.org/v1/gonum/mat"
)

// The reference is symmetric FastICA with tanh (Hyvärinen 1999).
func TestNewtonMatchesFastICA(t *testing.T) {
	z, _ := generateWhitened(t, "laplace laplace uniform", 2)
	result, err := Fit(t.Context(), z, Settings{Algorithm: Newton})
	if err != nil {
		t.Fatal(err)
	}
	x, w := dense.FromFunc(z.Rows, z.Cols, func(i, k int) float64 { return float64(z.Row(i)[k]) }), dense.Identity(3)
	for range 100 {
		g := dense.Mul(w, x)
		g.Apply(func(_, _ int, y float64) float64 { return math.Tanh(y) }, g)
		next := dense.MulT(g, x)
		next.Apply(func(i, j int, v float64) float64 {
			return v - (float64(z.Cols)-mat.Dot(g.RowView(i), g.RowView(i)))*w.At(i, j)
		}, next)
		if w, err = dense.Decorrelate(next); err != nil {
			t.Fatal(err)
		}
	}
	if sir := metrics.SIR(dense.MulT(result.W, w)); slices.Min(sir) < 50 {
		t.Errorf("SIR against FastICA is %.0f dB, expected at least 50", sir)
	}
}

func TestDampedFitDependsLittleOnTheLastBit(t *testing.T) {
	z, mixing := generateWhitened(t, strings.Repeat("laplace gaussian gaussian gaussian ", 5), 1)
	perturbed := z.Clone()
	for k := 0; k < len(perturbed.Data); k += 3 {
		perturbed.Data[k] = math.Nextafter32(perturbed.Data[k], 0)
	}
	first, err1 := Fit(t.Context(), z, Settings{Damped: true})
	second, err2 := Fit(t.Context(), perturbed, Settings{Damped: true})
	if err := cmp.Or(err1, err2); err != nil {
		t.Fatal(err)
	}
	if !mat.EqualApprox(first.W, second.W, 0.02) {
		t.Error("the weights differ by more than 0.02")
	}
	if sirs := slices.Sorted(slices.Values(metrics.SIR(dense.Mul(first.W, mixing)))); sirs[len(sirs)-5] < 18 {
		t.Errorf("the five Laplace sources have SIRs of %.0f dB, expected over 18", sirs[len(sirs)-5:])
	}
}
