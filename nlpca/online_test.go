package nlpca

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
	"github.com/bss/bss/whiten"
)

func computeMinSIR(global *mat.Dense) float64 { return slices.Min(metrics.SIR(global)) }

// generateWhiteSources returns whitened sources, and the whitening matrix.
func generateWhiteSources(t *testing.T, families ...string) (series.Block, *mat.Dense) {
	t.Helper()
	sources, err := samples.Generate(families, 20000, 1)
	if err != nil {
		t.Fatal(err)
	}
	z, whitener, err := whiten.Fit(t.Context(), sources, whiten.Settings{})
	if err != nil {
		t.Fatal(err)
	}
	return z, whitener.Matrix
}

func TestEveryNonlinearitySeparatesOnlineInEveryForm(t *testing.T) {
	custom := Nonlinearity{Name: "atan", Eval: func(y float64) (float64, float64) { return math.Atan(y), 1 / (1 + y*y) }}
	for k, g := range append(Nonlinearities(), Tanh(0.05), custom) {
		families := []string{"uniform", "laplace", "square"}
		if g.Name == Skew.Name {
			families = []string{"exponential", "exponential", "uniform"}
		}
		z, mixing := generateWhiteSources(t, families...)
		for form := range 6 {
			if testing.Short() && form != k%6 {
				continue
			}
			s := Settings{Nonlinearity: g, Algorithm: []Algorithm{NonlinearPCA, LeastSquares, Bigradient}[form%3], Hierarchic: form >= 3}
			t.Run(fmt.Sprintf("%s/%s/hierarchic=%t", g.Name, s.Algorithm, s.Hierarchic), func(t *testing.T) {
				t.Parallel()
				w := dense.RandomOrthonormal(dense.NewRand(uint64(form)), 3, 3)
				if _, err := fitOnline(t.Context(), z, w, s); err != nil {
					t.Fatal(err)
				}
				if sir := computeMinSIR(dense.Mul(w, mixing)); !(sir > 25) {
					t.Errorf("minimum SIR is %.1f dB", sir)
				}
			})
		}
	}
}

// Unmodified tanh is unstable on super-Gaussian sources, and must remain so with FixedSign.
func TestFixedSignDisablesStabilizer(t *testing.T) {
	z, mixing := generateWhiteSources(t, "laplace", "laplace")
	for _, g := range []Nonlinearity{Tanh(1), YTanh} {
		w := dense.RandomOrthonormal(dense.NewRand(1), 2, 2)
		if _, err := fitOnline(t.Context(), z, w, Settings{Algorithm: NonlinearPCA, Nonlinearity: g, FixedSign: true}); err != nil {
			t.Fatal(err)
		}
		if sir := computeMinSIR(dense.Mul(w, mixing)); (sir > 15) != (g.Name == YTanh.Name) {
			t.Errorf("%s: minimum SIR is %.1f dB", g.Name, sir)
		}
	}
}

func TestOnlineDivergenceErrorNamesSettings(t *testing.T) {
	z, _ := generateWhiteSources(t, "laplace", "uniform")
	infinite := Nonlinearity{Name: "infinite", Eval: func(y float64) (float64, float64) { return y * math.Inf(1), 0 }}
	_, err := fitOnline(t.Context(), z, dense.Identity(2), Settings{Algorithm: NonlinearPCA, Nonlinearity: infinite, FixedSign: true})
	if err == nil || !strings.Contains(err.Error(), "infinite diverged with a fixed sign") {
		t.Errorf("got %v, expected a divergence error that names the settings", err)
	}
}

func TestFitOnlineCallsObserverAndHonorsCancellation(t *testing.T) {
	z, _ := generateWhiteSources(t, "laplace", "uniform")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	updateCount, err := fitOnline(ctx, z, dense.Identity(2), Settings{Observe: func(_ *mat.Dense, passes float64) {
		if passes >= 1 {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) || updateCount < z.Cols || updateCount > 2*z.Cols {
		t.Errorf("stopped after %d updates with %v", updateCount, err)
	}
}
