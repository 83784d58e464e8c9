package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/bss/bss/series"
)

// newRandomMatrix returns a Gaussian matrix with no padding after its last element, to exercise the bounds checks.
func newRandomMatrix[T Float](rng *rand.Rand, rows, cols int) series.Matrix[T] {
	stride := cols + rng.IntN(3)
	m := View(make([]T, (rows-1)*stride+cols), rows, cols, stride)
	for i := range m.Data {
		m.Data[i] = T(rng.NormFloat64())
	}
	return m
}

func concatFloat64[T Float](inputs ...[]T) (out []float64) {
	for _, s := range inputs {
		for _, v := range s {
			out = append(out, float64(v))
		}
	}
	return out
}

// A kernelCase runs a primitive on random operands and returns all the memory that it
// could have written, including the padding between rows.
type kernelCase func(rng *rand.Rand, rows, inner, cols int) []float64

func addGenericCases[T Float](cases map[string]kernelCase) {
	bits := fmt.Sprint(8 * sizeOf[T]())
	cases["MatMul"+bits] = func(rng *rand.Rand, rows, inner, cols int) []float64 {
		dst := newRandomMatrix[T](rng, rows, cols)
		MatMul(dst, newRandomMatrix[T](rng, rows, inner), newRandomMatrix[T](rng, inner, cols))
		return concatFloat64(dst.Data)
	}
	cases["MatMulAddT"+bits] = func(rng *rand.Rand, rows, inner, cols int) []float64 {
		dst := newRandomMatrix[float64](rng, rows, inner)
		MatMulAddT(dst, newRandomMatrix[T](rng, rows, cols), newRandomMatrix[T](rng, inner, cols))
		return dst.Data
	}
	cases["AddWeighted"+bits] = func(rng *rand.Rand, rows, _, cols int) []float64 {
		dst := newRandomMatrix[T](rng, rows, cols)
		AddWeighted(dst, 2, newRandomMatrix[T](rng, rows, cols), -3, dst, 0.5)
		return concatFloat64(dst.Data)
	}
	cases["ApplyButterflies"+bits] = func(rng *rand.Rand, groupCount, quarterRows, _ int) []float64 {
		data := newRandomMatrix[T](rng, 1, groupCount*4*quarterRows*FFTRowLen[T]()).Data
		ApplyButterflies(data, newRandomMatrix[T](rng, 1, 6*quarterRows).Data)
		return concatFloat64(data)
	}
}

func buildKernelCases() map[string]kernelCase {
	newBlock := newRandomMatrix[float32]
	cases := map[string]kernelCase{
		"Transpose": func(rng *rand.Rand, rows, _, cols int) []float64 {
			dst := newBlock(rng, rows, cols)
			Transpose(dst, newBlock(rng, cols, rows))
			return concatFloat64(dst.Data)
		},
		"MatMulAdd": func(rng *rand.Rand, rows, inner, cols int) []float64 {
			dst := newRandomMatrix[float64](rng, rows, cols)
			MatMulAdd(dst, newRandomMatrix[float64](rng, rows, inner), newRandomMatrix[float64](rng, inner, cols))
			return dst.Data
		},
		"Rotate": func(rng *rand.Rand, rows, _, cols int) []float64 {
			x, rotations := newRandomMatrix[float64](rng, rows, cols), make([]Rotation, rows-1)
			for k := range rotations {
				rotations[k].Sin, rotations[k].Cos = math.Sincos(7 * rng.Float64())
			}
			Rotate(x, rotations)
			return x.Data
		},
		"SumProducts, DivElem, Sqrt": func(rng *rand.Rand, rows, _, cols int) []float64 {
			dst, a, b := newBlock(rng, rows, cols), newBlock(rng, rows, cols), newBlock(rng, rows, cols)
			SumProducts(dst, a, a, 3, b, b)
			Sqrt(dst, dst)
			DivElem(dst, b, dst, 0.5)
			return concatFloat64(dst.Data)
		},
		"AddRowDots, AddRowSums, SumSquares": func(rng *rand.Rand, rows, _, cols int) []float64 {
			a, dots, squares := newBlock(rng, rows, cols), newRandomMatrix[float64](rng, 1, rows).Data, newBlock(rng, 1, cols).Data
			AddRowDots(dots, a, newBlock(rng, rows, cols))
			AddRowSums(dots, 3, a)
			SumSquares(squares, a)
			return append(concatFloat64(squares), dots...)
		},
		"Tanh": func(rng *rand.Rand, rows, _, cols int) []float64 {
			dst, energy := newBlock(rng, rows, cols), make([]float64, rows)
			Tanh(dst, newBlock(rng, rows, cols), 4, energy)
			return append(concatFloat64(dst.Data), energy...)
		},
		"PiecewiseLinear": func(rng *rand.Rand, _, _, cols int) []float64 {
			dst := make([]float32, cols)
			PiecewiseLinear(dst, newBlock(rng, 1, cols).Data, []Ramp{{-1, 2}, {0, -3}, {0.5, 1}})
			return concatFloat64(dst)
		},
		"NormalizeByPower": func(rng *rand.Rand, batchCount, depth, _ int) []float64 {
			x, power, weight := newBlock(rng, 1, batchCount*depth*BatchLanes).Data, make([]float32, batchCount*BatchLanes), make([]float32, batchCount*BatchLanes)
			NormalizeByPower(x, x, power, weight, depth, 0.1)
			return concatFloat64(x, power, weight)
		},
		"MinMaxSum": func(rng *rand.Rand, _, _, cols int) []float64 {
			minValue, maxValue, sum := MinMaxSum(newBlock(rng, 1, cols).Data)
			return []float64{float64(minValue), float64(maxValue), sum}
		},
		"ConvertFloat64": func(rng *rand.Rand, _, _, cols int) []float64 {
			dst, src := make([]float32, cols), make([]float64, cols)
			for i := range src {
				src[i] = rng.NormFloat64()
			}
			ConvertFloat64(dst, src)
			return concatFloat64(dst)
		},
		"ConvertInt16": func(rng *rand.Rand, _, _, cols int) []float64 {
			dst, src := make([]float32, cols), make([]byte, 2*cols)
			for i := range src {
				src[i] = byte(rng.Uint32())
			}
			ConvertInt16(dst, src, 0.25)
			return concatFloat64(dst)
		},
	}
	addGenericCases[float32](cases)
	addGenericCases[float64](cases)
	return cases
}

