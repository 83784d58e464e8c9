package lmser_test

import (
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/lmser"
	"github.com/bss/bss/nlpca"
)

// axes holds the ring's eigenvectors as rows. Their eigenvalues are 0.5, 0.18 and 0.005.
var axes = mat.NewDense(3, 3, []float64{2. / 3, 2. / 3, 1. / 3, -2. / 3, 1. / 3, 2. / 3, 1. / 3, -2. / 3, 2. / 3})

// generateRing returns 400 points on a ring in three dimensions. An exponent of 1 gives an ellipse, and a
// smaller one a superellipse, closer to a rectangle. Xu plots his ring, but does not give its formula.
func generateRing(exponent float64) *mat.Dense {
	signedPower := func(c float64) float64 { return math.Copysign(math.Pow(math.Abs(c), exponent), c) }
	points := mat.NewDense(400, 3, nil)
	for k := range 400 {
		t := 2 * math.Pi * float64(k) / 400
		points.SetRow(k, []float64{signedPower(math.Cos(t)), 0.6 * signedPower(math.Sin(t)), 0.1 * math.Cos(5*t)})
	}
	points.Mul(points, axes)
	return points
}

func newRandomWeights(rng *rand.Rand, unitCount, inputCount int, maxWeight float64) *mat.Dense {
	w := mat.NewDense(unitCount, inputCount, nil)
	w.Apply(func(int, int, float64) float64 { return maxWeight * (2*rng.Float64() - 1) }, w)
	return w
}

func trainEpoch(learner nlpca.Learner, points *mat.Dense, rng *rand.Rand, step float64) {
	for _, k := range rng.Perm(400) {
		learner.Update(points.RawRowView(k), step)
	}
}

// trainOnRing trains two units at Xu's learning rate of 0.05, and then at a decaying rate. It returns, in
// degrees, their angle to the ring's plane, and the larger of their angles to the nearest axis.
func trainOnRing(rule lmser.Rule, points *mat.Dense) (planeAngle, axisAngle float64) {
	rng := rand.New(rand.NewPCG(1, 2))
	o := lmser.Options{Rule: rule, Unguarded: true}
	if rule == lmser.WeightedOja || rule == lmser.WeightedLMSER {
		o.Amplification = []float64{2, 1}
	}
	w := newRandomWeights(rng, 2, 3, 0.5)
	learner, err := lmser.New(w, o)
	if err != nil {
		log.Fatal(err)
	}
	for epoch := range 100 {
		trainEpoch(learner, points, rng, 0.05*math.Pow(0.02, max(0, float64(epoch-49)/50)))
	}
	sliceRows := func(m *mat.Dense, from, to int) *mat.Dense { return m.Slice(from, to, 0, 3).(*mat.Dense) }
	for i := range 2 {
		unit := sliceRows(w, i, i+1)
		axisAngle = max(axisAngle, min(lmser.Angle(unit, sliceRows(axes, 0, 1)), lmser.Angle(unit, sliceRows(axes, 1, 2))))
	}
	return lmser.Angle(w, sliceRows(axes, 0, 2)), axisAngle
}

// Xu's experiment: two units are trained on a ring of points. Every rule finds its plane, and the
// weighted rules find its axes. Whether the sigmoid rules find the axes depends on the ring's shape.
func Example_ring() {
	fmt.Println("degrees from:     plane  axes  axes if squared off  axes in the paper")
	for _, row := range []struct {
		rule        lmser.Rule
		paperResult string
	}{
		{lmser.Oja, "arbitrary"}, {lmser.LMSER, "arbitrary"},
		{lmser.WeightedOja, "about 3"}, {lmser.WeightedLMSER, "about 3"},
		{lmser.NonlinearOja, "about 10"}, {lmser.SimplifiedLMSER, "about 10"}, {lmser.NonlinearLMSER, "not run"},
	} {
		planeAngle, axisAngle := trainOnRing(row.rule, generateRing(1))
		_, squaredAxisAngle := trainOnRing(row.rule, generateRing(0.5))
		fmt.Printf("%-17s %5.0f %5.0f %20.0f  %s\n", row.rule, planeAngle, axisAngle, squaredAxisAngle, row.paperResult)
	}
	// Output:
	// degrees from:     plane  axes  axes if squared off  axes in the paper
	// oja                   0    45                   42  arbitrary
	// lmser                 0    44                   44  arbitrary
	// weighted-oja          0     0                    0  about 3
	// weighted-lmser        0     0                    0  about 3
	// nonlinear-oja         0    44                    1  about 10
	// simplified-lmser      0    44                    0  about 10
	// nonlinear-lmser       0    44                    0  not run
}

// A two-layer network is trained to reconstruct the ring.
func ExampleNet() {
	rng, points := rand.New(rand.NewPCG(1, 2)), generateRing(1)
	net, err := lmser.NewNet(newRandomWeights(rng, 2, 3, 0.3), newRandomWeights(rng, 1, 2, 0.3))
	if err != nil {
		log.Fatal(err)
	}
	computeMeanError := func() (sum float64) {
		for k := range 400 {
			for i, u := range net.Reconstruct(points.RawRowView(k)) {
				sum += math.Pow(points.At(k, i)-u, 2) / 2 / 400
			}
		}
		return sum
	}
	fmt.Printf("before: %.1f\n", computeMeanError())
	for range 30 {
		trainEpoch(net, points, rng, 0.05)
	}
	fmt.Printf("after: %.3f\n", computeMeanError())
	// Output:
	// before: 0.3
	// after: 0.004
}
