package audio

import (
	"context"
	"math"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/series"
)

// Summary holds the statistics of one signal of a file, in the signal's unit. Missing samples,
// which Gaps counts, are ignored; the statistics are zero if all samples are missing.
type Summary struct {
	Number  int     `json:"number"` // the 1-based position that Options.Include accepts
	Name    string  `json:"name"`
	Unit    string  `json:"unit,omitempty"`
	Rate    float64 `json:"rate"` // zero if unknown
	Samples int     `json:"samples"`
	Gaps    int     `json:"gaps"`
	Mean    float64 `json:"mean"`
	RMS     float64 `json:"rms"`
	Min     float64 `json:"min"`
	Max     float64 `json:"max"`
	// Aside is true for an excluded signal: one that is not among the File's channels.
	Aside bool `json:"aside,omitempty"`
}

// Summarize reads the whole file and returns the statistics of each channel. For a format with
// per-signal sample rates (EDF and BDF), it also covers the excluded signals, except annotations.
func (f *File) Summarize(ctx context.Context) ([]Summary, error) {
	channelSummaries, err := summarizeChannels(ctx, f.file.Selected, f)
	content, isMultirate := f.file.Content.(format.Multirate)
	if err != nil || !isMultirate {
		return channelSummaries, err
	}
	summaries := make([]Summary, len(f.file.Signals))
	for i, row := range format.InvertSelection(f.file.Selected, len(summaries)) {
		if row >= 0 {
			summaries[i] = channelSummaries[row]
			continue
		}
		excluded, err := summarizeChannels(ctx, []int{i}, content.Signal(i))
		if err != nil {
			return nil, f.file.WrapError(err)
		}
		summaries[i] = excluded[0]
		summaries[i].Aside = true
	}
	return summaries, nil
}

func summarizeChannels(ctx context.Context, signalIndices []int, r series.Reader) ([]Summary, error) {
	info := r.Info()
	totals := make([]moments, len(info.Channels))
	for i := range totals {
		totals[i].valueRange = format.EmptyRange()
	}
	err := format.VisitOrdered(ctx, r, info.BlockFrames(), nil, func(s *format.Scratch, _ int) error {
		for i := range totals {
			totals[i].add(s.Block.Row(i), info.Channels[i].Offset)
		}
		return nil
	})
	summaries := make([]Summary, len(totals))
	for i, total := range totals {
		c := info.Channels[i]
		s := Summary{Number: signalIndices[i] + 1, Name: c.Name, Unit: c.Unit, Rate: info.Rate, Samples: info.Frames, Gaps: info.Frames - total.count}
		if n := float64(total.count); n > 0 {
			s.Mean, s.RMS, s.Min, s.Max = total.sum/n, math.Sqrt(total.sumOfSquares/n), total.valueRange.Min, total.valueRange.Max
		}
		summaries[i] = s
	}
	return summaries, err
}

type moments struct {
	count             int
	sum, sumOfSquares float64
	valueRange        format.Range
}

func (m *moments) add(x []float32, offset float64) {
	count, sum, sumOfSquares := 0, 0.0, 0.0
	for _, stored := range x {
		if v := float64(stored) + offset; format.IsFinite(v) {
			count, sum, sumOfSquares = count+1, sum+v, sumOfSquares+v*v
		}
	}
	m.count, m.sum, m.sumOfSquares = m.count+count, m.sum+sum, m.sumOfSquares+sumOfSquares
	blockRange, _ := format.ComputeRange(x, offset)
	m.valueRange.Merge(blockRange)
}
