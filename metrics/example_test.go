package metrics_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/metrics"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func ExampleEvaluate() {
	// Two estimates in swapped order, each with crosstalk from the other speaker.
	speakers := series.Select(samples.Recordings(), []int{0, 1})
	estimates, err := samples.Mix(speakers, mat.NewDense(2, 2, []float64{0.1, 1, 1, 0.01}))
	if err != nil {
		log.Fatal(err)
	}
	result, err := metrics.Evaluate(context.Background(), speakers, estimates, metrics.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, s := range result.Sources {
		fmt.Println("estimate", s.Estimate, "SIR", s.SIR)
	}
	// Output:
	// estimate 1 SIR 40.0
	// estimate 0 SIR 20.0
}
