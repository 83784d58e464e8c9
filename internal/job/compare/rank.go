package compare

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/bss/bss/metrics"
)

// Score differences below these thresholds are ties, however consistent they are. A predicted
// SIR is less accurate than a measured one.
const measuredTieDB, predictedTieDB = 0.5, 1.0

// A score difference of maxTieDB or more is never a tie: a high-variance method must not tie with a consistent one.
const maxTieDB = 3

// zCritical95 is the half-width of a normal 95% confidence interval, in standard deviations.
const zCritical95 = 1.96

// scoredRow is a row with its score, in dB, in each trial.
type scoredRow struct {
	Row
	scores []float64
}

// rankRows sets c.Rows.
func (c *Result) rankRows(histories []*trialHistory) {
	table := make([]scoredRow, len(histories))
	for i, history := range histories {
		table[i] = c.summarizeTrials(history)
	}
	// Compare puts NaN lowest, and so failed rows last.
	slices.SortStableFunc(table, func(a, b scoredRow) int { return cmp.Compare(b.Score(), a.Score()) })
	leaderIndex := 0
	for i, row := range table {
		if !c.isTied(table[leaderIndex], row) {
			leaderIndex = i
		}
		row.Rank = leaderIndex + 1
		if c.hasIndependentTrials() && !row.Failed {
			deficit, margin := computeConfidenceInterval(computePairedDifferences(table[0].scores, row.scores))
			row.Deficit, row.DeficitMargin = metrics.Decibels(deficit), metrics.Decibels(margin)
		}
		c.Rows = append(c.Rows, row.Row)
	}
}

func (c *Result) tieThresholdDB() float64 {
	if c.Measured {
		return measuredTieDB
	}
	return predictedTieDB
}

// isTied reports whether the score difference a - b is below the tie threshold, or is not statistically
// significant. The test is paired, since corresponding trials have the same seed or signal.
func (c *Result) isTied(a, b scoredRow) bool {
	if a.Failed || b.Failed {
		return a.Failed == b.Failed
	}
	_, margin := computeConfidenceInterval(computePairedDifferences(a.scores, b.scores))
	differenceDB := float64(a.Score() - b.Score())
	return differenceDB < c.tieThresholdDB() || a.Trials == b.Trials && differenceDB < min(margin, maxTieDB)
}

// computePairedDifferences returns a - b, for the trials that both have.
func computePairedDifferences(a, b []float64) []float64 {
	n := min(len(a), len(b))
	return floats.SubTo(make([]float64, n), a[:n], b[:n])
}

// computeConfidenceInterval returns the mean, and the half-width of its 95% Student's t interval.
// margin is NaN for a single value.
func computeConfidenceInterval(values []float64) (mean, margin float64) {
	n := float64(len(values))
	if n == 1 {
		return values[0], math.NaN()
	}
	mean, deviation := stat.MeanStdDev(values, nil)
	return mean, distuv.StudentsT{Sigma: 1, Nu: n - 1}.Quantile(0.975) * deviation / math.Sqrt(n)
}

// hasIndependentTrials reports whether each trial has its own data.
func (c *Result) hasIndependentTrials() bool { return c.Generated || len(c.Files) > 0 }

// summarizeTrials averages the trials of one method into its row.
func (c *Result) summarizeTrials(history *trialHistory) scoredRow {
	undefined, mean := newUndefinedDecibels(), averageTrials(history.trials)
	row := scoredRow{
		Algorithm: history.Algorithm, Nonlinearity: history.Nonlinearity, Fitted: history.isFitted(), Flags: history.flags,
		Trials: len(history.trials), Failed: mean.isDiverged, FailureRate: mean.failureRate, Passes: mean.passes, Seconds: mean.seconds, Curve: mean.curve,
		SIR: undefined, WorstSIR: undefined, PooledSIR: undefined, PredictedSIR: undefined, PredictedWorstSIR: undefined,
		Low: undefined, High: undefined, Deficit: undefined, DeficitMargin: undefined, Agreement: undefined,
		AsymptoticSIR: *cmp.Or(history.asymptoticSIR, &undefined), CramerRaoSIR: c.CramerRaoSIR, scores: history.collectScores(c.Measured),
	}
	if mean.err != nil {
		row.Error = mean.err.Error()
	}
	if row.Failed {
		return row
	}
	meanScore, margin := computeConfidenceInterval(row.scores)
	if !c.hasIndependentTrials() { // their variance reflects only the initialization
		margin = math.Hypot(zCritical95*stat.PopStdDev(row.scores, nil), mean.marginDB)
	}
	row.Low, row.High = metrics.Decibels(meanScore-margin), metrics.Decibels(meanScore+margin)
	row.PredictedSIR, row.PredictedWorstSIR = metrics.Decibels(mean.predictedSIR), metrics.Decibels(mean.predictedWorstSIR)
	row.EntropyRate = &mean.entropyRate
	if c.Measured {
		row.SIR, row.WorstSIR, row.PooledSIR, row.Amari = metrics.Decibels(mean.sir), metrics.Decibels(mean.worstSIR), convertCrosstalkToSIR(mean.crosstalk), &mean.amari
	}
	if len(history.agreementSIRs) > 0 {
		row.Agreement = metrics.Decibels(stat.Mean(history.agreementSIRs, nil))
	}
	return row
}
