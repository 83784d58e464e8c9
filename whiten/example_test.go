package whiten_test

import (
	"context"
	"fmt"
	"log"

	"github.com/bss/bss/series"
	"github.com/bss/bss/whiten"
)

// The third channel is the sum of the other two, so the rank is 2.
func ExampleFit() {
	x := series.FromRows([]float64{1, 2, 3, 4, 5}, []float64{2, 1, 0, 3, 4}, []float64{3, 3, 3, 7, 9})
	z, whitener, err := whiten.Fit(context.Background(), x, whiten.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	power := 0.0
	for _, v := range z.Row(1) {
		power += float64(v*v) / float64(z.Cols)
	}
	fmt.Printf("mean %.0f, rank %d, power of a white channel %.2f\n", whitener.Mean, whitener.Rank, power)
	// Output: mean [3 2 5], rank 2, power of a white channel 1.00
}
