package online

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

const (
	// hysteresis is the factor by which swapping two sources must improve the assignment score. It ramps up from 1
	// over the first hysteresisRampHops, and is squared if one of the sources is not movable.
	hysteresis, hysteresisRampHops = 2, 16
	// minActiveHops is the activity, in hops, after which a source is no longer new.
	minActiveHops = 200
	// minRelativeGain keeps a source audible as it moves away from its reference channel: its output level
	// is at least this fraction of its level in the channel that it dominates most.
	minRelativeGain = 0.3
)

// permutation resolves the order, scale and sign ambiguities: it assigns each source an output index, a gain and a sign.
type permutation struct {
	sources       []int     // source index of each output
	signs         []float64 // per output
	isUnmoved     []bool    // per source: its mixing vector is the same as before the latest change
	activeHops    []float64 // per source
	channelPowers []float64
}

// newPermutation returns the identity permutation of n sources.
func newPermutation(n int) permutation {
	p := permutation{make([]int, n), make([]float64, n), make([]bool, n), make([]float64, n), make([]float64, n)}
	p.reset(false)
	return p
}

// reset restores the identity permutation. If isAccurate is true, no source counts as new.
func (p permutation) reset(isAccurate bool) {
	for i := range p.sources {
		p.sources[i], p.signs[i], p.isUnmoved[i], p.activeHops[i] = i, 1, false, 0
		if isAccurate {
			p.activeHops[i] = minActiveHops
		}
	}
}

// markUnmovedSources marks the sources whose row of a is within 15 degrees of their row of previousMixing.
// covariance is the long-term covariance of the channels.
func (p permutation) markUnmovedSources(a, previousMixing, covariance matrix) {
	const minSquaredCosine = 0.93 // the squared cosine of 15 degrees
	for i := range p.isUnmoved {
		var dotProduct, currentEnergy, previousEnergy float64
		for c, gain := range a.Row(i) {
			previousGain, variance := previousMixing.Row(i)[c], covariance.Row(c)[c]
			dotProduct, currentEnergy, previousEnergy = dotProduct+gain*previousGain/variance, currentEnergy+gain*gain/variance, previousEnergy+previousGain*previousGain/variance
		}
		p.isUnmoved[i] = dotProduct*dotProduct > minSquaredCosine*currentEnergy*previousEnergy
	}
}

// accumulateActivity adds up to one hop to each source's activity, in proportion to its power. r is the hop's output covariance.
func (p permutation) accumulateActivity(a, r, covariance matrix) {
	const minActiveFraction = 0.1 // of a channel's long-term power
	for i := range p.activeHops {
		p.activeHops[i] += min(1, r.Row(i)[i]*computeMaxPowerFraction(a.Row(i), covariance)/minActiveFraction)
	}
}

// computeMaxPowerFraction returns the maximum, over the channels, of a source's fraction of the channel's long-term power.
func computeMaxPowerFraction(gains []float64, covariance matrix) (fraction float64) {
	for c, gain := range gains {
		fraction = max(fraction, gain*gain/covariance.Row(c)[c])
	}
	return fraction
}

// updateAssignment swaps sources towards the channels that they dominate, and gives each the sign
// that it has in its channel. a has one row per source.
//
// New sources are movable, however late they first become active, and so are abruptly moved sources until the warm-up
// ends. Any other source is displaced only by a new source that clearly dominates its channel.
func (p permutation) updateAssignment(a matrix, schedule forgettingSchedule) {
	for c := range p.channelPowers {
		p.channelPowers[c] = 0
		for i := range a.Rows {
			p.channelPowers[c] += a.Row(i)[c] * a.Row(i)[c]
		}
	}
	// computeScore returns the fraction of channel c's power that is due to an output's source, plus a floor. The floor
	// keeps a low-level source, such as the noise of a surplus channel, from affecting the assignment. It is higher
	// for low-power channels, so that a single active source is assigned to its strongest channel.
	const scoreFloor, maxFloorGain = 0.001, 30
	maxPower, margin := slices.Max(p.channelPowers), 1+(hysteresis-1)*min(schedule.Age/hysteresisRampHops, 1)
	computeScore := func(output, c int) float64 {
		gain := a.Row(p.sources[output])[c]
		return gain*gain/p.channelPowers[c] + scoreFloor*min(maxPower/p.channelPowers[c], maxFloorGain)
	}
	isNew := func(output int) bool { return p.activeHops[p.sources[output]] < minActiveHops }
	isMovable := func(output int) bool {
		return isNew(output) || !schedule.IsWarmedUp() && !p.isUnmoved[p.sources[output]]
	}
	for i := range p.sources {
		for j := range i {
			threshold := math.Inf(1)
			if isMovable(i) && isMovable(j) {
				threshold = margin
			} else if isNew(i) || isNew(j) {
				threshold = hysteresis * hysteresis
			}
			if computeScore(i, j)*computeScore(j, i) > threshold*computeScore(i, i)*computeScore(j, j) {
				p.sources[i], p.sources[j] = p.sources[j], p.sources[i]
				p.signs[i], p.signs[j] = 0, 0
			}
		}
	}
	for i, source := range p.sources {
		if p.signs[i] == 0 || isMovable(i) {
			p.signs[i] = math.Copysign(1, a.Row(source)[i])
		}
	}
}

// computeOutputWeights sets row i of dst to the weights that give the image of output i's source in channel i.
// covariance is the long-term covariance of the channels.
func (p permutation) computeOutputWeights(dst, w, a, covariance matrix) {
	for i, source := range p.sources {
		maxFraction := computeMaxPowerFraction(a.Row(source), covariance)
		gain := max(math.Abs(a.Row(source)[i]), minRelativeGain*math.Sqrt(maxFraction*covariance.Row(i)[i]))
		floats.ScaleTo(dst.Row(i), p.signs[i]*gain, w.Row(source))
	}
}
