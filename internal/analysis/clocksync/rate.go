package clocksync

import (
	"fmt"
	"math"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

const (
	// maxRateRatio bounds the resampling ratio, and with it the filter length. It allows 384 kHz to 8 kHz.
	maxRateRatio = 48
	// rateTaps is the filter length in samples at the lower rate. The passband is 94% of that rate's Nyquist band.
	rateTaps = 256
	// mainLobeHalfWidth is how far the window spreads the cutoff to each side, in cycles per filter length.
	mainLobeHalfWidth = 4
)

// Resample returns r at sampleRate Hz, with its first sample at the same time. Both rates are rounded
// to whole hertz. An anti-aliasing filter removes everything above the lower Nyquist frequency.
func Resample(r series.Reader, sampleRate float64) (series.Reader, error) {
	info := r.Info()
	if info.Rate == sampleRate {
		return r, nil
	}
	inputRate, outputRate := int64(math.Round(info.Rate)), int64(math.Round(sampleRate))
	if min(inputRate, outputRate) < 1 || max(inputRate, outputRate) > maxRateRatio*min(inputRate, outputRate) {
		return nil, fmt.Errorf("cannot resample from %g Hz to %g Hz: the rates may differ by a factor of at most %d", info.Rate, sampleRate, maxRateRatio)
	}
	divisor, bandwidth := gcd(inputRate, outputRate), min(1, float64(outputRate)/float64(inputRate))
	length := (int(rateTaps/bandwidth) + 15) &^ 15
	c := rateConverter{r, inputRate / divisor, outputRate / divisor, buildSincTable(length, bandwidth-2*mainLobeHalfWidth/float64(length))}
	info.Rate, info.Frames = sampleRate, int((int64(info.Frames)*c.up+c.down-1)/c.down)
	return series.Lazy{Description: info, Read: c.read}, nil
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// rateConverter is a polyphase filter that resamples by the factor up/down.
type rateConverter struct {
	source   series.Reader
	down, up int64
	filters  series.Block
}

// read computes the output samples that are c.up apart together, since they use the same filter phase.
func (c rateConverter) read(dst series.Block, startSample int) error {
	length, down, up := c.filters.Cols, int(c.down), int(c.up)
	locateInput := func(t int) (sample int, fraction float64) {
		position := int64(startSample+t) * c.down
		return int(position/c.up) - length/2 + 1, float64(position%c.up) / float64(c.up)
	}
	first, _ := locateInput(0)
	last, _ := locateInput(dst.Cols)
	src := series.NewBlock(dst.Rows, last-first+length)
	if err := series.ReadPadded(c.source, src, first); err != nil {
		return err
	}
	filter, sums := series.NewBlock(1, length), make([]float64, dst.Cols/up+1)
	for t := range min(up, dst.Cols) {
		sample, fraction := locateInput(t)
		phase, blend := math.Modf(fraction * phaseCount)
		kernel.AddWeighted(filter, float32(1-blend), kernel.RowView(c.filters, int(phase)), float32(blend), kernel.RowView(c.filters, int(phase)+1), 0)
		sums := sums[:(dst.Cols-t+up-1)/up]
		for i := range dst.Rows {
			clear(sums)
			kernel.MatMulAddT(kernel.View(sums, len(sums), 1, 1), kernel.View(src.Row(i)[sample-first:], len(sums), length, down), filter)
			for k, sum := range sums {
				dst.Row(i)[t+k*up] = float32(sum)
			}
		}
	}
	return nil
}
