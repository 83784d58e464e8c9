package chart

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss/internal/separator/instantaneous/refine"
)

// dynamicRangeDB is the displayed range of spectra, below their peak.
const dynamicRangeDB = 70

// buildTimeAxis returns an axis in seconds, in minutes above 10 minutes, or in samples if the sample rate is unknown.
func (s *SignalSummary) buildTimeAxis() Axis {
	label, samplesPerUnit := "Time (s)", s.info.Rate
	switch {
	case samplesPerUnit == 0:
		label, samplesPerUnit = "Sample", 1
	case float64(s.info.Frames) > 600*samplesPerUnit:
		label, samplesPerUnit = "Time (min)", 60*samplesPerUnit
	}
	return Axis{Label: label, Min: float64(s.startSample) / samplesPerUnit, Max: float64(s.startSample+s.info.Frames) / samplesPerUnit}
}

func (s *SignalSummary) computeBandFrequency(band float64) float64 {
	return s.computeBandEdge(band) * s.sampleRate() / float64(s.fftSize)
}

func (s *SignalSummary) buildFrequencyAxis() Axis {
	axis := Axis{Label: "Frequency (Hz)", Min: s.computeBandFrequency(0), Max: s.computeBandFrequency(float64(s.bandCount)), Log: true}
	if s.info.Rate == 0 {
		axis.Label = "Cycles per sample"
	}
	return axis
}

// collectFiniteSamples returns the decimated samples of channel c, without missing samples.
func (s *SignalSummary) collectFiniteSamples(c int) (values []float64) {
	for _, v := range s.decimated.Row(c) {
		if isFinite(float64(v)) {
			values = append(values, float64(v))
		}
	}
	return values
}

// RenderWaveform draws the min-max envelope of channel c, with its mean removed. unit
// is used if the channel has no unit.
func (s *SignalSummary) RenderWaveform(c int, title, unit string) HTML {
	return s.buildWaveform(c, title, unit).Render()
}

func (s *SignalSummary) buildWaveform(c int, title, unit string) Chart {
	x, mean := s.buildTimeAxis(), 0.0
	if values := s.collectFiniteSamples(c); len(values) > 0 {
		mean = stat.Mean(values, nil)
	}
	var band Curve
	for k, maximum := range s.maxima.Row(c) {
		lower, upper := float64(s.minima.Row(c)[k])-mean, float64(maximum)-mean
		if lower > upper {
			upper = math.NaN()
			lower = upper
		}
		band.X = append(band.X, x.Min+(x.Max-x.Min)*(float64(k)+0.5)/float64(s.columnCount))
		band.Low, band.Y = append(band.Low, lower), append(band.Y, upper)
	}
	if s.info.Audio {
		unit = "full scale"
	}
	y := Axis{Label: fmt.Sprintf("Level (%s)", cmp.Or(s.info.Channels[c].Unit, unit))}
	return Chart{Title: title, Size: Wide, X: x, Y: y, Curves: []Curve{band}}
}

func convertToDecibels(ratio float64) float64 { return 10 * math.Log10(ratio+1e-30) }

// RenderSpectrogram draws the power of channel c over time and frequency. It requires ComputeSpectra.
func (s *SignalSummary) RenderSpectrogram(c int) HTML {
	power := s.power[c]
	peak := max(float64(slices.Max(power.Data)), 1e-30)
	imageURL := heatColormap.encodeImageURL(s.columnCount, s.bandCount, func(k, band int) float64 {
		if s.minima.Row(c)[k] > s.maxima.Row(c)[k] {
			return math.NaN()
		}
		return 1 + convertToDecibels(float64(power.Row(k)[band])/peak)/dynamicRangeDB
	})
	return Chart{
		Title: "Spectrogram", Size: Wide, X: s.buildTimeAxis(), Y: s.buildFrequencyAxis(),
		image: formatHTML(`<img alt="Spectrogram" src="%s">`, imageURL), colorBar: heatColormap.renderColorBar(fmt.Sprintf("−%d dB", dynamicRangeDB), "peak"),
	}.Render()
}

