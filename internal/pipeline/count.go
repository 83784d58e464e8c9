package pipeline

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// Five estimators count sources. The panning histogram, diarization, the directions of arrival and AuxIVA's count of dominant
// outputs each decide how many outputs their method makes.
// Quality estimation then marks the outputs that hold only noise.
// This file reconciles them with each other and with the user's request.

// countEstimate is a method's own estimate of the number of sources.
type countEstimate struct {
	sourceCount     int  // zero if the method has none
	mayBeTooLow     bool // one output may hold two speakers
	isSingleSpeaker bool
	// directionCount is the number of directions of arrival, a lower bound for every spatial method.
	directionCount   int
	isFromDirections bool // the method has an output for each
}

// diarizedSourceCount is the number of outputs that diarization calls for.
func (f *features) diarizedSourceCount() int { return f.speakerCount + f.stationarySourceCount }

// isSingleSpeaker reports whether filters, of which AuxIVA found dominantCount outputs to dominate at times, hold
// one speaker. A speaker who moves is counted twice by the filters, which then cannot separate the two.
func (f *features) isSingleSpeaker(filters *Candidate, dominantCount int) bool {
	isMoving := f.speakerCount == 1 && filters.Quality.Status != quality.Separated
	return isMoving || dominantCount == 1 && filters.stationaryOutputCount() < 2
}

// findsMoreSources reports whether c has more usable and distinct sources than other.
func (c *Candidate) findsMoreSources(other *Candidate) bool {
	return c.activeOutputCount() > other.activeOutputCount() && c.Quality.AllAboveMinSIR() && c.Quality.FindDuplicateOutputs() == nil
}

// activeOutputCount is the number of outputs that hold more than noise.
func (c *Candidate) activeOutputCount() int {
	return countSources(c.Quality, func(s quality.Source) bool { return !s.NoiseOnly })
}

// stationaryOutputCount is the number of outputs that hold a stationary source.
func (c *Candidate) stationaryOutputCount() int {
	return countSources(c.Quality, func(s quality.Source) bool { return !s.NoiseOnly && s.IsStationary() })
}

func countSources(report quality.Report, matches func(quality.Source) bool) (count int) {
	for _, source := range report.Sources {
		if matches(source) {
			count++
		}
	}
	return count
}

// selectSources keeps requestedCount outputs or, if that is zero, the active ones. It adds a diagnostic if the counts disagree.
func (c *Candidate) selectSources(requestedCount int) {
	outputs, activeCount := c.Quality.Sources, max(1, c.activeOutputCount())
	kept := pickStrongestOutputs(outputs, cmp.Or(requestedCount, activeCount))
	if droppedCount := len(outputs) - max(activeCount, len(kept)); droppedCount > 0 {
		text.Appendf(&c.Notes, "%s held only noise or reverberation, and got no track", text.FormatCount(droppedCount, "more output"))
	}
	if len(kept) < activeCount {
		text.Appendf(&c.Notes, "%d sources were found; the tracks are the strongest", activeCount)
	}
	c.Quality = c.Quality.SelectOutputs(kept)
	if len(kept) < len(outputs) {
		c.Separator, c.Outputs = c.SelectSources(kept), series.Select(c.Outputs, kept)
		if c.ExplainedVariance != nil {
			c.ExplainedVariance = dense.SelectElements(c.ExplainedVariance, kept)
		}
	}
	c.diagnoseCount(activeCount, requestedCount)
}

// pickStrongestOutputs returns up to count indices in ascending order. Non-stationary sources rank before stationary
// ones, those before noise-only outputs, and within each class the higher power ranks first.
func pickStrongestOutputs(outputs []quality.Source, count int) []int {
	classify := func(s quality.Source) int {
		return slices.Index([]bool{!s.NoiseOnly && !s.IsStationary(), !s.NoiseOnly, true}, true)
	}
	ranked := series.Indices(len(outputs))
	slices.SortStableFunc(ranked, func(a, b int) int {
		return cmp.Or(classify(outputs[a])-classify(outputs[b]), cmp.Compare(outputs[b].Power, outputs[a].Power))
	})
	return slices.Sorted(slices.Values(ranked[:min(count, len(ranked))]))
}

func (c *Candidate) diagnoseCount(activeCount, requestedCount int) {
	estimatedCount, parameters := c.count.sourceCount, ParametersOf(c.Separator)
	isFiltersOnly := parameters.Filters != nil && parameters.Bleed == nil
	d := quality.Diagnostic{Cause: quality.SourceCount}
	if estimatedCount > 0 { // the directions confirm a count that was requested
		estimatedCount = max(estimatedCount, min(c.count.directionCount, requestedCount))
	}
	switch {
	case requestedCount > len(c.Quality.Sources) || requestedCount > estimatedCount && estimatedCount > 0:
		d.Reason = fmt.Sprintf("%d sources were requested, but the recording holds sound from only %s", requestedCount, text.FormatCount(min(activeCount, cmp.Or(estimatedCount, activeCount)), "direction"))
	case estimatedCount > max(activeCount, requestedCount):
		d.Reason = fmt.Sprintf("%d sources were detected, and linear filters can separate only %d", estimatedCount, activeCount)
	case requestedCount == 0 && c.count.directionCount > activeCount:
		d.Reason = fmt.Sprintf("sound arrives from %d directions, so one track may hold two sources", c.count.directionCount)
		d.Try = option.Set("sources", c.count.directionCount)
	case activeCount == 1:
		d.Reason = "all the sound comes from one direction; if the track holds more than one voice, these channels cannot separate them"
		defer func() { c.Quality.Sources[0].PredictedSIR, c.Quality.Sources[0].SIRImprovement = 0, 0 }() // there is no interference to measure
	case isFiltersOnly && requestedCount == 0 && activeCount > 2 && c.Quality.FindDuplicateOutputs() != nil:
		d.Sources = c.Quality.FindDuplicateOutputs()
		d.Reason = fmt.Sprintf("sources %s have correlated envelopes, and may be one speaker who moves", text.FormatList(d.Sources))
	case c.count.mayBeTooLow && requestedCount == 0:
		d.Reason, d.Try = "one track may hold two speakers who sit close together, or one who moves", option.Set("sources", activeCount+1)
	default:
		return
	}
	c.Quality.AddDiagnostic(d)
}
