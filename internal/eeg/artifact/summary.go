package artifact

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/eeg/biosignal"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/mat"
)

// The statuses of a cleaning.
const (
	Clean   quality.Status = "clean"   // nothing had to be removed
	Cleaned quality.Status = "cleaned" // artifacts were removed, and the residual is small
	Noisy   quality.Status = "noisy"   // the residual is or may be large, or much of the signal was removed
)

// Summary describes the outcome of a cleaning. Variances are those of the modifiable channels,
// above 1 Hz and outside bad segments.
type Summary struct {
	// Found has an entry for each class that was detected or removed.
	Found []Finding `json:"found"`
	// RemovedVariance is the fraction of the input's variance that was removed. Line noise counts only if it was removed.
	RemovedVariance float64 `json:"removed_variance"`
	// LeftVariance is the fraction of the output's variance in transients, or in labeled artifacts if that is more.
	LeftVariance float64 `json:"left_variance"`
	// BadTime is the fraction of the time that is marked bad or has movement artifacts. Cleaning does not repair it.
	BadTime float64 `json:"bad_time"`
	// NoisyChannels are dominated by uncorrelated noise. They are excluded from the fit and are not modified.
	NoisyChannels []string `json:"noisy_channels,omitempty"`
	// BadChannels are flat, noisy, drifting or uncorrelated in the input.
	BadChannels []biosignal.BadChannel `json:"bad_channels"`
	// BandLoss is nil unless the recording is EEG or MEG.
	BandLoss *BandLosses `json:"band_loss,omitempty"`

	Verdict           quality.Status `json:"-"`
	Reasons, Warnings []string       `json:"-"`
}

// Finding describes the artifacts of one class.
type Finding struct {
	Kind    Kind      `json:"kind"`
	Sources []int     `json:"sources,omitempty"` // numbered from 1
	Hertz   []float64 `json:"hertz,omitempty"`   // line noise frequencies
	// Removed and Left are fractions of the recording's variance, which includes line noise only for that class.
	// Left is that of the components that were kept.
	Removed float64 `json:"removed_variance"`
	Left    float64 `json:"left_variance"`
}

// varianceBudget accumulates the removed and the residual variance of each class.
type varianceBudget struct {
	*Decomposition
	weights           []float64 // per channel; they normalize each sensor type, whatever its unit
	removed, residual map[Kind]float64
	totalVariance     float64 // without line noise
}

func (d *Decomposition) newVarianceBudget(modifiable []bool) *varianceBudget {
	b := &varianceBudget{Decomposition: d, weights: d.computeChannelWeights(modifiable), removed: map[Kind]float64{}, residual: map[Kind]float64{}}
	b.totalVariance = b.computeVariance(d.TrainingSet.Block)
	return b
}

// computeChannelWeights returns a weight for each channel that gives every sensor type unit mean variance,
// whatever its unit. It is zero unless the channel is modifiable.
func (d *Decomposition) computeChannelWeights(modifiable []bool) []float64 {
	weights, channels, totals, counts := make([]float64, len(modifiable)), d.Info().Channels, map[string]float64{}, map[string]float64{}
	for c, channel := range channels {
		if modifiable[c] {
			totals[channel.Unit] += mat.Dot(d.Patterns.ColView(c), d.Patterns.ColView(c))
			counts[channel.Unit]++
		}
	}
	for c, channel := range channels {
		if modifiable[c] {
			weights[c] = counts[channel.Unit] / totals[channel.Unit]
		}
	}
	return weights
}

// computeVariance returns the weighted power of x [channels x samples].
func (b *varianceBudget) computeVariance(x series.Block) (variance float64) {
	scaled := make([]float32, x.Cols)
	for c, weight := range b.weights {
		kernel.Affine(scaled, x.Row(c), float32(math.Sqrt(weight)), 0)
		variance += kernel.Energy(scaled) / float64(x.Cols)
	}
	return variance
}

// computePatternVariance returns the weighted channel variance of a unit-power component with the given pattern.
func (b *varianceBudget) computePatternVariance(pattern mat.Vector) (variance float64) {
	for c, weight := range b.weights {
		variance += weight * pattern.AtVec(c) * pattern.AtVec(c)
	}
	return variance
}

