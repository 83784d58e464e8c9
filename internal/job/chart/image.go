package chart

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/series"
)

// A colormap is a list of RGB color stops, evenly spaced from 0 to 1.
type colormap [][3]float64

// All are legible with red-green color blindness. heatColormap increases monotonically in lightness.
var (
	heatColormap      = colormap{{12, 10, 40}, {62, 40, 125}, {40, 120, 142}, {90, 195, 105}, {253, 235, 60}}
	blueColormap      = colormap{{245, 246, 248}, {130, 185, 225}, {0, 70, 120}}
	divergingColormap = colormap{{20, 100, 170}, {130, 185, 225}, {250, 250, 250}, {245, 175, 110}, {190, 75, 0}}
)

func (m colormap) interpolate(v float64) color.RGBA {
	v = max(0, min(1, v)) * float64(len(m)-1)
	i := min(int(v), len(m)-2)
	interpolateComponent := func(c int) uint8 { return uint8(m[i][c] + (v-float64(i))*(m[i+1][c]-m[i][c])) }
	return color.RGBA{interpolateComponent(0), interpolateComponent(1), interpolateComponent(2), 255}
}

func (m colormap) formatCSS(v float64) string {
	c := m.interpolate(v)
	return fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B)
}

// renderColorBar returns the colormap as a gradient between the labels of its ends.
func (m colormap) renderColorBar(minLabel, maxLabel string) HTML {
	var stops strings.Builder
	for i := range m {
		stops.WriteString("," + m.formatCSS(float64(i)/float64(len(m)-1)))
	}
	return formatHTML(`<span>%s<span class="key" style="background:linear-gradient(90deg%s)"></span>%s</span>`, minLabel, stops.String(), maxLabel)
}

// encodeImageURL returns the data URL of a PNG image of value, with y increasing upwards. NaN is transparent.
func (m colormap) encodeImageURL(width, height int, value func(x, y int) float64) HTML {
	const colorCount = 15 // with the transparent color, four bits per pixel
	palette := color.Palette{color.Transparent}
	for i := range colorCount {
		palette = append(palette, m.interpolate(float64(i)/(colorCount-1)))
	}
	bitmap := image.NewPaletted(image.Rect(0, 0, width, height), palette)
	for y := range height {
		for x := range width {
			if v := value(x, y); !math.IsNaN(v) {
				bitmap.SetColorIndex(x, height-1-y, 1+uint8(math.Round(max(0, min(1, v))*(colorCount-1))))
			}
		}
	}
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, bitmap) // fails only for an empty image, which then stays empty
	return encodeDataURL("image/png", encoded.Bytes())
}

// encodeDataURL returns content as a base64 data URL.
func encodeDataURL(mediaType string, content []byte) HTML {
	return HTML{"data:" + mediaType + ";base64," + base64.StdEncoding.EncodeToString(content)}
}

// RenderWeights shows weights, a [len(names) x len(channels)] matrix of signals of the given kind.
// The colors of each signal are scaled to its largest absolute weight. A small matrix
// is a table of numbers, and a large one a heat map.
func RenderWeights(kind string, names, channels []string, weights *mat.Dense) HTML {
	const maxTableDimension = 12
	maxMagnitudes := make([]float64, len(names))
	for i := range maxMagnitudes {
		maxMagnitudes[i] = max(floats.Norm(weights.RawRowView(i), math.Inf(1)), math.SmallestNonzeroFloat64)
	}
	normalizeWeight := func(i, c int) float64 { return (1 + weights.At(i, c)/maxMagnitudes[i]) / 2 }
	if max(len(names), len(channels)) > maxTableDimension {
		return RenderRow(Chart{
			Size: tall, X: NewIndexAxis(kind+" number", len(names), nil), Y: NewIndexAxis("Channel", len(channels), channels),
			image:    formatHTML(`<img class="cells" alt="The weights" src="%s">`, divergingColormap.encodeImageURL(len(names), len(channels), normalizeWeight)),
			colorBar: divergingColormap.renderColorBar("negative", "positive"),
		}.Render())
	}
	rows := make([]HTML, len(channels))
	for c, channel := range channels {
		rows[c] = formatHTML("<td>%s</td>", channel)
		for i := range names {
			desaturated := 0.5 + 0.7*(normalizeWeight(i, c)-0.5) // to keep the text legible
			rows[c] = Join(rows[c], formatHTML(`<td style="background:%s">%#.3g</td>`, divergingColormap.formatCSS(desaturated), weights.At(i, c)))
		}
	}
	return renderTableRows("matrix", append([]string{"Channel"}, names...), rows)
}

// NewIndexAxis returns an axis for n items, numbered from 1.
func NewIndexAxis(label string, n int, names []string) Axis {
	return Axis{Label: label, Min: 0.5, Max: float64(n) + 0.5, IntegerTicks: true, Names: names}
}

// RenderTopography shows one column of the mixing matrix: as a scalp topography if enough
// channels have electrode locations, and otherwise as a bar chart.
func RenderTopography(channels []series.Channel, weights []float64) HTML {
	if electrodes := findElectrodes(channels, weights); len(electrodes) >= minElectrodes {
		return electrodes.render()
	}
	bars := NewBarCurve("", 1, 1, 1, weights)
	return Chart{Title: "Weight in each channel", Size: Small, X: NewIndexAxis("Channel number", len(weights), nil), Y: Axis{Label: "Weight"}, Curves: []Curve{bars}}.Render()
}
