package clocksync

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

const (
	// minSignificantCrest is the crest factor, in standard deviations, from which a correlation peak is significant.
	minSignificantCrest = 7
	// lagRadius is the number of lags compared on each side: twice maxAcousticDelaySeconds.
	lagRadius = lagCount / 4
)

// observation is the delay measurement of one block. A delay is the time in the other recording minus
// that in the reference.
type observation struct {
	time   float64
	energy [2]float64
	// peakDelay is the delay at which the correlation is greatest, and crest is the crest factor there.
	peakDelay, crest float64
	// pattern identifies the block's reverberation pattern, which lies at reverbDelay. That delay is
	// comparable only between blocks with the same pattern.
	pattern     int
	reverbDelay float64
	matchCrest  float64 // the crest factor of its match with the pattern; 0 if it started the pattern
}

func (o *observation) shift(timeShift, delayShift float64) {
	o.time, o.peakDelay, o.reverbDelay = o.time+timeShift, o.peakDelay+delayShift, o.reverbDelay+delayShift
}

// blockObserver measures blocks, and caches the recent reverberation patterns.
type blockObserver struct {
	*recordingPair
	observations    []observation
	correlations    series.Block
	reverb, product spectra
	patterns        spectra // one column per slot
	slots           [batchSize]patternSlot
}

// patternSlot holds a cached pattern's ID, the number of blocks that matched it, and the number of the latest.
type patternSlot struct{ id, blockCount, lastSeen int }

func (p *recordingPair) newBlockObserver() *blockObserver {
	return &blockObserver{recordingPair: p, correlations: series.NewBlock(batchSize, lagCount), reverb: newSpectra(lagCount, batchSize), product: newSpectra(lagCount, batchSize), patterns: newSpectra(2*binCount, batchSize).firstBins(binCount)}
}

// observeAround observes trialBlockCount blocks around anchor a, along the clock model through it.
func (p *recordingPair) observeAround(ctx context.Context, a anchor, drift float64) ([]observation, error) {
	model := newClockModel(a.time, a.time+a.delay, drift)
	start, end := max(0, model.invert(0)), min(durationSeconds(p.reference), model.invert(durationSeconds(p.other)))
	var times []float64
	from := max(start, min(a.time-trialBlockCount/2*p.blockSeconds, end-trialBlockCount*p.blockSeconds))
	for i := range min(trialBlockCount, int((end-start)/p.blockSeconds)) {
		times = append(times, from+(float64(i)+0.5)*p.blockSeconds)
	}
	observer := p.newBlockObserver()
	err := observer.observe(ctx, times, slices.Repeat([]clockModel{model}, len(times)))
	return observer.observations, err
}

// observeAll observes all blocks, from anchor a to both ends. Each is read at the delay that the
// local search finds, or else at that of the previous block.
func (p *recordingPair) observeAll(ctx context.Context, a anchor, drift float64) ([]observation, error) {
	observer, searcher := p.newBlockObserver(), newLocalSearcher(p.reference, p.other)
	blockCount := int(durationSeconds(p.reference) / p.blockSeconds)
	start := min(int(a.time/p.blockSeconds), blockCount-1)
	for _, scan := range [][2]int{{start, 1}, {start - 1, -1}} {
		model := newClockModel(a.time, a.time+a.delay, drift)
		for next := scan[0]; ; {
			var times []float64
			for ; len(times) < batchSize && next >= 0 && next < blockCount; next += scan[1] {
				time := (float64(next) + 0.5) * p.blockSeconds
				if position := model.apply(time); position < 0 || position > durationSeconds(p.other) {
					break
				}
				times = append(times, time)
			}
			if len(times) == 0 {
				break
			}
			models, err := searcher.findModels(times, model)
			if err == nil {
				err = observer.observe(ctx, times, models)
			}
			if err != nil {
				return nil, err
			}
			for i, o := range observer.observations[len(observer.observations)-len(times):] {
				if max(o.matchCrest, o.crest) > minSignificantCrest {
					model = models[i]
				}
			}
		}
	}
	slices.SortFunc(observer.observations, func(a, b observation) int { return cmp.Compare(a.time, b.time) })
	return observer.observations, nil
}

