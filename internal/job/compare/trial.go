package compare

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/mathext"
	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/separator/instantaneous/refine"
	"github.com/bss/bss/metrics"
)

// A trial fails if any source has an SIR below minSuccessSIRDB.
const minSuccessSIRDB = 10

// trial is one run of a method, or the mean of several. SIRs are in dB, and are zero for a run that diverged.
type trial struct {
	err                             error
	isDiverged                      bool // for a mean over runs, err is the first error, and this is whether all diverged
	failureRate                     float64
	sir, worstSIR, amari            float64
	crosstalk                       float64 // measured, as a power ratio averaged over the sources
	predictedSIR, predictedWorstSIR float64
	marginDB                        float64 // see computeSamplingMargin
	entropyRate                     float64
	passes, seconds                 float64
	curve                           []LearningPoint

	// The unmixing matrix, and the data that it was fitted to, are retained only until the next trial.
	unmixing *mat.Dense
	dataset  *instantaneous.TrainingSet
}

// fit is the outcome of one run of a method, before it is scored.
type fit struct {
	solution    *instantaneous.Solution // nil if err is set
	err         error
	entropyRate float64 // see estimateEntropyRate
	seconds     float64
	method      instantaneous.Method
}

// runMethod runs method with its seed offset by trialIndex.
func (m *mixture) runMethod(ctx context.Context, method instantaneous.Method, trialIndex int) fit {
	method.Rule.Seed += uint64(trialIndex)
	method.KeepHistory = trialIndex == 0
	start := time.Now()
	solution, err := m.Solve(ctx, method)
	seconds := time.Since(start).Seconds()
	if err != nil {
		return fit{err: err, seconds: seconds}
	}
	if dense.IsFinite(solution.W) && dense.IsFinite(solution.Crosstalk) {
		if rate := m.estimateEntropyRate(solution.W); math.Abs(rate) < math.Inf(1) { // else W is singular
			return fit{solution: solution, entropyRate: rate, seconds: seconds, method: method}
		}
	}
	return fit{err: errors.New("the fit diverged"), seconds: seconds}
}

// scoreFit scores f against the proxy, and against the true sources if they are known.
func (m *mixture) scoreFit(f fit) trial {
	solution, t := f.solution, trial{err: f.err, isDiverged: f.err != nil, seconds: f.seconds, entropyRate: f.entropyRate, failureRate: 1, crosstalk: 1}
	if t.isDiverged {
		return t
	}
	t.unmixing, t.dataset, t.passes = m.ComposeUnmixing(solution.W), m.TrainingSet, solution.Passes
	isSuccess := solution.Converged
	t.predictedSIR, t.predictedWorstSIR = computeMeanAndMin(m.predictSIR(solution.Estimate, m.isSignificantlyHigher(f.entropyRate, m.proxyEntropyRate)))
	t.marginDB = computeSamplingMargin(solution.Crosstalk)
	if m.mixing != nil {
		global := dense.Mul(t.unmixing, m.mixing)
		sirs := computeMatchedSIR(global)
		t.sir, t.worstSIR = computeMeanAndMin(sirs)
		t.amari, t.crosstalk, isSuccess = metrics.Amari(global), 0, t.worstSIR >= minSuccessSIRDB
		for _, sir := range sirs {
			t.crosstalk += convertSIRToCrosstalk(sir) / float64(len(sirs))
		}
	}
	if isSuccess {
		t.failureRate = 0
	}
	if f.method.KeepHistory {
		t.curve = m.computeLearningCurve(solution.History)
	}
	return t
}

// averageTrials returns the mean of trials, with the first one's learning curve. Metrics that a diverged trial
// does not have are means over the others.
func averageTrials(trials []trial) trial {
	mean := trial{curve: trials[0].curve}
	finished := slices.DeleteFunc(slices.Clone(trials), func(t trial) bool { return t.isDiverged })
	for _, t := range trials {
		n := float64(len(trials))
		mean.err, mean.failureRate, mean.seconds = cmp.Or(mean.err, t.err), mean.failureRate+t.failureRate, mean.seconds+t.seconds/n
		mean.sir, mean.worstSIR, mean.crosstalk = mean.sir+t.sir/n, mean.worstSIR+t.worstSIR/n, mean.crosstalk+t.crosstalk/n
		mean.predictedSIR, mean.predictedWorstSIR = mean.predictedSIR+t.predictedSIR/n, mean.predictedWorstSIR+t.predictedWorstSIR/n
	}
	for _, t := range finished {
		n := float64(len(finished))
		mean.amari, mean.passes, mean.marginDB = mean.amari+t.amari/n, mean.passes+t.passes/n, mean.marginDB+t.marginDB/n
		mean.entropyRate += t.entropyRate / n
	}
	mean.isDiverged, mean.failureRate = len(finished) == 0, mean.failureRate/float64(len(trials))
	return mean
}

