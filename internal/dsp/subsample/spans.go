package subsample

import (
	"slices"

	"github.com/bss/bss/internal/dsp/fft"
	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// ConcatSpans returns the concatenation of the given spans of r. Each span fades in and out over fadeSamples samples.
func ConcatSpans(r series.Reader, spans []series.Span, fadeSamples int) series.Reader {
	info, ends, fadeWindow := r.Info(), make([]int, len(spans)), fft.Hann[float32](2*fadeSamples)
	info.Frames = 0
	for k, span := range spans {
		info.Frames += span.To - span.From
		ends[k] = info.Frames
	}
	return series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		for offset := 0; offset < dst.Cols; {
			k, _ := slices.BinarySearch(ends, startSample+offset+1)
			span, remaining := spans[k], ends[k]-startSample-offset
			chunk, sourceStart := dst.Slice(offset, min(offset+remaining, dst.Cols)), span.To-remaining
			if err := r.ReadAt(chunk, sourceStart); err != nil {
				return err
			}
			for c := range chunk.Rows {
				for i, fadeStart := range []int{span.From, span.To - fadeSamples} {
					gains, samples := fir.Intersect(fadeWindow[i*fadeSamples:][:fadeSamples], chunk.Row(c), fadeStart-sourceStart)
					kernel.MulElem(kernel.RowVector(samples), kernel.RowVector(samples), kernel.RowVector(gains))
				}
			}
			offset += chunk.Cols
		}
		return nil
	}}
}

// AppendSpan appends span to spans, merging it with the last element if the two are adjacent.
func AppendSpan(spans []series.Span, span series.Span) []series.Span {
	if last := len(spans) - 1; last >= 0 && spans[last].To == span.From {
		spans[last].To = span.To
		return spans
	}
	return append(spans, span)
}
