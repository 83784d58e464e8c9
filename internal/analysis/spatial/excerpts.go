package spatial

import (
	"context"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/series"
)

// Excerpts reads the whole of a short recording, or the concatenated excerpts that package preprocess selects from a long one.
type Excerpts struct {
	series.Reader
	blocks subsample.Blocks // no starts for the whole recording
}

// SelectExcerpts selects the excerpts of r.
func SelectExcerpts(ctx context.Context, r series.Reader) (e Excerpts, err error) {
	e.Reader = r
	if e.blocks, err = preprocess.SelectExcerpts(ctx, r); e.blocks.Starts == nil {
		return e, err
	}
	var spans []series.Span
	for _, span := range e.blocks.Spans() {
		spans = subsample.AppendSpan(spans, span)
	}
	e.Reader = subsample.ConcatSpans(r, spans, ChooseFFTSize(ShortWindowSeconds, r.Info()))
	return e, err
}

// OriginalIndex maps a sample index in the excerpts to its index in the recording.
func (e Excerpts) OriginalIndex(sample int) int { return e.blocks.SourceIndex(sample) }
