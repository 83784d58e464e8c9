package artifact

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/eeg/biosignal"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

const (
	// maxResidualFraction is the fraction of the variance in residual artifacts, or of the time in
	// bad segments, above which the status is Noisy.
	maxResidualFraction = 0.1
	// maxRemovedFraction is the median fraction of a window's variance removed, above which brain activity may have been lost.
	maxRemovedFraction = 0.5
	// transientPowerRatio is the power of a window, relative to the median window, above which it holds a transient.
	// Half a second of EEG has about six degrees of freedom, so stationary activity exceeds it in 1 of 50,000 windows.
	transientPowerRatio = 6
	// minComponentCount is the rank that separation needs: the eyes alone span up to three dimensions.
	minComponentCount = 4
)

// BandLosses has the loss in each EEG band. A band above the Nyquist frequency is nil.
type BandLosses struct {
	Delta *BandLoss `json:"delta,omitempty"`
	Theta *BandLoss `json:"theta,omitempty"`
	Alpha *BandLoss `json:"alpha,omitempty"`
	Beta  *BandLoss `json:"beta,omitempty"`
	Gamma *BandLoss `json:"gamma,omitempty"`
}

// BandLoss is the fraction of the power in a band that cleaning removed, excluding line noise.
type BandLoss struct {
	LowHz        float64 `json:"low_hz"`
	HighHz       float64 `json:"high_hz"`
	Overall      float64 `json:"overall"`
	Worst        float64 `json:"worst"`
	WorstChannel string  `json:"worst_channel,omitempty"`
}

// All yields the name and the loss of each band, by increasing frequency.
func (l *BandLosses) All() iter.Seq2[string, *BandLoss] {
	return func(yield func(string, *BandLoss) bool) {
		names := []string{"delta", "theta", "alpha", "beta", "gamma"}
		for i, loss := range []*BandLoss{l.Delta, l.Theta, l.Alpha, l.Beta, l.Gamma} {
			if loss != nil && !yield(names[i], loss) {
				return
			}
		}
	}
}

// Assessment compares the output of a cleaning with its input, on the training set. Its measurements of the output do not use the labels.
type Assessment struct {
	*Decomposition
	// Before and After are the spectra of the channels, without drift and line noise.
	Before, After biosignal.Spectra
	// Weights normalize each sensor type, whatever its unit. They are zero for reference leads and excluded channels.
	Weights []float64
	// BadChannels has the cause of each bad channel, by channel index.
	BadChannels map[int]string

	estimate      series.Reader
	inputVariance float64 // weighted
	// outputVariance is the weighted variance of the output, and transientVariance the part of it in transients.
	outputVariance, transientVariance float64
	medianRemovedFraction             float64 // of the variance of a window
}

// Assess measures what subtracting result.Estimate removes and leaves, and completes result.Summary with that and the status.
func (d *Decomposition) Assess(ctx context.Context, result *Result) (*Assessment, error) {
	a := &Assessment{Decomposition: d, Weights: d.computeChannelWeights(d.findModifiableChannels(true)), estimate: result.Estimate}
	input, output := d.TrainingSet.Block, d.TrainingSet.Block
	fftSize := stft.NearestFFTSize(1.5 * d.TrainingSet.Rate)
	a.Before = biosignal.ComputeWelchPSD(input, d.TrainingSet.Rate, fftSize, fftSize)
	a.After, a.BadChannels = a.Before, d.FindBadChannels(d.sampleWithoutEyes(), a.Before)
	if result.Estimate != nil {
		removed, err := d.TrainingSet.ExtractFrom(ctx, d.HighPass(result.Estimate))
		if err != nil {
			return nil, err
		}
		removedFractions := a.sumWindowPowers(removed)
		for w, power := range a.sumWindowPowers(input) {
			removedFractions[w] = min(1, removedFractions[w]/max(power, math.SmallestNonzeroFloat64))
		}
		a.medianRemovedFraction, output = statistics.Median(removedFractions), removed
		for c := range output.Rows {
			row := output.Row(c)
			for t, v := range input.Row(c) {
				if row[t] = v - row[t]; v == 0 { // the training set has zeros for clipped and missing samples
					row[t] = 0
				}
			}
		}
		a.After = biosignal.ComputeWelchPSD(output, d.TrainingSet.Rate, fftSize, fftSize)
	}
	a.inputVariance = (&varianceBudget{weights: a.Weights}).computeVariance(input)
	a.measureTransients(output)
	a.completeSummary(&result.Summary)
	return a, nil
}

