package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/bss/bss/series"
)

// generateHeavyTailed returns cubes of Gaussian values, with rows whose scales differ by up to maxScaleRatio.
func generateHeavyTailed(rng *rand.Rand, rows, cols int, maxScaleRatio float64) series.Block {
	x := series.NewBlock(rows, cols)
	for i := range rows {
		scale := math.Pow(maxScaleRatio, rng.Float64())
		for t := range cols {
			x.Row(i)[t] = float32(scale * math.Pow(rng.NormFloat64(), 3))
		}
	}
	return x
}

func TestFixedPointProductsAgreeWithFloat64(t *testing.T) {
	rng, f := rand.New(rand.NewPCG(1, 2)), new(FixedPoint)
	for _, shape := range [][3]int{{96, 96, 512}, {99, 131, 96}, {130, 97, 128}, {96, 256, 256}, {5, 7, 33}} {
		rows, depth, cols := shape[0], shape[1], shape[2]
		w, x, g := generateHeavyTailed(rng, rows, depth, 1e6), generateHeavyTailed(rng, depth, cols, 1), generateHeavyTailed(rng, rows, cols, 1e6)
		copy(g.Row(0), x.Row(0)) // parallel vectors give the largest sum
		y, products := series.NewBlock(rows, cols), series.NewMatrix[float64](rows, depth)
		f.SetWeights(w)
		f.ApplyWeights(y, x)
		f.MatMulAddT(products, g, x)
		f.MatMulAddT(products, g, x)
		for i := range rows {
			var energy, errorEnergy [2]float64
			compare := func(product int, got, expected float64) {
				energy[product], errorEnergy[product] = energy[product]+expected*expected, errorEnergy[product]+(got-expected)*(got-expected)
			}
			for c := range cols {
				var sum float64
				for k := range depth {
					sum += float64(w.Row(i)[k]) * float64(x.Row(k)[c])
				}
				compare(0, float64(y.Row(i)[c]), sum)
			}
			for k := range depth {
				var sum float64
				for c := range cols {
					sum += float64(g.Row(i)[c]) * float64(x.Row(k)[c])
				}
				compare(1, products.Row(i)[k], 2*sum)
			}
			for product := range energy {
				if errorDB := 10 * math.Log10(errorEnergy[product]/energy[product]); !(errorDB < -60) {
					t.Fatalf("shape %v, product %d, row %d: the error is %.0f dB, expected under -60", shape, product, i, errorDB)
				}
			}
		}
	}
}

func TestFixedPointGramAgreesWithFloat32(t *testing.T) {
	rng, f := rand.New(rand.NewPCG(1, 2)), new(FixedPoint)
	for _, shape := range [][3]int{{64, 64, 512}, {131, 67, 96}, {99, 99, 128}, {200, 128, 64}, {7, 5, 33}} {
		rows, gramCols, cols := shape[0], shape[1], shape[2]
		x, actual, expected := generateHeavyTailed(rng, rows, cols, 1e6), series.NewMatrix[float64](rows, gramCols), series.NewMatrix[float64](rows, rows)
		f.AddGram(actual, x)
		MatMulAddT(expected, x, x)
		for i := range rows {
			for j := range min(i+1, gramCols) {
				if norm := math.Sqrt(expected.Row(i)[i] * expected.Row(j)[j]); !(math.Abs(actual.Row(i)[j]-expected.Row(i)[j]) < 1e-4*norm) {
					t.Fatalf("shape %v, element %d, %d: got %g, expected %g", shape, i, j, actual.Row(i)[j], expected.Row(i)[j])
				}
			}
		}
	}
}

func TestFixedPointKeepsZerosAndNaN(t *testing.T) {
	rng, f := rand.New(rand.NewPCG(1, 2)), new(FixedPoint)
	w, x, y := generateHeavyTailed(rng, 96, 96, 1), series.NewBlock(96, 96), series.NewBlock(96, 96)
	f.SetWeights(w)
	if f.ApplyWeights(y, x); Energy(y.Row(5)) != 0 {
		t.Errorf("the product with zeros is %v", y.Row(5))
	}
	x.Row(3)[7] = float32(math.NaN())
	products := series.NewMatrix[float64](96, 96)
	f.ApplyWeights(y, x)
	f.MatMulAddT(products, x, w)
	if !math.IsNaN(float64(y.Row(0)[7])) || !math.IsNaN(products.Row(3)[0]) {
		t.Errorf("got %g and %g, expected NaN", y.Row(0)[7], products.Row(3)[0])
	}
}

func BenchmarkFixedPoint(b *testing.B) {
	for _, n := range []int{96, 256} {
		rng, f := rand.New(rand.NewPCG(1, 2)), new(FixedPoint)
		w, x, y, products := generateHeavyTailed(rng, n, n, 1), generateHeavyTailed(rng, n, 512, 1), series.NewBlock(n, 512), series.NewMatrix[float64](n, n)
		f.SetWeights(w)
		for name, run := range map[string]func(){
			"MatMul/float32": func() { MatMul(y, w, x) }, "MatMul/int16": func() { f.ApplyWeights(y, x) },
			"MatMulAddT/float32": func() { MatMulAddT(products, x, y) }, "MatMulAddT/int16": func() { f.MatMulAddT(products, x, y) },
		} {
			b.Run(fmt.Sprint(n, "/", name), func(b *testing.B) {
				for b.Loop() {
					run()
				}
			})
		}
	}
}
