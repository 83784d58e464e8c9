package kernel

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestFilterKernelsMatchFormulas(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, length := range []int{0, 5, 16, 48, 131, 304} {
		x, gains := newRandomMatrix[float32](rng, 1, length+12).Row(0), newRandomMatrix[float32](rng, 1, 20).Row(0)
		check := func(name string, got []float32, computeTerm func(index, k int) float32, termCount int) {
			for index, v := range got {
				expected := 0.0
				for k := range termCount {
					expected += float64(computeTerm(index, k))
				}
				if math.Abs(float64(v)-expected) > 1e-4 {
					t.Fatalf("%s, length %d: element %d is %v, expected %v", name, length, index, v, expected)
				}
			}
		}
		dst := make([]float32, length)
		for _, tapCount := range []int{1, 13} {
			Correlate(dst, x, gains[:tapCount])
			check("Correlate", dst, func(index, k int) float32 { return gains[k] * x[index+k] }, tapCount)
		}
		runCount := length / RunLength
		ScaleRuns(dst, x[:length], gains)
		check("ScaleRuns", dst[:runCount*RunLength], func(index, _ int) float32 { return gains[index/RunLength] * x[index] }, 1)
		ComputeRunPowers(dst, x[:length])
		check("ComputeRunPowers", dst[:runCount], func(index, k int) float32 { return x[index*RunLength+k] * x[index*RunLength+k] / RunLength }, RunLength)
	}
}
