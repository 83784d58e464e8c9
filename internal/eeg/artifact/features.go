package artifact

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/eeg/biosignal"
	"github.com/bss/bss/internal/eeg/headmodel"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
)

// Frequency bands of the features.
const (
	minBlinkHz  = 2  // slower bands smear frequent blinks into the background
	maxOcularHz = 8  // blinks and eye movements lie below it, and the QRS complex above
	minMuscleHz = 20 // scalp EMG exceeds the brain's activity above it
)

// componentFeatures holds the features from which a component is classified.
type componentFeatures struct {
	waveformFeatures
	topographyFeatures
}

// waveformFeatures describe a component's activation.
type waveformFeatures struct {
	// Fractions of the power below maxOcularHz and above minMuscleHz.
	lowFrequencyFraction, highFrequencyFraction float64
	// burstFraction is the fraction of the power that is above minMuscleHz and exceeds that band's noise floor.
	burstFraction float64
	// spectralRatio is the mean power spectral density in 25-45 Hz divided by that in 4-14 Hz.
	spectralRatio float64
	// maxDensityHz is the frequency at which the spectrum has its maximum.
	maxDensityHz float64
	// fastPeakProminence is that of the most prominent beta or gamma peak; see measurePeakProminence.
	fastPeakProminence float64
	// stepKurtosis is the excess kurtosis in 4-16 Hz, which step discontinuities raise.
	stepKurtosis float64
	blinks       eventTrain
	beats        eventTrain // regular R peaks
	heartRateBPM float64
}

// topographyFeatures describe a component's pattern.
type topographyFeatures struct {
	// fit is that of the pattern. It is zero without a head model, as are blinkField and beatField.
	fit headmodel.Fit
	// The whole scalp's field at the component's blinks and R peaks. Unlike
	// the pattern, it does not depend on how ICA divides an event between components.
	blinkField, beatField eventField
	// hasPeriocularElectrode and electrodeCount describe the head model's montage.
	hasPeriocularElectrode bool
	electrodeCount         int
	// focality is the fraction of the pattern's power that is in the channel peakChannelName, relative to the median channel.
	focality        float64
	peakChannelName string
	// eogFraction is the largest fraction of an EOG channel's variance that the component explains. eogRatio is its
	// largest amplitude in an EOG channel divided by that in the scalp channels of the same unit; +Inf for MEG.
	eogFraction, eogRatio float64
	// ecgMatch is the highest eventTrain.lockedFraction of an ECG channel at the component's R peaks. It is NaN without an ECG.
	ecgMatch float64
}

// computeWaveformFeatures returns the features of a component, given its activation x and its row of spectra.
func computeWaveformFeatures(x []float32, spectra biosignal.Spectra, component int, bank *octaveFilterBank) (f waveformFeatures) {
	f.lowFrequencyFraction, f.highFrequencyFraction = spectra.PowerFraction(component, 0, maxOcularHz), spectra.PowerFraction(component, minMuscleHz, bank.sampleRate)
	f.spectralRatio = spectra.MeanDensity(component, 25, 45) / spectra.MeanDensity(component, 4, 14)
	f.maxDensityHz = spectra.BinFrequency(slices.Index(spectra.Row(component), slices.Max(spectra.Row(component))))
	f.fastPeakProminence = measurePeakProminence(spectra, component, 12, bank.sampleRate/2/math.Sqrt2)
	_, f.stepKurtosis = computeMoments(bank.applyBandPass(x, 4, 16))
	f.blinks = describeEvents(x, detectBlinks(x, bank), bank)
	qrs := detectQRS(bank.applyBandPass(x, qrsLowHz, qrsHighHz), bank.sampleRate)
	f.beats, f.heartRateBPM = describeEvents(x, qrs.peakIndices, bank), qrs.heartRateBPM
	highBand := bank.applyBandPass(x, minMuscleHz, bank.sampleRate)
	bank.smoothProduct(highBand, highBand, highBand, 0)
	meanPower := kernel.Sum(highBand) / float64(len(highBand))
	f.burstFraction = f.highFrequencyFraction * max(0, 1-noiseFloorScale*float64(statistics.EstimateNoiseFloor(highBand, statistics.BiosignalLevel))/(meanPower+kernel.Epsilon))
	return f
}

// measurePeakProminence returns the highest ratio, between lowHz and highHz, of the
// power spectral density to the larger of those half an octave below and above.
func measurePeakProminence(spectra biosignal.Spectra, component int, lowHz, highHz float64) (prominence float64) {
	const halfWidth = 0.1 // of the averaging band, relative to its frequency
	getDensity := func(f float64) float64 { return spectra.MeanDensity(component, (1-halfWidth)*f, (1+halfWidth)*f) }
	for f := lowHz; f < highHz; f *= 1 + halfWidth/2 {
		prominence = max(prominence, getDensity(f)/max(getDensity(f/math.Sqrt2), getDensity(f*math.Sqrt2)))
	}
	return prominence
}

