package artifact

import (
	"fmt"
	"math"

	"github.com/bss/bss/internal/eeg/headmodel"
)

// A limit is a soft threshold on a feature. A feature that equals value scores 0.5, and one that passes it by width scores 0.88.
// The score of a conjunction is the minimum, and of a disjunction the maximum.
type limit struct{ value, width float64 }

func (l limit) scoreAbove(x float64) float64 { return 1 / (1 + math.Exp(-2*(x-l.value)/l.width)) }
func (l limit) scoreBelow(x float64) float64 { return 1 - l.scoreAbove(x) }

// minConfidence is the score above which a component gets an artifact label.
const minConfidence = 0.5

// Limits on the waveform. They are necessary and never sufficient: seizures
// are slow, periodic discharges are regular, and gamma oscillations are fast.
var (
	minBlinkCount           = limit{2.5, 1}
	minBlinkAsymmetry       = limit{1.8, 0.4}   // a blink is monophasic, and an oscillation has 1
	maxBlinkHighFraction    = limit{0.25, 0.05} // a blink of 0.15 s has 0.15, and an epileptic spike over 0.3
	maxBlinkPeriodicity     = limit{0.6, 0.15}  // blinks are irregular, unlike periodic discharges and rhythmic delta
	minLockedFraction       = limit{0.2, 0.1}   // events that explain less are leakage from another component
	minOcularLowFraction    = limit{0.6, 0.1}   // saccades are steps, whose power falls as 1/f²
	minQRSHighFraction      = limit{0.33, 0.08} // periodic discharges are wider than a QRS complex
	minMuscleSpectralRatio  = limit{0.8, 0.25}  // tonic EMG is about white, while EEG falls as 1/f
	minMuscleBurstFraction  = limit{0.2, 0.08}
	maxMusclePeakProminence = limit{2.2, 0.5} // EMG is broadband, unlike beta, gamma and steady-state responses
	minElectrodePopKurtosis = limit{10, 4}
	maxBrainSpectralRatio   = limit{0.5, 0.2}
	minECGLockedFraction    = limit{0.25, 0.1}  // of the ECG, at a component's R peaks
	minEOGExplainedFraction = limit{0.35, 0.1}  // of an EOG channel's variance
	minEOGRatio             = limit{2.5, 0.8}   // an EOG also records the brain, but less than the scalp does
	minEOGRatioForBlinks    = limit{0.85, 0.15} // Fp1 and Fp2 record a blink as well as an EOG does
)

// Limits on the topography, as residual variances of the head model. An advantage is
// the residual variance of the best brain dipole minus that of the artifact's source.
var (
	maxEyeResidual           = limit{0.13, 0.05}  // the error of a spherical model on a real face
	minEyeAdvantage          = limit{0.01, 0.02}  // without blinks, the eyes must fit better than any brain source
	minEyeAdvantageForBlinks = limit{-0.03, 0.02} // few electrodes are near the eyes, so a frontal dipole may fit as well
	maxHeartResidual         = limit{0.3, 0.08}
	minHeartAdvantage        = limit{-0.2, 0.08} // a deep dipole also gives a gradient, but a cortical one does not
	maxBrainResidual         = limit{0.15, 0.06} // the customary limit for a dipolar component
	minMuscleFocality        = limit{0.5, 0.15}  // the skull spreads a cortical source over several electrodes
	minElectrodePopFocality  = limit{0.9, 0.04}
)

// minDenseElectrodeCount is the number of electrodes below which many cortical dipoles look focal, or like a gradient.
const minDenseElectrodeCount = 16

// hypothesis is the support for one artifact class. The score of the class is the lower of the two.
type hypothesis struct {
	kind                           Kind
	waveformScore, topographyScore float64
	// isTestable is false if the channels cannot show whether the topography is that of the artifact.
	isTestable           bool
	waveform, topography string // the evidence
}

func (h hypothesis) score() float64 { return min(h.waveformScore, h.topographyScore) }

