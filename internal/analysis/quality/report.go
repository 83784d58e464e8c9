package quality

import (
	"fmt"
	"math"
	"slices"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/stat"
)

// Status is the overall quality of a separation, estimated without reference sources.
type Status string

// The statuses.
const (
	Separated Status = "separated" // there is no diagnostic
	Doubtful  Status = "doubtful"  // some outputs may still be mixtures
	Failed    Status = "failed"    // no output reaches minUsableSIR
)

// Thresholds of predicted SIR, in dB.
const (
	minUsableSIR    = 8  // below this an output is no better than a mixture
	MinSeparatedSIR = 15 // detected crosstalk must leave an output at least this SIR
	// minSamplingSIR is the SIR that sampling error alone must allow, or crosstalk near MinSeparatedSIR would be undetectable.
	minSamplingSIR = 20
	// MaxResolvableSIR is the highest SIR that the tests can verify.
	MaxResolvableSIR = 40
	// marginDB is the smallest difference between two levels that counts as significant.
	marginDB = 3
)

// Limits on what the outputs may lose, as power ratios.
const (
	// maxResidual (-10 dB) applies to the residual at any microphone. Noise bursts and removed reverberation stay below it.
	maxResidual = 0.1
	// maxDistortion (-6 dB) is that of halving a source's amplitude. Removed reverberation stays below it.
	maxDistortion = 0.25
)

// buriedDB is the attenuation from which an output is no evidence of separation, if it is that far below both the
// strongest output and its own reference channel. The residue of a lossy codec is such an output.
const buriedDB = 25

// Cause is the code of a [Diagnostic].
type Cause string

// The causes.
const (
	Gaussian           Cause = "gaussian"    // too close to Gaussian to be identifiable
	Dependent          Cause = "dependent"   // crosstalk throughout the recording
	TransientCrosstalk Cause = "lapse"       // crosstalk in one time interval
	Uncertain          Cause = "uncertain"   // too few samples
	Unconverged        Cause = "unconverged" // the fit did not converge
	ConvolutiveMixing  Cause = "echoes"      // instantaneous unmixing of audio that has delays or echoes
	NoiseOnly          Cause = "spare"       // the output holds only noise, or echoes of other outputs
	SourceCount        Cause = "count"       // there may be more sources than outputs
	Residual           Cause = "residual"    // a part of the input is in no output
	Distorted          Cause = "distorted"   // the output differs from its reference channel where its source is active alone
)

// Diagnostic is a warning about the quality of a separation.
type Diagnostic struct {
	Cause   Cause  `json:"cause"`
	Sources []int  `json:"sources,omitempty"` // numbered from 1; empty if it applies to all sources
	Reason  string `json:"reason"`            // human-readable description
	// From and To bound the samples [From, To) of an interval of transient crosstalk (the cause "lapse").
	From int `json:"from_frame,omitempty"`
	To   int `json:"to_frame,omitempty"`
	// Try is a setting that may help.
	Try option.Setting `json:"try,omitzero"`
}

// Advise returns Reason, followed by the setting in Try, if any, as formatter writes it.
func (d Diagnostic) Advise(formatter option.Speller) string {
	if d.Try.Name == "" {
		return d.Reason
	}
	return d.Reason + "; try " + formatter.Spell(d.Try)
}

// Report is the result of [Case.Evaluate]: a status, the diagnostics behind it, and statistics for each output.
type Report struct {
	Status      Status
	Diagnostics []Diagnostic
	Sources     []Source
	// Residual is the fraction of the input's power that is non-stationary and in no output. It is 0 unless the outputs are audio.
	Residual float64

	residuals    []float64 // the same at each microphone, with all evaluated outputs
	omittedPower float64   // the non-stationary power of the outputs that are not selected, as a fraction of that of all
	stats        []outputStats
	input        Case
}

