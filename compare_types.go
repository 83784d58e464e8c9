package bss

import (
	"io"

	"github.com/bss/bss/internal/job/compare"
	"github.com/bss/bss/internal/mirror"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/option"
)

// CompareOptions say what to compare. The zero value compares everything.
type CompareOptions struct {
	// Algorithms and Nonlinearities, named as for a separation, are tried in every pairing.
	// An empty list means the published ones and the default, without redundant pairings.
	Algorithms     []nlpca.Algorithm
	Nonlinearities []string
	// Custom adds the caller's own nonlinearities.
	Custom []nlpca.Nonlinearity
	// These are as in [Options]. They do not apply to the default method, nor to the
	// nonlinearities that are fitted to the data.
	Refine, FixedSign, Hierarchic, Online bool
	LearningRate, Tolerance               float64
	BatchSize, MaxPasses                  int

	PCA     lmser.Rule // the PCA stage of every method
	Sources int        // the number to find; zero means the rank of the input
	// Trials is the number of runs of each method. Zero means 5 on generated signals, 3 on a recording, and 1 on each recording
	// of a directory. On a recording, if Algorithms and Sweep are empty too, methods that are significantly worse are dropped early.
	Trials int
	Seed   uint64 // of the first trial; the others count up from it
	Sweep  Sweep

	// Progress, if set, receives the completed fraction of a stage. Calls may be concurrent.
	Progress func(stage string, done float64)
	// Speller formats each row's Flags.
	Speller option.Speller
}

// Validate reports options that are unknown or out of range.
func (o CompareOptions) Validate() error { return o.toInternal().Validate() }

func (o CompareOptions) toInternal() compare.Options { return mirror.Convert[compare.Options](o) }

// Sweep repeats a comparison at each of several values of one parameter. On a recording, "length" takes
// its first samples, and "noise" and "outliers" are added to it.
type Sweep struct {
	Name   string   // one of [SweepNames], or empty for no sweep
	Values []string // as for the option of that name
}

// SweepNames returns the names of the parameters that a [Sweep] can vary.
func SweepNames() []string { return compare.SweepNames() }

// Synthetic describes generated sources, mixed by a random matrix of condition number 5. The zero value
// is 20000 noise-free samples each of uniform noise, Laplace noise and speech.
type Synthetic struct {
	// Families has one of [samples.Families] for each source. A single name means four sources.
	Families []string
	Length   int // in samples
	// Noise, if set, is the level of added white noise, in dB relative to the mixture.
	Noise *float64
	// Outliers is the fraction of samples that get an impulse of OutlierSize standard deviations,
	// by default 10. Unlike those of a recording, these outliers are not rejected before the fit.
	Outliers, OutlierSize float64
}

// Validate reports values that are unknown or out of range.
func (s Synthetic) Validate() error { return compare.Synthetic(s).Validate() }

// Comparison is a ranking of methods.
type Comparison struct {
	Rows []Ranked `json:"rows"` // best first; with a sweep, at each value in turn
	// Sweep is the name of the swept parameter, if any.
	Sweep string `json:"sweep,omitempty"`
	// Measured is whether the true sources were known. If so the rows are ranked by
	// SIR, and otherwise by PredictedSIR.
	Measured bool `json:"measured"`
	// Unreliable is whether the SIR was predicted from a separation that is itself doubtful; for a
	// directory, on most recordings. The default is then recommended, if it was compared.
	Unreliable bool `json:"unreliable,omitempty"`
	// Generated is whether each trial had new signals.
	Generated bool `json:"generated,omitempty"`
	// Default names the method that the row "auto/auto" resolved to in the first trial.
	Default string `json:"default_method"`
	// Answer says in one sentence which method to use: the first row's, or the default if that ties with it. Recommendation
	// holds that row's Flags, with those for reading the input. Advice describes how significant its lead is.
	Answer         string `json:"answer"`
	Recommendation string `json:"recommendation"`
	Advice         string `json:"advice"`
	// Sources are those that the default method finds in the first trial.
	Sources []ComparedSource `json:"sources"`
	// Nonlinearities are the fixed nonlinearities that were compared.
	Nonlinearities []NonlinearityCurve `json:"nonlinearities,omitempty"`
	// CramerRaoSIR is the upper bound on a row's expected PooledSIR, for generated sources with known densities.
	// It is undefined if the bound is infinite, or varies over the sweep.
	CramerRaoSIR metrics.Decibels `json:"cramer_rao_sir_db"`
	// Files has the outcome on each recording of a directory. Each recording is then one trial, and Default,
	// Sources, Channels, Frames and the learning curves are those of the first.
	Files []ComparedFile `json:"files,omitempty"`

	Inputs   []string `json:"inputs,omitempty"` // the files or the families
	Trials   int      `json:"trials"`           // of a row that was not dropped
	Channels int      `json:"channels"`
	Frames   int      `json:"frames"`             // samples in the training set
	Notes    []string `json:"notes,omitempty"`    // what was assumed or done
	Warnings []string `json:"warnings,omitempty"` // what is wrong with the input
}

