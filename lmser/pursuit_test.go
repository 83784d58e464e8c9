package lmser

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/bss/bss/internal/linalg/dense"
)

func TestWhitenedRobustRuleFindsClustersOfLowVariance(t *testing.T) {
	rng := dense.NewRand(1)
	latent := dense.FromFunc(5, 4000, func(i, _ int) float64 {
		if i == 0 {
			return 0.1 * (math.Copysign(1, rng.NormFloat64()) + 0.3*rng.NormFloat64())
		}
		return rng.NormFloat64()
	})
	mixing := newNormalMatrix(rng, 5, 5, 1)
	x := dense.Mul(mixing, latent)
	cov := dense.MulT(x, x)
	cov.Scale(1.0/4000, cov)
	for _, o := range []Options{{Components: 1}, {}, {Components: 1, Online: true}} {
		o.Whiten = true
		r := must(Fit(t.Context(), dense.SymView(cov), dense.ToFloat32(x), o))
		y, clusters := dense.Mul(r.Components, x).RawRowView(0), latent.RawRowView(0)
		if correlation := math.Abs(floats.Dot(y, clusters)) / floats.Norm(y, 2) / floats.Norm(clusters, 2); correlation < 0.99 || r.Rule != Robust || r.Note != "" {
			t.Errorf("%+v: the correlation with the clusters is %.3f; rule %s, note %q", o, correlation, r.Rule, r.Note)
		}
	}
}
