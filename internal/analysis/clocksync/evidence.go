package clocksync

import (
	"context"
	"slices"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/series"
)

// Correlated noise is no evidence of a time offset: a telephone network plays the same loop of
// comfort noise into both sides of a call, at unrelated times.

// signalThresholds holds, for the reference and the other recording, the block energy above which a block has signal.
type signalThresholds [2]float64

// estimateSignalThresholds returns thresholds well above each recording's noise floor. A recording without
// pauses, such as music, has no block at its noise floor, so its highest levels always count as signal.
func estimateSignalThresholds(observations []observation) (thresholds signalThresholds) {
	const marginRatio = 10    // of energy: far more than stationary noise varies between blocks
	const highQuantile = 0.95 // of the block energies, without the few highest, so that clicks do not set it
	for side := range thresholds {
		var energies []float64
		for _, o := range observations {
			if o.energy[side] > 0 { // digital silence is not the noise floor
				energies = append(energies, o.energy[side])
			}
		}
		sorted := statistics.Sort(energies)
		highLevel := sorted[:max(0, len(sorted)-minBlockCount+1)].Quantile(highQuantile)
		thresholds[side] = min(sorted.NoiseFloor(statistics.AudioLevel)*marginRatio, highLevel/marginRatio)
	}
	return thresholds
}

// isConfirmedBySignal reports whether each recording has signal in enough inlier blocks.
func (f *clockFit) isConfirmedBySignal() bool {
	for side, threshold := range estimateSignalThresholds(f.observations) {
		blockCount := 0
		for i, o := range f.observations {
			if f.isInlier[i] && o.energy[side] > threshold {
				blockCount++
			}
		}
		if blockCount < minBlockCount {
			return false
		}
	}
	return true
}

// hasDirectPath reports whether most inlier blocks have a significant correlation peak. Sustained
// tones give the same correlation pattern at any offset, but no peak.
func (f *clockFit) hasDirectPath() bool {
	var crests []float64
	for i, o := range f.observations {
		if f.isInlier[i] {
			crests = append(crests, o.crest)
		}
	}
	return statistics.LowerMedian(crests) >= minSignificantCrest
}

// fitsThroughout reports whether, of the blocks with signal, more confirm the fit than are outliers in a
// mismatch. A shorter mismatch, as when a recorder is carried out of the room, does not refute the timeline.
func (f *clockFit) fitsThroughout() bool {
	thresholds, mismatches, balance := estimateSignalThresholds(f.observations), f.findMismatches(minMismatchBlocks), 0
	for i, o := range f.observations {
		switch {
		case o.energy[0] <= thresholds[0] && o.energy[1] <= thresholds[1]:
		case f.isInlier[i]:
			balance++
		case slices.ContainsFunc(mismatches, func(s Span) bool { return s.From <= o.time && o.time <= s.To }):
			balance--
		}
	}
	return balance > 0
}

// selectSignalAnchors returns those of up to batchSize anchors at which both recordings have signal.
func (p *recordingPair) selectSignalAnchors(ctx context.Context, anchors []anchor, thresholds signalThresholds) (selected []anchor, err error) {
	times, models := make([]float64, len(anchors)), make([]clockModel, len(anchors))
	for i, a := range anchors {
		times[i], models[i] = a.time, clockModel{delay: a.delay}
	}
	energies, err := p.correlate(ctx, series.NewBlock(len(anchors), lagCount), times, models, p.framesPerBlock)
	for i, energy := range energies {
		if energy[0] > thresholds[0] && energy[1] > thresholds[1] {
			selected = append(selected, anchors[i])
		}
	}
	return selected, err
}
