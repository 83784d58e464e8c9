package quality

import (
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

const (
	analysisRateHz   = 8000  // the outputs are decimated to about this rate
	frameSeconds     = 0.128 // the length of an STFT frame
	framesPerExcerpt = 32    // they overlap by half, so an excerpt lasts 2 s
	minExcerptCount  = 4
	maxExcerptCount  = 32
)

// excerptPlan positions excerpts evenly from the first sample of a signal to its last.
type excerptPlan struct {
	subsample.Blocks
	fftSize int           // in decimated samples
	muted   []series.Span // in columns of the excerpts
}

// newExcerptPlan plans up to maxCount evenly spaced excerpts, plus one at each of hintSamples that is not near another.
func newExcerptPlan(info series.Info, maxCount int, hintSamples []int) excerptPlan {
	p := excerptPlan{Decimation: max(1, int(preprocess.SampleRateOrDefault(info)/analysisRateHz))}
	p.setFFTSize(max(2*bandCount, stft.NearestFFTSize(frameSeconds*preprocess.SampleRateOrDefault(info)/float64(p.Decimation))))
	for p.fftSize > 2*bandCount && 2*p.SourceLength() > info.Frames {
		p.setFFTSize(p.fftSize / 2)
	}
	count, lastStart := min(maxCount, max(1, (info.Frames+p.SourceLength()/2)/p.SourceLength())), max(0, info.Frames-p.SourceLength())
	p.Starts = subsample.NewSpanningBlocks(count, p.SourceLength(), info.Frames).Starts
	for _, hint := range hintSamples {
		if start := min(hint, lastStart); !slices.ContainsFunc(p.Starts, func(s int) bool { return max(s-start, start-s) < p.SourceLength() }) {
			p.Starts = append(p.Starts, start)
		}
	}
	slices.Sort(p.Starts)
	return p
}

// setFFTSize sets fftSize, and the excerpt length that follows from it.
func (p *excerptPlan) setFFTSize(fftSize int) {
	p.fftSize, p.Length = fftSize, (framesPerExcerpt+1)*fftSize/2
}

// muteGlitches excludes the glitches of the microphones r from the excerpts, with the interval over which filters spread them.
func (p *excerptPlan) muteGlitches(ctx context.Context, r series.Reader) error {
	const spreadSeconds = 0.75 // half the longest filter
	spans, spread := p.Spans(), int(spreadSeconds*preprocess.SampleRateOrDefault(r.Info()))
	if spans[len(spans)-1].To > r.Info().Frames { // the signal is shorter than one excerpt
		return nil
	}
	glitches, err := preprocess.FindGlitches(ctx, subsample.ConcatSpans(r, spans, 0))
	mutedCount := 0
	for _, span := range glitches.Spans() {
		span = series.Span{From: (span.From - spread) / p.Decimation, To: (span.To + spread) / p.Decimation}
		p.muted, mutedCount = append(p.muted, span), mutedCount+span.To-span.From
	}
	if 2*mutedCount > len(spans)*p.Length { // glitches that frequent are part of what is evaluated
		p.muted = nil
	}
	return err
}

// readExcerpts returns the excerpts of r concatenated, decimated and with their means removed. Aliasing affects none of the tests.
func (p excerptPlan) readExcerpts(ctx context.Context, r series.Reader) (series.Block, error) {
	channelCount, length := len(r.Info().Channels), p.Length
	x, decimated := series.NewBlock(channelCount, len(p.Starts)*length), subsample.Decimate(r, p.Decimation)
	return x, parallel.TryFor(ctx, len(p.Starts), func(_, k int) error {
		excerpt := x.Slice(k*length, (k+1)*length)
		if err := series.ReadPadded(decimated, excerpt, p.Starts[k]/p.Decimation); err != nil {
			return err
		}
		kernel.ZeroOutOfRange(excerpt, math.MaxFloat32)
		preprocess.ClearSpans(excerpt, k*length, p.muted)
		for i := range channelCount {
			kernel.AffineInPlace(kernel.RowView(excerpt, i), 1, float32(-kernel.Sum(excerpt.Row(i))/float64(length)))
		}
		return nil
	})
}
