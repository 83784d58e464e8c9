package pipeline

import (
	"cmp"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/internal/separator/cacgmm"
)

// features holds everything that the decisions depend on. The methods in this file are pure functions of it.
type features struct {
	Settings
	inputFeatures
	baselineFeatures
	closeFeatures
	spatialFeatures
}

// inputFeatures are known before any fit.
type inputFeatures struct {
	isAudio bool
	// countsSources is whether the sources are counted among the outputs, as for audio, and not cut by PCA.
	countsSources     bool
	rank              int
	isBiosignal       bool
	mayBeCleanMixture bool // a biosignal recording with few or unnamed channels
	hasLineNoise      bool
}

// baselineFeatures are measured on the outputs of the baseline matrix.
type baselineFeatures struct {
	// hasReducibleCrosstalk is whether crosstalk is left among non-stationary sources that may be audio.
	// Every spatial method needs such sources.
	hasReducibleCrosstalk bool
	hasLateCrosstalk      bool // at a lag of some tenths of a second
	isNoisy               bool // a source is so near its noise floor that convolutive crosstalk could hide there
	isConvolutive         bool
	hasTooManyMicrophones bool // it is convolutive, with more channels than the spatial methods take
	isPiecewiseSeparable  bool // separate matrices fit before and after a change of the mixing

	baselineIsClean     bool    // see Candidate.isClean
	baselineSourceCount int     // outputs that are not noise only
	baselineSIRDB       float64 // mean predicted SIR
}

// spatialFeatures are measured on the microphones.
type spatialFeatures struct {
	microphoneCount     int  // usable ones
	hasDelayedCrosstalk bool // that needs delay compensation
	panDirectionCount   int  // distinct amplitude-panned directions in a stereo mix
	directionCount      int  // directions of arrival: a lower bound on the number of sources
	speakerCount        int  // by diarization; zero if the sources overlap throughout
	forcedSpeakerCount  int  // of those, the ones that count only because the user requested them
	// stationarySourceCount is 1 if the stationary noise is directional, which makes it a source.
	stationarySourceCount int
	noiseFraction         float64 // of the total power
}

// maxNegligibleNoise is the fraction of the power under which stationary noise is not worth the distortion of masks.
// That is 10 dB beyond maskSIRLimitDB, by which filters may amplify the noise.
const maxNegligibleNoise = 1e-3

// allowsMasks is false for a signal that is not marked as audio, since masks are not linear.
func (f *features) allowsMasks() bool { return !f.LinearOnly && f.isAudio }

// allowsFilters reports whether filters could do more than a matrix.
func (f *features) allowsFilters() bool {
	return f.ConvolutiveOnly || f.isConvolutive || f.hasDelayedCrosstalk
}

// isUnderdetermined reports whether more sources are requested than a matrix can give.
func (f *features) isUnderdetermined() bool { return f.countsSources && f.SourceCount > f.rank }

// maxFilterOutputs is the number of sources that filters can separate.
func (f *features) maxFilterOutputs() int { return min(f.microphoneCount, auxiva.MaxMicrophones) }

// requiresSpatialMethod reports whether the baseline cannot meet the request.
func (f *features) requiresSpatialMethod() bool { return f.ConvolutiveOnly || f.isUnderdetermined() }

// needsSpatialMethod reports whether the spatial family is worth its cost.
func (f *features) needsSpatialMethod() bool {
	switch {
	case f.ConvolutiveOnly:
		return true
	case f.hasTooManyMicrophones:
		return false
	case f.isConvolutive:
		return !f.InstantaneousOnly && !f.Method.IsExplicit
	case !f.countsSources || !f.hasReducibleCrosstalk:
		return false
	case f.isUnderdetermined():
		return true
	case f.InstantaneousOnly || f.isPiecewiseSeparable: // a source that moves is not two sources
		return false
	case f.baselineIsClean && !f.hasLateCrosstalk: // masks could not be cleaner
		return false
	}
	return f.baselineSourceCount <= cacgmm.MaxSources || f.baselineSIRDB < quality.MinSeparatedSIR
}

// scenario is the kind of recording, as the spatial features show it.
type scenario int

const (
	pannedMix       scenario = iota // more amplitude-panned sources than the two channels
	turnTaking                      // speakers who mostly alternate, at an array
	underdetermined                 // overlapping sources, and more are requested than filters can separate
	overlapping                     // overlapping sources, or a single one
)

func (f *features) classifyScenario() scenario {
	switch {
	case f.panDirectionCount > f.microphoneCount:
		return pannedMix
	case f.speakerCount > 1:
		return turnTaking
	case f.SourceCount > f.maxFilterOutputs():
		return underdetermined
	}
	return overlapping
}

// needsBaseline is false for a cap of electrodes, which never is a clean mixture.
func (f *features) needsBaseline(*Candidate) bool {
	return !f.ConvolutiveOnly && !f.CloseMicrophones && (!f.isBiosignal || f.mayBeCleanMixture && !f.AssumeBiosignal)
}

