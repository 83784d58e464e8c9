package chart

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// Axis is the horizontal or vertical axis of a chart.
type Axis struct {
	Label string // with the unit
	// Min and Max, if they are equal, are taken from the data.
	Min, Max float64
	Log      bool
	// IntegerTicks restricts ticks to integers.
	IntegerTicks bool
	// Names, if set, replace the tick labels at 1, 2, 3 and so on.
	Names []string
}

func isFinite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

// isPlottable reports whether v is finite and, on a logarithmic axis, positive.
func (a Axis) isPlottable(v float64) bool { return isFinite(v) && (v > 0 || !a.Log) }

// fitRange returns a with a non-empty range: its existing range, or else that of values,
// padded by paddingFraction of its width at each non-zero end.
func (a Axis) fitRange(paddingFraction float64, values ...[]float64) Axis {
	if a.Min < a.Max {
		return a
	}
	a.Min, a.Max = math.Inf(1), math.Inf(-1)
	for _, slice := range values {
		for _, v := range slice {
			if a.isPlottable(v) {
				a.Min, a.Max = min(a.Min, v), max(a.Max, v)
			}
		}
	}
	if a.Min > a.Max {
		a.Min, a.Max = 1, 1
	}
	switch magnitude := math.Abs(a.Max); {
	case a.Log && a.Max < 10*a.Min:
		a.Min, a.Max = a.Min/3.2, a.Max*3.2
	case magnitude == 0 && a.Min == 0:
		a.Min, a.Max = -1, 1
	case a.Max-a.Min < 1e-6*magnitude:
		a.Min, a.Max = a.Min-magnitude/2, a.Max+magnitude/2
	case !a.Log:
		margin := paddingFraction * (a.Max - a.Min)
		if a.Min != 0 {
			a.Min -= margin
		}
		if a.Max != 0 {
			a.Max += margin
		}
	}
	return a
}

// normalize returns the position of v along the axis, clamped to [0, 1].
func (a Axis) normalize(v float64) float64 {
	if a.Log {
		return max(0, min(1, math.Log(max(v, a.Min)/a.Min)/math.Log(a.Max/a.Min)))
	}
	return max(0, min(1, (v-a.Min)/(a.Max-a.Min)))
}

// computeTicks returns round values on the axis, with at most about maxIntervals intervals between them.
func (a Axis) computeTicks(maxIntervals int) (values []float64) {
	if a.Log {
		return a.computeLogTicks(maxIntervals)
	}
	step := roundUpStep((a.Max - a.Min) / float64(maxIntervals))
	if a.IntegerTicks || a.Names != nil {
		step = max(step, 1)
	}
	const tolerance = 1e-9
	first := math.Ceil(a.Min/step - tolerance)
	for k := range maxIntervals + 1 {
		if n := first + float64(k); n <= a.Max/step+tolerance {
			values = append(values, n*step)
		}
	}
	return values
}

// computeLogTicks returns powers of ten and, if maxIntervals allows, three times each.
func (a Axis) computeLogTicks(maxIntervals int) (values []float64) {
	exponents := Axis{Min: math.Log10(a.Min), Max: math.Log10(a.Max), IntegerTicks: true}
	if 2*(exponents.Max-exponents.Min) > float64(maxIntervals) {
		for _, exponent := range exponents.computeTicks(maxIntervals) {
			values = append(values, math.Pow(10, exponent))
		}
		return values
	}
	for exponent := math.Floor(exponents.Min); exponent <= exponents.Max; exponent++ {
		values = append(values, math.Pow(10, exponent), 3*math.Pow(10, exponent))
	}
	return slices.DeleteFunc(values, func(v float64) bool { return v < a.Min || v > a.Max })
}

// roundUpStep returns the smallest value of the 1-2-5 series that is at least minStep.
func roundUpStep(minStep float64) float64 {
	decade := math.Pow(10, math.Floor(math.Log10(minStep)))
	for _, multiplier := range []float64{1, 2, 5} {
		if multiplier*decade >= minStep*(1-1e-9) {
			return multiplier * decade
		}
	}
	return 10 * decade
}

// formatTick returns a compact label for the tick at v.
func (a Axis) formatTick(v float64) string {
	const digits, maxNameLength = 8, 9
	if i := int(v) - 1; i >= 0 && i < len(a.Names) {
		if name := []rune(a.Names[i]); len(name) > maxNameLength {
			return "…" + string(name[len(name)-maxNameLength+1:])
		}
		return a.Names[i]
	}
	text := strconv.FormatFloat(v, 'g', digits, 64)
	switch magnitude := math.Abs(v); {
	case v == 0:
		text = "0"
	case magnitude >= 1e6 && magnitude < 1e9:
		text = strconv.FormatFloat(v/1e6, 'g', digits, 64) + "M"
	case magnitude >= 1e3 && magnitude < 1e6 && math.Mod(math.Round(v), 100) == 0:
		text = strconv.FormatFloat(v/1e3, 'g', digits, 64) + "k"
	}
	return strings.NewReplacer("e-0", "e−", "-", "−").Replace(text)
}

// renderTickLabels returns the tick labels, and the length of the longest in runes. format
// takes the position of a tick, in percent, and its text.
func (a Axis) renderTickLabels(format string, ticks []float64) (labels HTML, maxLength int) {
	for _, v := range ticks {
		text := a.formatTick(v)
		labels, maxLength = Join(labels, formatHTML(format, 100*a.normalize(v), text)), max(maxLength, len([]rune(text)))
	}
	return labels, maxLength
}
