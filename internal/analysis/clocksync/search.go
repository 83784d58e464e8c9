package clocksync

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/fft"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
)

// The search runs at a sample rate so low that drift hardly smears the correlation of a two-second excerpt.
const (
	searchRateHz  = 2000
	excerptLength = 1 << 12
	searchFFTSize = 1 << 14
	searchHop     = searchFFTSize - excerptLength
	lagStride     = 32 // lags
	// minEnergyRatio is a multiple of the null correlation energy that few unrelated excerpts reach.
	minEnergyRatio = 2.2
	maxAnchors     = 4
	maxWorkers     = 4 // each needs some 10 MB
)

// anchor is a candidate correspondence: time in the reference matches time+delay in the other recording.
type anchor struct {
	time, delay float64
	strength    float64
}

// findAnchors cross-correlates excerpts of the shorter recording with all of the longer one, and
// returns the best match of each.
func findAnchors(ctx context.Context, reference, other series.Reader) ([]anchor, error) {
	long, short := normalizeLevel(reference), normalizeLevel(other)
	swapped := long.Info().Frames < short.Info().Frames
	if swapped {
		long, short = short, long
	}
	anchors, err := findExcerpts(ctx, long, short)
	for i, a := range anchors {
		if swapped {
			anchors[i].time, anchors[i].delay = a.time+a.delay, -a.delay
		}
	}
	return anchors, err
}

// findExcerpts returns the best match in long for each of a batch of excerpts of short.
func findExcerpts(ctx context.Context, long, short series.Reader) ([]anchor, error) {
	count := min(batchSize, 2+short.Info().Frames/excerptLength)
	centreSample := func(i int) int { return short.Info().Frames * (2*i + 1) / (2 * count) }
	correlators := make([]*correlator, min(parallel.WorkerCount(), maxWorkers))
	correlators[0] = newCorrelator()
	excerpts, blocks := newSpectra(searchFFTSize, batchSize), newSpectra(searchFFTSize, batchSize)
	if err := correlators[0].computeWhitenedSpectra(excerpts, short, count, excerptLength, func(i int) int { return centreSample(i) - excerptLength/2 }); err != nil {
		return nil, err
	}
	best, sampleRate := make([]anchor, count), long.Info().Rate
	for from := 0; from < long.Info().Frames; from += batchSize * searchHop {
		n := min(batchSize, (long.Info().Frames-from+searchHop-1)/searchHop)
		if err := cmp.Or(ctx.Err(), correlators[0].computeWhitenedSpectra(blocks, long, n, searchFFTSize, func(b int) int { return from + b*searchHop - excerptLength/2 })); err != nil {
			return nil, err
		}
		found := make([][]anchor, n)
		parallel.ForLimit(len(correlators), n, func(worker, b int) {
			if correlators[worker] == nil {
				correlators[worker] = newCorrelator()
			}
			c := correlators[worker]
			c.product.setCrossSpectrum(excerpts, blocks, b)
			c.plan.Inverse(c.buffer, c.product.re, c.product.im, nil)
			for i := range count {
				lag, energies := c.findBestLag(i)
				position := from + b*searchHop + lag
				found[b] = append(found[b], anchor{time: float64(position) / sampleRate, delay: float64(centreSample(i)-position) / sampleRate, strength: slices.Max(energies)})
			}
		})
		for b := range found {
			for i, a := range found[b] {
				if a.strength > best[i].strength {
					best[i] = a
				}
			}
		}
	}
	return best, nil
}

// normalizeLevel returns r at about searchRateHz, with unit short-time power. Otherwise any two
// high-power syllables would correlate better than low-level audio does with itself.
func normalizeLevel(r series.Reader) series.Reader {
	const radius = 32 // samples to either side
	r = downmix(r, decimationFactor(r, searchRateHz))
	return series.Lazy{Description: r.Info(), Read: func(dst series.Block, startSample int) error {
		block := series.NewBlock(1, dst.Cols+2*radius+1)
		err := series.ReadPadded(r, block, startSample-radius-1)
		x, sums := block.Row(0), make([]float64, block.Cols)
		for t := range x[1:] {
			x[t] = x[t+1] - x[t] // pre-emphasis, so that low-frequency noise does not set the level
			sums[t+1] = sums[t] + float64(x[t])*float64(x[t])
		}
		out := dst.Row(0)
		for t := range out {
			out[t] = x[t+radius] / float32(math.Sqrt((sums[t+2*radius]-sums[t])/(2*radius)+1e-20))
		}
		return err
	}}
}

