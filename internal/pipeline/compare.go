package pipeline

import (
	"fmt"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/analysis/spatial"
)

// maskSIRLimitDB is the SIR above which masks gain nothing: they distort the target by about that much.
const maskSIRLimitDB = 20

// criterion is the burden of proof on a candidate that challenges another. It carries the evidence
// that the blind quality estimate does not.
type criterion int

const (
	always                    criterion = iota // the other candidate's mixing model is known to be wrong
	notClearlyWorse                            // the features favour the challenger
	notWorseBelowMaskLimit                     // filters against masks: on a tie, the linear method wins
	clean                                      // filters against clean masks
	betterWithAllSources                       // a spatial method against bleed removal, where the features favour neither
	separatesMoreSources                       // blind filters against guided ones
	keepsEveryMicrophone                       // bleed removal with a source at every microphone, against that for the dominant ones
	clearlyBetter                              // the default: the simpler method wins a tie
	separatedAndClearlyBetter                  // the signal is not known to be audio
	never                                      // the user ruled the challenger's mixing model out
)

// replaces is the one comparison between candidates. incumbent may be nil.
func (c *Candidate) replaces(incumbent *Candidate, required criterion) bool {
	if incumbent == nil {
		return true
	}
	challenger, other := c.Quality, incumbent.Quality
	isClearlyBetter := challenger.ExceedsByMargin(other, quality.MaxResolvableSIR)
	// The mean SIR rises when a source is dropped, which is no improvement on outputs that were usable.
	dropsSource := other.Score(quality.MaxResolvableSIR) >= quality.MinSeparatedSIR && c.activeOutputCount() < incumbent.activeOutputCount()
	// So does erasing a source from its own output.
	if required != always && required != never && required != separatedAndClearlyBetter {
		if c.keepsSignalLostBy(incumbent) {
			return true
		}
		if incumbent.keepsSignalLostBy(c) {
			return false
		}
	}
	// Two sources in one output show no crosstalk, so only the directions of arrival can tell that a source is missing.
	if c.count.isFromDirections && incumbent.IsConvolutive && required != betterWithAllSources && (incumbent.count.isSingleSpeaker || c.findsMoreSources(incumbent)) {
		return true
	}
	switch required {
	case always:
		return true
	case notClearlyWorse:
		return !dropsSource && !other.ExceedsByMargin(challenger, quality.MaxResolvableSIR)
	case notWorseBelowMaskLimit:
		return challenger.Score(maskSIRLimitDB) >= other.Score(maskSIRLimitDB)
	case clean:
		return c.isClean()
	case betterWithAllSources:
		return c.activeOutputCount() >= incumbent.SourceCount() && challenger.Score(quality.MaxResolvableSIR) > other.Score(quality.MaxResolvableSIR)
	case separatesMoreSources:
		// A lost source is worse than a split one, so more outputs need no margin over outputs that are still mixed.
		// A split raises the mean SIR too, but not that of the worst output.
		isBetter := other.Status != quality.Separated && challenger.MinSIR() > other.MinSIR()
		return c.activeOutputCount() > incumbent.activeOutputCount() && (isBetter || isClearlyBetter) ||
			challenger.Status == quality.Separated && c.findsMoreSources(incumbent)
	case keepsEveryMicrophone: // crosstalk that is left may be the source of another microphone
		return c.findsMoreSources(incumbent) || other.HasDiagnostic(quality.Dependent) && c.activeOutputCount() > incumbent.activeOutputCount()
	case clearlyBetter:
		return !dropsSource && isClearlyBetter
	case separatedAndClearlyBetter:
		return challenger.Status == quality.Separated && isClearlyBetter
	}
	return false
}

// keepsSignalLostBy reports whether other has a residual or distortion, which c avoids with as many usable outputs.
// That outweighs any difference in crosstalk.
func (c *Candidate) keepsSignalLostBy(other *Candidate) bool {
	return other.Quality.HasLoss() && !c.Quality.HasLoss() && c.Quality.AllAboveMinSIR() && c.activeOutputCount() >= other.activeOutputCount()
}

// criterionOverBaseline returns what the best spatial method must meet to replace the baseline matrix.
func (f *features) criterionOverBaseline(challenger *Candidate) criterion {
	switch {
	case !f.countsSources:
		return separatedAndClearlyBetter
	case f.InstantaneousOnly && challenger.IsConvolutive:
		return never
	case f.isConvolutive && (f.isNoisy || f.directionCount > 1): // noise, or outputs that split the spectrum, hide the matrix's crosstalk
		return always
	case f.isConvolutive || f.isUnderdetermined():
		return notClearlyWorse
	}
	return clearlyBetter
}

// prefersBleedRemoval chooses between bleed removal and other, the best of the other methods, which may be nil. The
// burden of proof is on other if the microphones are dominant, and on bleed removal if they are not, or if other has one source.
func (f *features) prefersBleedRemoval(bleedRemoval, other *Candidate) bool {
	switch {
	case other == nil:
		return true
	case f.needsBleedRemoval(nil) && other.activeOutputCount() > 1: // reflections alone make one source dominant at each microphone
		return !other.replaces(bleedRemoval, betterWithAllSources)
	case bleedRemoval.activeOutputCount() < bleedRemoval.SourceCount():
		return false
	case bleedRemoval.SourceCount() == other.activeOutputCount():
		return bleedRemoval.Quality.MinSIR() > other.Quality.MinSIR()
	}
	return bleedRemoval.findsMoreSources(other)
}

// needsNoBleedRemoval reports whether c has sourceCount outputs that are as clean as masks can make them. A diagnostic on
// its source count does not matter, since bleed removal finds no more sources.
func (c *Candidate) needsNoBleedRemoval(sourceCount int) bool {
	return c.IsConvolutive && c.activeOutputCount() >= sourceCount && c.Quality.MinSIR() >= maskSIRLimitDB && !c.Quality.HasLoss()
}

// isClean reports whether every output is as clean as masks can make it.
func (c *Candidate) isClean() bool {
	const roundingDB = 1e-9
	return c.Quality.Status == quality.Separated && c.Quality.Score(maskSIRLimitDB) > maskSIRLimitDB-roundingDB
}

// isTrusted reports whether c, which may be nil, is clean and certain of its source count.
func (c *Candidate) isTrusted() bool { return c != nil && c.isClean() && !c.count.mayBeTooLow }

// diagnoseMixingModel adds a diagnostic to a matrix that is kept for a convolutive mixture, unless the spatial
// methods were free to replace it and the estimate could see its crosstalk.
func (f *features) diagnoseMixingModel(matrix *Candidate) {
	reason := "the mixture is convolutive: the channels hold delays or echoes, which instantaneous unmixing cannot undo"
	switch {
	case f.hasTooManyMicrophones:
		reason = fmt.Sprintf("the channels hold delays or echoes, and convolutive separation takes at most %d microphones; select some of them", spatial.MaxMicrophones)
	case !f.isConvolutive || f.countsSources && !f.InstantaneousOnly && !f.isNoisy:
		return
	case matrix.Quality.Status == quality.Separated && !matrix.Quality.IsNoisy():
		return
	}
	matrix.Quality.AddDiagnostic(quality.Diagnostic{Cause: quality.ConvolutiveMixing, Reason: reason})
}