// addTopography records one test of the topography. The highest score counts.
func (h *hypothesis) addTopography(score float64, format string, args ...any) {
	if !h.isTestable || score > h.topographyScore {
		h.isTestable, h.topographyScore, h.topography = true, score, fmt.Sprintf(format, args...)
	}
}

// classify returns the artifact class that both the waveform and the topography support, or else Brain or Other.
func (f *componentFeatures) classify() Label {
	hypotheses := []hypothesis{f.testHeartbeat(), f.testBlinks(), f.testEyeMovements(), f.testMuscle(), f.testElectrodePops()}
	maxScore := 0.0
	for _, h := range hypotheses {
		if maxScore = max(maxScore, h.score()); h.score() > minConfidence {
			return Label{Kind: h.kind, Confidence: h.score(), Evidence: h.waveform + "; " + h.topography, waveformKind: h.kind}
		}
	}
	for _, h := range hypotheses {
		if h.waveformScore > minConfidence && !h.isTestable {
			return Label{Kind: Other, Confidence: minConfidence, Evidence: h.waveform + ", but the channels cannot show that the source is outside the brain", waveformKind: h.kind}
		}
	}
	brainScore, evidence := min(1-maxScore, maxBrainSpectralRatio.scoreBelow(f.spectralRatio)), fmt.Sprintf("its spectrum has a maximum at %.3g Hz", f.maxDensityHz)
	if f.electrodeCount >= headmodel.MinElectrodeCount {
		brainScore = min(1-maxScore, maxBrainResidual.scoreBelow(f.fit.Brain))
		evidence += fmt.Sprintf("; one dipole in the brain explains %.0f%% of its topography", 100*(1-f.fit.Brain))
	}
	if brainScore > minConfidence {
		return Label{Kind: Brain, Confidence: brainScore, Evidence: evidence}
	}
	return Label{Kind: Other, Confidence: 1 - max(maxScore, brainScore), Evidence: "matches no class: " + evidence}
}

// classifyByWaveform returns Heart, Muscle or Other, for a recording that is not of the brain.
func (f *componentFeatures) classifyByWaveform() Label {
	label := Label{Kind: Other, Confidence: 1, Evidence: "matches no class", hasHeartbeat: f.heartRateBPM > 0}
	heartbeat := f.testHeartbeat()
	if label.hasHeartbeat { // a wide QRS complex needs no distinction from a discharge
		heartbeat.waveformScore = minLockedFraction.scoreAbove(f.beats.lockedFraction)
	}
	for _, h := range []hypothesis{heartbeat, f.testMuscle()} {
		if h.waveformScore > minConfidence {
			label.Kind, label.Confidence, label.Evidence, label.waveformKind = h.kind, h.waveformScore, h.waveform, h.kind
			break
		}
		label.Confidence = min(label.Confidence, 1-h.waveformScore)
	}
	return label
}

func (f *waveformFeatures) scoreBlinks() float64 {
	return min(minBlinkCount.scoreAbove(float64(len(f.blinks.peakIndices))), minBlinkAsymmetry.scoreAbove(f.blinks.asymmetry),
		maxBlinkHighFraction.scoreBelow(f.blinks.highFrequencyFraction), minLockedFraction.scoreAbove(f.blinks.lockedFraction),
		maxBlinkPeriodicity.scoreBelow(f.blinks.periodicity))
}

func (f *componentFeatures) testBlinks() hypothesis {
	h := hypothesis{kind: Eyes, waveformScore: f.scoreBlinks(), waveform: fmt.Sprintf("%d peaks with the waveform of a blink", len(f.blinks.peakIndices))}
	f.testOcularTopography(&h, minEyeAdvantageForBlinks, minEOGRatioForBlinks)
	if f.hasPeriocularElectrode { // the frontal part of a generalized discharge can resemble a blink, but the whole cannot
		h.topographyScore = min(h.topographyScore, maxEyeResidual.scoreBelow(f.blinkField.Eyes))
	}
	return h
}