func TestAssemblyMatchesReferenceImplementation(t *testing.T) {
	if !vectorized {
		t.Skip("this build has no assembly")
	}
	hasAVX512 := useAVX512
	t.Cleanup(func() { vectorized, useAVX512 = true, hasAVX512 })
	for name, run := range buildKernelCases() {
		for _, useAVX512 = range slices.Compact([]bool{false, hasAVX512}) {
			for seed := range uint64(150) {
				shapeRNG := rand.New(rand.NewPCG(seed, 0))
				rows, inner, cols := 1+shapeRNG.IntN(11), 1+shapeRNG.IntN(11), 1+shapeRNG.IntN(200)
				var got [2][]float64
				for i := range got {
					vectorized = i == 0
					got[i] = run(rand.New(rand.NewPCG(seed, 1)), rows, inner, cols)
				}
				for i, expected := range got[1] {
					if !(math.Abs(got[0][i]-expected) <= 2e-5*(1+math.Abs(expected))) {
						t.Fatalf("%s, useAVX512=%v, %d x %d x %d: element %d is %g, expected %g", name, useAVX512, rows, inner, cols, i, got[0][i], expected)
					}
				}
			}
		}
	}
}

func TestFastTanhErrorIsBounded(t *testing.T) {
	for x := -12.0; x < 12; x += 0.001 {
		if got := FastTanh(x); math.Abs(got-math.Tanh(x)) > 1e-5 || math.Abs(got) > 1 {
			t.Fatalf("FastTanh(%g) = %.9f, tanh is %.9f", x, got, math.Tanh(x))
		}
	}
}

func TestIsFiniteChecksEveryIndex(t *testing.T) {
	for i := range 50 {
		x := make([]float32, 50)
		if !IsFinite(x) {
			t.Fatal("IsFinite returned false for zeros")
		}
		if x[i] = float32([]float64{math.NaN(), math.Inf(1), math.Inf(-1)}[i%3]); IsFinite(x) {
			t.Fatalf("IsFinite did not detect %g at index %d", x[i], i)
		}
	}
}

// BenchmarkPass measures one batch learning step on a tile: Y = W X, G = tanh Y, M += G Y'.
func BenchmarkPass(b *testing.B) {
	for _, n := range []int{2, 4, 8, 32, 64} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			const cols = 512
			rng := rand.New(rand.NewPCG(1, 1))
			w, x := newRandomMatrix[float32](rng, n, n), newRandomMatrix[float32](rng, n, cols).Clone()
			y, g, sum, energy := x.Clone(), x.Clone(), series.NewMatrix[float64](n, n), make([]float64, n)
			b.ReportAllocs()
			for b.Loop() {
				MatMul(y, w, x)
				Tanh(g, y, 1, energy)
				MatMulAddT(sum, g, y)
			}
			b.ReportMetric(float64(4*n*n*cols*b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
		})
	}
}
