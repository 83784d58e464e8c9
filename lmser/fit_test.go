package lmser

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/series"
)

// generateGaussian returns samples whose covariance has exactly the given eigenvalues, and that
// covariance and its eigenvectors.
func generateGaussian(eigenvalues ...float64) (x series.Block, cov *mat.SymDense, vectors *mat.Dense) {
	const sampleCount = 4000
	c, vectors := newCovariance(eigenvalues...)
	white := dense.RandomOrthonormal(dense.NewRand(1), len(eigenvalues), sampleCount)
	dense.ScaleRows(white, func(i int) float64 { return math.Sqrt(sampleCount * eigenvalues[i]) })
	return dense.ToFloat32(dense.Mul(dense.T(vectors), white)), dense.SymView(c), vectors
}

func TestEveryRuleConvergesWithoutFallback(t *testing.T) {
	x, cov, vectors := generateGaussian(5, 3, 2, 1, 0.5, 0.2)
	variants := []Options{
		{Rule: PAST, Hierarchic: true}, {Rule: Robust, Hierarchic: true}, {Rule: Bigradient, Hierarchic: true}, {Rule: Bigradient, Beta: 1},
		{Rule: Bigradient, Minor: true}, {Rule: Bigradient, Minor: true, Hierarchic: true}, {Rule: Eig, Minor: true},
	}
	for _, rule := range Rules() {
		variants = append(variants, Options{Rule: rule})
	}
	for k, o := range variants {
		for _, o.Online = range []bool{false, true} {
			if o.Online && (o.Rule == Eig || testing.Short() && k%4 != 0) {
				continue
			}
			o.Components, o.Alone = 3, true
			t.Run(fmt.Sprintf("%s/hierarchic=%t/minor=%t/online=%t", o.Rule, o.Hierarchic, o.Minor, o.Online), func(t *testing.T) {
				r, resolved := must(Fit(t.Context(), cov, x, o)), must(o.resolve(3))
				expected, expectedError := sliceRows(vectors, 0, 3), 1.7/11.7
				if o.Minor {
					expected, expectedError = dense.FromFunc(3, 6, func(i, j int) float64 { return vectors.At(5-i, j) }), 10/11.7
				}
				angle := Angle(r.Components, expected)
				for i := 0; i < 3 && resolved.isOrdered(); i++ {
					angle = max(angle, Angle(sliceRows(r.Components, i, i+1), sliceRows(expected, i, i+1)))
				}
				maxAngle := 1e-4
				if !resolved.isLinear() {
					maxAngle = 2
				} else if o.Online {
					maxAngle = 0.5
				}
				if angle > maxAngle || math.Abs(r.Angle-angle) > 1e-4 || math.Abs(r.Error-expectedError) > 1e-3 || r.Note != "" {
					t.Errorf("the angle is %.2g degrees; reported %.2g degrees, error %.4f, note %q", angle, r.Angle, r.Error, r.Note)
				}
				if first := r.Curve[0]; o.Rule != Eig && (first.Update != 0 || first.Angle < 20 || len(r.Curve) < 10) {
					t.Errorf("the curve has %d points, from %+v", len(r.Curve), first)
				}
			})
		}
	}
}

func TestSubspaceIsAccurateAtAnyScaleAndConditionNumber(t *testing.T) {
	for _, scale := range []float64{1e-20, 1e20} {
		for _, varianceRatio := range []float64{10, 1e8} {
			x, cov, vectors := generateGaussian(scale, scale/3, scale/varianceRatio, scale/varianceRatio/100, scale/varianceRatio/200)
			for _, rule := range Rules() {
				r, err := Subspace(t.Context(), rule, cov, x, 3, 1)
				if err != nil {
					t.Fatal(err)
				}
				expectFallback := varianceRatio > 10 && (rule.isSigmoid() || rule == Robust)
				if angle := Angle(r.Components, sliceRows(vectors, 0, 3)); angle > 1 || (r.Rule != rule) != expectFallback || (r.Angle > 1) != expectFallback {
					t.Errorf("%s, scale %g, variance ratio %g: the angle is %.2f degrees, note %q", rule, scale, varianceRatio, angle, r.Note)
				}
			}
		}
	}
}