// computeMoments returns the skewness and the excess kurtosis of x, which must have zero mean.
func computeMoments(x []float32) (skewness, kurtosis float64) {
	squares, n := make([]float32, len(x)), float64(len(x))
	kernel.MulElem(kernel.RowVector(squares), kernel.RowVector(x), kernel.RowVector(x))
	power := kernel.Sum(squares)/n + kernel.Epsilon
	return kernel.Dot(squares, x) / n / math.Pow(power, 1.5), kernel.Energy(squares)/n/(power*power) - 3
}

// sensorLayout sorts the fitted channels of a recording by their role in classification.
type sensorLayout struct {
	channels        []series.Channel
	scalp, eog, ecg []int            // channel indices; scalp includes MEG and unknown sensors
	head            *headmodel.Model // nil without electrode positions
	variances       []float64        // per channel, of all components together
}

// computeTopographyFeatures returns the features of a component, given its pattern and its events in training.
func (l *sensorLayout) computeTopographyFeatures(pattern []float64, blinks, beats eventTrain, training series.Signal) (f topographyFeatures) {
	for _, c := range l.eog {
		maxScalpAmplitude := 0.0
		for _, s := range l.scalp {
			if l.channels[s].Unit == l.channels[c].Unit {
				maxScalpAmplitude = max(maxScalpAmplitude, math.Abs(pattern[s]))
			}
		}
		if pattern[c] != 0 {
			f.eogFraction, f.eogRatio = max(f.eogFraction, pattern[c]*pattern[c]/l.variances[c]), max(f.eogRatio, math.Abs(pattern[c])/maxScalpAmplitude)
		}
	}
	if len(l.ecg) == 0 {
		f.ecgMatch = math.NaN()
	}
	for _, c := range l.ecg {
		if bank := (&octaveFilterBank{sampleRate: training.Rate}); len(beats.peakIndices) > 0 {
			f.ecgMatch = max(f.ecgMatch, describeEvents(bank.applyBandPass(training.Row(c), qrsLowHz, qrsHighHz), beats.peakIndices, bank).lockedFraction)
		}
	}
	if l.head == nil {
		return f
	}
	f.fit, f.blinkField, f.beatField = l.head.FitTopography(pattern), l.measureEventField(blinks, training), l.measureEventField(beats, training)
	focality, peakChannel := l.measureFocality(pattern)
	f.focality, f.peakChannelName = focality, l.channels[peakChannel].Name
	f.hasPeriocularElectrode, f.electrodeCount = len(l.head.PeriocularChannels()) > 0, len(l.head.Channels)
	return f
}

// eventField describes the mean scalp field of repeated events.
type eventField struct {
	headmodel.Fit
	highFrequencyFraction float64 // of the mean waveform along the mean topography
}

// measureEventField averages the channels of the head model at the peaks of events.
func (l *sensorLayout) measureEventField(events eventTrain, training series.Signal) eventField {
	const minFieldLockedFraction = 0.05 // below it, the peaks are mostly chance
	if events.lockedFraction < minFieldLockedFraction {
		return eventField{Fit: headmodel.Fit{Brain: 1, Eyes: 1, Heart: 1}}
	}
	pattern := make([]float64, training.Rows)
	for _, c := range l.head.Channels {
		for _, peak := range events.peakIndices {
			pattern[c] += float64(training.Row(c)[peak])
		}
	}
	commonMode, weights := floats.Sum(pattern)/float64(len(l.head.Channels)), make([]float32, training.Rows)
	scale := 1 / (floats.Norm(pattern, 2) + 1e-300)
	for _, c := range l.head.Channels {
		weights[c] = float32(scale * (pattern[c] - commonMode))
	}
	projection := make([]float32, training.Cols)
	kernel.MatMul(kernel.RowVector(projection), kernel.RowVector(weights), training.Block)
	return eventField{l.head.FitTopography(pattern), describeEvents(projection, events.peakIndices, &octaveFilterBank{sampleRate: training.Rate}).highFrequencyFraction}
}

// measureFocality returns the fraction of pattern's power in its largest scalp channel, and that channel's index.
// It subtracts the median first, so the result does not depend on the reference electrode.
func (l *sensorLayout) measureFocality(pattern []float64) (focality float64, peakChannel int) {
	powers := dense.SelectElements(pattern, l.scalp)
	floats.AddConst(-statistics.Median(powers), powers)
	floats.Mul(powers, powers)
	return floats.Max(powers) / (floats.Sum(powers) + 1e-300), l.scalp[floats.MaxIdx(powers)]
}
