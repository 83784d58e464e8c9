package chart

import (
	"fmt"
	"slices"

	"github.com/bss/bss/internal/dsp/statistics"
)

// Highlight is a sample range with a diagnostic in the given Channels, or in all if Channels is empty.
type Highlight struct {
	From, To int
	Channels []int
}

// RenderActivity draws the level over time of each of the first channels as a heat map strip with the given name, and outlines the highlights.
func (s *SignalSummary) RenderActivity(names []string, highlights []Highlight) HTML {
	const maxChannels, stripHeightPixels = 32, 22
	const rangeDB, peakQuantile = 30, 0.95 // the level at peakQuantile is drawn darkest
	channelCount := min(len(s.info.Channels), maxChannels)
	levels, peakLevels := make([][]float64, channelCount), make([]float64, channelCount)
	for c := range channelCount {
		for k, maximum := range s.maxima.Row(c) {
			levels[c] = append(levels[c], 2*convertToDecibels(max(0, float64(maximum)-float64(s.minima.Row(c)[k]))))
		}
		peakLevels[c] = max(statistics.Quantile(levels[c], peakQuantile), slices.Max(levels[c])-rangeDB, 2*convertToDecibels(0)+rangeDB)
	}
	image := formatHTML(`<img class="cells" alt="The level of each source at each time" src="%s">`,
		blueColormap.encodeImageURL(s.columnCount, channelCount, func(k, y int) float64 { return 1 + (levels[channelCount-1-y][k]-peakLevels[channelCount-1-y])/rangeDB }))
	colorBar := blueColormap.renderColorBar(fmt.Sprintf("−%d dB", rangeDB), "peak")
	for _, highlight := range highlights {
		for c := range channelCount {
			if len(highlight.Channels) == 0 || slices.Contains(highlight.Channels, c) {
				percentPerSample := 100 / float64(s.info.Frames)
				image = Join(image, formatHTML(`<u style="left:%.4g%%;width:%.4g%%;top:%dpx;height:%dpx"></u>`,
					percentPerSample*float64(highlight.From), percentPerSample*float64(highlight.To-highlight.From), c*stripHeightPixels, stripHeightPixels))
			}
		}
	}
	if len(highlights) > 0 {
		colorBar = Join(colorBar, formatHTML(`<span><u class="key"></u>flagged by a diagnostic</span>`))
	}
	names = slices.Clone(names[:channelCount])
	slices.Reverse(names)
	return RenderRow(Chart{Size: tall, X: s.buildTimeAxis(), Y: NewIndexAxis("", channelCount, names), image: image, colorBar: colorBar, height: channelCount * stripHeightPixels}.Render())
}

// RenderOverlay draws the waveform of channel k of after over that of channel c of s.
func (s *SignalSummary) RenderOverlay(c int, after *SignalSummary, k int, title string) HTML {
	overlay := s.buildWaveform(c, title, "as stored")
	overlay.Curves = append(overlay.Curves, after.buildWaveform(k, "", "").Curves...)
	overlay.Curves[0].Name, overlay.Curves[1].Name = "before", "after"
	return overlay.Render()
}