func (c *Comparison) toInternal() *compare.Result { return mirror.Convert[*compare.Result](c) }

// Recommended returns the row of the method that Answer names.
func (c *Comparison) Recommended() Ranked {
	return mirror.Convert[Ranked](c.toInternal().Recommended())
}

// Clear reports whether the recommended method converged in most trials, and left no source mixed.
func (c *Comparison) Clear() bool { return c.toInternal().Clear() }

// Describe names the method of a row in words.
func (c *Comparison) Describe(r Ranked) string { return c.toInternal().Describe(r.toInternal()) }

// Table returns the header and rows of ranking.csv. Undefined values are empty cells.
func (c *Comparison) Table() [][]string { return c.toInternal().Table() }

// WriteCSV writes the Table.
func (c *Comparison) WriteCSV(w io.Writer) error { return c.toInternal().WriteCSV(w) }

// Ranked is the result of one method. Its values are means over the trials. Those in dB
// are undefined where they do not apply, and count a trial that diverged as 0 dB.
type Ranked struct {
	Algorithm    nlpca.Algorithm `json:"algorithm"`
	Nonlinearity string          `json:"nonlinearity"`
	// Sweep maps the name of the swept parameter, if any, to its value: a float64, or a string for the PCA stage.
	Sweep map[string]any `json:"sweep,omitempty"`
	// Fitted is whether the method estimates a nonlinearity for each source, as the default does.
	Fitted bool `json:"fitted,omitempty"`
	// Flags are the settings that select this method for a separation. They are empty for a custom nonlinearity.
	Flags string `json:"flags"`
	// Rank counts from 1. A row that is tied with the best of a group has that row's rank.
	Rank int `json:"rank"`
	// Trials is the number of runs, which is lower if the method was dropped early.
	Trials int `json:"trials"`
	// Failed is whether every trial diverged. Error is the cause, if any did.
	Failed bool   `json:"failed"`
	Error  string `json:"error,omitempty"`

	// SIR is the measured signal-to-interference ratio, as a mean over the sources.
	SIR      metrics.Decibels `json:"sir_db"`
	WorstSIR metrics.Decibels `json:"worst_sir_db"`    // the minimum over the sources
	Amari    *float64         `json:"amari,omitempty"` // see [metrics.Amari]
	// PooledSIR is the SIR of the crosstalk power averaged over sources and trials. Theory predicts
	// this, and not SIR, which is a mean of decibels and so is higher.
	PooledSIR metrics.Decibels `json:"pooled_sir_db"`
	// AsymptoticSIR is the PooledSIR that theory predicts for a fixed nonlinearity, and CramerRaoSIR the
	// bound for any. They need generated sources with known densities.
	AsymptoticSIR metrics.Decibels `json:"asymptotic_sir_db"`
	CramerRaoSIR  metrics.Decibels `json:"cramer_rao_sir_db"`
	// PredictedSIR and PredictedWorstSIR are blind estimates of the same.
	PredictedSIR      metrics.Decibels `json:"predicted_sir_db"`
	PredictedWorstSIR metrics.Decibels `json:"predicted_worst_sir_db"`
	// EntropyRate is the mean entropy rate of the outputs on held-out samples, in nats, for whitened input. The
	// lower it is, the more independent they are. It is nil if the method failed.
	EntropyRate *float64 `json:"entropy_rate,omitempty"`
	// Low and High bound the 95% confidence interval of the Score. It covers the random initialization
	// and the sampling error of the data. After one trial on generated signals they are undefined.
	Low  metrics.Decibels `json:"low_db"`
	High metrics.Decibels `json:"high_db"`
	// Deficit is how far the score is below the first row's, and DeficitMargin is the half-width of the paired
	// 95% interval of that. They need trials with their own data: generated signals, or a directory.
	Deficit       metrics.Decibels `json:"deficit_db"`
	DeficitMargin metrics.Decibels `json:"deficit_margin_db"`
	// Agreement is the SIR of each trial's outputs against those of the previous trial. It
	// is undefined after a single trial, and if each trial has its own signals.
	Agreement metrics.Decibels `json:"agreement_db"`

	// FailureRate is the fraction of trials that diverged, or that left a source under 10 dB.
	// Without the true sources it is the fraction that diverged or did not converge.
	FailureRate float64 `json:"failure_rate"`
	Passes      float64 `json:"passes"`  // over the training set
	Seconds     float64 `json:"seconds"` // of fitting, concurrently with other methods
	// Curve is the learning curve of the first trial.
	Curve []LearningPoint `json:"curve,omitempty"`
}

