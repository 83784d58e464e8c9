package lmser

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/bss/bss/internal/linalg/dense"
	_ "github.com/bss/bss/internal/rapidseed"
)

// newRandomNet returns a network without step normalization, with the given layer sizes, input first, and a sample.
func newRandomNet(rng *rand.Rand, stdDev float64, sizes ...int) (*Net, []float64) {
	var weights []*mat.Dense
	for k, unitCount := range sizes[1:] {
		weights = append(weights, newNormalMatrix(rng, unitCount, sizes[k], stdDev))
	}
	net := must(NewNet(weights...))
	net.Unguarded, net.Tolerance = true, 1e-14
	return net, newNormalMatrix(rng, 1, sizes[0], 1).RawRowView(0)
}

func TestSweepNeverIncreasesEnergy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.IntRange(1, 20), 2, 5).Draw(t, "sizes")
		net, x := newRandomNet(dense.NewRand(rapid.Uint64().Draw(t, "seed")), rapid.Float64Range(0.1, 5).Draw(t, "deviation"), sizes...)
		net.Present(x)
		for sweep := range 30 {
			before := net.Energy()
			net.Sweep()
			if after := net.Energy(); !(after <= before+1e-10) {
				t.Fatalf("sweep %d increased the energy from %v to %v", sweep, before, after)
			}
		}
	})
}

// Equation (3) as published adds the input term and halves the terms between layers. It increases
// during Sweep even with the sign corrected.
func TestPublishedEnergyIncreases(t *testing.T) {
	for name, inputSign := range map[string]float64{"as published": 1, "with the sign corrected": -1} {
		increaseCount := 0
		for seed := range uint64(20) {
			net, x := newRandomNet(dense.NewRand(seed), 0.5, 6, 4, 3)
			computePublishedEnergy := func() float64 {
				term := func(k int) float64 { return floats.Dot(net.z[k], net.computeNetInput(net.z, k, false)) }
				return net.Energy() + (1+inputSign)*term(1) + term(2)/2
			}
			net.Present(x)
			for range 20 {
				before := computePublishedEnergy()
				if net.Sweep(); computePublishedEnergy() > before+1e-6 {
					increaseCount++
					break
				}
			}
		}
		if increaseCount <= 10 {
			t.Errorf("%s, the energy increased in only %d of 20 nets", name, increaseCount)
		}
	}
}

// computeUpdateAndDescent returns the weight change of one update for each layer, and the numerical negative gradient.
func computeUpdateAndDescent(net *Net, x []float64) (update, negativeGradient []*mat.Dense) {
	for _, w := range net.Layers() {
		update = append(update, mat.DenseCopyOf(w))
		negativeGradient = append(negativeGradient, computeNegativeGradient(w, func() float64 { return math.Pow(floats.Distance(x, net.Reconstruct(x), 2), 2) / 2 }))
	}
	net.Update(x, 1)
	for k, w := range net.Layers() {
		before := mat.DenseCopyOf(update[k])
		update[k].Sub(w, before)
		w.Copy(before)
	}
	return update, negativeGradient
}

func computeCosine(a, b *mat.Dense) float64 {
	return frobeniusDot(a, b) / math.Sqrt(frobeniusDot(a, a)*frobeniusDot(b, b))
}

func TestExactErrorsGiveTheGradient(t *testing.T) {
	for seed := range uint64(5) {
		net, x := newRandomNet(dense.NewRand(seed), 0.25, 5, 4, 3, 2)
		net.ExactErrors = true
		update, negativeGradient := computeUpdateAndDescent(net, x)
		for k := range update {
			if !mat.EqualApprox(update[k], negativeGradient[k], 1e-6) {
				t.Errorf("seed %d: layer %d does not follow the gradient", seed, k+1)
			}
		}
	}
}

func TestOneLayerNetIsNonlinearLMSER(t *testing.T) {
	net, x := newRandomNet(dense.NewRand(1), 0.4, 5, 3)
	update, _ := computeUpdateAndDescent(net, x)
	if !mat.EqualApprox(update[0], computeWeightChange(Options{Rule: NonlinearLMSER, Beta: 1}, net.Weights(), x), 1e-6) {
		t.Error("the updates differ")
	}
}

// Equation (7a) as published propagates an error upward without the derivative of the source layer.
func TestPublishedUpdateCanOpposeDescent(t *testing.T) {
	minPublishedCosine, minCorrectedCosine := 1.0, 1.0
	for seed := range uint64(100) {
		net, x := newRandomNet(dense.NewRand(seed), 1, 4, 3, 2)
		lower, upper := net.Layers()[0], net.Layers()[1]
		upper.Scale(0.2, upper)
		update, negativeGradient := computeUpdateAndDescent(net, x)

		var propagated mat.VecDense
		propagated.MulVec(dense.Mul(upper, lower), mat.NewVecDense(4, net.d[0]))
		z1, z2 := net.z[1], net.z[2]
		publishedUpdate := dense.FromFunc(2, 3, func(p, q int) float64 { return z2[p]*net.d[1][q] + (1-z2[p]*z2[p])*propagated.AtVec(p)*z1[q] })
		minPublishedCosine, minCorrectedCosine = min(minPublishedCosine, computeCosine(publishedUpdate, negativeGradient[1])), min(minCorrectedCosine, computeCosine(update[1], negativeGradient[1]))
	}
	if !(minPublishedCosine < -0.5 && minCorrectedCosine > 0.85) {
		t.Errorf("minimum cosines to the negative gradient: published %.2f, corrected %.2f", minPublishedCosine, minCorrectedCosine)
	}
}

func TestNewNetRejectsMismatchedLayers(t *testing.T) {
	for _, weights := range [][]*mat.Dense{nil, {nil}, {mat.NewDense(2, 3, nil), mat.NewDense(1, 3, nil)}} {
		if _, err := NewNet(weights...); err == nil {
			t.Errorf("NewNet accepted %v", weights)
		}
	}
}
