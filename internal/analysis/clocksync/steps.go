package clocksync

import (
	"cmp"
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/statistics"
	"gonum.org/v1/gonum/floats"
)

// delayStep is a discontinuity in all delays, just before observations[index].
type delayStep struct {
	index      int
	from, to   int       // the last observation known to precede it, and the first known to follow it
	link       trackLink // the link that revealed it; it may lie anywhere in that link
	size       float64   // in seconds
	cumulative float64   // size plus the preceding steps
	stdError   float64   // of size
}

// trackLink joins consecutive points of a track. The steps between them sum to change.
type trackLink struct {
	from, to int
	change   float64
}

func (f *clockFit) buildLinks() (buildLinks []trackLink) {
	for _, t := range f.tracks {
		for i, b := range t[1:] {
			a := t[i]
			buildLinks = append(buildLinks, trackLink{a.index, b.index, f.residual(b) - f.residual(a)})
		}
	}
	slices.SortStableFunc(buildLinks, func(a, b trackLink) int { return (a.to - a.from) - (b.to - b.from) })
	return buildLinks
}

// findTrackGaps returns the intervals between tracks that no track crosses.
func (f *clockFit) findTrackGaps() (found []trackLink) {
	links, reached := f.buildLinks(), -1
	slices.SortFunc(links, func(a, b trackLink) int { return a.from - b.from })
	for _, l := range links {
		if reached >= 0 && l.from > reached {
			found = append(found, trackLink{from: reached, to: l.from})
		}
		reached = max(reached, l.to)
	}
	return found
}

// findSteps proposes steps at links whose delay changes and at gaps between tracks, and keeps those that
// the points on both sides confirm.
func (f *clockFit) findSteps() {
	links := f.buildLinks()
	var found []delayStep
	for k := range links {
		if math.Abs(links[k].change) < minDropSeconds {
			continue
		}
		if s, ok := locateStep(links, links[k]); ok {
			found = append(found, s)
		}
	}
	for _, l := range f.findTrackGaps() {
		found = append(found, delayStep{index: l.to, from: l.from, to: l.to, link: l})
	}
	slices.SortFunc(found, func(a, b delayStep) int { return a.index - b.index })
	found = slices.CompactFunc(found, func(a, b delayStep) bool { return a.index == b.index })
	var ends []int
	for _, s := range found {
		ends = append(ends, s.index)
	}
	ends, peaks := append(ends, len(f.observations)), f.selectPeaks()
	for k, s := range found {
		isEstimated := f.estimateStepByReverb(&s, ends[k+1]) || f.isAnechoic && f.estimateStepByLevels(&s, peaks, ends[k+1:]) || f.estimateStepCoarsely(&s, peaks, ends[k+1])
		if isEstimated && math.Abs(s.size) >= minDropSeconds {
			s.cumulative = f.cumulativeStep(s.index) + s.size
			f.steps = append(f.steps, s)
		}
	}
}

// locateStep positions a step within the link changed, where it explains the most links and contradicts the
// fewest, and subtracts it from the links that cross it. Each link is weighted by the inverse of its
// length, and a link without change counts double.
func locateStep(links []trackLink, changed trackLink) (s delayStep, ok bool) {
	scores := make([]float64, changed.to-changed.from) // of a step after each observation
	for _, l := range links {
		weight := 1 / float64(l.to-l.from)
		if math.Abs(l.change) < minDropSeconds/2 {
			weight *= -2
		} else if math.Abs(l.change-changed.change) >= minDropSeconds/2 {
			continue
		}
		for i := max(l.from, changed.from); i < min(l.to, changed.to); i++ {
			scores[i-changed.from] += weight
		}
	}
	first := floats.MaxIdx(scores)
	last := first
	for last+1 < len(scores) && scores[last+1] == scores[first] {
		last++
	}
	s = delayStep{index: changed.from + last + 1, from: changed.from + first, to: changed.from + last + 1, link: changed, size: changed.change}
	if scores[first] <= 0 {
		return s, false
	}
	for i, l := range links {
		if l.from < s.index && s.index <= l.to {
			links[i].change -= s.size
		}
	}
	return s, true
}

// maxPointsPerSide is the number of points of a track, on each side of a step, that estimate its size.
const maxPointsPerSide = 64

