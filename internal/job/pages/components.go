package pages

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/eeg/artifact"
	"github.com/bss/bss/internal/eeg/biosignal"
	"github.com/bss/bss/internal/job/chart"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// describeKind returns the term that EEG papers use for a class.
func describeKind(kind artifact.Kind) string {
	terms := map[artifact.Kind]string{artifact.Eyes: "blink or eye movement", artifact.Heart: "heartbeat", artifact.LineNoise: "line noise", artifact.ChannelNoise: "channel noise"}
	return cmp.Or(terms[kind], string(kind))
}

// renderComponents shows each component in a card that opens: removed components first, then retained artifacts, then the rest.
func (c *Cleaning) renderComponents(ctx context.Context) (chart.HTML, error) {
	const closeUpSeconds = 10
	a := c.Assessment
	info, count := a.Info(), min(len(a.Labels), maxSourcesPlotted)
	unmixing := mat.DenseCopyOf(a.Unmixing.Slice(0, count, 0, len(info.Channels)))
	info.Channels = series.Numbered("", count)
	activations := instantaneous.Mix(a.HighPass(a.Recording), unmixing, info)
	overview, err := chart.NewSignalSummary(ctx, activations, 0, info.Frames)
	if err != nil {
		return chart.HTML{}, err
	}
	closeUpLength := min(int(closeUpSeconds*info.Rate), info.Frames)
	closeUp, err := chart.NewSignalSummary(ctx, activations, (info.Frames-closeUpLength)/2, (info.Frames+closeUpLength)/2)
	if err != nil {
		return chart.HTML{}, err
	}
	var cards [3][]chart.HTML
	for k, label := range a.Labels[:count] {
		group, badge := 2, chart.HTML{}
		if slices.Contains(c.Removed, k+1) {
			group, badge = 0, chart.RenderBadge(chart.SeverityError, "removed")
		} else if slices.Contains(artifact.Kinds(), label.Kind) {
			group, badge = 1, chart.RenderBadge(chart.SeverityWarning, "kept")
		}
		spectrum := computeSpectrumCurve(a.Spectra, func(lowHz, highHz float64) float64 { return a.Spectra.MeanDensity(k, lowHz, highHz) })
		caption := fmt.Sprintf("%s of the variance; %s", artifact.FormatPercent(a.ComputeVarianceFraction(k)), label.Evidence)
		cards[group] = append(cards[group], chart.RenderOpeningCard(formatCardID("source", k),
			chart.Join(chart.RenderCardHeader(fmt.Sprintf("%d: %s", k+1, describeKind(label.Kind)), caption, badge),
				chart.RenderRow(chart.RenderTopography(a.Info().Channels, a.Patterns.RawRowView(k)), renderSpectrumChart(chart.Small, spectrum))),
			chart.RenderRow(overview.RenderWaveform(k, "Time course", "SD"), closeUp.RenderWaveform(k, "Close-up", "SD"))))
	}
	return chart.RenderSection("Independent components",
		chart.RenderParagraph("Each card has the topography, with the nose up, and the power spectrum in dB against frequency in Hz. Select a card to open its time course, "+
			"high-passed at 1 Hz, in standard deviations (SD). Removed components are listed first."),
		chart.RenderGrid(slices.Concat(cards[:]...)...)), nil
}

// computeSpectrumCurve returns computeDensity in dB, in bands of equal width on a logarithmic scale.
func computeSpectrumCurve(spectra biosignal.Spectra, computeDensity func(lowHz, highHz float64) float64) (curve chart.Curve) {
	const bandRatio = 1.08 // between adjacent band edges
	for lowHz := 1.0; lowHz*bandRatio < spectra.BinFrequency(spectra.Cols-1); lowHz *= bandRatio {
		curve.X, curve.Y = append(curve.X, lowHz*math.Sqrt(bandRatio)), append(curve.Y, 10*math.Log10(computeDensity(lowHz, lowHz*bandRatio)))
	}
	return curve
}

// renderSpectrumChart draws curves, which it shifts so that the maximum of the first is 0 dB.
func renderSpectrumChart(size chart.Size, curves ...chart.Curve) chart.HTML {
	const dynamicRangeDB = 45
	maximum := floats.Max(curves[0].Y)
	for _, curve := range curves {
		floats.AddConst(-maximum, curve.Y)
	}
	return chart.Chart{Title: "Spectrum", Size: size, X: chart.Axis{Label: "Frequency (Hz)", Log: true}, Y: chart.Axis{Label: "Power (dB)", Min: -dynamicRangeDB}, Curves: curves}.Render()
}

