package refine

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/linalg/moments"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
	"github.com/bss/bss/whiten"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

// mixture is a whitened mixture, with the nlpca estimate that refinement starts from.
type mixture struct {
	*testing.T
	z       series.Block
	initial Estimate
	mixing  *mat.Dense // from the sources to z
}

func newMixture(t *testing.T, s series.Block) mixture {
	x, mixing := s.Clone(), samples.RandomMixing(s.Rows, s.Rows, 5, 1)
	kernel.MatMul(x, dense.ToFloat32(mixing), s)
	z, whitener, err := whiten.Fit(t.Context(), x, whiten.Settings{})
	if err != nil {
		t.Fatal(err)
	}
	rotation, err := nlpca.Fit(t.Context(), z, nlpca.Settings{})
	if err != nil {
		t.Fatal(err)
	}
	return mixture{t, z, Estimate{W: rotation.W, Crosstalk: rotation.Crosstalk}, dense.Mul(whitener.Matrix, mixing)}
}

func (m mixture) measureSIR(e Estimate, err error) []float64 {
	if err != nil {
		m.Fatal(err)
	}
	return metrics.SIR(dense.Mul(e.W, m.mixing))
}

func (m mixture) refineAndMeasureSIR(kind Kind) []float64 {
	return m.measureSIR(Run(m.Context(), m.z, m.initial, kind, nil))
}

// LocalPower cannot identify the two stationary sources, and Density is inaccurate on the guitar.
func TestRunBestSelectsSourceModelPerPair(t *testing.T) {
	s, err := samples.Generate([]string{"speech", "speech", "music", "laplace", "uniform"}, 100_000, 1)
	if err != nil {
		t.Fatal(err)
	}
	s.SliceRows(0, 3).Copy(samples.Recordings().Block)
	m := newMixture(t, s)
	initialSIR, combinedSIR := m.measureSIR(m.initial, nil), m.measureSIR(RunBest(t.Context(), m.z, m.initial, Audio, nil))
	for _, kind := range []Kind{LocalPower, Density} {
		sir := m.refineAndMeasureSIR(kind)
		gains := floats.SubTo(make([]float64, len(sir)), combinedSIR, sir)
		if slices.Min(sir) < slices.Min(initialSIR) || slices.Min(combinedSIR) < slices.Min(sir) || slices.Max(gains) < 3 {
			t.Errorf("the SIR is %.0f dB initially, %.0f with %s, and %.0f with both models", initialSIR, sir, kind, combinedSIR)
		}
	}
}

// Stationary noise in a source is not sensor noise, and must not be subtracted from the equations.
func TestLocalPowerIsUnbiasedByNoiseInSources(t *testing.T) {
	var sir []float64
	for _, noiseLevel := range []float32{0.003, 0.01, 0.03} {
		s, rng := samples.Recordings().SliceRows(0, 2), dense.NewRand(1)
		for i := range s.Data {
			s.Data[i] += noiseLevel * float32(rng.NormFloat64())
		}
		sir = append(sir, newMixture(t, s).refineAndMeasureSIR(LocalPower)...)
	}
	if mean := stat.Mean(sir, nil); mean < 81.5 {
		t.Errorf("mean SIR is %.1f dB, expected at least 81.5", mean)
	}
}

// The score function of a binary source is steep, and valid only near the weights at which it was fitted.
func TestOnlyCorrelatedNoiseFloorIsSensorNoise(t *testing.T) {
	// Only the first two outputs have a significant covariance. The third has a background of its own, and the last is stationary.
	floor := noiseFloor{mat.NewDense(4, 4, []float64{0.01, 0.005, 0.0005, 0, 0.005, 0.01, -0.0005, 0, 0.0005, -0.0005, 0.2, 0, 0, 0, 0, 0.5}), 10000}
	expected := mat.NewDense(4, 4, []float64{0.01, 0.005, 0, 0, 0.005, 0.01, 0, 0, 0, 0, 0.05, 0, 0, 0, 0, 0.5})
	if got := floor.estimateSensorNoise(dense.Identity(4)); !mat.EqualApprox(got, expected, 3e-4) {
		t.Errorf("got\n%v\nexpected\n%v", mat.Formatted(got), mat.Formatted(expected))
	}
}

