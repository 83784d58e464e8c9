// Package preprocess subsamples a training set of bounded size from a signal of any length, and rejects the
// data that would bias a fit: missing samples, fill values, spikes, clipping, digital silence and bad
// channels. [Gate] does the same for a stream.
package preprocess

import (
	"cmp"
	"context"
	"fmt"

	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/inapplicable"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// The max size of a training set, per channel and over all channels, and the samples in one of its contiguous blocks.
const (
	maxSampleCount = 1 << 19
	maxValueCount  = 20 << 20
	blockLength    = 1 << 12
)

// Subsampling is a strategy for a signal that is too long to use whole.
type Subsampling int

// The subsampling strategies.
const (
	// Blocks takes short, contiguous, evenly spaced blocks.
	Blocks Subsampling = iota
	// Decimated takes every nth sample, without anti-aliasing. That covers the whole signal and carries more information, but destroys the spectrum.
	Decimated
	// Excerpts takes intervals of several seconds, which preserve reverberation. Long inactive intervals are removed from them.
	Excerpts
)

// Options configure [BuildTrainingSet].
type Options struct {
	Subsampling Subsampling
	// KeepOutliers keeps spikes and clipped samples.
	KeepOutliers bool
}

// TrainingSet holds the samples that a model is fitted to.
type TrainingSet struct {
	Info       series.Info  // of the signal
	X          series.Block // [len(Channels) x samples], all finite
	Channels   []int        // the signal's channel index for each row of X
	Subsampled bool         // the signal was too long to use whole
	// BadChannels maps the index of each channel that is not in Channels to the cause of its rejection.
	BadChannels map[int]Cause
	// BadSegments lists the intervals that were read but rejected, in order.
	BadSegments []Span

	fillNotes  []string // about the fill values that were not masked already
	plan       samplingPlan
	boundaries []int // the columns of X at which a contiguous run of samples starts
	tiles      tileStats
}

// samplingPlan maps the columns of a training set to samples of the signal: blocks of equal length, optionally decimated.
type samplingPlan struct {
	subsample.Blocks // no starts for the whole signal
	signalLength     int
	// parentSample, if the signal was itself subsampled from a parent signal, maps a sample index to the parent's.
	parentSample func(sample int) int
}

func newWholeSignalPlan(info series.Info) samplingPlan {
	return samplingPlan{Length: blockLength, Decimation: 1, signalLength: info.Frames}
}

func newSamplingPlan(ctx context.Context, r series.Reader, subsampling Subsampling) (p samplingPlan, err error) {
	info := r.Info()
	maxCount := min(maxSampleCount, maxValueCount/len(info.Channels)/blockLength*blockLength)
	p = newWholeSignalPlan(info)
	switch {
	case subsampling == Excerpts:
		return newExcerptPlan(ctx, r)
	case info.Frames <= maxCount:
		return p, nil
	case subsampling == Decimated && info.Frames > 2*maxCount:
		p.Decimation = (info.Frames + maxCount - 1) / maxCount
	}
	p.Starts = subsample.NewSpanningBlocks(min(info.Frames/p.Decimation, maxCount)/blockLength, p.SourceLength(), info.Frames).Starts
	if info.Audio && p.Decimation == 1 {
		err = p.selectActiveBlocks(ctx, r)
	}
	return p, err
}

// columnCount returns the number of columns, counted before bad segments are removed.
func (p samplingPlan) columnCount() int { return cmp.Or(p.SampleCount(), p.signalLength) }

// sampleAt returns the signal's sample index for column col, counted before bad segments are removed.
func (p samplingPlan) sampleAt(col int) int {
	if p.parentSample != nil {
		return p.parentSample(p.SourceIndex(col))
	}
	return p.SourceIndex(col)
}

// BuildTrainingSet subsamples r, and rejects its bad channels and bad segments.
func BuildTrainingSet(ctx context.Context, r series.Reader, options Options) (*TrainingSet, error) {
	info := r.Info()
	if n := len(info.Channels); n == 0 || info.Frames == 0 {
		return nil, inapplicable.Errorf("there are no samples")
	} else if n > series.MaxChannels {
		return nil, fmt.Errorf("there are %d channels; the limit is %d", n, series.MaxChannels)
	}
	r, fillNotes, err := MaskFills(ctx, r)
	if err != nil {
		return nil, err
	}
	plan, err := newSamplingPlan(ctx, r, options.Subsampling)
	if err != nil {
		return nil, err
	}
	s := &TrainingSet{Info: info, BadChannels: map[int]Cause{}, fillNotes: fillNotes, plan: plan, Subsampled: plan.columnCount() < info.Frames}
	if err := s.readSamples(ctx, r); err != nil {
		return nil, err
	}
	s.removeBadChannels()
	segments := s.findBadSegments(options.KeepOutliers)
	if options.Subsampling == Excerpts {
		segments = sortSegments(append(segments, s.findInactiveSegments()...))
		s.fadeBoundaries(SampleRateOrDefault(info))
	}
	s.removeSegments(segments)
	return s, nil
}

// MapToParent makes s refer to the signal that info describes, which has the same channels and from which the
// signal of s was subsampled. parentSample maps a sample index to the parent's.
func (s *TrainingSet) MapToParent(info series.Info, parentSample func(int) int) {
	s.Info, s.plan.parentSample = info, parentSample
	for i, span := range s.BadSegments {
		s.BadSegments[i].From, s.BadSegments[i].To = parentSample(span.From), parentSample(span.To-1)+1
	}
}

func (s *TrainingSet) readSamples(ctx context.Context, r series.Reader) error {
	s.X = allocateBlock(len(r.Info().Channels), s.plan.columnCount())
	s.tiles = newTileStats(s.X)
	scratch := make([]series.Block, parallel.WorkerCount())
	const maxChunkValues = 1 << 19 // stay in cache until their statistics are computed
	chunkLength := blockLength
	for chunkLength > tileLength && chunkLength*s.X.Rows > maxChunkValues {
		chunkLength /= 2
	}
	return parallel.ForChunks(ctx, s.plan.columnCount(), chunkLength, func(worker, from, to int) error {
		err := subsample.ReadDecimated(r, s.X.Slice(from, to), s.plan.SourceIndex(from), s.plan.Decimation, &scratch[worker])
		s.tiles.update(s.X, from, to)
		return err
	})
}

// removeSegments deletes the sorted segments from X in place, and records them in BadSegments.
func (s *TrainingSet) removeSegments(segments []badSegment) {
	keptCount, next := 0, 0
	keepUpTo := func(to int) {
		for next < to {
			end := to
			if s.Subsampled {
				end = min(to, (next/s.plan.Length+1)*s.plan.Length)
			}
			s.boundaries = append(s.boundaries, keptCount)
			if keptCount != next {
				s.X.Slice(keptCount, keptCount+end-next).Copy(s.X.Slice(next, end))
			}
			keptCount, next = keptCount+end-next, end
		}
	}
	for _, segment := range segments {
		keepUpTo(segment.from)
		next = max(next, segment.to)
		for t := segment.from / tileLength; segment.cause == Spike && t*tileLength < segment.to; t++ {
			for _, tiles := range s.tiles {
				tiles[t] = mergeSummaries(nil)
			}
		}
		s.BadSegments = append(s.BadSegments, Span{segment.cause, segment.channel, s.plan.sampleAt(segment.from), s.plan.sampleAt(segment.to-1) + 1})
	}
	keepUpTo(s.X.Cols)
	s.X = s.X.Slice(0, keptCount)
}
