package preprocess

import (
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// Glitches are the intervals of audio in which one microphone does not record the same sound as the others. Unlike
// the bad segments of a [TrainingSet], they are muted and not removed, so an analysis keeps its timeline.
type Glitches struct {
	Spikes   []series.Span // isolated samples far above the peak level
	Dropouts []series.Span // a constant or missing signal in some channels
}

// FindGlitches scans all of r, which must be of bounded length.
func FindGlitches(ctx context.Context, r series.Reader) (g Glitches, err error) {
	// Constant intervals beyond this fraction are the work of a noise gate or an editor, and are part of the signal.
	const maxDropoutFraction = 0.25
	const spikeRatio = 10 // to the peak level, and to the amplitude two tiles before and after
	amplitudes, err := measureTileAmplitudes(ctx, r)
	if err != nil || amplitudes.Cols == 0 {
		return g, err
	}
	isSpike, constantCounts := make([]bool, amplitudes.Cols), make([]int, amplitudes.Cols)
	activeChannelCount := 0
	for c := range amplitudes.Rows {
		row := amplitudes.Row(c)
		peak := statistics.Sort(row).LowerQuantile(peakQuantile)
		if peak == 0 {
			continue
		}
		activeChannelCount++
		for k, amplitude := range row {
			if amplitude == 0 {
				constantCounts[k]++
			}
			isFarAbove := func(other int) bool { return other < 0 || other >= len(row) || amplitude > spikeRatio*row[other] }
			isSpike[k] = isSpike[k] || amplitude > spikeRatio*peak && isFarAbove(k-2) && isFarAbove(k+2)
		}
	}
	dropoutCount := 0
	for k, constantCount := range constantCounts {
		span := series.Span{From: (k - 1) * tileLength, To: (k + 2) * tileLength}
		if isSpike[k] {
			g.Spikes = mergeSpan(g.Spikes, span)
		}
		if constantCount > 0 && constantCount < activeChannelCount {
			g.Dropouts, dropoutCount = mergeSpan(g.Dropouts, span), dropoutCount+1
		}
	}
	if float64(dropoutCount) > maxDropoutFraction*float64(amplitudes.Cols) {
		g.Dropouts = nil
	}
	return g, nil
}

// measureTileAmplitudes returns the peak-to-peak amplitudes of r, [channels x tiles]. NaN counts as zero.
func measureTileAmplitudes(ctx context.Context, r series.Reader) (series.Block, error) {
	info, scratch := r.Info(), make([]series.Block, parallel.WorkerCount())
	amplitudes := series.NewBlock(len(info.Channels), (info.Frames+tileLength-1)/tileLength)
	return amplitudes, parallel.ForChunks(ctx, info.Frames, 4*blockLength, func(worker, from, to int) error {
		x := &scratch[worker]
		x.Resize(amplitudes.Rows, to-from)
		err := r.ReadAt(*x, from)
		kernel.ZeroOutOfRange(*x, float32(math.Inf(1)))
		for c := range x.Rows {
			for t := 0; t < x.Cols; t += tileLength {
				low, high, _ := kernel.MinMaxSum(x.Row(c)[t:min(t+tileLength, x.Cols)])
				amplitudes.Row(c)[(from+t)/tileLength] = high - low
			}
		}
		return err
	})
}

// Spans returns the spikes and the dropouts.
func (g Glitches) Spans() []series.Span { return slices.Concat(g.Spikes, g.Dropouts) }

// Mute returns r with zeros in all channels within spans, which may overlap and exceed the signal.
func Mute(r series.Reader, spans []series.Span) series.Reader {
	if len(spans) == 0 {
		return r
	}
	return series.Lazy{Description: r.Info(), Read: func(dst series.Block, startSample int) error {
		err := r.ReadAt(dst, startSample)
		ClearSpans(dst, startSample, spans)
		return err
	}}
}

// ClearSpans zeroes the samples of x that lie within spans. The first column of x is the sample startSample.
func ClearSpans(x series.Block, startSample int, spans []series.Span) {
	for _, span := range spans {
		if from, to := max(span.From-startSample, 0), min(span.To-startSample, x.Cols); from < to {
			x.Slice(from, to).Clear()
		}
	}
}

// mergeSpan appends next to the sorted spans, or extends the last of them if the two overlap.
func mergeSpan(spans []series.Span, next series.Span) []series.Span {
	if last := len(spans) - 1; last >= 0 && spans[last].To >= next.From {
		spans[last].To = next.To
		return spans
	}
	return append(spans, next)
}
