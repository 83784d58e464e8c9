package chart

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Size is the CSS class that sets the dimensions of a chart.
type Size string

// The sizes. Small and Wide have the same height, and can be combined in a card.
const (
	Small Size = "small"
	Wide  Size = "wide"
	Large Size = "large"
	tall  Size = "large tall"
)

// Chart is a plot with two axes. Its font size is independent of the window width.
type Chart struct {
	Title  string
	Size   Size
	X, Y   Axis
	Curves []Curve

	image    HTML // fills the plot area, instead of Curves
	colorBar HTML // the legend of image
	height   int  // of the plot area, in pixels; overrides that of Size
}

// Curve is a polyline. It is interrupted where a value is NaN.
type Curve struct {
	Name string // for the legend, if any
	X, Y []float64
	// Low, if set, makes the curve a band from Low up to Y.
	Low []float64
	// IntervalLow and IntervalHigh, if set, add a marker and an error bar at each point.
	IntervalLow, IntervalHigh []float64
	// IsReference draws the curve grey and dashed, as a reference line.
	IsReference bool
}

// NewBarCurve returns a bar from zero to each height, at firstX, firstX + step and so on.
// Each bar is widthFraction * step wide.
func NewBarCurve(name string, firstX, step, widthFraction float64, heights []float64) Curve {
	c := Curve{Name: name}
	for i, h := range heights {
		left := firstX + (float64(i)-widthFraction/2)*step
		right := left + widthFraction*step
		c.X, c.Y = append(c.X, left, right), append(c.Y, h, h)
		if widthFraction < 1 {
			c.X, c.Y = append(c.X, right), append(c.Y, math.NaN())
		}
	}
	c.Low = make([]float64, len(c.Y))
	return c
}

// MaxCurves is the number of curves in one chart that have distinct line styles.
const MaxCurves = len(lineStyles)

// lineStyle is an SVG stroke color and dash array.
type lineStyle struct{ color, dashArray string }

// The colors are the Okabe-Ito palette, and the dash arrays also distinguish the curves.
var lineStyles = [...]lineStyle{
	{"#0072b2", "none"}, {"#d55e00", "7 2"}, {"#009e73", "2 2"}, {"#cc79a7", "9 2 2 2"},
	{"#e69f00", "none"}, {"#56b4e9", "4 2"}, {"#000000", "1 3"}, {"#777777", "12 4"},
}

func (s lineStyle) renderAttributes() HTML {
	return formatHTML(`color="%s" stroke="currentColor" stroke-dasharray="%s"`, s.color, s.dashArray)
}

// Render returns the markup of the chart.
func (c Chart) Render() HTML {
	var xs, ys [][]float64
	for _, curve := range c.Curves {
		xs, ys = append(xs, curve.X), append(ys, curve.Y, curve.Low, curve.IntervalLow, curve.IntervalHigh)
	}
	c.X, c.Y = c.X.fitRange(0, xs...), c.Y.fitRange(0.05, ys...)
	xTicks, yTicks := c.X.computeTicks(6), c.Y.computeTicks(5)
	switch {
	case c.Size == tall:
		xTicks, yTicks = c.X.computeTicks(8), c.Y.computeTicks(32)
	case c.Size == Small && !c.X.Log:
		xTicks = c.X.computeTicks(4)
	}
	xLabels, _ := c.X.renderTickLabels(`<b style="left:%.4g%%">%s</b>`, xTicks)
	yLabels, maxLabelLength := c.Y.renderTickLabels(`<i style="bottom:%.4g%%">%s</i>`, yTicks)
	plot, legend := c.image, c.colorBar
	if plot == (HTML{}) {
		plot, legend = c.renderCurves(xTicks, yTicks)
	}
	style := fmt.Sprintf("--gutter:%dpx", 6+7*max(maxLabelLength, 3))
	if c.height > 0 {
		style += fmt.Sprintf(";--height:%dpx", c.height)
	}
	return formatHTML(`<figure class="%s" style="%s"><figcaption>%s</figcaption><div class="chart"><span class="y-label">%s</span>`+
		`<div class="plot">%s%s%s</div><span class="x-label">%s</span></div><div class="legend">%s</div></figure>`,
		c.Size, style, c.Title, c.Y.Label, plot, xLabels, yLabels, c.X.Label, legend)
}

// viewBoxSize is the side of the square SVG viewBox, which is scaled to the plot area.
const viewBoxSize = 1000

func (c Chart) formatPoint(x, y float64) string {
	return fmt.Sprintf("%.0f %.0f ", viewBoxSize*c.X.normalize(x), viewBoxSize*(1-c.Y.normalize(y)))
}

