package clocksync

import (
	"math"
	"sync"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// The interpolator is a windowed sinc, tabulated at phaseCount fractional delays. Linear
// interpolation between adjacent phases is accurate to 80 dB.
const (
	tapCount   = 64
	phaseCount = 128
)

var interpolationFilters = sync.OnceValue(func() series.Block { return buildSincTable(tapCount, 1) })

// buildSincTable returns one filter of length taps for each fractional delay from 0 to 1 inclusive.
// The cutoff is a fraction of the Nyquist frequency.
func buildSincTable(length int, cutoff float64) series.Block {
	table, n := series.NewBlock(phaseCount+1, length), float64(length)
	for p := range table.Rows {
		for k := range length {
			x := math.Pi * (float64(k-length/2+1) - float64(p)/phaseCount)
			blackmanHarris := 0.35875 + 0.48829*math.Cos(2*x/n) + 0.14128*math.Cos(4*x/n) + 0.01168*math.Cos(6*x/n)
			table.Row(p)[k] = float32(cutoff)
			if x != 0 {
				table.Row(p)[k] = float32(blackmanHarris * math.Sin(cutoff*x) / x)
			}
		}
	}
	return table
}

// integerTolerance is the distance, in samples, within which a position counts as an integer.
const integerTolerance = 1e-4

// Apply returns r on a timeline of sampleCount samples. It is zero outside [From, To).
// A shift by a whole number of samples leaves the values unchanged.
func (c Correction) Apply(r series.Reader, sampleCount int) series.Reader {
	info := r.Info()
	if !c.IsNeeded() && info.Frames == sampleCount {
		return r
	}
	info.Frames = sampleCount
	model, repaired := c.clockModel(info.Rate), repairDrops(r, c.Drops)
	covered := series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		return model.read(repaired, dst, c.From+startSample)
	}}
	covered.Description.Frames = c.To - c.From
	return series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		return series.ReadPadded(covered, dst, startSample-c.From)
	}}
}

// Revert is the inverse of Apply: it maps r from the timeline to that of the recorder's file, which has
// sampleCount samples. It is zero where the file has samples that the timeline does not.
func (c Correction) Revert(r series.Reader, sampleCount int) series.Reader {
	info := r.Info()
	info.Frames = repairedLength(sampleCount, c.Drops)
	model := c.clockModel(info.Rate)
	inverse := newClockModel(0, model.invert(0), 1/(1+model.drift)-1)
	return repairDrops(series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		return inverse.read(r, dst, startSample)
	}}, invertDrops(c.Drops))
}

// read fills dst with r at the positions that m, which is in samples, gives from startSample on.
func (m clockModel) read(r series.Reader, dst series.Block, startSample int) error {
	if shift := math.Round(m.delay); m.drift == 0 && math.Abs(m.delay-shift) < integerTolerance {
		return series.ReadPadded(r, dst, startSample+int(shift))
	}
	return m.resample(r, dst, startSample)
}

// resample fills dst in runs. The drift is so small that the position stays between the same
// two phases for many samples, so each run is a blend of two FIR filters.
func (m clockModel) resample(r series.Reader, dst series.Block, startSample int) error {
	const maxRunLength = 256
	// locateInput splits a position into the first input sample of the filter, the phase, and the weight of the next phase.
	locateInput := func(t int) (sample, phase int, blend float64) {
		position := m.apply(float64(startSample + t))
		integerPart := math.Floor(position)
		exactPhase := min((position-integerPart)*phaseCount, phaseCount-1e-9)
		return int(integerPart) - tapCount/2 + 1, int(exactPhase), exactPhase - math.Floor(exactPhase)
	}
	first, _, _ := locateInput(0)
	last, _, _ := locateInput(dst.Cols)
	src, filtered := series.NewBlock(dst.Rows, last-first+tapCount+maxRunLength), series.NewBlock(2, maxRunLength)
	if err := series.ReadPadded(r, src, first); err != nil {
		return err
	}
	phaseStep := m.drift * phaseCount
	for t := 0; t < dst.Cols; {
		sample, phase, blend := locateInput(t)
		phaseRemaining := 1 - blend
		if phaseStep < 0 {
			phaseRemaining = blend
		}
		n := min(dst.Cols-t, 1+int(min(phaseRemaining/(math.Abs(phaseStep)+1e-300), maxRunLength-1)))
		paddedLength := (n + 15) &^ 15 // the kernels are fast on multiples of 16
		for i := range dst.Rows {
			kernel.MatMul(filtered.Slice(0, paddedLength), interpolationFilters().SliceRows(phase, phase+2), kernel.View(src.Row(i)[sample-first:], tapCount, paddedLength, 1))
			out, before, after := dst.Row(i)[t:t+n], filtered.Row(0), filtered.Row(1)
			for k := range out {
				out[k] = before[k] + float32(blend+phaseStep*float64(k))*(after[k]-before[k])
			}
		}
		t += n
	}
	return nil
}