// observe appends an observation for each of times, read along the corresponding model.
func (b *blockObserver) observe(ctx context.Context, times []float64, models []clockModel) error {
	for from := 0; from < len(times); from += batchSize {
		n := min(batchSize, len(times)-from)
		correlations := b.correlations.SliceRows(0, n)
		energies, err := b.correlate(ctx, correlations, times[from:from+n], models[from:from+n], b.framesPerBlock)
		if err != nil {
			return err
		}
		lagDuration := func(i int) float64 { return b.lagSeconds * (1 + models[from+i].drift) } // by the other recorder's clock
		found := make([]observation, n)
		for i := range found {
			time := times[from+i]
			position, crest := findPeak(correlations.Row(i)[lagCount/2-lagRadius : lagCount/2+lagRadius])
			delay := models[from+i].apply(time) - time
			found[i] = observation{time: time, energy: energies[i], peakDelay: delay + (position-lagRadius)*lagDuration(i), crest: crest, reverbDelay: delay}
			suppressDirectPeaks(correlations.Row(i))
		}
		b.lagPlan.Forward(b.reverb.re, b.reverb.im, correlations, nil)
		for i, o := range found {
			// Misaligned STFT frames give a high peak sidelobes, which resemble low-level reverberation.
			minCrest := float64(minSignificantCrest)
			if math.Abs(o.peakDelay-o.reverbDelay) > 2*minDropSeconds {
				minCrest = max(minCrest, o.crest/2)
			}
			var shift float64
			o.pattern, shift, o.matchCrest = b.matchPattern(i, minCrest)
			o.reverbDelay += shift * lagDuration(i)
			b.observations = append(b.observations, o)
		}
	}
	return nil
}

// suppressDirectPeaks limits the peaks of a correlation. The direct-path peak has the same shape for
// every speaker, and would make any two speakers look like one with a shifted delay.
func suppressDirectPeaks(row []float32) {
	const chunkLength, maxEnergyRatio = 16, 2 // lags; to the median energy of the chunks within lagRadius
	var energy [lagCount / chunkLength]float64
	for i := range energy {
		energy[i] = kernel.Energy(row[i*chunkLength:][:chunkLength])
	}
	medianEnergy := statistics.LowerMedian(energy[(lagCount/2-lagRadius)/chunkLength : (lagCount/2+lagRadius)/chunkLength])
	gain := func(i int) float32 {
		localMax := slices.Max(energy[max(i-1, 0):min(i+1, len(energy))])
		return float32(min(1, math.Sqrt(maxEnergyRatio*medianEnergy/(localMax+1e-300))) / math.Sqrt(medianEnergy+1e-12))
	}
	for i := range energy {
		left, right := gain(i), gain(i+1)
		for k := range chunkLength {
			row[i*chunkLength+k] *= left + (right-left)*float32(k)/chunkLength
		}
	}
}

// matchPattern finds the pattern that best matches the reverberation of block i, and the shift between them
// in lags. It adds the block to that pattern, or starts a new pattern if no match exceeds minCrest.
func (b *blockObserver) matchPattern(i int, minCrest float64) (id int, shift, crest float64) {
	b.product.firstBins(binCount).setCrossSpectrum(b.patterns, b.reverb, i)
	// The product is conj(pattern) x reverb, and every other bin is negated to centre shift 0.
	for _, part := range []series.Block{b.product.re, b.product.im} {
		kernel.Scale(kernel.View(part.Data[part.Stride:], binCount/2, batchSize, 2*part.Stride), -1)
	}
	b.lagPlan.Inverse(b.correlations, b.product.re, b.product.im, nil)
	now, best := len(b.observations)+1, -1
	for k := range b.slots {
		if b.slots[k].blockCount == 0 {
			continue
		}
		if position, c := findPeak(b.correlations.Row(k)[lagCount/2-lagRadius : lagCount/2+lagRadius]); c > max(crest, minCrest) {
			best, shift, crest = k, position-lagRadius, c
		}
	}
	retention := float32(1)
	if best < 0 {
		best, retention = b.selectSlotToEvict(now), 0
		b.slots[best] = patternSlot{id: now}
	}
	b.slots[best].blockCount++
	b.slots[best].lastSeen = now
	sin, cos := math.Sincos(2 * math.Pi * shift / lagCount)
	phasor := complex(1, 0)
	for k := range binCount {
		z := phasor * complex(float64(b.reverb.re.Row(k)[i]), float64(b.reverb.im.Row(k)[i]))
		re, im := &b.patterns.re.Row(k)[best], &b.patterns.im.Row(k)[best]
		*re, *im, phasor = retention**re+float32(real(z)), retention**im+float32(imag(z)), phasor*complex(cos, sin)
	}
	return b.slots[best].id, shift, crest
}

// selectSlotToEvict returns the slot whose pattern has been absent longest relative to its block count.
// A pattern that never recurred is evicted before that of a speaker who has long been inactive.
func (b *blockObserver) selectSlotToEvict(now int) (worst int) {
	utility := func(k int) float64 {
		return math.Pow(float64(b.slots[k].blockCount), 3) / float64(now-b.slots[k].lastSeen)
	}
	for k := range b.slots {
		if utility(k) < utility(worst) {
			worst = k
		}
	}
	return worst
}
