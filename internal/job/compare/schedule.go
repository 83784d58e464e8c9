package compare

import (
	"context"
	"math"
	"slices"
	"sync/atomic"

	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/internal/progress"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/metrics"
)

const comparingStage = "comparing"

// With more than maxSourcesWithoutScreening sources, an unsuitable nonlinearity takes hundreds of costly passes. A
// suitable one needs about screeningPassCount at most, so a first trial stops there unless it is a contender.
const maxSourcesWithoutScreening, screeningPassCount = 8, 40

// comparison is the state of a ranking in progress.
type comparison struct {
	*Result
	onProgress progress.Func
	histories  []*trialHistory
	roundCount int // rounds completed; a round is one trial of each active method
}

func (o Options) newComparison(ctx context.Context, firstMixture *mixture, trialCount int) (*comparison, error) {
	candidates, err := o.listCandidates(firstMixture.isAudio())
	if err != nil {
		return nil, err
	}
	c := &comparison{onProgress: o.Progress}
	for _, candidate := range candidates {
		c.histories = append(c.histories, &trialHistory{candidate: candidate})
	}
	if c.Result, err = firstMixture.newResult(ctx, candidates); err != nil {
		return nil, err
	}
	c.Trials = trialCount
	return c, nil
}

// runAllTrials runs trial k of every method on loadMixture(k).
func (c *comparison) runAllTrials(ctx context.Context, loadMixture func(k int) (*mixture, error)) error {
	for k := range c.Trials {
		m, err := loadMixture(k)
		if err != nil {
			return err
		}
		if err := c.runRound(ctx, m, c.histories); err != nil {
			return err
		}
	}
	return nil
}

// runWithElimination runs a method's next trial only while it is a contender (a racing algorithm).
// If the leader changes, eliminated methods may resume.
func (c *comparison) runWithElimination(ctx context.Context, m *mixture) error {
	isCostly := m.Z.Rows > maxSourcesWithoutScreening
	for _, history := range c.histories {
		history.isScreening = isCostly && history.canBeScreened()
	}
	for active := c.histories; len(active) > 0; active = c.selectContenders() {
		for _, history := range active {
			history.endScreening()
		}
		if err := c.runRound(ctx, m, active); err != nil {
			return err
		}
		if isCostly && m.isUnreliable() { // further trials would not change the recommendation
			c.Trials = 1
			break
		}
	}
	if slices.ContainsFunc(c.histories, (*trialHistory).wasTruncated) {
		text.Appendf(&c.Notes, "rules that could not change the recommendation were stopped after %d passes; give a number of trials to run them to the end", screeningPassCount)
	}
	return nil
}

// canBeScreened reports whether a pass limit only truncates the method. It would change the schedule of an online rule.
func (c candidate) canBeScreened() bool {
	return !c.isFitted() && !c.Refine && c.MaxPasses == 0 && !c.Online && !c.Hierarchic
}

// wasTruncated reports whether the method's only trial reached the pass limit of screening.
func (h *trialHistory) wasTruncated() bool {
	return h.isScreening && len(h.trials) == 1 && h.trials[0].passes+1 > screeningPassCount
}

// endScreening lifts the pass limit of a method that has had its first trial, which is repeated if it was truncated.
func (h *trialHistory) endScreening() {
	wasTruncated := h.wasTruncated()
	if h.isScreening = h.isScreening && len(h.trials) == 0; wasTruncated {
		h.trials = nil
	}
}

// selectContenders returns the methods that have trials left and whose mean paired difference from the
// leader is at most maxTieDB, and at most the tie threshold plus their sampling error.
func (c *comparison) selectContenders() (active []*trialHistory) {
	var leaderScores []float64
	bestScore := math.Inf(-1)
	for _, history := range c.histories {
		scores := history.collectScores(c.Measured)
		if mean := stat.Mean(scores, nil); mean > bestScore {
			leaderScores, bestScore = scores, mean
		}
	}
	for _, history := range c.histories {
		differenceDB := stat.Mean(computePairedDifferences(leaderScores, history.collectScores(c.Measured)), nil)
		if len(history.trials) < c.Trials && differenceDB <= min(maxTieDB, c.tieThresholdDB()+history.trials[0].marginDB) {
			active = append(active, history)
		}
	}
	return active
}

// runRound runs the next trial of each active method, in parallel.
func (c *comparison) runRound(ctx context.Context, m *mixture, active []*trialHistory) error {
	var finishedCount atomic.Int64
	fits := make([]fit, len(active))
	err := parallel.TryFor(ctx, len(active), func(_, i int) error {
		method := active[i].method
		if active[i].isScreening {
			method.Rule.MaxPasses = screeningPassCount
		}
		fits[i] = m.runMethod(ctx, method, len(active[i].trials))
		fraction := float64(finishedCount.Add(1)) / float64(len(active))
		c.onProgress.Report(comparingStage, min(1, (float64(c.roundCount)+fraction)/float64(c.Trials)))
		return ctx.Err()
	})
	if err == nil {
		err = m.selectProxy(ctx, fits)
	}
	if err != nil {
		return err
	}
	c.roundCount++
	return parallel.TryFor(ctx, len(active), func(_, i int) error {
		active[i].addTrial(m.scoreFit(fits[i]))
		return nil
	})
}

// trialHistory collects the trials of one method.
type trialHistory struct {
	candidate
	isScreening   bool // the trial has a pass limit
	trials        []trial
	agreementSIRs []float64
	asymptoticSIR *metrics.Decibels // nil if there is no theory for the method
}

// addTrial appends next and, if it used the same data as the previous trial, the SIR between their outputs.
func (h *trialHistory) addTrial(next trial) {
	if n := len(h.trials); n > 0 {
		previous := &h.trials[n-1]
		if previous.dataset != nil && previous.dataset == next.dataset {
			global := dense.Mul(next.unmixing, computeMixingMatrix(previous.dataset, previous.unmixing))
			h.agreementSIRs = append(h.agreementSIRs, stat.Mean(computeMatchedSIR(global), nil))
		}
		previous.unmixing, previous.dataset = nil, nil
	}
	h.trials = append(h.trials, next)
}

// collectScores returns the mean SIR of each trial, in dB: measured, or else predicted.
func (h *trialHistory) collectScores(measured bool) []float64 {
	scores := make([]float64, len(h.trials))
	for k, t := range h.trials {
		scores[k] = t.predictedSIR
		if measured {
			scores[k] = t.sir
		}
	}
	return scores
}
