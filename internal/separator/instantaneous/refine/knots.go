package refine

import (
	"math"
	"slices"
	"sort"
	"sync"

	"github.com/bss/bss/internal/linalg/kernel"
)

// tailMoments describes the samples above position: their fraction of all samples, and the
// partial moments E[y; y > position] and E[y²; y > position].
type tailMoments struct{ position, fraction, firstMoment, secondMoment float64 }

// knotTailFractions are the candidate knot positions, as upper-tail probabilities.
var knotTailFractions = [...]float64{
	0.002, 0.006, 0.015, 0.035, 0.07, 0.13, 0.2, 0.28, 0.36, 0.42, 0.47, 0.5,
	0.53, 0.58, 0.64, 0.72, 0.8, 0.87, 0.93, 0.965, 0.985, 0.994, 0.998,
}

// The histogram bin edges are the float32 values with a 7-bit mantissa, so the bins are logarithmic:
// there are 128 in each octave of |y| + magnitudeOffset, for each sign.
const (
	magnitudeOffset     = 1.0 / 16
	magnitudeOffsetBits = (127 - 4) << 23
	droppedMantissaBits = 23 - 7
	binsPerSign         = 16 << 7 // up to 4096, which a signal of unit variance exceeds only if it has 2^24 samples
)

func computeBinEdge(bin int) float64 {
	magnitude := math.Float32frombits(magnitudeOffsetBits+uint32(max(bin-binsPerSign, binsPerSign-bin))<<droppedMantissaBits) - magnitudeOffset
	return math.Copysign(float64(magnitude), float64(bin-binsPerSign))
}

// binMoments holds the means of y and y² in each bin, assuming a uniform density within the bin.
// With point masses at the bin centres, a discrete source would have infinite Fisher information.
var binMoments = sync.OnceValue(func() *[2 * binsPerSign][2]float64 {
	var moments [2 * binsPerSign][2]float64
	for bin := range moments {
		low, high := computeBinEdge(bin), computeBinEdge(bin+1)
		moments[bin] = [2]float64{(low + high) / 2, (low*low + low*high + high*high) / 3}
	}
	return &moments
})

// groupSize is the number of adjacent bins whose sums a histogram stores.
const groupSize = 16

// tailSums holds the count of some samples, and the sums of their values and of their squares.
type tailSums struct {
	count             int
	sum, sumOfSquares float64
}

// histogram counts the samples in each bin.
type histogram struct {
	counts      [2 * binsPerSign]int32
	tails       [2*binsPerSign/groupSize + 1]tailSums // element k covers the bins from k*groupSize up
	sampleCount int
}

// computeBin returns the bin of v, given |v| + magnitudeOffset. A value outside all bins gets an arbitrary one.
func computeBin(v, offsetMagnitude float32) int {
	distance := (math.Float32bits(offsetMagnitude) - magnitudeOffsetBits) >> droppedMantissaBits
	return int((binsPerSign + (distance ^ uint32(int32(math.Float32bits(v))>>31))) % (2 * binsPerSign))
}

// fill counts the samples y in an empty histogram.
func (h *histogram) fill(y []float32) {
	const chunkLength = 1024
	offsetMagnitude := []kernel.Ramp{{Knot: 0, Slope: 2}, {Knot: -unreachableKnot, Slope: -1}, {Knot: unreachableKnot, Slope: magnitudeOffset / unreachableKnot}}
	magnitudes := make([]float32, chunkLength)
	for from := 0; from < len(y); from += chunkLength {
		chunk := y[from:min(len(y), from+chunkLength)]
		kernel.PiecewiseLinear(magnitudes, chunk, offsetMagnitude)
		for t, magnitude := range magnitudes[:len(chunk)] {
			h.counts[computeBin(chunk[t], magnitude)]++
		}
	}
	h.sampleCount = len(y)
	for group := len(h.tails) - 2; group >= 0; group-- {
		if h.tails[group] = h.tails[group+1]; [groupSize]int32(h.counts[group*groupSize:]) != [groupSize]int32{} {
			h.tails[group] = h.sumTail(group * groupSize)
		}
	}
}

// sumTail returns the sums over the bins from firstBin up.
func (h *histogram) sumTail(firstBin int) tailSums {
	nextGroup := firstBin/groupSize + 1
	t, counts := h.tails[nextGroup], h.counts[firstBin:nextGroup*groupSize]
	for k, moments := range binMoments()[firstBin:][:len(counts)] {
		count := float64(counts[k])
		t = tailSums{t.count + int(counts[k]), t.sum + count*moments[0], t.sumOfSquares + count*moments[1]}
	}
	return t
}

// findBin returns the highest bin from which the tail has minCount samples, for minCount in [1, h.sampleCount].
func (h *histogram) findBin(minCount int) int {
	nextGroup := sort.Search(len(h.tails), func(group int) bool { return h.tails[group].count < minCount })
	bin, count := nextGroup*groupSize, h.tails[nextGroup].count
	for count < minCount {
		bin--
		count += int(h.counts[bin])
	}
	return bin
}

// newKnot returns the knot at the lower edge of bin, and the number of samples above it.
func (h *histogram) newKnot(bin int) (_ tailMoments, tailCount int) {
	t, sampleCount := h.sumTail(bin), float64(h.sampleCount)
	return tailMoments{computeBinEdge(bin), float64(t.count) / sampleCount, t.sum / sampleCount, t.sumOfSquares / sampleCount}, t.count
}

// finishKnots appends a knot below all samples to the descending knots, and returns them in ascending order.
func (h *histogram) finishKnots(knots []tailMoments) []tailMoments {
	lowest, _ := h.newKnot(h.findBin(h.sampleCount))
	knots = append(knots, lowest)
	slices.Reverse(knots)
	return knots
}

// selectQuantileKnots returns knots at knotTailFractions, with at least minSamplesBetweenKnots samples between them.
func (h *histogram) selectQuantileKnots() []tailMoments {
	const minSamplesBetweenKnots = 60
	knots, previousCount := make([]tailMoments, 0, len(knotTailFractions)+1), 0
	for _, fraction := range knotTailFractions {
		targetCount := int(math.Ceil(fraction * float64(h.sampleCount)))
		if targetCount <= previousCount {
			continue
		}
		// The lowest knot is raised if too few samples would remain below it.
		minCount := max(previousCount+minSamplesBetweenKnots, min(targetCount, h.sampleCount-3*minSamplesBetweenKnots/2+1))
		knot, count := h.newKnot(h.findBin(min(h.sampleCount, minCount)))
		if h.sampleCount-count < minSamplesBetweenKnots {
			break
		}
		knots, previousCount = append(knots, knot), count
	}
	return h.finishKnots(knots)
}

// selectKnots returns knots at the descending positions, except where there would be fewer
// than minSampleCount samples above the knot since the previous one, or below it.
func (h *histogram) selectKnots(positions []float64, minSampleCount int) []tailMoments {
	knots, previousCount := make([]tailMoments, 0, len(positions)+1), 0
	for _, position := range positions {
		if knot, count := h.newKnot(computeBin(float32(position), float32(math.Abs(position))+magnitudeOffset)); count-previousCount >= minSampleCount && h.sampleCount-count >= minSampleCount {
			knots, previousCount = append(knots, knot), count
		}
	}
	return h.finishKnots(knots)
}
