package whiten

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/series"
)

// generateSensors returns 12 sensors with equal noise, of which the first 4 receive 3 unit-variance
// sources, and the mixing matrix.
func generateSensors(noiseStdDev float64) (series.Block, *mat.Dense) {
	rng := dense.NewRand(1)
	mixing := dense.FromFunc(12, 3, func(i, j int) float64 { return math.Exp(-math.Pow(float64(i)-1.5*float64(j), 2)) })
	x := dense.Mul(mixing, dense.FromFunc(3, 8000, func(int, int) float64 { return rng.NormFloat64() }))
	x.Apply(func(_, _ int, v float64) float64 { return v + noiseStdDev*rng.NormFloat64() }, x)
	return dense.ToFloat32(x), mixing
}

// measureSourceFraction returns the fraction of the whitened outputs' power that comes from the sources.
func measureSourceFraction(w *Whitener, mixing *mat.Dense) float64 {
	return math.Pow(mat.Norm(dense.Mul(w.Matrix, mixing), 2), 2) / float64(w.Matrix.RawMatrix().Rows)
}

func TestReductionKeepsSignalSubspaceAmongNoiseOnlySensors(t *testing.T) {
	computeEigenvectors := func(covariance *mat.SymDense, _ series.Block, dimensions int) (*mat.Dense, error) {
		_, vectors, err := dense.Eigen(covariance)
		return dense.SelectRows(vectors, series.Indices(dimensions)), err
	}
	for _, settings := range []Settings{{}, {Subspace: computeEigenvectors}} {
		settings.Dimensions, settings.SharedUnit = 3, true
		x, mixing := generateSensors(0.1)
		z, w, err := Fit(t.Context(), x, settings)
		if err != nil {
			t.Fatal(err)
		}
		_, covariance, err := Centre(t.Context(), z)
		if fraction := measureSourceFraction(w, mixing); err != nil || fraction < 0.96 || !mat.EqualApprox(covariance, dense.Identity(3), 1e-4) {
			t.Errorf("sources are %.2f of the outputs, whose covariance is %v; error %v", fraction, covariance, err)
		}
	}
}

func TestReductionStandardisesChannelsOfDifferentGain(t *testing.T) {
	rng := dense.NewRand(2)
	drawNormal := func(int, int) float64 { return rng.NormFloat64() }
	mixing := dense.FromFunc(8, 3, drawNormal)
	x := dense.Mul(mixing, dense.FromFunc(3, 8000, drawNormal))
	x.Apply(func(_, _ int, v float64) float64 { return v + 0.1*rng.NormFloat64() }, x)
	for _, m := range []*mat.Dense{x, mixing} {
		dense.ScaleRows(m, func(i int) float64 { return math.Pow10(i / 3 * 2) })
	}
	_, w, err := Fit(t.Context(), dense.ToFloat32(x), Settings{Dimensions: 3, SharedUnit: true})
	if err != nil {
		t.Fatal(err)
	}
	if fraction := measureSourceFraction(w, mixing); fraction < 0.96 {
		t.Errorf("sources are %.2f of the outputs, expected at least 0.96", fraction)
	}
}

func TestCountSourcesNeedsNoiseFloor(t *testing.T) {
	noisy, _ := generateSensors(0.1)
	noiseless, _ := generateSensors(0)
	noiseOnly, _ := generateSensors(1e3)
	for name, c := range map[string]struct {
		x        series.Block
		expected int
	}{"noisy": {noisy, 3}, "full rank": {noiseless.SliceRows(0, 3), 0}, "noise only": {noiseOnly, 0}} {
		_, w, err := Fit(t.Context(), c.x, Settings{})
		if err != nil {
			t.Fatal(err)
		}
		if count, err := w.CountSources(); err != nil || count != c.expected {
			t.Errorf("%s: %d sources, expected %d; error %v", name, count, c.expected, err)
		}
	}
}
