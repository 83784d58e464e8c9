// Package activity finds who speaks when, by voice activity detection on separated sources. It writes
// the result as RTTM and as Audacity labels.
package activity

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/series"
)

const (
	frameSeconds = 0.02
	// maxPauseSeconds is the longest pause within a segment, as between the words of a phrase.
	maxPauseSeconds = 0.5
	// minActiveSeconds is the least activity in a segment. A syllable is longer, and a click shorter.
	minActiveSeconds = 0.1

	// noiseMargin is the power ratio to the noise floor that stationary noise does not reach in a frame: 10 dB.
	noiseMargin = 10
	// dynamicRange is the power ratio from a source's active level down to its weakest sounds: 25 dB.
	// Below that are breaths and the tail of reverberation.
	dynamicRange = 316
	// crosstalkRatio is the power ratio to a simultaneous source below which a frame is residual crosstalk: 20 dB.
	crosstalkRatio = 100
	// crosstalkDecay is the factor by which that crosstalk decays in a frame: 60 dB in 0.6 s.
	crosstalkDecay = 0.63
	// activeQuantile, of the frames above the noise, is a source's active level. Clicks do not set it.
	activeQuantile = 0.9
	// maxLevelFrames bounds the frames from which the levels are estimated.
	maxLevelFrames = 1 << 15
)

// Segment is an interval, in seconds, in which a source is active.
type Segment struct {
	Source     int // from 0
	Start, End float64
}

// Detect returns the segments of every channel of sources, which is audio, sorted by start time.
// It reads sources once, and only the result grows with their length.
func Detect(ctx context.Context, sources series.Reader) (segments []Segment, err error) {
	info := sources.Info()
	frameLength := max(1, int(frameSeconds*info.Rate))
	powers := spool.NewSignal(series.Info{Channels: info.Channels, Frames: (info.Frames + frameLength - 1) / frameLength})
	defer func() { err = cmp.Or(err, powers.Close()) }()
	levelSamples, err := measurePowers(ctx, sources, frameLength, powers)
	if err != nil {
		return nil, err
	}
	d := detector{thresholds: estimateThresholds(levelSamples), runs: make([]run, len(info.Channels)), frameDuration: float64(frameLength) / info.Rate}
	err = format.VisitOrdered(ctx, powers, powers.Info().BlockFrames(), nil, func(s *format.Scratch, firstFrame int) error {
		for t := range s.Block.Cols {
			d.addFrame(s.Block.Slice(t, t+1), firstFrame+t)
		}
		return nil
	})
	for source := range d.runs {
		d.closeRun(source)
	}
	for i := range d.segments {
		d.segments[i].End = min(d.segments[i].End, float64(info.Frames)/info.Rate)
	}
	slices.SortFunc(d.segments, func(a, b Segment) int { return cmp.Or(cmp.Compare(a.Start, b.Start), a.Source-b.Source) })
	return d.segments, err
}

// measurePowers appends the variance of each frame to powers. It returns, for each source, those of
// up to maxLevelFrames evenly spaced frames.
func measurePowers(ctx context.Context, sources series.Reader, frameLength int, powers *spool.Signal) ([][]float32, error) {
	info, stride := sources.Info(), powers.Info().Frames/maxLevelFrames+1
	levelSamples, block := make([][]float32, len(info.Channels)), series.Block{}
	err := format.VisitOrdered(ctx, sources, frameLength*max(1, info.BlockFrames()/frameLength), nil, func(s *format.Scratch, startSample int) error {
		kernel.ZeroOutOfRange(s.Block, math.MaxFloat32)
		block.Resize(s.Block.Rows, (s.Block.Cols+frameLength-1)/frameLength)
		for source := range block.Rows {
			for t := range block.Cols {
				frame := s.Block.Row(source)[t*frameLength : min((t+1)*frameLength, s.Block.Cols)]
				block.Row(source)[t] = computeVariance(frame)
				if (startSample/frameLength+t)%stride == 0 {
					levelSamples[source] = append(levelSamples[source], block.Row(source)[t])
				}
			}
		}
		return powers.Append(block)
	})
	return levelSamples, err
}

func computeVariance(frame []float32) float32 {
	_, _, sum := kernel.MinMaxSum(frame)
	n := float64(len(frame))
	mean := float64(sum) / n
	return float32(min(max(0, kernel.Energy(frame)/n-mean*mean), math.MaxFloat32))
}

// estimateThresholds returns the power above which each source is active. A source without pauses, such as
// music, has no frame at its noise floor, so levels near the highest active level are never taken for noise.
func estimateThresholds(powers [][]float32) []float32 {
	noiseLimits, activeLevels := make([]float32, len(powers)), make([]float32, len(powers))
	for source, row := range powers {
		noiseLimits[source] = noiseMargin * statistics.EstimateNoiseFloor(row, statistics.AudioLevel)
		aboveNoise := slices.DeleteFunc(slices.Clone(row), func(power float32) bool { return power <= noiseLimits[source] })
		if float64(len(aboveNoise)) < minActiveSeconds/frameSeconds {
			aboveNoise = row
		}
		activeLevels[source] = statistics.Quantile(aboveNoise, activeQuantile)
	}
	thresholds := make([]float32, len(powers))
	for source := range thresholds {
		thresholds[source] = max(min(noiseLimits[source], slices.Max(activeLevels)/noiseMargin), activeLevels[source]/dynamicRange)
	}
	return thresholds
}

// run is an open segment, over the frames [from, to).
type run struct{ from, to, activeFrameCount int }

// detector joins active frames into segments.
type detector struct {
	thresholds    []float32
	frameDuration float64 // in seconds
	runs          []run   // for each source
	recentPower   float32 // the highest power of any source, with crosstalkDecay
	segments      []Segment
}

// addFrame processes the powers, [sources x 1], of the frame with the given index.
func (d *detector) addFrame(powers series.Block, index int) {
	d.recentPower *= crosstalkDecay
	for source := range powers.Rows {
		d.recentPower = max(d.recentPower, powers.Row(source)[0])
	}
	for source, threshold := range d.thresholds {
		if powers.Row(source)[0] <= max(threshold, d.recentPower/crosstalkRatio) {
			continue
		}
		r := &d.runs[source]
		if r.activeFrameCount == 0 || float64(index-r.to)*d.frameDuration > maxPauseSeconds {
			d.closeRun(source)
			*r = run{from: index}
		}
		r.to, r.activeFrameCount = index+1, r.activeFrameCount+1
	}
}

func (d *detector) closeRun(source int) {
	if r := d.runs[source]; float64(r.activeFrameCount)*d.frameDuration >= minActiveSeconds {
		d.segments = append(d.segments, Segment{source, float64(r.from) * d.frameDuration, float64(r.to) * d.frameDuration})
	}
}
