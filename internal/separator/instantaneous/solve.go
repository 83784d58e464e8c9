package instantaneous

import (
	"context"
	"math"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/inapplicable"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/separator/instantaneous/refine"
	"github.com/bss/bss/nlpca"
	"gonum.org/v1/gonum/mat"
)

// Solution is an unmixing matrix W that acts on the whitened samples of a training set.
type Solution struct {
	*TrainingSet
	refine.Estimate
	Initial *nlpca.Result // the result of the learning rule; nil if the spectra replaced it
	// History holds the iterates of W if the method keeps them, and always the final one.
	History []Snapshot

	method Method
}

// Snapshot is the unmixing matrix after a number of passes over the training set.
type Snapshot struct {
	Unmixing *mat.Dense
	Passes   float64
}

// Solve runs the learning rule and any refinement. Divergence is an inapplicable error.
func (s *TrainingSet) Solve(ctx context.Context, m Method) (*Solution, error) {
	solution := &Solution{TrainingSet: s, method: m}
	m.Rule.Observe = solution.recordIterate
	estimate, err := solution.runFirstStage(ctx, m)
	if err != nil {
		return nil, inapplicable.Mark(err)
	}
	switch {
	case m.Refinement != "":
		estimate, err = refine.Run(ctx, s.Z, estimate, m.Refinement, solution.recordIterate)
	case m.Refine && s.Z.Rows > 1:
		estimate, err = refine.RunBest(ctx, s.Z, estimate, s.classifySignal(m), solution.recordIterate)
	}
	solution.Estimate = estimate
	solution.History = append(solution.History, Snapshot{estimate.W, estimate.Passes})
	return solution, inapplicable.Mark(err)
}

// runFirstStage runs the learning rule, unless the default method finds Gaussian sources that their spectra separate.
func (s *Solution) runFirstStage(ctx context.Context, m Method) (_ refine.Estimate, err error) {
	var spectra *refine.Spectra
	if !m.IsExplicit && m.Refine && s.Z.Rows > 1 && s.classifySignal(m) == refine.Generic {
		spectra = refine.NewSpectra(s.Z)
		if estimate, ok, err := spectra.SeparateGaussian(ctx); ok || err != nil {
			return estimate, err
		}
	}
	if s.Initial, err = nlpca.Fit(ctx, s.Z, m.Rule); err != nil {
		return refine.Estimate{}, err
	}
	return refine.Estimate{W: s.Initial.W, Crosstalk: s.Initial.Crosstalk, Converged: s.Initial.Converged, Passes: s.Initial.Passes, Spectra: spectra}, nil
}

func (s *TrainingSet) classifySignal(m Method) refine.SignalKind {
	switch {
	case m.IsBiosignal:
		return refine.Biosignal
	case s.HasSpectrum():
		return refine.Audio
	}
	return refine.Generic
}

// recordIterate reports progress, and keeps iterates at geometrically growing intervals to bound their memory.
func (s *Solution) recordIterate(w *mat.Dense, passes float64) {
	const largeHistoryValues, typicalPassCount = 1 << 18, 20
	n, growthFactor := len(s.History), 1.1
	if n*len(w.RawMatrix().Data) >= largeHistoryValues {
		growthFactor = 2
	}
	if s.method.KeepHistory && (n == 0 || passes > growthFactor*s.History[n-1].Passes) && dense.IsFinite(w) {
		s.History = append(s.History, Snapshot{mat.DenseCopyOf(w), passes})
	}
	s.method.Progress.Report("learning", passes/(passes+typicalPassCount))
	if s.method.Observe != nil {
		s.method.Observe(s.ComposeUnmixing(w), passes)
	}
}

// MethodName names the learning rule, the PCA stage and the refinement that gave the solution.
func (s *Solution) MethodName() string {
	name := s.method.String()
	if s.Initial == nil {
		name = "lagged covariances"
	}
	if s.PCA != nil {
		name += ", after PCA by " + string(s.PCA.Rule)
	}
	if s.Kind != "" {
		name += ", refined by " + string(s.Kind)
	}
	return name
}

// SamplingError returns the expected interference-to-signal ratio of an output. An adaptive density can overfit
// a direction in which the first stage found no source, with a sharp peak of a few samples for each weight,
// so its own estimate is bounded below by that.
func (s *Solution) SamplingError(output int) float64 {
	const overfitSamplesPerWeight = 5
	sumCrosstalk := func(crosstalk *mat.Dense) (total float64) {
		for _, c := range crosstalk.RawRowView(output) {
			total += CorrectOverfitting(c)
		}
		return total
	}
	refined := sumCrosstalk(s.Crosstalk)
	hasOnlyDensity := s.Kind == refine.Density || s.Kind == refine.EntropyRate && !s.HasTimeStructure[output]
	if hasOnlyDensity && (s.IsRestarted || sumCrosstalk(s.Initial.Crosstalk) > math.Pow(10, -quality.MinSeparatedSIR/10.)) {
		return max(refined, overfitSamplesPerWeight*float64(s.Z.Rows)/float64(s.Z.Cols))
	}
	return refined
}

// CorrectOverfitting corrects a predicted crosstalk power ratio for overfitting. The fit maximizes non-Gaussianity, so
// between near-Gaussian sources much of the contrast that it finds is sampling error.
func CorrectOverfitting(crosstalk float64) float64 {
	const overfitSquaredErrors = 15 // of the contrast, in squared standard errors
	trueFraction := max(1-overfitSquaredErrors*crosstalk, 1e-3)
	return min(1, crosstalk/(trueFraction*trueFraction))
}
