package chart

import (
	"cmp"
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Comparison holds the plot data of a signal before and after processing.
type Comparison struct {
	Channels          []int             // indices, by decreasing variance of the difference
	overview, closeUp [2]*SignalSummary // before and after
}

// NewComparison summarizes the maxChannels channels that changed most, with a close-up of
// closeUpSamples samples centered on the largest change in the first of them.
func NewComparison(ctx context.Context, before, after series.Reader, maxChannels, closeUpSamples int) (c Comparison, err error) {
	info := before.Info()
	difference, err := NewSignalSummary(ctx, series.Map(series.Stack(before, after), info, func(dst, src series.Block) {
		kernel.AddWeighted(dst, 1, src.SliceRows(0, dst.Rows), -1, src.SliceRows(dst.Rows, src.Rows), 0)
	}), 0, info.Frames)
	if err != nil {
		return c, err
	}
	order, variances := series.Indices(len(info.Channels)), make([]float64, len(info.Channels))
	for channel := range variances {
		variances[channel] = stat.PopVariance(append(difference.collectFiniteSamples(channel), 0), nil)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(variances[b], variances[a]) })
	c.Channels, closeUpSamples = order[:min(maxChannels, len(order))], min(closeUpSamples, info.Frames)
	peakToPeak := make([]float64, difference.columnCount)
	for k := range peakToPeak {
		peakToPeak[k] = float64(difference.maxima.Row(order[0])[k] - difference.minima.Row(order[0])[k])
	}
	startSample := max(0, min(difference.computeColumnStart(floats.MaxIdx(peakToPeak))-closeUpSamples/2, info.Frames-closeUpSamples))
	for k, r := range []series.Reader{series.Select(before, c.Channels), series.Select(after, c.Channels)} {
		if c.overview[k], err = NewSignalSummary(ctx, r, 0, info.Frames); err != nil {
			return c, err
		}
		if c.closeUp[k], err = NewSignalSummary(ctx, r, startSample, startSample+closeUpSamples); err != nil {
			return c, err
		}
	}
	return c, nil
}

// RenderCharts returns the full waveform and the close-up of channel c.Channels[k], each with before and after overlaid.
func (c Comparison) RenderCharts(k int) (charts []HTML) {
	for i, summaries := range [][2]*SignalSummary{c.overview, c.closeUp} {
		charts = append(charts, summaries[0].RenderOverlay(k, summaries[1], k, []string{"Waveform", "Close-up"}[i]))
	}
	return charts
}