// RenderSpectrum draws the time-averaged power spectrum of channel c. It requires ComputeSpectra.
func (s *SignalSummary) RenderSpectrum(c int) HTML {
	var curve Curve
	for band := range s.bandCount {
		sum := 0.0
		for k := range s.columnCount {
			sum += float64(s.power[c].Row(k)[band])
		}
		curve.X, curve.Y = append(curve.X, s.computeBandFrequency(float64(band)+0.5)), append(curve.Y, convertToDecibels(sum))
	}
	floats.AddConst(-floats.Max(curve.Y), curve.Y)
	y := Axis{Label: "Power (dB)", Min: max(min(floats.Min(curve.Y), -dynamicRangeDB/3), -dynamicRangeDB)}
	return Chart{Title: "Spectrum", Size: Small, X: s.buildFrequencyAxis(), Y: y, Curves: []Curve{curve}}.Render()
}

// RenderDistribution draws the histogram of channel c and its fitted score function, each
// with that of a Gaussian for reference. It returns empty markup for a flat channel.
func (s *SignalSummary) RenderDistribution(c int) HTML {
	const halfRange, binCount = 5.0, 41 // halfRange is in standard deviations
	const binWidth = 2 * halfRange / binCount
	values := s.collectFiniteSamples(c)
	mean, deviation := stat.PopMeanStdDev(values, nil)
	if !(deviation > 0) {
		return HTML{}
	}
	standardized, density := make([]float32, len(values)), make([]float64, binCount)
	for t, v := range values {
		standardized[t] = float32((v - mean) / deviation)
		if bin := (float64(standardized[t]) + halfRange) / binWidth; bin >= 0 && bin < binCount {
			density[int(bin)] += 1 / (binWidth * float64(len(values)))
		}
	}
	grid := floats.Span(make([]float64, binCount), binWidth/2-halfRange, halfRange-binWidth/2)
	gaussian := Curve{Name: "Gaussian", X: grid, IsReference: true}
	for _, y := range grid {
		gaussian.Y = append(gaussian.Y, math.Exp(-y*y/2)/math.Sqrt(2*math.Pi))
	}
	x := Axis{Label: "Level (SD)", Min: -halfRange, Max: halfRange}
	histogram := Chart{
		Title: "Histogram", Size: Small, X: x, Y: Axis{Label: "Density", Min: 1e-3, Max: max(1, floats.Max(density)), Log: true},
		Curves: []Curve{NewBarCurve("", grid[0], binWidth, 1, density), gaussian},
	}
	return Join(histogram.Render(), buildScoreFunctionChart(standardized, x).Render())
}

// buildScoreFunctionChart plots the score function -p'/p of standardized over its range. It adds Gaussian
// noise to standardized in place, which smooths the density to the resolution of a small chart.
func buildScoreFunctionChart(standardized []float32, x Axis) Chart {
	const pointCount, maxScore, noiseStdDev = 100, 8, 0.1
	random := rand.New(rand.NewPCG(0, 0))
	for t := range standardized {
		standardized[t] += float32(noiseStdDev * random.NormFloat64())
	}
	minimum, maximum := findFiniteMinMax(standardized)
	minimum, maximum = max(minimum, float32(x.Min)), min(maximum, float32(x.Max))
	grid := make([]float32, pointCount)
	for i := range grid {
		grid[i] = minimum + (maximum-minimum)*float32(i)/(pointCount-1)
	}
	fitted := make([]float32, len(grid))
	refine.FitScore(standardized).Apply(fitted, grid)
	var curve Curve
	for i, v := range fitted {
		curve.X, curve.Y = append(curve.X, float64(grid[i])), append(curve.Y, float64(v))
	}
	endpoints := []float64{x.Min, x.Max}
	return Chart{
		Title: "Fitted nonlinearity", Size: Small, X: x, Y: Axis{Label: "g (1/SD)", Min: -maxScore, Max: maxScore},
		Curves: []Curve{curve, {Name: "Gaussian", X: endpoints, Y: endpoints, IsReference: true}},
	}
}