// sampleWithoutEyes returns evenly spaced training samples, less the ocular components.
// Those are much larger in the electrodes next to the eyes than their neighbors predict.
func (d *Decomposition) sampleWithoutEyes() series.Block {
	const maxSampleCount = 2048
	stride := subsample.Stride(d.TrainingSet.Cols, maxSampleCount)
	x := series.NewBlock(d.TrainingSet.Rows, d.TrainingSet.Cols/stride)
	kernel.Decimate(x, d.TrainingSet.Block, stride)
	activation := series.NewBlock(1, x.Cols)
	for k, label := range d.Labels {
		if label.Kind == Eyes {
			kernel.Decimate(activation, kernel.RowView(d.Activations, k), stride)
			for c := range x.Rows {
				kernel.AddScaled(kernel.RowView(x, c), -float32(d.Patterns.At(k, c)), activation)
			}
		}
	}
	return x
}

// computeWindowPowers returns the weighted power of channel c of x in each window of windowLength samples.
func (a *Assessment) computeWindowPowers(x series.Block, c, windowLength int) []float64 {
	powers, scaled := make([]float64, (x.Cols+windowLength-1)/windowLength), make([]float32, windowLength)
	for w := range powers {
		window := x.Row(c)[w*windowLength : min((w+1)*windowLength, x.Cols)]
		kernel.Affine(scaled[:len(window)], window, float32(math.Sqrt(a.Weights[c])), 0) // squared MEG values, in tesla, underflow float32
		powers[w] = kernel.Energy(scaled[:len(window)]) / float64(len(window))
	}
	return powers
}

// sumWindowPowers returns the power of each window of x, which has the shape of the training set, summed over the channels.
func (a *Assessment) sumWindowPowers(x series.Block) []float64 {
	sums := make([]float64, x.Cols/a.TrainingSet.WindowLength())
	for c := range x.Rows {
		for w, power := range a.computeWindowPowers(x, c, a.TrainingSet.WindowLength())[:len(sums)] {
			sums[w] += power
		}
	}
	return sums
}

// measureTransients sets the variance of output, and the part that transients add to each channel's median.
// Blinks, muscle bursts and electrode steps are transients, whether or not they have a component.
func (a *Assessment) measureTransients(output series.Block) {
	for c := range output.Rows {
		powers := a.computeWindowPowers(output, c, a.TrainingSet.WindowLength())
		median := statistics.Median(powers)
		for _, power := range powers {
			a.outputVariance += power / float64(len(powers))
			if a.Modality == Brain && power > transientPowerRatio*median { // in ECG and EMG, transients are the signal
				a.transientVariance += (power - median) / float64(len(powers))
			}
		}
	}
}

// measureBandLoss returns nil if the band is above the Nyquist frequency.
func (a *Assessment) measureBandLoss(lowHz, highHz float64) *BandLoss {
	loss := &BandLoss{LowHz: lowHz, HighHz: min(highHz, a.TrainingSet.Rate/2)}
	if loss.HighHz <= lowHz {
		return nil
	}
	var totalPower, lostPower float64
	for c, weight := range a.Weights {
		before, after := weight*a.Before.BandPower(c, lowHz, highHz), weight*a.After.BandPower(c, lowHz, highHz)
		totalPower, lostPower = totalPower+before, lostPower+before-after
		if before > 0 && 1-after/before > loss.Worst {
			loss.Worst, loss.WorstChannel = 1-after/before, a.Info().Channels[c].Name
		}
	}
	if totalPower > 0 {
		loss.Overall = lostPower / totalPower
	}
	return loss
}

