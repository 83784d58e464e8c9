package compare

import (
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/nlpca"
)

// Result is a ranking of methods.
type Result struct {
	Rows []Row `json:"rows"` // best first; with a sweep, at each value in turn
	// Sweep is the name of the swept parameter, if any.
	Sweep string `json:"sweep,omitempty"`
	// Measured is whether the true sources were known. If so the rows are ranked by
	// SIR, and otherwise by PredictedSIR.
	Measured bool `json:"measured"`
	// Unreliable is whether the SIR was predicted from a separation that is itself doubtful; for a
	// directory, on most recordings. The default is then recommended, if it was compared.
	Unreliable bool `json:"unreliable,omitempty"`
	// Generated is whether each trial used new synthetic signals.
	Generated bool `json:"generated,omitempty"`
	// Default names the method that the row "auto/auto" resolved to in the first trial.
	Default string `json:"default_method"`
	// Answer says in one sentence which method to use: the first row's, or the default if that ties with it. Recommendation
	// holds that row's Flags, with those for reading the input. Advice describes how significant its lead is.
	Answer         string `json:"answer"`
	Recommendation string `json:"recommendation"`
	Advice         string `json:"advice"`
	// Sources are the sources that the default method estimates in the first trial.
	Sources []Source `json:"sources"`
	// Nonlinearities are the fixed nonlinearities that were compared.
	Nonlinearities []NonlinearityCurve `json:"nonlinearities,omitempty"`
	// CramerRaoSIR is the upper bound on a row's expected PooledSIR, for generated sources with known densities.
	// It is undefined if the bound is infinite, or varies over the sweep.
	CramerRaoSIR metrics.Decibels `json:"cramer_rao_sir_db"`
	// Files has the outcome on each recording of a directory. Each recording is then one trial, and Default,
	// Sources, Channels, Frames and the learning curves are those of the first.
	Files []FileOutcome `json:"files,omitempty"`

	Inputs   []string `json:"inputs,omitempty"` // the file paths, or the synthetic source families
	Trials   int      `json:"trials"`           // trial count of a row that was not eliminated early
	Channels int      `json:"channels"`
	Frames   int      `json:"frames"`             // sample count of the training set
	Notes    []string `json:"notes,omitempty"`    // assumptions made and corrections applied
	Warnings []string `json:"warnings,omitempty"` // defects found in the input
}

