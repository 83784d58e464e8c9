package clocksync

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/bss/bss/internal/dsp/statistics"
)

const (
	// minDropSeconds exceeds the change of delay by which a speaker can move and keep the same reverberation pattern.
	minDropSeconds = 1e-3
	// peakToleranceSeconds is how closely two correlation peaks of a stationary speaker agree.
	peakToleranceSeconds = 30e-6
	// maxDrift, a fraction, would smear the correlation of a block beyond detection.
	maxDrift = 0.01
	// minMismatchBlocks is the number of consecutive active outlier blocks that is reported as a mismatch.
	minMismatchBlocks = 5
)

// clockFit models the observed delays as a linear clock model plus steps.
type clockFit struct {
	observations []observation // sorted by time
	tracks       []delayTrack
	isAnechoic   bool // the tracks follow correlation peaks, because there is no reverberation
	model        clockModel
	steps        []delayStep // sorted by index
	ambiguous    []Span      // where a step cannot be distinguished from a change of speaker
	delayStdDev  float64     // in seconds
	isInlier     []bool      // for each observation
}

// delayTrack holds two or more delay measurements of one source at one position.
type delayTrack []trackPoint

// trackPoint is the delay of a source in observations[index].
type trackPoint struct {
	index int
	delay float64
}

// newClockFit fits observations that were made with the given drift, whose error is up to driftTolerance.
func newClockFit(observations []observation, drift, driftTolerance float64) *clockFit {
	f := &clockFit{observations: observations, model: clockModel{drift: drift}}
	for _, driftTolerance := range []float64{driftTolerance, driftTolerance / 8} {
		f.findTracks(driftTolerance)
		f.fitDrift()
	}
	f.findSteps()
	f.fitOffset()
	return f
}

// refitRepaired fits the same sources again, to observations from which the steps have been removed.
func (f *clockFit) refitRepaired(repaired []observation) *clockFit {
	refit := &clockFit{observations: repaired, model: f.model}
	refit.findTracks(0)
	refit.fitDrift()
	refit.fitOffset()
	return refit
}

// findTracks tracks sources by their reverberation patterns, or by their peaks if the audio is nearly anechoic.
func (f *clockFit) findTracks(driftTolerance float64) {
	byReverb, byPeaks := trackByReverb(f.observations), trackByPeak(f.observations, f.model.drift, driftTolerance)
	f.tracks, f.isAnechoic = byReverb, 2*len(slices.Concat(byReverb...)) < len(slices.Concat(byPeaks...))
	if f.isAnechoic {
		f.tracks = byPeaks
	}
}

func trackByReverb(observations []observation) []delayTrack {
	var tracks []delayTrack
	trackByPattern := map[int]int{}
	for i, o := range observations {
		if _, known := trackByPattern[o.pattern]; !known {
			trackByPattern[o.pattern], tracks = len(tracks), append(tracks, nil)
		}
		k := trackByPattern[o.pattern]
		tracks[k] = append(tracks[k], trackPoint{i, o.reverbDelay})
	}
	return slices.DeleteFunc(tracks, isSingleton)
}

// trackByPeak is for anechoic audio, in which only its delay identifies a source.
func trackByPeak(observations []observation, drift, driftTolerance float64) []delayTrack {
	const maxRecentTracks = 32 // tracks that a peak is compared with
	var tracks []delayTrack
	for i, o := range observations {
		if o.crest < minSignificantCrest {
			continue
		}
		var next delayTrack
		for k := len(tracks) - 1; k >= max(0, len(tracks)-maxRecentTracks); k-- {
			last := tracks[k][len(tracks[k])-1]
			elapsed := o.time - observations[last.index].time
			if math.Abs(o.peakDelay-last.delay-drift*elapsed) < peakToleranceSeconds+min(driftTolerance*elapsed, minDropSeconds/4) {
				next = tracks[k]
				tracks = slices.Delete(tracks, k, k+1)
				break
			}
		}
		tracks = append(tracks, append(next, trackPoint{i, o.peakDelay}))
	}
	return slices.DeleteFunc(tracks, isSingleton)
}