// Source holds the statistics of one output.
type Source struct {
	// These are as in bss.Source, where SIRImprovement is OthersFell.
	PredictedSIR, SIRImprovement, Dependence  float64
	Kurtosis, NonGaussianity, Nonstationarity float64

	InterferenceRatio float64 // interference-to-target power ratio at its reference channel
	Power             float64
	// Distortion is the power of its difference from its reference channel where its source is active alone,
	// relative to the power of that channel. It is 0 if it was not measured.
	Distortion    float64
	NoiseFraction float64 // the fraction of Power that is a stationary noise floor
	NoiseOnly     bool    // it holds only noise, or echoes of other outputs
}

// Reasons returns the Reason of each diagnostic, or one line that reports success if there are none.
func (r Report) Reasons() []string {
	if len(r.Diagnostics) == 0 {
		return []string{fmt.Sprintf("every source has a predicted SIR of at least %d dB", MinSeparatedSIR)}
	}
	reasons := make([]string, len(r.Diagnostics))
	for i, d := range r.Diagnostics {
		reasons[i] = d.Reason
	}
	return reasons
}

// IsStationary reports whether the output is dominated by its noise floor.
func (s Source) IsStationary() bool {
	const minNoiseFraction = 0.3 // stationary noise alone gives about 0.5
	return s.NoiseFraction > minNoiseFraction
}

func (s Source) isGaussian() bool {
	const minExcessKurtosis = 0.3 // in magnitude; uniform noise has -1.2
	return math.Abs(s.Kurtosis) < minExcessKurtosis
}

// SelectOutputs returns the report for the given output indices, without the diagnostics from [Report.AddDiagnostic].
func (r Report) SelectOutputs(outputs []int) Report {
	selected := Report{input: r.input, residuals: r.residuals, omittedPower: r.omittedPower}
	for i, o := range r.stats {
		if !slices.Contains(outputs, i) && !o.IsStationary() {
			selected.omittedPower += o.powerFraction * (1 - o.NoiseFraction)
		}
	}
	for _, i := range outputs {
		selected.stats = append(selected.stats, r.stats[i])
	}
	if r.input.Input != nil {
		selected.Residual = stat.Mean(r.residuals, nil)
	}
	if r.input.Outputs != nil && r.input.Outputs.Info().Audio && (r.input.Input != nil || r.input.Fit != nil) {
		selected.Residual += selected.omittedPower + kernel.Epsilon
	}
	selected.diagnose()
	return selected
}

// HasCrosstalk reports whether any test detected crosstalk, which a method other than a fixed matrix might remove.
func (r Report) HasCrosstalk() bool {
	return slices.ContainsFunc(r.stats, func(o outputStats) bool {
		return !o.NoiseOnly && crosstalkToSIR(max(o.crosstalk, o.transient.crosstalk)) < MaxResolvableSIR
	})
}

// IsNoisy reports whether some source is so close to its noise floor that convolutive crosstalk could go undetected.
func (r Report) IsNoisy() bool {
	return slices.ContainsFunc(r.Sources, func(s Source) bool { return !s.NoiseOnly && minPowerToFloorRatio*s.NoiseFraction > 1 })
}

// HasDelayedCrosstalk reports whether an output leaks into another with a delay of some tenths of a second.
func (r Report) HasDelayedCrosstalk() bool {
	return slices.ContainsFunc(r.stats, func(o outputStats) bool { return o.hasDelayedCrosstalk })
}