// Row is the performance of one method. Its metrics are means over the trials. Those in decibels
// are undefined where they do not apply, and count a trial that diverged as 0 dB.
type Row struct {
	Algorithm    nlpca.Algorithm `json:"algorithm"`
	Nonlinearity string          `json:"nonlinearity"`
	// Sweep maps the name of the swept parameter, if any, to its value: a float64, or a string for the PCA stage.
	Sweep map[string]any `json:"sweep,omitempty"`
	// Fitted is whether the method estimates a nonlinearity for each source, as the default does.
	Fitted bool `json:"fitted,omitempty"`
	// Flags are the settings that make a separation use this method. They are empty for a custom nonlinearity.
	Flags string `json:"flags"`
	// Rank counts from 1. A row that is tied with the best of a group has that row's rank.
	Rank int `json:"rank"`
	// Trials is the number of runs, which is lower than Result.Trials if the method was eliminated early.
	Trials int `json:"trials"`
	// Failed is whether every trial diverged. Error is the cause, if any did.
	Failed bool   `json:"failed"`
	Error  string `json:"error,omitempty"`

	// SIR is the measured signal-to-interference ratio, as a mean over the sources.
	SIR      metrics.Decibels `json:"sir_db"`
	WorstSIR metrics.Decibels `json:"worst_sir_db"`    // of the worst source
	Amari    *float64         `json:"amari,omitempty"` // see [metrics.Amari]
	// PooledSIR is the SIR of the crosstalk power averaged over sources and trials. Theory predicts
	// this, and not SIR, which is a mean of decibels and so is higher.
	PooledSIR metrics.Decibels `json:"pooled_sir_db"`
	// AsymptoticSIR is the PooledSIR that theory predicts for a fixed nonlinearity, and CramerRaoSIR the
	// bound for any. They need generated sources with known densities.
	AsymptoticSIR metrics.Decibels `json:"asymptotic_sir_db"`
	CramerRaoSIR  metrics.Decibels `json:"cramer_rao_sir_db"`
	// PredictedSIR and PredictedWorstSIR are blind estimates of SIR and WorstSIR, made without the true sources.
	PredictedSIR      metrics.Decibels `json:"predicted_sir_db"`
	PredictedWorstSIR metrics.Decibels `json:"predicted_worst_sir_db"`
	// EntropyRate is the mean entropy rate of the outputs on held-out samples, in nats, for whitened input. The
	// lower it is, the more independent they are. It is nil if the method failed.
	EntropyRate *float64 `json:"entropy_rate,omitempty"`
	// Low and High bound the 95% confidence interval of the score. It covers the random initialization
	// and the sampling error of the data. After one trial on synthetic signals they are undefined.
	Low  metrics.Decibels `json:"low_db"`
	High metrics.Decibels `json:"high_db"`
	// Deficit is how far the score is below the first row's, and DeficitMargin is the half-width of the paired
	// 95% interval of that. They need trials with their own data: generated signals, or a directory.
	Deficit       metrics.Decibels `json:"deficit_db"`
	DeficitMargin metrics.Decibels `json:"deficit_margin_db"`
	// Agreement is the SIR of each trial's outputs against those of the previous trial. It
	// is undefined after a single trial, and if the trials use different signals.
	Agreement metrics.Decibels `json:"agreement_db"`
	// FailureRate is the fraction of trials that diverged, or that left a source with an SIR below 10 dB.
	// Without the true sources it is the fraction that diverged or did not converge.
	FailureRate float64 `json:"failure_rate"`
	Passes      float64 `json:"passes"`  // over the training set
	Seconds     float64 `json:"seconds"` // wall-clock fit time, with other methods running concurrently
	// Curve is the learning curve of the first trial.
	Curve []LearningPoint `json:"curve,omitempty"`
}

// LearningPoint is the mean SIR after a number of passes over the training set. Without the
// true sources it is measured against the best estimate of them, with their predicted error added.
type LearningPoint struct {
	Passes float64 `json:"passes"`
	SIR    float64 `json:"sir_db"`
}

// Source holds the statistics that show which nonlinearities suit one source.
type Source struct {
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

// FileOutcome is the outcome of a comparison on one recording of a directory.
type FileOutcome struct {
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

// Stability is E[y g(y)] - E[g'(y)] for a source y of unit variance. If the sign of g is fixed, y is
// a stable solution only if this is positive. Near zero, g cannot distinguish y from a Gaussian.
type Stability struct {
	Nonlinearity string  `json:"nonlinearity"`
	Value        float64 `json:"value"`
}

// Name is the algorithm and the nonlinearity, as in "lsnlpca/tanh".
func (r Row) Name() string { return string(r.Algorithm) + "/" + r.Nonlinearity }

// IsDefault reports whether r is the method that a separation uses if none is named.
func (r Row) IsDefault() bool {
	return r.Algorithm == instantaneous.Auto && r.Nonlinearity == instantaneous.Auto
}

// Title is Name, or "the default".
func (r Row) Title() string {
	if r.IsDefault() {
		return "the default"
	}
	return r.Name()
}

// Describe returns a readable name for the method of r.
func (c *Result) Describe(r Row) string {
	switch {
	case r.IsDefault():
		return "the default (" + c.Default + ")"
	case r.Algorithm == instantaneous.Auto && r.Fitted:
		return "the fitted nonlinearity " + r.Nonlinearity
	}
	return string(r.Algorithm) + " with " + r.Nonlinearity
}

// Clear reports whether the recommended method succeeded in more than half of its trials and, without
// the true sources, has a predicted SIR of at least 10 dB for every source.
func (c *Result) Clear() bool {
	best := c.Recommended()
	return best.FailureRate < 0.5 && (c.Measured || best.PredictedWorstSIR >= minSuccessSIRDB)
}

// Score is the metric that ranks r: SIR if it was measured, and otherwise PredictedSIR.
func (r Row) Score() metrics.Decibels {
	if r.SIR.Defined() {
		return r.SIR
	}
	return r.PredictedSIR
}
