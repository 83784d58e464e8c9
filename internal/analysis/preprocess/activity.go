package preprocess

import (
	"context"
	"slices"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// peakQuantile is the quantile of the short-time level that estimates the peak level, unaffected by a few clicks.
const peakQuantile = 0.98

// selectActiveBlocks moves the blocks to the active parts of a recording that is mostly noise floor.
// Otherwise the model would be fitted to the noise.
func (p *samplingPlan) selectActiveBlocks(ctx context.Context, r series.Reader) error {
	const minProbeCount, maxProbeCount, minActiveProbes = 32, 1 << 14, 4
	var levels []float32
	var threshold, peakLevel float32
	for _, probeCount := range []int{minProbeCount, min(maxProbeCount, max(minProbeCount, p.signalLength/blockLength))} {
		var err error
		if levels, err = probeLevels(ctx, r, probeCount); err != nil {
			return err
		}
		sorted := statistics.Sort(levels)
		threshold, peakLevel = 2*sorted.NoiseFloor(statistics.AudioLevel), sorted[probeCount-minActiveProbes]
		if sorted.Quantile(0.5) > threshold {
			return nil
		}
	}
	if peakLevel <= 15*threshold {
		return nil // the audio is stationary
	}
	var activeStarts []int
	for k, level := range levels {
		if level > threshold {
			activeStarts = append(activeStarts, subsample.BlockStart(k, len(levels), blockLength, p.signalLength))
		}
	}
	p.Starts = dense.SelectElements(activeStarts, subsample.Indices(len(activeStarts), len(p.Starts)))
	return nil
}

// probeLevels returns the peak-to-peak amplitude, summed over the channels, of probeCount evenly spaced tiles.
func probeLevels(ctx context.Context, r series.Reader, probeCount int) ([]float32, error) {
	info, levels, blocks := r.Info(), make([]float32, probeCount), make([]series.Block, parallel.WorkerCount())
	return levels, parallel.TryFor(ctx, probeCount, func(worker, k int) error {
		x := &blocks[worker]
		x.Resize(len(info.Channels), tileLength)
		err := r.ReadAt(*x, subsample.BlockStart(k, probeCount, blockLength, info.Frames)+blockLength/2)
		for i := range x.Rows {
			if low, high, sum := kernel.MinMaxSum(x.Row(i)); sum-sum == 0 {
				levels[k] += high - low
			}
		}
		return err
	})
}

// findInactiveSegments finds the runs in which no channel exceeds its noise floor within half
// a second before or after.
func (s *TrainingSet) findInactiveSegments() (found []badSegment) {
	if s.X.Rows == 0 {
		return nil
	}
	tileCount, marginTiles := len(s.tiles[0]), int(SampleRateOrDefault(s.Info)/2/tileLength)
	isActive := make([]bool, tileCount)
	for _, tiles := range s.tiles {
		ranges := make([]float32, tileCount)
		for k, summary := range tiles {
			ranges[k] = max(0, summary.high-summary.low)
		}
		sorted := statistics.Sort(ranges)
		noiseFloor, peakLevel := sorted.NoiseFloor(statistics.AudioLevel), sorted.LowerQuantile(peakQuantile)
		for k, next := 0, 0; k < tileCount; k++ {
			for ; ranges[k] > min(max(2*noiseFloor, peakLevel/50), peakLevel/4) && next < min(k+marginTiles+1, tileCount); next++ {
				isActive[next] = isActive[next] || next >= k-marginTiles
			}
		}
	}
	if !slices.Contains(isActive, true) {
		return nil
	}
	for k := range tileCount {
		if !isActive[k] {
			found = appendRun(found, badSegment{Inactive, -1, k * tileLength, min((k+1)*tileLength, s.X.Cols)})
		}
	}
	return found
}

// SampleAt returns the approximate sample index in the signal at a fraction of the training set's length.
func (s *TrainingSet) SampleAt(fraction float64) int {
	return s.plan.sampleAt(min(int(fraction*float64(s.plan.columnCount())), s.plan.columnCount()-1))
}

// ExcerptStarts returns the start samples of the excerpts, or nil if none were chosen.
func (s *TrainingSet) ExcerptStarts() []int {
	if s.plan.Length == blockLength {
		return nil
	}
	return s.plan.Starts
}