// predictSIR returns a blind estimate of the SIR of each output of estimate, in dB.
//
// estimate.Crosstalk is only an expectation over all signals with these statistics. Where estimate
// and the proxy differ, one of them is in error on this signal, and the difference is
// attributed to them in proportion to their predicted errors. If estimate isInferior by its entropy
// rate, which shows that its prediction cannot be trusted, it gets all of the difference.
func (m *mixture) predictSIR(estimate refine.Estimate, isInferior bool) []float64 {
	const epsilon = 1e-30
	inverse, err := dense.Inverse(m.proxy.W)
	if err != nil {
		return refine.PredictSIR(estimate.Crosstalk)
	}
	global := dense.Mul(estimate.W, inverse)
	proxyIndices := metrics.Match(global.T()) // the proxy's output index for each output of estimate
	return refine.PredictSIR(dense.FromFunc(len(proxyIndices), len(proxyIndices), func(i, j int) float64 {
		if i == j {
			return m.residualCrosstalk[proxyIndices[i]]
		}
		estimateCrosstalk, proxyCrosstalk := estimate.Crosstalk.At(i, j)+epsilon, m.proxy.Crosstalk.At(proxyIndices[i], proxyIndices[j])
		difference := math.Pow(global.At(i, proxyIndices[j]), 2) / (math.Pow(global.At(i, proxyIndices[i]), 2) + epsilon)
		if !isInferior {
			difference *= estimateCrosstalk / (estimateCrosstalk + proxyCrosstalk)
		}
		return min(1, instantaneous.CorrectOverfitting(min(estimateCrosstalk, proxyCrosstalk))+difference)
	}))
}

// computeSamplingMargin returns the half-width, in dB, of the 95% interval of the mean SIR over recordings with the given expected
// crosstalk. An output's crosstalk is a sum of squared normal errors, and so approximately chi-square (Satterthwaite 1946),
// whose logarithm has the variance ζ(2, ν/2). Each error may affect two outputs, which at most doubles the variance of the mean.
func computeSamplingMargin(crosstalk *mat.Dense) float64 {
	rows, variance := dense.ToRows(crosstalk), 0.0
	for _, row := range rows {
		if sum := floats.Sum(row); sum > 0 {
			variance += mathext.Zeta(2, sum*sum/floats.Dot(row, row)/2)
		}
	}
	return zCritical95 * 10 / math.Ln10 * math.Sqrt(2*variance) / float64(len(rows))
}

// convertSIRToCrosstalk converts an SIR in dB to an interference-to-signal power ratio.
func convertSIRToCrosstalk(sir float64) float64 { return math.Pow(10, -sir/10) }

func convertCrosstalkToSIR(crosstalk float64) metrics.Decibels {
	return metrics.Decibels(-10 * math.Log10(crosstalk))
}

func newUndefinedDecibels() metrics.Decibels { return metrics.Decibels(math.NaN()) }

func computeMeanAndMin(values []float64) (mean, minimum float64) {
	return stat.Mean(values, nil), slices.Min(values)
}

// computeMatchedSIR returns the SIR, in dB, of each source that is matched to an output.
// global is the [outputs x sources] product of the unmixing and mixing matrices.
func computeMatchedSIR(global *mat.Dense) []float64 {
	sir := metrics.SIR(global)
	slices.Sort(sir)
	return sir[max(0, len(sir)-global.RawMatrix().Rows):]
}

// computeLearningCurve scores snapshots against the true sources or, if they are unknown, against the proxy's outputs.
func (m *mixture) computeLearningCurve(snapshots []instantaneous.Snapshot) (points []LearningPoint) {
	mixing, proxyCrosstalk := m.mixing, 0.0
	if mixing == nil {
		mixing, proxyCrosstalk = computeMixingMatrix(m.TrainingSet, m.ComposeUnmixing(m.proxy.W)), convertSIRToCrosstalk(stat.Mean(m.predictSIR(m.proxy, false), nil))
	}
	for _, snapshot := range snapshots {
		sir := stat.Mean(computeMatchedSIR(dense.Mul(m.ComposeUnmixing(snapshot.Unmixing), mixing)), nil)
		points = append(points, LearningPoint{snapshot.Passes, float64(convertCrosstalkToSIR(convertSIRToCrosstalk(sir) + proxyCrosstalk))})
	}
	return points
}

// computeMixingMatrix returns the [channels x sources] mixing matrix that unmixing implies, for sources
// of unit variance.
func computeMixingMatrix(dataset *instantaneous.TrainingSet, unmixing *mat.Dense) *mat.Dense {
	covariance := dataset.ExpandColumns(dense.T(dataset.ExpandColumns(dataset.Covariance())))
	crossCovariance, power := dense.Mul(unmixing, covariance), dense.OutputVariances(unmixing, covariance)
	inverse, err := dense.Inverse(dense.MulT(crossCovariance, unmixing))
	if err == nil { // else the outputs count as uncorrelated
		crossCovariance = dense.Mul(inverse, crossCovariance)
	}
	dense.ScaleRows(crossCovariance, func(i int) float64 { return math.Sqrt(power[i]) })
	return dense.T(crossCovariance)
}