// diagnose derives Sources, Diagnostics and Status from r.stats.
func (r *Report) diagnose() {
	const maxGaussianContrast = 0.05 // pulses of 20% duty exceed it, although their excess kurtosis is near zero
	stats, c := r.stats, r.input
	outputsByCause, worstTransient, hasNonGaussian := map[Cause][]int{}, transientCrosstalk{}, false
	for i, o := range stats {
		detectedSIR, samplingSIR := crosstalkToSIR(o.crosstalk), crosstalkToSIR(o.undetectableCrosstalk)
		o.PredictedSIR = min(detectedSIR, samplingSIR)
		if o.NoiseOnly {
			o.SIRImprovement = 0
		} else if c.Input == nil { // the interference that was removed, over what may be left
			o.SIRImprovement = max(0, min(o.PredictedSIR, MaxResolvableSIR)+10*math.Log10(o.InterferenceRatio))
		}
		isGaussian := o.isGaussian() && !o.hasTimeStructure
		r.Sources, hasNonGaussian = append(r.Sources, o.Source), hasNonGaussian || !isGaussian || o.NonGaussianity > maxGaussianContrast
		switch {
		case o.NoiseOnly:
			outputsByCause[NoiseOnly] = append(outputsByCause[NoiseOnly], i)
		case o.Distortion > maxDistortion:
			outputsByCause[Distorted] = append(outputsByCause[Distorted], i)
		case isGaussian && samplingSIR < minSamplingSIR:
			outputsByCause[Gaussian] = append(outputsByCause[Gaussian], i)
		case o.transient.crosstalk > 0:
			outputsByCause[TransientCrosstalk] = append(outputsByCause[TransientCrosstalk], i)
			if o.transient.crosstalk > worstTransient.crosstalk {
				worstTransient = o.transient
			}
		case detectedSIR < min(samplingSIR, MinSeparatedSIR):
			outputsByCause[Dependent] = append(outputsByCause[Dependent], i)
		case samplingSIR < minSamplingSIR && c.Fit != nil || samplingSIR < MinSeparatedSIR:
			outputsByCause[Uncertain] = append(outputsByCause[Uncertain], i)
		}
	}
	if !hasNonGaussian && len(outputsByCause) == 0 {
		outputsByCause[Gaussian] = series.Indices(len(stats))
	}
	from, to := c.Origin+worstTransient.From, c.Origin+min(worstTransient.To, c.info().Frames)
	if r.addSourceDiagnostic(TransientCrosstalk, outputsByCause, fmt.Sprintf("most affected by crosstalk %s; a source may have moved or become active, a gain may have changed, or a recorder may have dropped samples", text.FormatInterval(from, to, c.info().Rate))) {
		r.Diagnostics[0].From, r.Diagnostics[0].To = from, to
	}
	r.addSourceDiagnostic(Gaussian, outputsByCause, "too close to Gaussian noise to be identifiable, and may be only noise")
	r.addSourceDiagnostic(Dependent, outputsByCause, "still dependent on other outputs; there may be more sources than outputs, strong noise, long reverberation, or moving sources")
	r.addSourceDiagnostic(Uncertain, outputsByCause, "not estimated reliably from this number of samples; that requires a longer recording, or fewer sources")
	r.addSourceDiagnostic(NoiseOnly, outputsByCause, "only noise, or echoes of other outputs; the recording has fewer sources than outputs")
	r.addSourceDiagnostic(Distorted, outputsByCause, "distorted: much of the signal at the reference channel is missing or changed where no other source is active")
	if r.hasResidual() {
		r.AddDiagnostic(Diagnostic{Cause: Residual, Reason: fmt.Sprintf("%.0f%% of the power at one microphone is in no output; a source may be missing", 100*slices.Max(r.residuals))})
	}
	if len(stats) > 1 && len(outputsByCause[NoiseOnly]) == 0 && len(slices.DeleteFunc(slices.Clone(stats), outputStats.isBuried)) == 1 {
		r.AddDiagnostic(Diagnostic{Cause: SourceCount, Reason: fmt.Sprintf("all outputs but one are over %d dB down, and may be only the residue of a codec; if that one holds more than one voice, these channels cannot separate them", buriedDB)})
	}
	if c.Fit != nil && c.Fit.SamplingCrosstalk != nil && !c.Fit.Converged {
		r.AddDiagnostic(Diagnostic{Cause: Unconverged, Reason: "the fit did not converge"})
	}
	r.updateStatus()
}