// completeSummary adds the measurements to s, and sets the status. The causes of the status Noisy lead the reasons.
func (a *Assessment) completeSummary(s *Summary) {
	var causes []string
	addReason := func(isCause bool, format string, args ...any) {
		if isCause {
			text.Appendf(&causes, format, args...)
		} else {
			text.Appendf(&s.Reasons, format, args...)
		}
	}
	if a.isTooShort() {
		addReason(true, "%.1f s of usable signal is too short to detect artifacts other than line noise", float64(a.TrainingSet.Cols)/a.TrainingSet.Rate)
	} else if a.Modality == Brain && !slices.ContainsFunc(a.Labels, func(l Label) bool { return l.Kind == Brain }) {
		addReason(true, "no component is classified as brain activity")
	}
	if a.blinks != nil && a.Labels[a.blinks.component].Kind == Other {
		addReason(false, "component %d has the waveform of blinks; with no position for an electrode near the eyes, only a reference channel selects it", a.blinks.component+1)
	}
	if a.Modality == Brain && len(a.Labels) < minComponentCount && slices.ContainsFunc(s.Found, func(f Finding) bool { return len(f.Sources) > 0 }) {
		addReason(true, "%s cannot separate artifacts from brain activity: both are in what was removed and in what is left", text.FormatCount(len(a.Labels), "component"))
	}
	transientFraction := a.transientVariance / max(a.outputVariance, math.SmallestNonzeroFloat64)
	if s.LeftVariance > max(transientFraction, maxResidualFraction) {
		addReason(true, "artifacts that were kept are %s of the output's variance", FormatPercent(s.LeftVariance))
	} else if transientFraction > maxResidualFraction {
		addReason(true, "high-amplitude transients are %s of the output's variance: artifacts that were not removed, or brain activity such as discharges", FormatPercent(transientFraction))
	}
	s.LeftVariance = max(s.LeftVariance, transientFraction)
	if s.BadTime = a.TrainingSet.RejectedFraction; s.BadTime > 0 {
		addReason(s.BadTime > maxResidualFraction, "%s of the time has movement artifacts or is marked bad; those segments were excluded from the fit, and are not clean", FormatPercent(s.BadTime))
	}
	s.NoisyChannels, s.BadChannels = dense.SelectElements(a.Info().Names(), a.TrainingSet.NoisyChannels), []biosignal.BadChannel{}
	var descriptions []string
	for _, c := range slices.Sorted(maps.Keys(a.BadChannels)) {
		bad := biosignal.BadChannel{Name: a.Info().Channels[c].Name, Cause: a.BadChannels[c]}
		s.BadChannels, descriptions = append(s.BadChannels, bad), append(descriptions, fmt.Sprintf("%s (%s)", bad.Name, bad.Cause))
	}
	if len(descriptions) > 0 { // a flat channel is often the reference electrode
		isCause := slices.ContainsFunc(s.BadChannels, func(c biosignal.BadChannel) bool { return c.Cause != biosignal.Flat })
		addReason(isCause, "bad channels: %s; exclude them from further analysis, or interpolate them", text.FormatList(descriptions))
	}
	if a.Modality == Brain {
		s.BandLoss = &BandLosses{a.measureBandLoss(1, 4), a.measureBandLoss(4, 8), a.measureBandLoss(8, 13), a.measureBandLoss(13, 30), a.measureBandLoss(30, 80)}
		if description := s.BandLoss.describe(); description != "" {
			addReason(false, "power removed, excluding line noise: %s", description)
		}
		if a.medianRemovedFraction > maxRemovedFraction {
			addReason(true, "brain activity may have been removed")
			text.Appendf(&s.Warnings, "much of the signal was removed: %s of the variance in the median window, excluding line noise; inspect the removed components", FormatPercent(a.medianRemovedFraction))
		}
	}
	switch s.Reasons = append(causes, s.Reasons...); {
	case len(causes) > 0:
		s.Verdict = Noisy
	case a.estimate != nil:
		s.Verdict = Cleaned
	default:
		s.Verdict = Clean
	}
}

// describe lists the bands in which a channel lost power, or returns "".
func (l *BandLosses) describe() string {
	const minListedLoss = 0.005 // rounds to 1%
	var parts []string
	for name, loss := range l.All() {
		if loss.Worst >= minListedLoss {
			text.Appendf(&parts, "%s %.0f%% (%.0f%% in %s)", name, 100*max(0, loss.Overall), 100*loss.Worst, loss.WorstChannel)
		}
	}
	return strings.Join(parts, ", ")
}