func TestDensityImprovesSIROfDiscreteSources(t *testing.T) {
	seedCount := uint64(150)
	if testing.Short() {
		seedCount = 3
	}
	for _, families := range []string{"sine square sawtooth laplace", "laplace uniform binary", "binary binary square binary"} {
		gain, passes := 0.0, 0.0
		for seed := range seedCount {
			s, err := samples.Generate(strings.Fields(families), 5000, seed)
			if err != nil {
				t.Fatal(err)
			}
			m := newMixture(t, s)
			e, err := Run(t.Context(), m.z, m.initial, Density, nil)
			sir := m.measureSIR(e, err)
			if slices.Min(sir) < 24 {
				t.Errorf("%s, seed %d: SIR is %.0f dB, expected at least 24", families, seed, sir)
			}
			gain, passes = gain+stat.Mean(sir, nil)-stat.Mean(m.measureSIR(m.initial, nil), nil), passes+e.Passes
		}
		if gain, passes := gain/float64(seedCount), passes/float64(seedCount); gain < 12 || passes > 12 {
			t.Errorf("%s: SIR improved by %.1f dB in %.1f passes", families, gain, passes)
		}
	}
}

// The discontinuity of an exponential density makes undamped Newton steps oscillate indefinitely.
func TestOvershootIsDamped(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: 64 sources")
	}
	s, err := samples.Generate(slices.Repeat([]string{"exponential", "laplace"}, 32), 12000, 1)
	if err != nil {
		t.Fatal(err)
	}
	m := newMixture(t, s)
	e, err := Run(t.Context(), m.z, m.initial, Density, nil)
	if gain := stat.Mean(m.measureSIR(e, err), nil) - stat.Mean(m.measureSIR(m.initial, nil), nil); gain < 10 || e.Passes > 12 {
		t.Errorf("SIR improved by %.1f dB in %.0f passes", gain, e.Passes)
	}
}

// minimizeWithGradients runs minimize on three outputs with a large sampling error. At iteration k the
// off-diagonal elements of G are gradients[k]. It returns the solver and the weights of each iteration.
func minimizeWithGradients(t *testing.T, gradients ...float64) (s *solver, visited []*mat.Dense) {
	z, err := samples.Generate([]string{"laplace", "laplace", "laplace"}, 256, 1)
	if err != nil {
		t.Fatal(err)
	}
	pass, err := moments.New(z, 16).RunPass(t.Context(), dense.Identity(3), 1, 0, func(t *moments.Tile) {
		kernel.AddWeighted(t.G, 10, t.Y, 0, t.Y, 0)
	})
	if err != nil {
		t.Fatal(err)
	}
	newConstantMatrix := func(v float64) *mat.Dense { return dense.FromFunc(3, 3, func(int, int) float64 { return v }) }
	s = &solver{W: dense.Identity(3), Crosstalk: newConstantMatrix(1)}
	err = s.minimize(func() (equations, error) {
		visited, s.Passes = append(visited, s.W), s.Passes+1
		return equations{pass, []float64{1, 1, 1}, newConstantMatrix(gradients[len(visited)-1]), newConstantMatrix(2), make([]float64, 3)}, nil
	}, 1, 1, len(gradients)-1)
	if err != nil {
		t.Fatal(err)
	}
	return s, visited
}

func TestMinimizeReturnsBestIterateOnDivergence(t *testing.T) {
	s, visited := minimizeWithGradients(t, 0.9, 0.4, 0.6, 0.8)
	if !mat.Equal(s.W, visited[1]) || s.Converged || s.Passes != 4 {
		t.Errorf("got W = %v after %v passes, expected the second iterate after 4", mat.Formatted(s.W), s.Passes)
	}
	if angle := math.Acos(visited[1].At(0, 0)); angle > 0.3 {
		t.Errorf("the first step rotated a row by %.2f radians, expected at most 0.3", angle)
	}
}

