package compare

// The selection of the proxy for the true sources. The default method proposes one, and the entropy rate, a
// criterion that assumes nothing about any method's nonlinearity, may replace it with another method's result.

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/separator/instantaneous/refine"
	"github.com/bss/bss/metrics"
)

// estimateEntropyRate returns the mean entropy rate of the outputs of w on held-out samples, in nats. Up to
// a constant, it is their mutual information rate divided by their number.
func (m *mixture) estimateEntropyRate(w *mat.Dense) float64 {
	return refine.EstimateEntropyRate(m.Z, w) / float64(m.Z.Rows)
}

// isSignificantlyHigher reports whether one entropy rate exceeds another by more than the error of their estimates.
func (m *mixture) isSignificantlyHigher(rate, otherRate float64) bool {
	// A fit to N samples moves the rate by about sourceCount / 2N, and model selection adds an error that does not vanish.
	const modelError, samplingErrorRatio = 0.01, 10 // in nats; a multiple of that
	return rate-otherRate > modelError+samplingErrorRatio*float64(m.Z.Rows)/float64(2*m.Z.Cols)
}

// selectProxy replaces the proxy with the fit of the lowest entropy rate, if that is significantly lower and at another
// optimum. Near one optimum the entropy rate does not order results, since it trades crosstalk for sensor noise. Only
// the first call for a mixture has an effect, since all its trials must have the same reference.
func (m *mixture) selectProxy(ctx context.Context, fits []fit) error {
	if m.isProxyFinal {
		return nil
	}
	m.isProxyFinal = true
	best := fit{entropyRate: m.proxyEntropyRate}
	for _, f := range fits {
		if f.err == nil && f.entropyRate < best.entropyRate {
			best = f
		}
	}
	if !m.isSignificantlyHigher(m.proxyEntropyRate, best.entropyRate) || m.isNearProxy(best.solution.W) {
		return nil
	}
	// A run with an unused seed does not inflate the score of that fit, and is preferred if it succeeds too.
	if rerun := m.runMethod(ctx, best.method, maxTrials); rerun.err == nil && m.isSignificantlyHigher(m.proxyEntropyRate, rerun.entropyRate) {
		best = rerun
	}
	solution := *best.solution
	// Refinement removes the error of that method's nonlinearity. If it diverges, the method's own result serves.
	refined, err := refine.Run(ctx, m.Z, solution.Estimate, refine.Density, func(*mat.Dense, float64) {})
	if err == nil && m.estimateEntropyRate(refined.W) < best.entropyRate {
		solution.Estimate = refined
	}
	sources, err := solution.Evaluate(ctx, 0)
	if err != nil {
		return err
	}
	return m.setProxy(ctx, solution.Estimate, sources)
}

// isUnreliable reports whether the scores rest on a proxy that does not separate all sources.
func (m *mixture) isUnreliable() bool {
	return m.mixing == nil && m.qualityReport.Status != quality.Separated
}

// isNearProxy reports whether w separates the same sources as the proxy.
func (m *mixture) isNearProxy(w *mat.Dense) bool {
	inverse, err := dense.Inverse(m.proxy.W)
	return err == nil && slices.Min(metrics.SIR(dense.Mul(w, inverse))) >= minSuccessSIRDB
}

// setProxy makes estimate the proxy. sources is a separation by the same method, whose quality gives m.residualCrosstalk.
func (m *mixture) setProxy(ctx context.Context, estimate refine.Estimate, sources *instantaneous.Separation) (err error) {
	m.proxy, m.proxyEntropyRate, m.residualCrosstalk = estimate, m.estimateEntropyRate(estimate.W), make([]float64, len(sources.Outputs))
	m.qualityReport = sources.Quality
	if m.isAudio() {
		m.proxy, err = cancelCrosstalk(ctx, m.Z, m.proxy)
	}
	if err != nil || sources.Quality.Status == quality.Separated { // any dependence that the quality estimator found may be only sensor noise
		return err
	}
	inverse, err := dense.Inverse(m.proxy.W)
	if err != nil {
		return err
	}
	samplingSIR, proxyIndices := m.predictSIR(sources.Estimate, false), metrics.Match(dense.Mul(sources.W, inverse).T())
	for k, i := range sources.Outputs {
		m.residualCrosstalk[proxyIndices[i]] = max(0, convertSIRToCrosstalk(sources.Quality.Sources[k].PredictedSIR)-convertSIRToCrosstalk(samplingSIR[i]))
	}
	return nil
}