func TestDeflationFindsEachEigenvectorAtAnyConditionNumber(t *testing.T) {
	x, cov, vectors := generateGaussian(1, 1e-2, 5e-3, 1e-6, 1e-9)
	for _, rule := range []Rule{Oja, LMSER, WeightedOja, WeightedLMSER, GHA, Bigradient} {
		r := must(Fit(t.Context(), cov, x, Options{Rule: rule}))
		for i := range 5 {
			if angle := Angle(sliceRows(r.Components, i, i+1), sliceRows(vectors, i, i+1)); angle > 0.01 || r.Rule != rule {
				t.Errorf("%s: component %d is %.2g degrees from its eigenvector, note %q", rule, i+1, angle, r.Note)
			}
		}
	}
}

func TestNetHasDistinctComponents(t *testing.T) {
	x, cov, vectors := generateGaussian(5, 1.5, 0.3)
	r := must(Fit(t.Context(), cov, x, Options{Layers: []int{3, 2}, Updates: 60000}))
	if angle := Angle(sliceRows(r.Components, 0, 1), sliceRows(r.Components, 1, 2)); angle < 60 {
		t.Errorf("the components are %.0f degrees apart, and %.0f from the principal subspace", angle, Angle(r.Components, sliceRows(vectors, 0, 2)))
	}
}

func TestAloneKeepsInaccurateResultWithNote(t *testing.T) {
	x, cov, _ := generateGaussian(5, 3, 2, 1)
	r := must(Fit(t.Context(), cov, x, Options{Rule: Oja, Components: 2, Updates: 1, Alone: true}))
	if r.Angle < 5 || !strings.Contains(r.Note, "oja stopped") || strings.Contains(r.Note, "eigendecomposition") {
		t.Errorf("the angle is %.1f degrees, note %q", r.Angle, r.Note)
	}
}

func TestRepeatedEigenvaluesCauseNoFallback(t *testing.T) {
	x, cov, _ := generateGaussian(4, 1, 1, 1, 0.1)
	if r := must(Fit(t.Context(), cov, x, Options{Rule: GHA, Components: 3})); r.Note != "" {
		t.Error(r.Note)
	}
}

func TestRobustRulesTolerateOutliers(t *testing.T) {
	x, _, vectors := generateGaussian(5, 3, 1, 0.4, 0.2)
	rng := dense.NewRand(5)
	contaminated := dense.FromFunc(x.Rows, x.Cols, func(i, k int) float64 {
		if k%100 == 0 {
			x.Row(i)[k] = float32(50 * rng.NormFloat64())
		}
		return float64(x.Row(i)[k])
	})
	cov := dense.MulT(contaminated, contaminated)
	cov.Scale(1/float64(x.Cols), cov)
	measureAngle := func(o Options) float64 {
		o.Components = 2
		return Angle(must(Fit(t.Context(), dense.SymView(cov), x, o)).Components, sliceRows(vectors, 0, 2))
	}
	if angle := measureAngle(Options{}); angle < 25 {
		t.Errorf("the angle of ordinary PCA is %.0f degrees, expected at least 25", angle)
	}
	for _, o := range []Options{{Rule: Robust}, {Rule: Robust, Hierarchic: true}, {Rule: Bigradient, Beta: 1}} {
		for _, o.Online = range []bool{false, true} {
			if angle := measureAngle(o); angle > 12 {
				t.Errorf("%+v: the angle is %.0f degrees, expected at most 12", o, angle)
			}
		}
	}
}