func (f *features) needsPanningMasks(*Candidate) bool { return f.classifyScenario() == pannedMix }

func (f *features) needsSpeakerMasks(*Candidate) bool {
	return f.classifyScenario() == turnTaking && f.allowsMasks()
}

// needsSpeakerFilters holds if masks are not allowed, or if they are clean and the noise is so low that filters,
// which leave it in, could be cleaner.
func (f *features) needsSpeakerFilters(masks *Candidate) bool {
	if !f.allowsMasks() {
		return f.classifyScenario() == turnTaking && f.allowsFilters()
	}
	return f.canFilterSpeakers() && masks.isTrusted() && f.noiseFraction < maxNegligibleNoise
}

// needsMusicFilters holds if the masks are not trusted: sustained notes can pass for speaker turns.
func (f *features) needsMusicFilters(masks *Candidate) bool {
	return f.allowsMasks() && f.canFilterSpeakers() && !masks.isTrusted() && !f.canGuideFilters()
}

func (f *features) canFilterSpeakers() bool {
	return f.classifyScenario() == turnTaking && f.allowsFilters() && f.diarizedSourceCount() <= f.maxFilterOutputs()
}

func (f *features) needsUnderdeterminedMasks(*Candidate) bool {
	return f.classifyScenario() == underdetermined
}

// needsCloseFilters holds if each microphone seems to have a source, and they are too far apart for directions of arrival.
func (f *features) needsCloseFilters(*Candidate) bool {
	return f.classifyScenario() == overlapping && f.allowsFilters() && f.directionCount < 2 && f.closeMicrophoneCount == f.microphoneCount &&
		f.microphoneCount <= f.maxFilterOutputs() && cmp.Or(f.SourceCount, f.microphoneCount) == f.microphoneCount
}

// needsOverlapFilters holds unless close filters have succeeded, or guided filters come first. With two microphones
// blind filters do, since they are faster and seldom permute two sources.
func (f *features) needsOverlapFilters(closeFilters *Candidate) bool {
	return f.classifyScenario() == overlapping && f.allowsFilters() && (!f.canGuideFilters() || f.microphoneCount == 2) &&
		(closeFilters == nil || closeFilters.Quality.Status != quality.Separated)
}

// directionsCoverSources reports whether there are directions of arrival for all sources that are requested or known.
func (f *features) directionsCoverSources() bool {
	return f.allowsFilters() && f.stationarySourceCount == 0 && f.directionCount >= max(2, f.SourceCount, f.speakerCount)
}

func (f *features) canGuideFilters() bool {
	return f.directionsCoverSources() && f.directionCount <= f.maxFilterOutputs()
}

// needsGuidedFilters holds unless best is good, and has counted a source for every direction by itself.
func (f *features) needsGuidedFilters(best *Candidate) bool {
	if f.classifyScenario() == turnTaking {
		return f.canGuideFilters() && (!best.isTrusted() || f.directionCount > f.speakerCount-f.forcedSpeakerCount)
	}
	return f.canGuideFilters() && (best == nil || best.Quality.Status != quality.Separated || best.count.isSingleSpeaker)
}

// needsDirectionMasks holds if there are more directions than filters can separate, unless filters succeeded all the same.
func (f *features) needsDirectionMasks(best *Candidate) bool {
	if !f.allowsMasks() || !f.directionsCoverSources() || f.canGuideFilters() {
		return false
	}
	switch f.classifyScenario() {
	case turnTaking:
		return f.directionCount > f.speakerCount
	case overlapping:
		return best == nil || best.Quality.Status != quality.Separated
	}
	return false
}

// needsResidualFilters holds if guided filters leave crosstalk or a residual, which may be a source whose direction was missed.
func (f *features) needsResidualFilters(best *Candidate) bool {
	const minResidual = 0.01 // of the input's power; reverberation and noise leave less
	return best != nil && best.count.isFromDirections && f.directionCount < f.maxFilterOutputs() &&
		(best.Quality.Status != quality.Separated || best.Quality.Residual > minResidual)
}

// needsDenoisingMasks holds if the filters found a single speaker, and no more are requested.
func (f *features) needsDenoisingMasks(filters *Candidate) bool {
	return filters != nil && filters.count.isSingleSpeaker && f.allowsMasks() && f.SourceCount <= 1+f.stationarySourceCount
}

// needsHighPassedMatrix holds for a biosignal recording, unless the best candidate shows that it is a clean
// mixture, in which line noise and slow waves are sources like any other.
func (f *features) needsHighPassedMatrix(best *Candidate) bool {
	switch {
	case !f.isBiosignal || best != nil && best.Solution == nil:
		return false
	case best == nil:
		return true
	}
	return best.Quality.Status != quality.Separated && (f.hasLineNoise || !best.Quality.AllAboveMinSIR())
}
