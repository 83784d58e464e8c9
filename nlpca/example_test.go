package nlpca_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"slices"

	"github.com/bss/bss/metrics"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
	"github.com/bss/bss/whiten"
	"gonum.org/v1/gonum/mat"
)

func ExampleFit() {
	ctx := context.Background()
	sources, _ := samples.Generate([]string{"uniform", "laplace"}, 20000, 1)
	mixing := mat.NewDense(2, 2, []float64{1, 0.6, 0.5, 1})
	mixed, _ := samples.Mix(series.Signal{Block: sources}, mixing)
	x, _ := series.Load(ctx, mixed)

	z, whitener, _ := whiten.Fit(ctx, x.Block, whiten.Settings{})
	result, err := nlpca.Fit(ctx, z, nlpca.Settings{Algorithm: nlpca.LeastSquares, Nonlinearity: nlpca.Tanh(1)})
	if err != nil {
		log.Fatal(err)
	}

	var global mat.Dense
	global.Product(result.W, whitener.Matrix, mixing)
	fmt.Println("converged:", result.Converged, "over 30 dB:", slices.Min(metrics.SIR(&global)) > 30)
	// Output: converged: true over 30 dB: true
}

// With a linear g, the nonlinear PCA rule is Oja's rule, and finds the direction of maximum variance.
func ExampleNewNonlinearPCA() {
	w := mat.NewDense(1, 2, []float64{1, 0})
	rule, err := nlpca.NewNonlinearPCA(w, nlpca.LearnerOptions{Nonlinearity: nlpca.Linear, FixedSign: true})
	if err != nil {
		log.Fatal(err)
	}
	for t := range 5000 {
		s := math.Sin(float64(t))
		rule.Update([]float64{0.6 * s, 0.8 * s}, 0.01)
	}
	fmt.Printf("%.2f\n", w.RawRowView(0))
	// Output: [0.60 0.80]
}
