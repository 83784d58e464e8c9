// Package compare ranks methods of instantaneous separation on a recording, on a directory of recordings,
// or on synthetic signals, optionally at each value of a swept parameter.
package compare

import (
	"cmp"
	"context"

	"github.com/bss/bss/internal/progress"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

const (
	// Trials on a recording differ only in their initialization, so by default there are fewer.
	defaultRecordingTrials, defaultSyntheticTrials = 3, 5
	maxTrials, maxNonlinearities                   = 1000, 100
)

// Options select the methods to compare. The zero value compares all of them.
type Options struct {
	// Algorithms and Nonlinearities, named as for a separation, are evaluated in every combination.
	// An empty list selects the published ones and the default, without redundant combinations.
	Algorithms     []nlpca.Algorithm
	Nonlinearities []string
	// Custom adds caller-defined nonlinearities.
	Custom []nlpca.Nonlinearity
	// These are as for a separation. They do not apply to the default method, nor to the
	// nonlinearities that are fitted to the data.
	Refine, FixedSign, Hierarchic, Online bool
	LearningRate, Tolerance               float64
	BatchSize, MaxPasses                  int

	PCA     lmser.Rule // the PCA stage of every method
	Sources int        // the number of sources to estimate; zero means the rank of the input
	// Trials is the number of runs of each method. Zero means 5 on synthetic signals, 3 on a recording, and 1 on each
	// recording of a directory. On a recording, if Algorithms and Sweep are empty too, methods that
	// are far behind the leader are eliminated early.
	Trials int
	Seed   uint64 // of the first trial; trial k uses Seed + k
	Sweep  Sweep

	// Progress, if set, receives the completed fraction of a stage, from 0 to 1. Calls may be concurrent.
	Progress func(stage string, done float64)
	// Speller formats each row's Flags.
	Speller option.Speller
}

// Validate reports options that are unknown or out of range.
func (o Options) Validate() error {
	if _, err := o.listCandidates(true); err != nil {
		return err
	}
	_, err := o.listConditions(Synthetic{})
	return err
}

// RankOnRecording ranks the methods on r. reference holds the true sources, or is nil.
func RankOnRecording(ctx context.Context, r, reference series.Reader, o Options) (*Result, error) {
	return o.rank(Synthetic{}, nil, func(c condition) (*comparison, error) { return c.runOnRecording(ctx, r, reference, 0) })
}

// RankOnSynthetic ranks the methods on synthetic mixtures, with a new one for each trial.
func RankOnSynthetic(ctx context.Context, synthetic Synthetic, o Options) (*Result, error) {
	if err := cmp.Or(synthetic.Validate(), o.validateSweptSignals(synthetic)); err != nil {
		return nil, err
	}
	return o.rank(synthetic, nil, func(c condition) (*comparison, error) { return c.runOnSynthetic(ctx) })
}

// rank calls run under each condition, ranks the methods within each, and recommends one. readSettings
// are the options with which the input was read.
func (o Options) rank(signals Synthetic, readSettings []option.Setting, run func(condition) (*comparison, error)) (*Result, error) {
	conditions, err := o.listConditions(signals)
	if err = cmp.Or(o.Validate(), err); err != nil {
		return nil, err
	}
	results := make([]*Result, len(conditions))
	for k, c := range conditions {
		c.Progress = scaleProgress(o.Progress, k, len(conditions))
		trials, err := run(c)
		if err != nil {
			return nil, c.wrapError(err)
		}
		trials.rankRows(trials.histories)
		results[k] = trials.Result
	}
	result := mergeSweep(conditions, results)
	result.recommend(o.Speller, readSettings)
	return result, nil
}

// runOnRecording runs the trials on r, which starts at startSample of its file.
func (c condition) runOnRecording(ctx context.Context, r, reference series.Reader, startSample int) (*comparison, error) {
	r, reference, err := c.signals.truncate(r, reference)
	if err == nil {
		r, err = c.signals.addDisturbances(ctx, r, c.Seed)
	}
	if err != nil {
		return nil, err
	}
	m, err := prepareRecording(ctx, r, reference, startSample, c.newBaselineMethod(c.Progress))
	if err != nil {
		return nil, err
	}
	run, err := c.newComparison(ctx, m, cmp.Or(c.Trials, defaultRecordingTrials))
	if err != nil {
		return nil, err
	}
	if c.Trials == 0 && len(c.Algorithms) == 0 && c.Sweep.Name == "" {
		err = run.runWithElimination(ctx, m)
	} else {
		err = run.runAllTrials(ctx, func(int) (*mixture, error) { return m, nil })
	}
	if run.Unreliable = m.isUnreliable(); run.Unreliable {
		text.Appendf(&run.Warnings, "the ranking is unreliable, as even in the best separation %s", m.qualityReport.Diagnostics[0].Reason)
	}
	return run, err
}

// runOnSynthetic runs each trial on a new mixture.
func (c condition) runOnSynthetic(ctx context.Context) (*comparison, error) {
	signals := c.signals.withDefaults()
	firstMixture, err := signals.generateMixture(ctx, c.newBaselineMethod(nil), 0)
	if err != nil {
		return nil, err
	}
	run, err := c.newComparison(ctx, firstMixture, cmp.Or(c.Trials, defaultSyntheticTrials))
	if err != nil {
		return nil, err
	}
	run.Inputs, run.Generated = signals.Families, true
	if firstMixture.Z.Rows == len(signals.Families) {
		run.applyTheory(signals)
	}
	return run, run.runAllTrials(ctx, func(trial int) (*mixture, error) {
		if trial == 0 {
			return firstMixture, nil
		}
		return signals.generateMixture(ctx, c.newBaselineMethod(nil), trial)
	})
}

// newBaselineMethod returns the default separation method.
func (o Options) newBaselineMethod(onProgress progress.Func) instantaneous.Method {
	m, _ := instantaneous.Choice{PCA: o.PCA, Sources: o.Sources, Seed: o.Seed}.Resolve() // Validate has checked these
	m.Progress = onProgress
	return m
}

// scaleProgress maps the progress of part partIndex, of partCount, to that of the whole comparison.
func scaleProgress(onProgress progress.Func, partIndex, partCount int) progress.Func {
	if onProgress == nil || partCount == 1 {
		return onProgress
	}
	return func(stage string, done float64) {
		if stage == comparingStage {
			onProgress(stage, (float64(partIndex)+done)/float64(partCount))
		}
	}
}