func isSingleton(t delayTrack) bool { return len(t) < 2 }

// timeBetween returns the time from a to b.
func (f *clockFit) timeBetween(a, b trackPoint) float64 {
	return f.observations[b.index].time - f.observations[a.index].time
}

// residual returns the delay of s, minus the drift and the preceding steps.
func (f *clockFit) residual(s trackPoint) float64 {
	return s.delay - f.model.drift*f.observations[s.index].time - f.cumulativeStep(s.index)
}

// cumulativeStep returns the sum of the steps before observations[index].
func (f *clockFit) cumulativeStep(index int) float64 {
	after := sort.Search(len(f.steps), func(k int) bool { return f.steps[k].index > index })
	if after == 0 {
		return 0
	}
	return f.steps[after-1].cumulative
}

// fitDrift estimates the drift as the consensus slope of pairs of points within a track. Pairs are
// weighted by the time between them, so that stationary sources dominate.
func (f *clockFit) fitDrift() {
	var slopes, jitter []float64
	for _, t := range f.tracks {
		for i, b := range t[1:] {
			slopes = append(slopes, (b.delay-t[i].delay)/f.timeBetween(t[i], b))
		}
	}
	medianSlope := statistics.LowerMedian(slopes)
	if len(slopes) == 0 || math.Abs(medianSlope) > maxDrift {
		f.tracks = nil
		return
	}
	var runs []delayTrack // without steps
	for _, t := range f.tracks {
		from := 0
		for i, b := range t[1:] {
			a := t[i]
			change := math.Abs(b.delay - a.delay - medianSlope*f.timeBetween(a, b))
			if jitter = append(jitter, change); change > minDropSeconds {
				runs, from = append(runs, t[from:i+1]), i+1
			}
		}
		runs = append(runs, t[from:])
	}
	// The median difference of two normal values is about one standard deviation.
	f.delayStdDev = min(max(statistics.LowerMedian(jitter), 1e-6), peakToleranceSeconds)
	var votes []vote
	for _, run := range runs {
		for skip := 1; skip < len(run); skip *= 2 {
			for i, b := range run[skip:] {
				elapsed := f.timeBetween(run[i], b)
				votes = append(votes, vote{(b.delay - run[i].delay) / elapsed, f.tolerance() / elapsed, elapsed})
			}
		}
	}
	f.model.drift = findConsensus(votes)
	// Zero drift is the simpler model, so prefer it unless the estimate has far more support.
	duration := f.observations[len(f.observations)-1].time - f.observations[0].time
	if 2*sumSupport(votes, 0) >= sumSupport(votes, f.model.drift) || math.Abs(f.model.drift)*duration < peakToleranceSeconds {
		f.model.drift = 0
	}
}

// tolerance returns how closely two delays of one source agree: 3 standard deviations of their difference.
func (f *clockFit) tolerance() float64 { return 3 * math.Sqrt2 * f.delayStdDev }

// fitOffset marks the inliers, and sets the model's delay midway between the speakers' delays.
func (f *clockFit) fitOffset() {
	f.isInlier = make([]bool, len(f.observations))
	peaks := f.selectPeaks()
	centre := statistics.LowerMedian(f.residuals(peaks))
	for _, t := range f.tracks {
		var votes []vote
		var peakResiduals []float64
		for _, s := range t {
			votes, peakResiduals = append(votes, vote{f.residual(s), minDropSeconds / 2, 1}), append(peakResiduals, f.residual(trackPoint{s.index, f.observations[s.index].peakDelay}))
		}
		modeResidual, isPlausible := findConsensus(votes), math.Abs(statistics.LowerMedian(peakResiduals)-centre) < 3*maxAcousticDelaySeconds
		for k, s := range t {
			f.isInlier[s.index] = isPlausible && votes[k].supports(modeResidual)
		}
	}
	f.model.delay = f.centralResidual(slices.DeleteFunc(peaks, func(s trackPoint) bool { return !f.isInlier[s.index] }))
}

