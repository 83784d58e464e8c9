package clocksync

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

const (
	// The grid of drifts to search, to each side of 0. Its step is so small that the residual drift does not smear a block.
	driftStep, driftStepCount = 400e-6, 3
	// trialBlockCount blocks around an anchor determine the drift to a few ppm.
	trialBlockCount = 16
	// convergedDriftError changes the delay by less than a tenth of a lag per block.
	convergedDriftError = 5e-6
	// minBlockCount is the fewest blocks that can confirm or contradict a timeline.
	minBlockCount = 3
)

// pairEstimate is the alignment of a pair of recordings.
type pairEstimate struct {
	Correction
	referenceDrops []Drop
	inlierSpan     Span // from the first block that confirms it to the last
}

// estimateCorrection aligns the other recording to the reference. No drop within the verified
// spans is attributed to the reference.
func (p *recordingPair) estimateCorrection(ctx context.Context, verified []Span) (pairEstimate, error) {
	commonLength := min(p.reference.Info().Frames, p.other.Info().Frames)
	if commonLength < (minBlockCount+1)*p.fftSize {
		return pairEstimate{}, nil // too short to estimate
	}
	coarseFit, err := p.fitCoarsely(ctx)
	if err != nil || coarseFit.isSynchronous() && coarseFit.hasDirectPath() {
		return pairEstimate{inlierSpan: coarseFit.inlierSpan()}, err
	}
	anchors, err := findAnchors(ctx, p.reference, p.other)
	if err != nil {
		return pairEstimate{}, err
	}
	best, err := p.findBestFit(ctx, coarseFit, selectAnchors(anchors))
	switch {
	case err != nil:
		return pairEstimate{}, err
	case best.fitsThroughout():
		return p.buildEstimate(ctx, best, verified)
	}
	anchors, err = p.selectSignalAnchors(ctx, anchors, estimateSignalThresholds(coarseFit.observations))
	if err != nil || !haveCommonAudio(anchors) {
		return pairEstimate{}, err
	}
	return pairEstimate{Mismatches: []Span{{0, durationSeconds(p.reference)}}}, nil
}

// fitCoarsely is the fast path that makes the search unnecessary for most files. It compares the recordings at
// zero offset, in up to maxBlockCount blocks with Chebyshev spacing, which is denser toward the ends.
func (p *recordingPair) fitCoarsely(ctx context.Context) (*clockFit, error) {
	const maxBlockCount = 64
	blockCount := int(min(durationSeconds(p.reference), durationSeconds(p.other)) / p.blockSeconds)
	var times []float64
	for _, angle := range floats.Span(make([]float64, maxBlockCount), 0, math.Pi) {
		times = append(times, (math.Round((1-math.Cos(angle))/2*float64(blockCount-1))+0.5)*p.blockSeconds)
	}
	times = slices.Compact(times)
	observer := p.newBlockObserver()
	err := observer.observe(ctx, times, make([]clockModel, len(times)))
	return newClockFit(observer.observations, 0, 0), err
}

// findBestFit fits from each anchor that no earlier fit is consistent with, and returns the fit with the most
// support among those that signal confirms.
func (p *recordingPair) findBestFit(ctx context.Context, coarseFit *clockFit, anchors []anchor) (*clockFit, error) {
	// Repetitive music fits at many offsets, so a fit with a common start is preferred by this factor.
	const commonStartBonus = 1.5
	best, minSupport := new(clockFit), 0.0
	if coarseFit.support() > 0 {
		o := slices.MaxFunc(coarseFit.observations, func(a, b observation) int { return cmp.Compare(a.crest, b.crest) })
		anchors = slices.Insert(anchors, 0, anchor{time: o.time, delay: o.peakDelay})
	}
	var fits []*clockFit
	maxStrength := 0.0
	for _, a := range anchors {
		if slices.ContainsFunc(fits, func(f *clockFit) bool { return f.isConsistentWith(a) }) {
			continue
		}
		if minSupport > 0 && len(best.findMismatches(minMismatchBlocks)) == 0 && 4*a.strength < maxStrength {
			break // a weak anchor is probably spurious, and not worth another pass
		}
		maxStrength = max(maxStrength, a.strength)
		f, err := p.fitFromAnchor(ctx, a)
		if err != nil {
			return nil, err
		}
		if fits = append(fits, f); f.support() > minSupport && f.isConfirmedBySignal() {
			best, minSupport = f, f.support()
			if math.Abs(f.model.delay) <= maxAcousticDelaySeconds {
				minSupport *= commonStartBonus
			}
		}
	}
	return best, nil
}

// fitFromAnchor estimates the drift around anchor a by grid search, and then fits the whole recording.
func (p *recordingPair) fitFromAnchor(ctx context.Context, a anchor) (*clockFit, error) {
	best := new(clockFit)
	for step := -driftStepCount; step <= driftStepCount; step++ {
		drift := float64(step) * driftStep
		observations, err := p.observeAround(ctx, a, drift)
		if err != nil {
			return nil, err
		}
		if f := newClockFit(observations, drift, driftStep/2); f.support() > best.support() {
			best = f
		}
	}
	for iteration, assumedDrift := 0, math.Inf(1); iteration < 2 && best.support() > 0 && math.Abs(best.model.drift-assumedDrift) > 4*convergedDriftError; iteration++ {
		assumedDrift = best.model.drift
		observations, err := p.observeAll(ctx, a, assumedDrift)
		if err != nil {
			return nil, err
		}
		best = newClockFit(observations, assumedDrift, convergedDriftError)
	}
	return best, nil
}

// buildEstimate locates the drops of f, and refits the clock model to the repaired recordings.
func (p *recordingPair) buildEstimate(ctx context.Context, f *clockFit, verified []Span) (estimate pairEstimate, err error) {
	if p.lagSeconds > minDropSeconds/4 { // at this sample rate, the delay resolution is too coarse to detect a drop
		f.steps = nil
	}
	repaired := slices.Clone(f.observations)
	for k, s := range f.steps {
		d, inReference, err := p.locateDrop(ctx, f, k, verified)
		if err != nil {
			return pairEstimate{}, err
		}
		timeShift := 0.0
		if inReference {
			timeShift, estimate.referenceDrops = d.Length, append(estimate.referenceDrops, d)
		} else {
			estimate.Drops = append(estimate.Drops, d)
		}
		for i := s.index; i < len(repaired); i++ {
			repaired[i].shift(timeShift, d.Length-2*timeShift)
		}
	}
	ambiguous := f.ambiguous
	f = f.refitRepaired(repaired)
	estimate.Drift, estimate.Offset, estimate.Mismatches, estimate.inlierSpan = f.model.drift*1e6, f.model.invert(0), append(f.findMismatches(minMismatchBlocks), ambiguous...), f.inlierSpan()
	// An offset that acoustic delay explains becomes 0. Without drift, the offset is rounded to
	// whole samples, so that no resampling is needed.
	if sampleRate := p.fullRate[0].Info().Rate; math.Abs(estimate.Offset) < minDropSeconds || estimate.Drift == 0 && math.Abs(estimate.Offset) <= maxAcousticDelaySeconds {
		estimate.Offset = 0
	} else if estimate.Drift == 0 {
		estimate.Offset = math.Round(estimate.Offset*sampleRate) / sampleRate
	}
	return estimate, nil
}
