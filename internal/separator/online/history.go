package online

import (
	"math"

	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/series"
)

// history stores the STFT frames that the convolutive tracker trains on. A new frame evicts the oldest, except that
// the latest frames dominated by each source are retained. A speaker therefore stays modelled through any silence.
type history struct {
	// spectra has one group per bin: n real rows, then n imaginary rows, and one column per frame.
	spectra        stft.Groups
	frameCount     int   // number of columns in use
	addedCount     int   // total number of frames added
	sequenceNumber []int // per column
	dominantSource []int // per column; -1 if no source dominates
	dominantCounts []int // per source: the number of columns that it dominates
}

func newHistory(n, binCount, capacity int) history {
	return history{spectra: stft.NewGroups(binCount, 2*n, capacity), sequenceNumber: make([]int, capacity), dominantSource: make([]int, capacity), dominantCounts: make([]int, n)}
}

func (h *history) viewBin(f int) series.Block { return h.spectra.Group(f).Slice(0, h.frameCount) }

// addFrame stores the bin-major spectrum x, normalized to a mean power of 1 so that all speakers have equal weight
// regardless of level. It returns the frame's column and the applied gain.
func (h *history) addFrame(x []complex128) (column int, gain float64) {
	column = h.frameCount
	if h.frameCount < h.spectra.Cols {
		h.frameCount++
	} else {
		column = h.selectEviction()
	}
	h.addedCount++
	h.sequenceNumber[column], h.dominantSource[column] = h.addedCount, -1
	n, gain := len(h.dominantCounts), math.Sqrt(float64(len(x))/(computeEnergy(x)+epsilon))
	for f := range h.spectra.Count() {
		coefficients := h.spectra.Data[2*f*n*h.spectra.Stride+column:]
		for m, v := range x[f*n:][:n] {
			coefficients[m*h.spectra.Stride], coefficients[(n+m)*h.spectra.Stride] = float32(gain*real(v)), float32(gain*imag(v))
		}
	}
	return column, gain
}

// labelDominantSources labels each frame from fractions, the [sources x frames] power fractions. No source dominates in
// noise or overlapping speech.
func (h *history) labelDominantSources(fractions series.Block) {
	const minDominanceRatio = 2 // relative to the fraction of any other source
	clear(h.dominantCounts)
	for t := range h.frameCount {
		dominant, largest, secondLargest := 0, float32(0), float32(0)
		for i := range fractions.Rows {
			fraction := fractions.Row(i)[t]
			if secondLargest = max(secondLargest, min(fraction, largest)); fraction > largest {
				dominant, largest = i, fraction
			}
		}
		if h.dominantSource[t] = -1; largest > minDominanceRatio*secondLargest {
			h.dominantSource[t] = dominant
			h.dominantCounts[dominant]++
		}
	}
}

// selectEviction returns the oldest column that is not among the frames reserved for its dominant source.
func (h *history) selectEviction() (column int) {
	const reservedFraction = 0.75 // of the history, divided equally among the sources
	reservedPerSource, oldest := int(reservedFraction*float64(h.frameCount))/len(h.dominantCounts), math.MaxInt
	for t, dominant := range h.dominantSource {
		if (dominant < 0 || h.dominantCounts[dominant] > reservedPerSource) && h.sequenceNumber[t] < oldest {
			column, oldest = t, h.sequenceNumber[t]
		}
	}
	return column
}

// epsilon keeps ratios of powers finite.
const epsilon = 1e-300

func computeEnergy(x []complex128) (sum float64) {
	for _, v := range x {
		sum += cmat.Abs2(v)
	}
	return sum
}