// estimateStepByReverb sets s.size from the track points before s, and those after it up to observation end. It
// reports whether they agree.
func (f *clockFit) estimateStepByReverb(s *delayStep, end int) bool {
	var votes []vote
	beforeCount, afterCount := 0, 0
	for _, t := range f.tracks {
		left, right := f.splitPoints(t, s.index, end)
		if len(left) == 0 || len(right) == 0 {
			continue
		}
		beforeCount, afterCount = beforeCount+len(left), afterCount+len(right)
		for _, a := range left {
			from := f.residual(a)
			for _, b := range right {
				votes = append(votes, vote{f.residual(b) - from, f.tolerance(), 1})
			}
		}
	}
	s.size = findConsensus(votes)
	var deviations []float64
	for _, v := range votes {
		deviations = append(deviations, math.Abs(v.value-s.size))
	}
	s.stdError = statistics.LowerMedian(deviations) * math.Sqrt(1/float64(beforeCount)+1/float64(afterCount))
	// One point before the step suffices if the step exceeds any acoustic delay.
	return afterCount >= 2 && (beforeCount >= 2 || math.Abs(s.size) > 2*maxAcousticDelaySeconds) && statistics.LowerQuantile(deviations, 0.75) < minDropSeconds/3
}

// splitPoints returns the nearest points before observation index, and those in [index, end).
func (f *clockFit) splitPoints(points []trackPoint, index, end int) (before, after []trackPoint) {
	search := func(index int) int {
		i, _ := slices.BinarySearchFunc(points, index, func(s trackPoint, index int) int { return cmp.Compare(s.index, index) })
		return i
	}
	i := search(index)
	return points[max(0, i-maxPointsPerSide):i], points[i:min(i+maxPointsPerSide, search(end))]
}

// estimateStepByLevels sets s.size in anechoic audio, from the peaks up to one of the next three ends.
// A step in only one source may be a change of speaker.
func (f *clockFit) estimateStepByLevels(s *delayStep, peaks []trackPoint, ends []int) bool {
	for _, end := range ends[:min(len(ends), 3)] {
		before, after := f.splitPoints(peaks, s.index, end)
		size, sourceCount := f.matchPeaksByLevel(before, after)
		if sourceCount > 1 || sourceCount == 1 && math.Abs(size) > 2*maxAcousticDelaySeconds {
			s.size, s.stdError = size, f.delayStdDev*math.Sqrt(1/float64(len(before))+1/float64(len(after)))
			if sourceCount == 1 {
				s.stdError = maxAcousticDelaySeconds
			}
			return true
		}
	}
	if size, sourceCount := f.matchPeaksByLevel(f.splitPoints(peaks, s.index, ends[0])); sourceCount == 1 && math.Abs(size) >= minDropSeconds {
		f.ambiguous = append(f.ambiguous, Span{f.observations[s.from].time, f.observations[s.to].time})
	}
	return false
}

// estimateStepCoarsely sets s.size when the speakers on its two sides differ. It can only detect a step
// that exceeds any acoustic delay.
func (f *clockFit) estimateStepCoarsely(s *delayStep, peaks []trackPoint, end int) bool {
	before, after := f.splitPoints(peaks, s.index, end)
	s.size, s.stdError = f.centralResidual(after)-f.centralResidual(before), maxAcousticDelaySeconds
	return min(len(before), len(after)) >= 2 && math.Abs(s.size) > 2*maxAcousticDelaySeconds
}

// matchPeaksByLevel finds the step that maps most peaks in after to a peak in before with the same level
// difference between the recordings. sourceCount is the number of sources that show that step: 0, 1, or 2
// for two or more.
func (f *clockFit) matchPeaksByLevel(before, after []trackPoint) (size float64, sourceCount int) {
	const levelToleranceDB = 0.5
	levelDifferenceDB := func(s trackPoint) float64 {
		energy := f.observations[s.index].energy
		return 10 * math.Log10(energy[1]/energy[0])
	}
	votes := make([][]vote, len(after))
	for i, b := range after {
		for _, a := range before {
			if math.Abs(levelDifferenceDB(a)-levelDifferenceDB(b)) < levelToleranceDB {
				votes[i] = append(votes[i], vote{f.residual(b) - f.residual(a), peakToleranceSeconds, 1})
			}
		}
	}
	size = findConsensus(slices.Concat(votes...))
	var levels, delays []float64 // of the peaks before that have a counterpart after
	for _, a := range before {
		if slices.ContainsFunc(after, func(b trackPoint) bool { return math.Abs(f.residual(b)-f.residual(a)-size) < peakToleranceSeconds }) {
			levels, delays = append(levels, levelDifferenceDB(a)), append(delays, f.residual(a))
		}
	}
	agreeingCount := len(slices.DeleteFunc(votes, func(v []vote) bool { return sumSupport(v, size) == 0 }))
	spread := func(x []float64) float64 {
		return statistics.LowerQuantile(x, 0.95) - statistics.LowerQuantile(x, 0.05)
	}
	switch {
	case agreeingCount < 2 || 2*agreeingCount <= len(after):
		return size, 0
	case spread(levels) > 8*levelToleranceDB || spread(delays) > 4*peakToleranceSeconds:
		return size, 2
	}
	return size, 1
}