func (r Ranked) toInternal() compare.Row { return mirror.Convert[compare.Row](r) }

// Name is the algorithm and the nonlinearity, as in "lsnlpca/tanh".
func (r Ranked) Name() string { return r.toInternal().Name() }

// IsDefault reports whether r is the method that a separation uses if none is named.
func (r Ranked) IsDefault() bool { return r.toInternal().IsDefault() }

// Title is Name, or "the default".
func (r Ranked) Title() string { return r.toInternal().Title() }

// Score is the value that ranks r: SIR if it was measured, and otherwise PredictedSIR.
func (r Ranked) Score() metrics.Decibels { return r.toInternal().Score() }

// LearningPoint is the mean SIR after a number of passes over the training set. Without the true sources it
// is measured against the best estimate of them, with that estimate's predicted error added.
type LearningPoint struct {
	Passes float64 `json:"passes"`
	SIR    float64 `json:"sir_db"`
}

// ComparedSource tells which nonlinearities suit one source.
type ComparedSource struct {
	Name     string  `json:"name"`
	Kurtosis float64 `json:"kurtosis"` // excess kurtosis
	// Stability has an entry for each fixed nonlinearity that was compared, in the requested order.
	Stability []Stability `json:"stability"`
	// ScoreFunction is the fitted -p'(y)/p(y), which is the best nonlinearity for the source, for y from -4 to 4 in steps of 1/8.
	ScoreFunction []float32 `json:"score_function"`
}

// NonlinearityCurve is the graph of a fixed nonlinearity.
type NonlinearityCurve struct {
	Name   string    `json:"name"`
	Values []float32 `json:"values"` // g(y), for y from -4 to 4 in steps of 1/8; nil unless all are finite
}

// ComparedFile is the outcome of a comparison on one recording of a directory.
type ComparedFile struct {
	File  string         `json:"file"`            // relative to the directory, with forward slashes
	Sweep map[string]any `json:"sweep,omitempty"` // as in a row
	// Winner is the name of the best method, or of the default if that ties with it. Flags and Score are those of its row.
	Winner string           `json:"winner,omitempty"`
	Flags  string           `json:"flags,omitempty"`
	Score  metrics.Decibels `json:"score_db"`
	Tied   []string         `json:"tied,omitempty"` // the names of all methods of rank 1
	// Error is why the recording could not be compared. The ranking then omits it.
	Error    string   `json:"error,omitempty"`
	Notes    []string `json:"notes,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// Stability is E[y g(y)] - E[g'(y)] for a source y of unit variance. With a fixed sign, the source is a stable
// point of g only if this is positive. Near zero, g cannot distinguish y from a Gaussian.
type Stability struct {
	Nonlinearity string  `json:"nonlinearity"`
	Value        float64 `json:"value"`
}