func (r Report) hasResidual() bool {
	return slices.ContainsFunc(r.residuals, func(residual float64) bool { return residual > maxResidual })
}

// HasLoss reports whether a part of the input is in no output, or an output is distorted.
func (r Report) HasLoss() bool { return r.HasDiagnostic(Residual) || r.HasDiagnostic(Distorted) }

// ToLevelDB converts Report.Residual or Source.Distortion to a level of at least -120 dB. It keeps 0, which means unknown.
func ToLevelDB(powerRatio float64) float64 {
	if powerRatio == 0 {
		return 0
	}
	return max(10*math.Log10(powerRatio), -120)
}

// addSourceDiagnostic adds one diagnostic for outputsByCause[cause], which are 0-based indices. It reports whether there are any.
func (r *Report) addSourceDiagnostic(cause Cause, outputsByCause map[Cause][]int, description string) bool {
	d := Diagnostic{Cause: cause}
	for _, k := range outputsByCause[cause] {
		d.Sources = append(d.Sources, k+1)
	}
	switch len(d.Sources) {
	case 0:
		return false
	case 1:
		d.Reason = fmt.Sprintf("source %d is %s", d.Sources[0], description)
	default:
		d.Reason = fmt.Sprintf("sources %s are %s", text.FormatList(d.Sources), description)
	}
	r.Diagnostics = append(r.Diagnostics, d)
	return true
}

// AddDiagnostic adds a diagnostic that the outputs alone cannot show, and updates Status.
func (r *Report) AddDiagnostic(d Diagnostic) {
	r.Diagnostics = append(r.Diagnostics, d)
	r.updateStatus()
}

// HasDiagnostic reports whether there is a diagnostic with the given cause.
func (r Report) HasDiagnostic(cause Cause) bool {
	return slices.ContainsFunc(r.Diagnostics, func(d Diagnostic) bool { return d.Cause == cause })
}

// updateStatus sets Status from the diagnostics and the predicted SIRs.
func (r *Report) updateStatus() {
	isUsable := func(s Source) bool { return s.PredictedSIR >= minUsableSIR && !s.NoiseOnly }
	switch {
	case len(r.Diagnostics) == 0:
		r.Status = Separated
	case slices.ContainsFunc(r.Sources, isUsable):
		r.Status = Doubtful
	default:
		r.Status = Failed
	}
}

// AllAboveMinSIR reports whether every output is identifiable and reaches minUsableSIR, whatever other diagnostics there are.
func (r Report) AllAboveMinSIR() bool {
	return !r.HasDiagnostic(Gaussian) && r.MinSIR() >= minUsableSIR
}

// MinSIR returns the lowest predicted SIR of the sources in dB.
func (r Report) MinSIR() float64 {
	minSIR := math.Inf(1)
	for _, s := range r.Sources {
		minSIR = min(minSIR, s.PredictedSIR)
	}
	return minSIR
}

// MeanSIR returns the mean predicted SIR of the sources in dB, with each capped at maxSIR.
func (r Report) MeanSIR(maxSIR float64) (mean float64) {
	for _, s := range r.Sources {
		mean += min(s.PredictedSIR, maxSIR) / float64(len(r.Sources))
	}
	return mean
}

// Score is MeanSIR for comparing methods. It counts in full the late reverberation that filters leave and masks remove.
func (r Report) Score(maxSIR float64) float64 {
	if !r.input.IsLinear {
		return r.MeanSIR(maxSIR)
	}
	lateDB := toAttenuationDB(lateCrosstalkScale)
	return r.MeanSIR(maxSIR+lateDB) - lateDB
}

// ExceedsByMargin reports whether r.Score(maxSIR) exceeds that of baseline, a simpler method, by more than marginDB.
func (r Report) ExceedsByMargin(baseline Report, maxSIR float64) bool {
	return r.Score(maxSIR) > baseline.Score(maxSIR)+marginDB
}