func TestFitErrorNamesInvalidOption(t *testing.T) {
	x, cov, _ := generateGaussian(5, 3, 1, 0)
	for expected, o := range map[string]Options{
		"unknown rule":                   {Rule: "pca"},
		"components is 4, but the data":  {Components: 4},
		"components is 3, but the data":  {Components: 3, Rank: 2},
		"components is 5, but there are": {Components: 5, Minor: true},
		"components is -1":               {Components: -1},
		"step is NaN":                    {Rule: Oja, Step: math.NaN()},
		"step is 1; it must lie between": {Rule: PAST, Step: 1},
		"gamma is 1":                     {Rule: Bigradient, Gamma: 1},
		"gamma needs":                    {Rule: Oja, Gamma: 0.5},
		"beta is -2":                     {Rule: Robust, Beta: -2},
		"minor needs":                    {Rule: Oja, Minor: true},
		"positive and decreasing":        {Rule: WeightedOja, Amplification: []float64{1, 2, 3}},
		"2 factors for 3 components":     {Rule: WeightedOja, Amplification: []float64{2, 1}},
		"layers is [2 0]":                {Layers: []int{2, 0}},
		"the last of the layers has 1":   {Layers: []int{2, 1}, Components: 2},
		"oja diverged":                   {Rule: Oja, Components: 2, Step: 50},
		"gha diverged":                   {Rule: GHA, Online: true, Unguarded: true, Step: 5},
		"nonlinear-lmser diverged":       {Layers: []int{3, 2}, Unguarded: true, Step: 1e3},
		"unbounded; lower the step":      {Rule: LMSER, Components: 1, Step: 1e300},
	} {
		if _, err := Fit(t.Context(), cov, x, o); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

func TestFitRejectsInvalidData(t *testing.T) {
	x, cov, _ := generateGaussian(5, 3)
	x.Row(1)[9] = float32(math.NaN())
	for expected, c := range map[string]struct {
		cov *mat.SymDense
		x   series.Block
	}{
		"covariance matrix is nil": {nil, x}, "covariance is zero": {mat.NewSymDense(2, nil), x},
		"needs samples": {cov, series.Block{}}, "channel 2": {cov, x},
	} {
		if _, err := Fit(t.Context(), c.cov, c.x, Options{Rule: Robust}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

func TestFitCanBeCancelled(t *testing.T) {
	x, cov, _ := generateGaussian(5, 3, 1)
	for _, o := range []Options{{Rule: Oja, Components: 1}, {Rule: Oja, Online: true}, {Layers: []int{2, 1}}} {
		ctx, cancel := context.WithCancel(t.Context())
		o.Progress = func(string, float64) { cancel() }
		if _, err := Fit(ctx, cov, x, o); !errors.Is(err, context.Canceled) {
			t.Errorf("%+v: got %v, expected context.Canceled", o, err)
		}
	}
}

func newLearners() map[string]nlpca.Learner {
	rng := dense.NewRand(1)
	learners := map[string]nlpca.Learner{"net": must(NewNet(newNormalMatrix(rng, 4, 8, 0.2), newNormalMatrix(rng, 2, 4, 0.2)))}
	for _, rule := range Rules()[1:] {
		learners[string(rule)] = must(New(dense.RandomOrthonormal(rng, 4, 8), Options{Rule: rule}))
	}
	return learners
}

func TestUpdateDoesNotAllocate(t *testing.T) {
	x := newNormalMatrix(dense.NewRand(2), 1, 8, 0.3).RawRowView(0)
	for name, l := range newLearners() {
		if allocations := testing.AllocsPerRun(10, func() { l.Update(x, 0.01) }); allocations > 0 {
			t.Errorf("%s: %g allocations", name, allocations)
		}
	}
}

func BenchmarkUpdate(b *testing.B) {
	x := newNormalMatrix(dense.NewRand(2), 1024, 8, 0.3)
	for name, l := range newLearners() {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for t := 0; b.Loop(); t++ {
				l.Update(x.RawRowView(t%1024), 0.01)
			}
		})
	}
}

func BenchmarkSubspace(b *testing.B) {
	x, cov, _ := generateGaussian(1, 0.2, 0.04, 1e-4, 1e-4, 1e-4, 1e-4, 1e-4)
	for _, rule := range Rules() {
		b.Run(string(rule), func(b *testing.B) {
			for b.Loop() {
				if _, err := Subspace(b.Context(), rule, cov, x, 3, 0); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