func (f *componentFeatures) testEyeMovements() hypothesis {
	h := hypothesis{kind: Eyes, waveformScore: minOcularLowFraction.scoreAbove(f.lowFrequencyFraction), waveform: fmt.Sprintf("%.0f%% of its power is below %d Hz", 100*f.lowFrequencyFraction, maxOcularHz)}
	if f.testOcularTopography(&h, minEyeAdvantage, minEOGRatio); !h.isTestable {
		h.waveformScore = 0 // most EEG is as slow
	}
	return h
}

func (f *componentFeatures) testOcularTopography(h *hypothesis, minAdvantage, minEOGRatio limit) {
	if f.hasPeriocularElectrode {
		h.addTopography(min(maxEyeResidual.scoreBelow(f.fit.Eyes), minAdvantage.scoreAbove(f.fit.Brain-f.fit.Eyes)),
			"dipoles in the eyes explain %.0f%% of its topography", 100*(1-f.fit.Eyes))
	}
	if f.eogFraction > 0 {
		h.addTopography(min(minEOGExplainedFraction.scoreAbove(f.eogFraction), minEOGRatio.scoreAbove(f.eogRatio)),
			"it explains %.0f%% of the EOG", 100*f.eogFraction)
	}
}

// testQRS tests whether the component contains the heartbeat, however small a part of it that is.
func (f *componentFeatures) testQRS() hypothesis {
	h := hypothesis{kind: Heart, waveform: fmt.Sprintf("regular QRS complexes at %.0f bpm", f.heartRateBPM)}
	if f.heartRateBPM == 0 {
		return h
	}
	h.waveformScore = minQRSHighFraction.scoreAbove(f.beats.highFrequencyFraction)
	if !math.IsNaN(f.ecgMatch) {
		h.waveformScore = 1
		h.addTopography(minECGLockedFraction.scoreAbove(f.ecgMatch), "they coincide with those of the ECG")
	} else if f.electrodeCount >= minDenseElectrodeCount {
		h.waveformScore = minQRSHighFraction.scoreAbove(f.beatField.highFrequencyFraction)
		h.addTopography(min(maxHeartResidual.scoreBelow(f.beatField.Heart), minHeartAdvantage.scoreAbove(f.beatField.Brain-f.beatField.Heart)),
			"a distant source explains %.0f%% of their topography", 100*(1-f.beatField.Heart))
	}
	return h
}

func (f *componentFeatures) testHeartbeat() hypothesis {
	h := f.testQRS()
	h.waveformScore = min(h.waveformScore, minLockedFraction.scoreAbove(f.beats.lockedFraction))
	return h
}

func (f *componentFeatures) testMuscle() hypothesis {
	isFast := max(minMuscleSpectralRatio.scoreAbove(f.spectralRatio), minMuscleBurstFraction.scoreAbove(f.burstFraction))
	h := hypothesis{
		kind: Muscle, waveformScore: min(isFast, maxMusclePeakProminence.scoreBelow(f.fastPeakProminence)),
		waveform: fmt.Sprintf("broadband, with %.0f%% of its power above %d Hz", 100*f.highFrequencyFraction, minMuscleHz),
	}
	if f.electrodeCount >= minDenseElectrodeCount {
		h.addTopography(minMuscleFocality.scoreAbove(f.focality), "its topography is focal at %s", f.peakChannelName)
	}
	if f.electrodeCount >= headmodel.MinElectrodeCount {
		h.addTopography(maxBrainResidual.scoreAbove(f.fit.Brain), "no dipole in the brain fits its topography, which peaks at %s", f.peakChannelName)
	}
	return h
}

func (f *componentFeatures) testElectrodePops() hypothesis {
	h := hypothesis{kind: ChannelNoise, waveform: "step discontinuities"}
	if f.electrodeCount >= minDenseElectrodeCount {
		h.waveformScore = minElectrodePopKurtosis.scoreAbove(f.stepKurtosis)
		h.addTopography(minElectrodePopFocality.scoreAbove(f.focality), "only in %s", f.peakChannelName)
	}
	return h
}