// findBestLag returns the lag at which excerpt i matches best, and the energy of the correlation in a window at
// every lagStride lags, relative to its null level. In a room the reverberation holds more of that energy
// than the peak does, and drift does not reduce it.
func (c *correlator) findBestLag(i int) (lag int, energies []float64) {
	row := c.buffer.SliceRows(i, i+1).Slice(0, searchHop)
	kernel.MulElem(c.squares, row, row)
	energies = make([]float64, (searchHop-len(c.weights))/lagStride+1)
	kernel.MatMulAddT(kernel.RowVector(energies), kernel.RowVector(c.weights), kernel.View(c.squares.Data, len(energies), len(c.weights), lagStride))
	from := floats.MaxIdx(energies) * lagStride
	position, _ := findPeak(row.Row(0)[from:][:len(c.weights)])
	return from + int(position+0.5), energies
}

// setCrossSpectrum sets each column of s to the conjugate of that column of a, times the given column of b.
func (s spectra) setCrossSpectrum(a, b spectra, column int) {
	for k := range s.re.Rows {
		x, y := b.re.Row(k)[column], b.im.Row(k)[column]
		re, im := a.re.SliceRows(k, k+1), a.im.SliceRows(k, k+1)
		kernel.AddWeighted(s.re.SliceRows(k, k+1), x, re, y, im, 0)
		kernel.AddWeighted(s.im.SliceRows(k, k+1), y, re, -x, im, 0)
	}
}

// correlator holds the scratch space for FFT cross-correlation with the phase transform (GCC-PHAT).
type correlator struct {
	plan            *fft.Plan[float32]
	taper, weights  []float32
	buffer, squares series.Block
	product         spectra
}

func newCorrelator() *correlator {
	const reverbLags = 3 * lagStride // about 50 ms
	return &correlator{
		plan: fft.New[float32](searchFFTSize), taper: fft.Hann[float32](excerptLength),
		// Whitened spectra give a correlation an energy of 1, spread over searchFFTSize lags.
		weights: slices.Repeat([]float32{searchFFTSize / float32(reverbLags)}, reverbLags),
		buffer:  series.NewBlock(batchSize, searchFFTSize), squares: series.NewBlock(1, searchHop), product: newSpectra(searchFFTSize, batchSize),
	}
}

// computeWhitenedSpectra fills dst with the phase-only spectra of count intervals of r. Excerpts are tapered.
func (c *correlator) computeWhitenedSpectra(dst spectra, r series.Reader, count, length int, start func(i int) int) error {
	c.buffer.Clear()
	filled := c.buffer.SliceRows(0, count).Slice(0, length)
	for i := range count {
		if err := series.ReadPadded(r, filled.SliceRows(i, i+1), start(i)); err != nil {
			return err
		}
	}
	// A partly silent interval would concentrate its energy in fewer lags.
	gains := make([]float32, batchSize)
	for i := range count {
		gains[i] = float32(math.Sqrt(kernel.Energy(filled.Row(i)) / float64(length)))
	}
	if length == excerptLength {
		kernel.MulElem(filled, filled, kernel.RepeatRow(c.taper, count))
	}
	c.plan.Forward(dst.re, dst.im, c.buffer, nil)
	scale := c.product.re
	kernel.SumProducts(scale, dst.re, dst.re, 1, dst.im, dst.im)
	kernel.Sqrt(scale, scale)
	kernel.DivElem(scale, kernel.RepeatRow(gains, scale.Rows), scale, 1e-15)
	kernel.MulElem(dst.re, dst.re, scale)
	kernel.MulElem(dst.im, dst.im, scale)
	return nil
}