// renderSpectra shows the mean spectrum of the channels before and after cleaning, and the loss in each band.
func (c *Cleaning) renderSpectra() chart.HTML {
	a := c.Assessment
	computeMeanCurve := func(name string, spectra biosignal.Spectra) chart.Curve {
		curve := computeSpectrumCurve(spectra, func(lowHz, highHz float64) (density float64) {
			for channel, weight := range a.Weights {
				density += weight * spectra.MeanDensity(channel, lowHz, highHz) * spectra.PowerScale(channel)
			}
			return density
		})
		curve.Name = name
		return curve
	}
	parts := []chart.HTML{chart.RenderParagraph("The mean over the channels, without drift, line noise and bad segments."),
		chart.RenderRow(renderSpectrumChart(chart.Large, computeMeanCurve("Before", a.Before), computeMeanCurve("After", a.After)))}
	if c.Summary.BandLoss != nil {
		var rows [][]any
		for name, loss := range c.Summary.BandLoss.All() {
			rows = append(rows, []any{fmt.Sprintf("%s, %g–%g Hz", name, loss.LowHz, loss.HighHz), artifact.FormatPercent(loss.Overall), artifact.FormatPercent(loss.Worst), loss.WorstChannel})
		}
		parts = append(parts, chart.RenderResponsiveTable([]string{"Band", "Power removed", "In the worst channel", "Worst channel"}, rows))
	}
	return chart.RenderSection("Spectrum before and after", parts...)
}

// describeMethods returns a paragraph for the methods section of a paper.
func (c *Cleaning) describeMethods() string {
	a := c.Assessment
	fit := "after a 1 Hz high-pass filter, with line noise and bad segments excluded"
	if a.Unfiltered {
		fit = "without filtering"
	}
	sentences := []string{fmt.Sprintf("Artifacts were removed with bss. The recording (%s, %s) was decomposed into %s by independent component analysis (ICA), fitted %s.",
		text.FormatCount(len(a.Info().Channels), "channel"), formatDuration(a.Info()), text.FormatCount(len(a.Labels), "component"), fit),
		"Components were classified automatically from their topography, spectrum and time course."}
	var classes []string
	for _, finding := range c.Summary.Found {
		if count := len(slices.DeleteFunc(slices.Clone(finding.Sources), func(k int) bool { return !slices.Contains(c.Removed, k) })); count > 0 {
			text.Appendf(&classes, "%s: %d", describeKind(finding.Kind), count)
		} else if len(finding.Hertz) > 0 && finding.Removed > 0 {
			text.Appendf(&sentences, "Line noise at %.3g Hz and its harmonics was subtracted by sliding-window sinusoidal regression.", finding.Hertz[0])
		} else if finding.Kind == artifact.Heart && finding.Removed > 0 {
			sentences = append(sentences, "A template of the cardiac artifact was subtracted at each heartbeat.")
		}
	}
	if len(classes) == 0 {
		sentences = append(sentences, "No component was removed.")
	} else {
		text.Appendf(&sentences, "Activity of %s (%s) was subtracted from the unfiltered data: all of a component that was selected by number, and otherwise only its artifact.",
			text.FormatCount(len(c.Removed), "component"), strings.Join(classes, "; "))
	}
	if c.Summary.BandLoss != nil {
		var losses []string
		for name, loss := range c.Summary.BandLoss.All() {
			text.Appendf(&losses, "%s (%s)", artifact.FormatPercent(loss.Overall), name)
		}
		text.Appendf(&sentences, "Apart from line noise, power fell by %s.", strings.Join(losses, ", "))
	}
	var names []string
	for _, channel := range c.Summary.BadChannels {
		names = append(names, channel.Name)
	}
	if len(names) > 0 {
		text.Appendf(&sentences, "Bad channels (%s) were identified by criteria adapted from the PREP pipeline (Bigdely-Shamlo et al., 2015), and were not interpolated.", strings.Join(names, ", "))
	}
	return strings.Join(sentences, " ")
}
