package bss

import (
	"slices"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/job/input"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/mirror"
	"github.com/bss/bss/internal/pipeline"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// Verdict is the quality status of a result, estimated without the true sources.
type Verdict string

// The verdicts on a separation.
const (
	Separated Verdict = "separated" // every source is above the SIR threshold
	Doubtful  Verdict = "doubtful"  // some sources may still be mixed
	Failed    Verdict = "failed"    // no source is above the minimum SIR
)

// Doubt is a diagnostic: one reason why the verdict is not Separated.
type Doubt struct {
	Cause   Cause  `json:"cause"`
	Sources []int  `json:"sources,omitempty"` // numbered from 1; none if it concerns all
	Reason  string `json:"reason"`            // in words
	// From and To bound the samples of a "lapse".
	From int `json:"from_frame,omitempty"`
	To   int `json:"to_frame,omitempty"`
	// Try is a setting that may help.
	Try option.Setting `json:"try,omitzero"`
}

// Cause is the code of a diagnostic: "dependent" (crosstalk throughout), "lapse" (transient crosstalk),
// "gaussian" (not identifiable), "uncertain" (too few samples), "spare" (a noise-only output), "count" (the number
// of sources), "residual" (a part of the input is in no output), "distorted" (target distortion), "echoes" (a matrix
// on a convolutive mixture) or "unconverged".
type Cause string

// Advise returns the reason, and any setting to try as speller formats it.
func (d Doubt) Advise(speller option.Speller) string {
	return mirror.Convert[quality.Diagnostic](d).Advise(speller)
}

// Result describes a separation. It marshals to the JSON of result.json.
type Result struct {
	Verdict Verdict `json:"verdict"`
	// Reasons explain the verdict in words.
	Reasons []string `json:"reasons"`
	// Doubts has the same for programs. It is empty if the verdict is Separated.
	Doubts  []Doubt  `json:"doubts,omitempty"`
	Mixing  Mixing   `json:"mixing"`
	Method  string   `json:"method"` // that gave the sources
	Sources []Source `json:"sources"`
	// Residual is the level in dB, relative to audio input, of its non-stationary power that no source holds.
	Residual float64 `json:"residual_db,omitempty"`
	// EstimatedSourceCount is the number of sources above the noise floor. It is zero for audio, and if there is no floor.
	EstimatedSourceCount int `json:"estimated_source_count,omitempty"`
	// Candidates lists the methods that were fitted, in order.
	Candidates []Candidate `json:"candidates,omitempty"`

	Converged bool    `json:"converged"`
	Passes    float64 `json:"passes,omitempty"` // over the training set
	Channels  int     `json:"channels"`
	Rank      int     `json:"rank"`
	Frames    int     `json:"frames"` // samples in each channel
	Rate      float64 `json:"rate"`   // in Hz; zero if unknown

	// LeftOut lists what was excluded from the fit, up to 100 segments for each cause.
	LeftOut []LeftOut `json:"left_out,omitempty"`
	// Runs says which samples came from which file, if the files were runs of one subject.
	Runs []Run `json:"runs,omitempty"`
	// Alignments has an entry for each input file that was shifted in time.
	Alignments []Alignment `json:"alignments,omitempty"`
	Notes      []string    `json:"notes,omitempty"`    // what was assumed or done
	Warnings   []string    `json:"warnings,omitempty"` // what is wrong with the input
	Files      []string    `json:"files,omitempty"`    // of signals, in the output directory
	// Residuals has, if they were requested, what was removed from each of Files.
	Residuals []string `json:"residual_files,omitempty"`
	// MaxReduction is the limit on the attenuation of bleed that was requested, in dB.
	MaxReduction float64 `json:"max_reduction_db,omitempty"`

	history []instantaneous.Snapshot // the iterates, for a report
}

// Source describes one output.
type Source struct {
	Name string `json:"name"`
	// Channel is the reference channel of an audio source, whose level, sign and timing it has.
	Channel string `json:"channel,omitempty"`
	// Label is the class of a component of a biosignal recording, and Evidence says why.
	Label    Label  `json:"label,omitempty"`
	Evidence string `json:"evidence,omitempty"`
	// PredictedSIR is the blind estimate of the signal-to-interference ratio, in dB.
	PredictedSIR float64 `json:"predicted_sir_db"`
	// OthersFell is the attenuation of the other sources from its Channel to this output, in dB.
	OthersFell float64 `json:"others_fell_db,omitempty"`
	// Distortion is the level in dB of its difference from its Channel where it is active alone, relative to that
	// channel. It is zero for a matrix, which does not distort, and if the source is never active alone.
	Distortion float64 `json:"distortion_db,omitempty"`
	// Explained is its fraction of the input's variance.
	Explained float64 `json:"explained_variance,omitempty"`
	// Kurtosis is the excess kurtosis: 0 for a Gaussian, negative if sub-Gaussian, positive if super-Gaussian.
	Kurtosis float64 `json:"kurtosis,omitempty"`
	// NonGaussianity is the contrast of the first stage; see [nlpca.Result].
	NonGaussianity float64 `json:"non_gaussianity,omitempty"`
	// Nonstationarity is the coefficient of variation of its short-time power.
	Nonstationarity float64 `json:"nonstationarity,omitempty"`
	// Dependence is its strongest with another source, from 0 to 1.
	Dependence float64 `json:"dependence"`
}

// Candidate is a method that was fitted while the best one was being chosen.
type Candidate struct {
	Method  string `json:"method"`
	Outputs int    `json:"outputs"` // including any that held only noise
	// PredictedSIR is the mean over those outputs in dB, each counted up to 40.
	PredictedSIR float64 `json:"predicted_sir_db"`
	Chosen       bool    `json:"chosen,omitempty"`
}

// LeftOut is a segment, from sample From up to To, that was excluded from the fit.
type LeftOut struct {
	Cause   string `json:"cause"`
	Channel string `json:"channel,omitempty"` // empty if it concerns all
	From    int    `json:"from_frame"`
	To      int    `json:"to_frame"`
}

// Run is one of several files that hold the same channels at different times.
type Run struct {
	File string `json:"file"`
	// Span is its position in the concatenated recording.
	series.Span
}

// Alignment says how a file was mapped onto the first file's timeline.
type Alignment struct {
	File string `json:"file"`
	// Offset is how long after the first file it started, in seconds.
	Offset float64 `json:"offset_s"`
	// Drift is how much faster its clock ran, in parts per million.
	Drift float64 `json:"drift_ppm"`
	// Drops are where it lost or repeated samples.
	Drops []Drop `json:"drops,omitempty"`
}

// Drop is a discontinuity at which a recorder lost or inserted samples.
type Drop struct {
	// Frame, in samples, and Time, in seconds, are its position in the recorder's own file.
	Frame int     `json:"frame"`
	Time  float64 `json:"time_s"`
	// Frames, in samples, and Length, in seconds, are the amount that was lost. They are negative for
	// inserted samples, as when a buffer is repeated.
	Frames int     `json:"frames"`
	Length float64 `json:"length_s"`
	// Exact is whether the signal determines Frames to the sample.
	Exact bool `json:"exact"`
}

// Advice is Reasons, with the settings to try as speller formats them.
func (r *Result) Advice(speller option.Speller) []string {
	advice := slices.Clone(r.Reasons)
	for i, d := range r.Doubts {
		advice[i] = d.Advise(speller)
	}
	return advice
}

// newResult describes a training set. origin is added to its sample indices.
func newResult(set *instantaneous.TrainingSet, origin int) *Result {
	excluded, notes := set.Describe(origin)
	return &Result{Channels: len(set.Info.Channels), Rate: set.Info.Rate, Rank: set.Whitener.Rank, LeftOut: mirror.Convert[[]LeftOut](excluded), Notes: notes}
}

// newFitResult describes the chosen candidate, of which model was made.
func newFitResult(chosen *pipeline.Result, model *Model, origin int) *Result {
	r := newResult(chosen.TrainingSet, origin)
	r.setQuality(chosen.Quality)
	r.Mixing, r.Method, r.Converged, r.Candidates = model.Mixing, chosen.Method, chosen.Converged, mirror.Convert[[]Candidate](chosen.Scores)
	r.Notes = append(r.Notes, chosen.Notes...)
	r.EstimatedSourceCount = chosen.EstimatedSourceCount
	for k, channel := range chosen.ReferenceChannels() {
		r.Sources[k].Channel = model.Channels[channel]
	}
	for k, fraction := range chosen.ExplainedVariance {
		r.Sources[k].Explained = fraction
	}
	if solution := chosen.Solution; solution != nil {
		if r.Passes, r.history = solution.Passes, solution.History; solution.IsDetrended() {
			r.Notes = append(r.Notes, "slow drift was filtered out for the fit; the sources keep it")
		}
	}
	if chosen.Components != nil {
		for k, label := range chosen.Components.Labels {
			r.Sources[k].Label, r.Sources[k].Evidence = Label(label.Kind), label.Evidence
		}
	}
	r.Notes = append(r.Notes, chosen.OutputNotes...)
	return r
}

// setQuality copies a quality report, and adds a Source for each output in it.
func (r *Result) setQuality(report quality.Report) {
	r.Verdict, r.Reasons, r.Doubts = Verdict(report.Status), report.Reasons(), mirror.Convert[[]Doubt](report.Diagnostics)
	r.Residual = quality.ToLevelDB(report.Residual)
	for k, channel := range output.NewNumberedChannels(output.SourceStem, len(report.Sources)) {
		s := report.Sources[k]
		r.Sources = append(r.Sources, Source{
			Name: channel.Name, PredictedSIR: s.PredictedSIR, OthersFell: s.SIRImprovement, Dependence: s.Dependence,
			Distortion: quality.ToLevelDB(s.Distortion), Kurtosis: s.Kurtosis, NonGaussianity: s.NonGaussianity, Nonstationarity: s.Nonstationarity,
		})
	}
}

// addInputMetadata adds what is known of the input files.
func (r *Result) addInputMetadata(in *input.Recording) {
	r.Frames, r.Warnings, r.Notes = in.Info().Frames, in.Warnings, slices.Concat(in.Notes, r.Notes)
	r.Runs, r.Alignments = mirror.Convert[[]Run](in.Runs), mirror.Convert[[]Alignment](in.Alignments)
}
