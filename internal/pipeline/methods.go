package pipeline

import (
	"cmp"
	"context"
	"fmt"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/inapplicable"
)

// family groups the methods that share an analysis. The families run in this order.
type family int

const (
	matrixFamily    family = iota // one matrix, fitted to the signal as it is: the baseline
	closeFamily                   // bleed removal, for audio with a microphone close to each source
	spatialFamily                 // filters and time-frequency masks, for audio
	biosignalFamily               // one matrix, fitted to the high-passed signal
)

// method is a row of the method table.
type method struct {
	name   string
	family family
	// applies is given the best candidate so far, which may be nil.
	applies func(f *features, best *Candidate) bool
	// fit returns an inapplicable error if the data does not suit the method. Every other error stops the job.
	fit func(s *selection, ctx context.Context) (*Candidate, error)
}

// methods is the method table. The rows of a family are tried in order.
var methods = []method{
	{"matrix", matrixFamily, (*features).needsBaseline, (*selection).fitBaseline},

	{"bleed removal", closeFamily, (*features).needsBleedRemoval, (*selection).fitBleedRemoval},
	{"bleed removal at every microphone", closeFamily, (*features).needsEveryMicrophone, (*selection).fitEveryMicrophone},

	{"panning masks", spatialFamily, (*features).needsPanningMasks, (*selection).fitPanningMasks},
	{"speaker masks", spatialFamily, (*features).needsSpeakerMasks, (*selection).fitSpeakerMasks},
	{"speaker filters", spatialFamily, (*features).needsSpeakerFilters, (*selection).fitSpeakerFilters},
	{"music filters", spatialFamily, (*features).needsMusicFilters, (*selection).fitMusicFilters},
	{"underdetermined masks", spatialFamily, (*features).needsUnderdeterminedMasks, (*selection).fitUnderdeterminedMasks},
	{"close filters", spatialFamily, (*features).needsCloseFilters, (*selection).fitCloseFilters},
	{"overlap filters", spatialFamily, (*features).needsOverlapFilters, (*selection).fitOverlapFilters},
	{"guided filters", spatialFamily, (*features).needsGuidedFilters, (*selection).fitGuidedFilters},
	{"direction masks", spatialFamily, (*features).needsDirectionMasks, (*selection).fitDirectionMasks},
	{"residual filters", spatialFamily, (*features).needsResidualFilters, (*selection).fitResidualFilters},
	{"denoising masks", spatialFamily, (*features).needsDenoisingMasks, (*selection).fitSpeakerMasks},

	{"high-passed matrix", biosignalFamily, (*features).needsHighPassedMatrix, (*selection).fitHighPassedMatrix},
}

// fitFamily fits the methods of a family that apply, and returns the best of them and of best, which may be nil.
// If some methods apply and none can be fitted, it returns the first one's inapplicable error.
func (s *selection) fitFamily(ctx context.Context, family family, best *Candidate) (*Candidate, error) {
	var firstErr error
	anyFitted := false
	for _, m := range methods {
		if m.family != family || !m.applies(&s.features, best) {
			continue
		}
		c, err := m.fit(s, ctx)
		if inapplicable.Ignore(err) != nil {
			return nil, err
		}
		if err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		anyFitted, s.candidates = true, append(s.candidates, c)
		s.scores = append(s.scores, Score{Method: c.Method, Outputs: c.SourceCount(), PredictedSIR: c.Quality.MeanSIR(quality.MaxResolvableSIR)})
		if c.replaces(best, c.criterion) {
			best = c
		}
	}
	if !anyFitted && firstErr != nil {
		return nil, firstErr
	}
	return best, nil
}

// fitSpatialFamily analyzes the recording spatially, and returns the best spatial method.
func (s *selection) fitSpatialFamily(ctx context.Context) (*Candidate, error) {
	if err := s.measureSpatial(ctx); err != nil {
		return nil, err
	}
	best, err := s.fitFamily(ctx, spatialFamily, nil)
	if err != nil {
		return nil, err
	}
	if best == nil {
		return nil, inapplicable.Errorf("the mixture has no delays, so filters can do no more than a matrix")
	}
	s.noteDelay(best)
	return best, nil
}

// noteDelay adds a note to c if the channels were delayed against each other.
func (s *selection) noteDelay(c *Candidate) {
	if s.hasDelayedCrosstalk {
		c.Notes = append(c.Notes, fmt.Sprintf("one channel leaks into another about %.0f ms late", 1000*s.spatial.maxDelaySeconds()))
	}
}