func (c Chart) renderCurves(xTicks, yTicks []float64) (plot, legend HTML) {
	var grid strings.Builder
	for _, x := range xTicks {
		fmt.Fprintf(&grid, "M%sV0", c.formatPoint(x, c.Y.Min))
	}
	for _, y := range yTicks {
		fmt.Fprintf(&grid, "M%sH%d", c.formatPoint(c.X.Min, y), viewBoxSize)
	}
	plot = formatHTML(`<path class="grid" d="%s"/>`, grid.String())
	for i, curve := range c.Curves {
		stroke, class := lineStyles[i%len(lineStyles)], ""
		if curve.IsReference {
			stroke.color, stroke.dashArray = "#566070", "4 3"
		}
		if curve.Low != nil {
			class = "filled"
		}
		plot = Join(plot, formatHTML(`<path class="%s" %s d="%s"/>`, class, stroke.renderAttributes(), c.formatPath(curve)), c.renderErrorBars(curve, stroke.color))
		if curve.Name != "" {
			legend = Join(legend, formatHTML(`<span><svg><path %s d="M0 4H26"/></svg>%s</span>`, stroke.renderAttributes(), curve.Name))
		}
	}
	return formatHTML(`<svg role="img" aria-label="%s" viewBox="0 0 %d %[2]d" preserveAspectRatio="none">%s</svg>`, c.Title, viewBoxSize, plot), legend
}

// formatPath returns SVG path data, with a subpath for each contiguous run of curve. A band is closed along its lower edge.
func (c Chart) formatPath(curve Curve) string {
	var path strings.Builder
	var upperEdge, lowerEdge []string
	flushSubpath := func() {
		slices.Reverse(lowerEdge)
		if len(upperEdge) > 0 {
			path.WriteString("M" + strings.Join(slices.Compact(append(upperEdge, lowerEdge...)), ""))
		}
		if len(lowerEdge) > 0 {
			path.WriteString("Z")
		}
		upperEdge, lowerEdge = nil, nil
	}
	for i, x := range curve.X {
		if !c.X.isPlottable(x) || !isFinite(curve.Y[i]) {
			flushSubpath()
			continue
		}
		upperEdge = append(upperEdge, c.formatPoint(x, curve.Y[i]))
		if curve.Low != nil {
			lowerEdge = append(lowerEdge, c.formatPoint(x, curve.Low[i]))
		}
	}
	flushSubpath()
	return path.String()
}

// renderErrorBars returns a marker at each point of curve, with a capped bar over its interval.
func (c Chart) renderErrorBars(curve Curve, color string) HTML {
	if curve.IntervalLow == nil {
		return HTML{}
	}
	var bars, markers string
	for i, x := range curve.X {
		if !c.X.isPlottable(x) || !isFinite(curve.Y[i]) {
			continue
		}
		markers += "M" + c.formatPoint(x, curve.Y[i]) + "h.1"
		if low, high := curve.IntervalLow[i], curve.IntervalHigh[i]; isFinite(high - low) {
			bars += fmt.Sprintf("M%sm-9 0h18m-9 0L%sm-9 0h18", c.formatPoint(x, low), c.formatPoint(x, high))
		}
	}
	return formatHTML(`<path stroke="%s" d="%s"/><path class="marker" stroke="%[1]s" d="%[3]s"/>`, color, bars, markers)
}

// Estimate is a point estimate with its confidence interval.
type Estimate struct{ Value, Low, High float64 }

// RenderIntervals draws the estimates as error bars on a common axis, in the cells of a table column,
// and also returns the column heading. A NaN value has an empty cell. A finite bound is drawn as a dashed line.
func RenderIntervals(label string, estimates []Estimate, bound float64) (heading HTML, cells []HTML) {
	values := []float64{bound}
	for _, e := range estimates {
		values = append(values, e.Value, e.Low, e.High)
	}
	axis := Axis{}.fitRange(0.03, values)
	cells = make([]HTML, len(estimates))
	for i, e := range estimates {
		if !isFinite(e.Value) {
			continue
		}
		var whiskers HTML
		if low, high := 100*axis.normalize(e.Low), 100*axis.normalize(e.High); isFinite(high - low) {
			whiskers = formatHTML(`<i style="left:%.4g%%;width:%.4g%%"></i>`, low, high-low)
		}
		if isFinite(bound) {
			whiskers = Join(whiskers, formatHTML(`<u style="left:%.4g%%"></u>`, 100*axis.normalize(bound)))
		}
		cells[i] = formatHTML(`<span class="interval">%s<b style="left:%.4g%%"></b></span>`, whiskers, 100*axis.normalize(e.Value))
	}
	ticks, _ := axis.renderTickLabels(`<b style="left:%.4g%%">%s</b>`, axis.computeTicks(4))
	return formatHTML(`<span class="scale">%s%s</span>`, label, ticks), cells
}