// The Newton step is a third of the gradient, and all of these steps are within the sampling error.
func TestMinimizeContinuesDespiteLargeSamplingError(t *testing.T) {
	if s, _ := minimizeWithGradients(t, 0.1, 0.07, 0.02, 0.01, 0.005); s.Passes != 3 || !s.Converged {
		t.Errorf("got %v passes, expected convergence after 3", s.Passes)
	}
}

// Each refit of the scores to the same samples would find sharper spurious peaks.
// Each Newton step after the first is above the absolute limit of 0.025 radians, and gains little.
func TestMinimizeStopsWhenLikelihoodLevelsOff(t *testing.T) {
	if s, _ := minimizeWithGradients(t, 0.6, 0.06, 0.06, 0.06, 0.06, 0.06); s.Passes > 4 || !s.Converged {
		t.Errorf("got %v passes, expected convergence after at most 4", s.Passes)
	}
}

func TestDensityDoesNotOverfitShortSignals(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: 64 sources")
	}
	var predicted []float64
	for seed := range uint64(4) {
		s, err := samples.Generate(slices.Repeat([]string{"laplace"}, 64), 1000, seed)
		if err != nil {
			t.Fatal(err)
		}
		m := newMixture(t, s)
		e, err := Run(t.Context(), m.z, m.initial, Density, nil)
		if err != nil {
			t.Fatal(err)
		}
		predicted = append(predicted, computeMeanSIR(e))
	}
	if mean := stat.Mean(predicted, nil); mean > 15 {
		t.Errorf("mean predicted SIR is %.1f dB, expected at most 15; per seed: %.0f", mean, predicted)
	}
}

func TestFindStaleSelectsOnlySharpScores(t *testing.T) {
	z, err := samples.Generate([]string{"binary", "laplace"}, 4000, 1)
	if err != nil {
		t.Fatal(err)
	}
	models := newSourceModels(z, nil)
	models.fit(dense.Identity(2), []int{0, 1})
	sin, cos := math.Sincos(0.2)
	if stale := models.findStale(mat.NewDense(2, 2, []float64{cos, sin, -sin, cos}), nil, false); !slices.Equal(stale, []int{0}) {
		t.Errorf("the stale outputs are %v, expected only the binary one", stale)
	}
}

// A gradient of constant magnitude, as of |x|, has no curvature to scale the step. Only the damping can shorten it.
func TestDampingConvergesOnConstantGradient(t *testing.T) {
	for start := 0.0001; start < 0.01; start += 0.0003 {
		var damping rowDamping
		position := start
		for range 20 {
			step := mat.NewDense(1, 1, []float64{math.Copysign(0.006, position)})
			damping.updateGains(step)
			position -= damping.gains[0] * step.At(0, 0)
		}
		if math.Abs(position) > 2e-4 {
			t.Errorf("from %.4f, the distance to the minimum is %.1e after 20 steps of 6e-3, expected at most 2e-4", start, position)
		}
	}
}

func TestScheduledRefitSkipsUnchangedDensities(t *testing.T) {
	z, err := samples.Generate([]string{"uniform", "laplace"}, 20000, 1)
	if err != nil {
		t.Fatal(err)
	}
	models := newSourceModels(z, nil)
	models.fit(dense.Identity(2), []int{0, 1})
	sin, cos := math.Sincos(0.02)
	if stale := models.findStale(mat.NewDense(2, 2, []float64{cos, sin, -sin, cos}), mat.NewDense(2, 2, nil), true); !slices.Equal(stale, []int{0}) {
		t.Errorf("the stale outputs are %v, expected only the uniform one", stale)
	}
}