func (b *varianceBudget) addLineNoise(ctx context.Context, isRemoved bool) error {
	if len(b.LineFrequenciesHz) == 0 {
		return nil
	}
	lineNoise, err := b.sampleLineNoise(ctx, b.Recording)
	variance := b.computeVariance(lineNoise.Block)
	if isRemoved {
		b.removed[LineNoise] = variance
	} else {
		b.residual[LineNoise] = variance
	}
	return err
}

func (b *varianceBudget) addHeartbeat(ctx context.Context, heartbeat series.Reader) error {
	x, err := b.TrainingSet.ExtractFrom(ctx, heartbeat)
	b.removed[Heart] += b.computeVariance(x)
	return err
}

// addComponents adds the variance of removedSamples, which has a row of training samples per removal.
func (b *varianceBudget) addComponents(removals []removal, mixing *mat.Dense, removedSamples series.Block) {
	for k, r := range removals {
		b.removed[b.Labels[r.Component].Kind] += b.computePatternVariance(mixing.ColView(k)) * kernel.Energy(removedSamples.Row(k)) / float64(removedSamples.Cols)
	}
}

// summarize computes the findings, given the indices of the removed components. [Decomposition.Assess] completes the Summary.
func (b *varianceBudget) summarize(removed []int) (summary Summary) {
	summary.Found = []Finding{}
	removedLineNoise, keptLineNoise := b.removed[LineNoise], b.residual[LineNoise]
	var removedVariance, residualVariance float64
	for _, kind := range append(Kinds(), Brain, Other) {
		finding, isArtifact := Finding{Kind: kind}, b.isArtifact(kind)
		for k, label := range b.Labels {
			if isRemoved := slices.Contains(removed, k); label.Kind == kind && (isArtifact || isRemoved) {
				finding.Sources = append(finding.Sources, k+1)
				if !isRemoved {
					b.residual[kind] += b.computePatternVariance(b.Patterns.RowView(k))
				}
			}
		}
		total := b.totalVariance
		if kind == LineNoise {
			finding.Hertz, total = b.LineFrequenciesHz, total+removedLineNoise+keptLineNoise
		}
		if finding.Removed, finding.Left = min(1, b.removed[kind]/total), min(1, b.residual[kind]/total); len(finding.Sources)+len(finding.Hertz) > 0 || finding.Removed > 0 {
			summary.Found, summary.Reasons = append(summary.Found, finding), append(summary.Reasons, finding.String())
			removedVariance, residualVariance = removedVariance+b.removed[kind], residualVariance+b.residual[kind]
		}
	}
	summary.RemovedVariance = min(1, removedVariance/(b.totalVariance+removedLineNoise))
	summary.LeftVariance = residualVariance / max(b.totalVariance+removedLineNoise+keptLineNoise-removedVariance, residualVariance, math.SmallestNonzeroFloat64)
	if len(summary.Found) == 0 && !b.isTooShort() {
		summary.Reasons = []string{"no component was identified as an artifact"}
	}
	if b.Modality != Brain {
		text.Appendf(&summary.Reasons, "the recording is classified as %s removed only on request", map[Kind]string{
			Heart: "ECG, so cardiac components are", Muscle: "EMG, so muscle components are", Other: "ECG or EMG, so cardiac and muscle components are",
		}[b.Modality])
	}
	return summary
}

// String describes the finding in one line.
func (f Finding) String() string {
	subject := string(f.Kind)
	switch {
	case len(f.Hertz) > 0:
		subject += fmt.Sprintf(" (line noise at %.3g Hz)", f.Hertz[0])
	case len(f.Sources) == 1:
		subject += fmt.Sprintf(" (component %d)", f.Sources[0])
	case len(f.Sources) > 1:
		subject += fmt.Sprintf(" (components %s)", text.FormatList(f.Sources))
	}
	switch {
	case f.Left == 0:
		return fmt.Sprintf("%s: removed %s of the variance", subject, FormatPercent(f.Removed))
	case f.Removed == 0:
		return fmt.Sprintf("%s: kept, with %s of the variance", subject, FormatPercent(f.Left))
	}
	return fmt.Sprintf("%s: removed %s of the variance, and kept %s", subject, FormatPercent(f.Removed), FormatPercent(f.Left))
}

// FormatPercent formats a fraction as a percentage with one decimal.
func FormatPercent(fraction float64) string { return fmt.Sprintf("%.1f%%", 100*fraction) }