// haveCommonAudio reports whether more anchors are collinear than chance would explain,
// even at a slope far above maxDrift.
func haveCommonAudio(anchors []anchor) bool {
	const minVoteCount, maxSlope = 4, 0.1 // the votes exclude the anchor itself; the slope is a drift
	return slices.ContainsFunc(anchors, func(a anchor) bool {
		var votes []vote
		for _, b := range anchors {
			// Overlapping excerpts have correlated errors.
			if elapsed := b.time - a.time; math.Abs(elapsed) > excerptLength/2.0/searchRateHz && math.Abs(b.delay-a.delay) < maxSlope*math.Abs(elapsed) {
				votes = append(votes, vote{(b.delay - a.delay) / elapsed, maxAcousticDelaySeconds / math.Abs(elapsed), 1})
			}
		}
		return sumSupport(votes, findConsensus(votes)) >= minVoteCount
	})
}

// selectAnchors groups the anchors that one clock model could explain, and returns the strongest anchor
// of each of the maxAnchors strongest groups.
func selectAnchors(anchors []anchor) []anchor {
	slices.SortStableFunc(anchors, compareStrengthDescending)
	var groups []anchor
	for _, a := range anchors {
		group := slices.IndexFunc(groups, func(b anchor) bool {
			return math.Abs(a.delay-b.delay) <= 2*maxAcousticDelaySeconds+driftStepCount*driftStep*math.Abs(a.time-b.time)
		})
		if group < 0 {
			group, groups = len(groups), append(groups, anchor{time: a.time, delay: a.delay})
		}
		groups[group].strength += a.strength
	}
	slices.SortStableFunc(groups, compareStrengthDescending)
	return groups[:min(len(groups), maxAnchors)]
}

func compareStrengthDescending(a, b anchor) int { return cmp.Compare(b.strength, a.strength) }

// localSearcher finds excerpts of the reference in the other recording, within three seconds of a clock model.
type localSearcher struct {
	*correlator
	reference, other         series.Reader // at about searchRateHz
	excerpts, neighbourhoods spectra
	audio                    [2]series.Block
}

func newLocalSearcher(reference, other series.Reader) *localSearcher {
	return &localSearcher{correlator: newCorrelator(), reference: normalizeLevel(reference), other: normalizeLevel(other), excerpts: newSpectra(searchFFTSize, batchSize), neighbourhoods: newSpectra(searchFFTSize, batchSize)}
}

// findModels returns a clock model for each of up to batchSize consecutive times. Each equals the previous one,
// starting with initial, unless the excerpt has a significant match.
func (s *localSearcher) findModels(times []float64, initial clockModel) ([]clockModel, error) {
	sampleRate := s.reference.Info().Rate
	from, to := int(slices.Min(times)*sampleRate)-searchFFTSize/2, int(slices.Max(times)*sampleRate)+searchFFTSize/2+1
	for i := range s.audio {
		s.audio[i].Resize(1, to-from)
	}
	centreSample := func(i int) int { return int(times[i]*sampleRate) - from }
	if err := cmp.Or(
		series.ReadPadded(s.reference, s.audio[0], from),
		clockModel{initial.delay * sampleRate, initial.drift}.read(s.other, s.audio[1], from),
		s.computeWhitenedSpectra(s.excerpts, series.Signal{Block: s.audio[0]}, len(times), excerptLength, func(i int) int { return centreSample(i) - excerptLength/2 }),
		s.computeWhitenedSpectra(s.neighbourhoods, series.Signal{Block: s.audio[1]}, len(times), searchFFTSize, func(i int) int { return centreSample(i) - searchFFTSize/2 }),
	); err != nil {
		return nil, err
	}
	x, y := s.excerpts, s.neighbourhoods
	kernel.SumProducts(s.product.re, x.re, y.re, 1, x.im, y.im)
	kernel.SumProducts(s.product.im, x.re, y.im, -1, x.im, y.re)
	s.plan.Inverse(s.buffer, s.product.re, s.product.im, nil)
	models, currentLag := make([]clockModel, len(times)), searchHop/2
	for i := range models {
		lag, energies := s.findBestLag(i)
		// Repetitive music correlates almost as well one bar away.
		best, currentEnergy := slices.Max(energies), energies[min(max(currentLag/lagStride-1, 0), len(energies)-1)]
		if best > minEnergyRatio && (best-1 > 4*(currentEnergy-1) || math.Abs(float64(lag-currentLag)) < 2*maxAcousticDelaySeconds*sampleRate) {
			currentLag = lag
		}
		models[i] = clockModel{initial.delay + float64(currentLag-searchHop/2)/sampleRate*(1+initial.drift), initial.drift}
	}
	return models, nil
}