// selectPeaks returns the significant peaks of each track's observations, or at least the half with the higher crest factor.
func (f *clockFit) selectPeaks() (selectPeaks []trackPoint) {
	for _, t := range f.tracks {
		var crests []float64
		for _, s := range t {
			crests = append(crests, f.observations[s.index].crest)
		}
		minCrest := min(statistics.LowerMedian(crests), minSignificantCrest)
		for k, s := range t {
			if crests[k] >= minCrest {
				selectPeaks = append(selectPeaks, trackPoint{s.index, f.observations[s.index].peakDelay})
			}
		}
	}
	slices.SortFunc(selectPeaks, func(a, b trackPoint) int { return a.index - b.index })
	return selectPeaks
}

func (f *clockFit) residuals(points []trackPoint) (residuals []float64) {
	for _, s := range points {
		residuals = append(residuals, f.residual(s))
	}
	return residuals
}

// centralResidual returns the residual midway between the speakers: the mean of the 10th and 90th percentiles.
func (f *clockFit) centralResidual(peaks []trackPoint) float64 {
	residuals := f.residuals(peaks)
	return (statistics.LowerQuantile(residuals, 0.1) + statistics.LowerQuantile(residuals, 0.9)) / 2
}

// support returns the sum of the inliers' crest factors, or 0 if there are so few inliers that they could be chance.
func (f *clockFit) support() (sum float64) {
	inlierCount := 0
	for i, isInlier := range f.isInlier {
		if isInlier {
			inlierCount, sum = inlierCount+1, sum+f.observations[i].crest+f.observations[i].matchCrest
		}
	}
	if inlierCount < minBlockCount {
		return 0
	}
	return sum
}

// isConsistentWith reports whether the fit passes through anchor a.
func (f *clockFit) isConsistentWith(a anchor) bool {
	index, _ := slices.BinarySearchFunc(f.observations, a.time, func(o observation, time float64) int { return cmp.Compare(o.time, time) })
	isNear := func(index int) bool {
		return math.Abs(f.model.apply(a.time)+f.cumulativeStep(index)-a.time-a.delay) <= 2*maxAcousticDelaySeconds
	}
	return f.support() > 0 && (isNear(index-1) || isNear(index))
}

// isSynchronous reports whether the fit shows that no correction is needed anywhere in the recordings.
func (f *clockFit) isSynchronous() bool {
	return f.support() > 0 && f.model.drift == 0 && math.Abs(f.model.delay) <= maxAcousticDelaySeconds &&
		len(f.steps) == 0 && len(f.findTrackGaps()) == 0 && len(f.findMismatches(2)) == 0
}

// inlierSpan returns the interval from the first inlier to the last.
func (f *clockFit) inlierSpan() (s Span) {
	for i, isInlier := range f.isInlier {
		if isInlier {
			s = Span{cmp.Or(s.From, f.observations[i].time), f.observations[i].time}
		}
	}
	return s
}

// findMismatches returns the intervals in which outlier blocks outnumber inliers by minExcess. An outlier counts
// only if it is active in both recordings or matches a reverberation pattern.
func (f *clockFit) findMismatches(minExcess int) (spans []Span) {
	var activeEnergy [2]float64
	for side := range activeEnergy {
		var energies []float64
		for i, o := range f.observations {
			if f.isInlier[i] {
				energies = append(energies, o.energy[side])
			}
		}
		activeEnergy[side] = statistics.LowerMedian(energies) / 2
	}
	var duration Span
	excess, maxExcess := 0, 0
	for i, o := range f.observations {
		if f.isInlier[i] {
			excess = max(0, min(excess, minExcess)-1)
		} else if o.matchCrest > 0 && !f.isAnechoic || o.energy[0] > activeEnergy[0] && o.energy[1] > activeEnergy[1] {
			if excess++; maxExcess == 0 {
				duration.From = o.time
			}
			duration.To, maxExcess = o.time, max(maxExcess, excess)
		}
		if excess == 0 || i == len(f.observations)-1 {
			if maxExcess >= minExcess {
				spans = append(spans, duration)
			}
			maxExcess = 0
		}
	}
	return spans
}
