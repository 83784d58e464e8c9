// Package pages composes the HTML report of each job from the components of package chart.
package pages

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/eeg/artifact"
	"github.com/bss/bss/internal/job/batch"
	"github.com/bss/bss/internal/job/chart"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// A report plots at most these numbers of channels and sources, which bounds its size.
const maxChannelsPlotted, maxSourcesPlotted = 8, 256

// Separation holds the data of a separation report.
type Separation struct {
	Title                  string
	BatchPath              string // the relative path from this page to its batch report, if any
	Input, Outputs         series.Reader
	Status                 quality.Status
	Reasons                []string
	Diagnostics            []quality.Diagnostic
	Notes, Warnings        []string
	Mixing, Method         string
	Sources                []Source
	ResidualDB             float64 // the level of the input that no source holds; zero if it was not measured
	Files                  []string
	MixingColumns          *mat.Dense // [sources x channels], the transposed mixing matrix; nil unless mixing is instantaneous
	HasMasks, RemovesBleed bool       // the model applies time-frequency masks, or removes bleed
	IsDebleed              bool       // each source is the microphone with its index, and Files has an entry for each
	IsOnline               bool       // adaptive separation, so MixingColumns is valid only at the end of the recording
	Converged              bool
	Passes                 float64
	History                []instantaneous.Snapshot
	FlagFormatter          option.Speller

	before, after signalView
}

// Source has the fields of bss.Source, which is converted to it.
type Source struct {
	Name, Channel                                                                                          string
	Label                                                                                                  artifact.Kind
	Evidence                                                                                               string
	PredictedSIR, OthersFell, Distortion, Explained, Kurtosis, NonGaussianity, Nonstationarity, Dependence float64
}

// Render returns the HTML report.
func (s *Separation) Render(ctx context.Context) (_ []byte, err error) {
	command, input, outputs, referenceChannels := "bss separate", s.Input, s.Outputs, s.findReferenceChannels()
	isAudio := input.Info().Audio && len(referenceChannels) > 0
	if isAudio {
		input, outputs = series.Select(input, referenceChannels), s.nameOutputs()
	}
	if s.IsDebleed {
		command = "bss debleed"
	}
	if s.before, err = newSignalView(ctx, input, maxChannelsPlotted); err != nil {
		return nil, err
	}
	if s.after, err = newSignalView(ctx, outputs, maxSourcesPlotted); err != nil {
		return nil, err
	}
	excerptNote, err := s.extractExcerpts(ctx)
	if err != nil {
		return nil, err
	}
	info := s.Input.Info()
	severity, status := describeStatus(s.Status, s.Warnings)
	banner := chart.RenderBanner(severity, status, slices.Concat(s.describeBleedReduction(), s.Reasons)...)
	summary := chart.RenderParagraph("%s from %s of %s. Mixing: %s. Method: %s.",
		text.FormatCount(len(s.Sources), "source"), text.FormatCount(len(info.Channels), "channel"), formatDuration(info), s.Mixing, s.Method)
	parts := []chart.HTML{renderBatchLink(s.BatchPath), banner, chart.RenderList("Warnings", s.Warnings)}
	if isAudio {
		parts = append(parts, s.renderBeforeAndAfter(excerptNote), s.renderActivity(), chart.RenderSection("The outputs", summary, s.renderSourceTable()))
		s.before.players, s.after.players, excerptNote = nil, nil, chart.HTML{}
	} else {
		parts = append(parts, summary, s.renderSourceTable())
	}
	return chart.RenderPage(command, s.Title, append(parts, chart.RenderList("Notes", s.Notes),
		chart.RenderSection("The sources in detail", s.renderSourceHelp(), excerptNote, s.after.renderCards("source", s.renderSourceDetails)),
		chart.RenderSection("The input in detail", s.before.renderCards("channel", nil)),
		s.renderMixing(), s.renderConvergence())...), nil
}

func classifySeverity(status quality.Status) chart.Severity {
	switch status {
	case quality.Separated, artifact.Clean, artifact.Cleaned:
		return chart.SeverityOK
	case quality.Doubtful, artifact.Noisy, batch.StatusNotEvaluated:
		return chart.SeverityWarning
	}
	return chart.SeverityError
}

func formatDuration(info series.Info) string {
	if info.Rate == 0 {
		return fmt.Sprintf("%d samples", info.Frames)
	}
	return fmt.Sprintf("%.1f s at %.7g Hz", float64(info.Frames)/info.Rate, info.Rate)
}

// extractExcerpts takes the same interval of the input and the sources for the close-ups
// and, for audio, the players. It returns a paragraph that describes the players.
func (s *Separation) extractExcerpts(ctx context.Context) (chart.HTML, error) {
	const closeUpSeconds = 10
	info, channelCount := s.after.Info(), len(s.before.Info().Channels)
	playerCount, sampleCount := chart.PlanExcerpts(info, channelCount+len(s.Sources))
	from := s.after.overview.FindMostActiveInterval(sampleCount)
	if playerCount == 0 { // the most active interval of a non-audio signal is often a bad segment
		sampleCount = max(200, min(int(closeUpSeconds*cmp.Or(info.Rate, 100)), 20_000))
		from = (info.Frames - sampleCount) / 2
	}
	to := from + sampleCount
	if err := cmp.Or(s.before.computeCloseUp(ctx, from, to), s.after.computeCloseUp(ctx, from, to)); err != nil || playerCount == 0 {
		return chart.HTML{}, err
	}
	channelCount = min(channelCount, max(playerCount-len(s.Sources), playerCount/4, 1))
	description := fmt.Sprintf("Each player contains %.1f s to %.1f s, normalized to the same peak level.", float64(from)/info.Rate, float64(to)/info.Rate)
	if playerCount-channelCount < len(s.Sources) {
		description += fmt.Sprintf(" The page size limit allows players for only %s.", text.FormatCount(playerCount-channelCount, "source"))
	}
	return chart.RenderParagraph("%s", description), cmp.Or(s.before.buildPlayers(ctx, channelCount, from, to), s.after.buildPlayers(ctx, playerCount-channelCount, from, to))
}

func (s *Separation) renderSourceHelp() chart.HTML {
	if s.MixingColumns == nil {
		return chart.HTML{}
	}
	help := chart.RenderParagraph("The nonlinearity is the score function of the source's density, g = −p′/p, slightly smoothed. " +
		"The further it is from the Gaussian's straight line, the easier the source is to separate. SD is the standard deviation.")
	if s.Input.Info().Audio || s.IsOnline {
		return help
	}
	return chart.Join(help, chart.RenderParagraph("To remove sources from the recording, pass their numbers to bss clean, with the model in this directory:"),
		chart.RenderCommand("bss clean INPUT "+s.FlagFormatter.Spell(option.Set("model", output.ModelFile), option.Set("remove", "1,2"), option.Set("output", "OUTPUT"))),
		chart.RenderParagraph("In EEG, blinks are rare large peaks, strongest above the eyes; a cardiac artifact is a regular sequence of QRS complexes; "+
			"a muscle artifact has its power above 20 Hz; line noise is a narrow peak at 50 or 60 Hz; and a bad electrode appears in one channel only."))
}

// renderSourceTable lists the sources, each with links to its charts and to its output file, if it has one.
func (s *Separation) renderSourceTable() chart.HTML {
	first, isAudio := s.Sources[0], s.Input.Info().Audio
	newNumberCell := func(format string, value func(Source) float64) func(int) any {
		return func(i int) any { return fmt.Sprintf(format, value(s.Sources[i])) }
	}
	var header []string
	rows := make([][]any, len(s.Sources))
	addColumn := func(applies bool, name string, cell func(i int) any) {
		if !applies {
			return
		}
		header = append(header, name)
		for i := range rows {
			rows[i] = append(rows[i], cell(i))
		}
	}
	addColumn(true, "Source", func(i int) any {
		if i >= maxSourcesPlotted {
			return s.after.names[i]
		}
		return chart.RenderAnchorLink(s.after.names[i], formatCardID("source", i))
	})
	addColumn(first.Label != "", "Label", func(i int) any { return s.Sources[i].Label })
	addColumn(!isAudio || first.Channel == "", s.chooseLocationHeading(), func(i int) any { return s.describeLocation(i) })
	addColumn(len(s.describeBleedReduction()) > 0, "Bleed reduced by", newNumberCell("%.0f dB", func(s Source) float64 { return s.OthersFell }))
	hasDistortion := slices.ContainsFunc(s.Sources, func(source Source) bool { return source.Distortion != 0 })
	addColumn(hasDistortion, "Distortion", func(i int) any { return formatLevel(s.Sources[i].Distortion) })
	addColumn(true, "Predicted SIR", newNumberCell("%.0f dB", func(s Source) float64 { return s.PredictedSIR }))
	addColumn(!isAudio, "Dependence", newNumberCell("%.2f", func(s Source) float64 { return s.Dependence }))
	addColumn(first.Explained > 0, "Variance", newNumberCell("%.1f%%", func(s Source) float64 { return 100 * s.Explained })) // convolutive and online separation report none
	addColumn(first.Explained > 0 && !isAudio, "Excess kurtosis", newNumberCell("%.1f", func(s Source) float64 { return s.Kurtosis }))
	addColumn(s.hasSourceFiles(), "File", func(i int) any { return s.renderFileLink(i) })
	return chart.Join(chart.RenderResponsiveTable(header, rows),
		chart.RenderParagraph("SIR is the signal-to-interference ratio: the power of a source relative to the crosstalk from other sources in its output."),
		s.describeLosses(hasDistortion))
}

func (s *Separation) chooseLocationHeading() string {
	switch {
	case s.Sources[0].Channel == "":
		return "Strongest in"
	case s.Input.Info().Audio:
		return "Reference microphone"
	}
	return "Reference channel"
}

// describeLocation names the reference channel of a source, or the channels with its largest mixing weights.
func (s *Separation) describeLocation(sourceIndex int) string {
	const maxNames = 3
	if channel := s.Sources[sourceIndex].Channel; channel != "" || s.MixingColumns == nil {
		return channel
	}
	channels := s.Input.Info().Channels
	order := series.Indices(len(channels))
	getMagnitude := func(c int) float64 { return math.Abs(s.MixingColumns.At(sourceIndex, c)) }
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(getMagnitude(b), getMagnitude(a)) })
	var names []string
	for _, c := range order[:min(len(order), maxNames)] {
		if getMagnitude(c) > getMagnitude(order[0])/2 {
			names = append(names, channels[c].Name)
		}
	}
	return strings.Join(names, ", ")
}

// renderSourceDetails returns the caption and the additional charts for the card of source i.
func (s *Separation) renderSourceDetails(i int) (caption string, charts chart.HTML) {
	caption = fmt.Sprintf("Predicted SIR %.0f dB · %s %s", s.Sources[i].PredictedSIR, s.chooseLocationHeading(), s.describeLocation(i))
	if s.MixingColumns == nil { // the source was not estimated with a nonlinearity either
		return caption, chart.HTML{}
	}
	charts = s.after.overview.RenderDistribution(i)
	if !s.Input.Info().Audio {
		charts = chart.Join(chart.RenderTopography(s.Input.Info().Channels, s.MixingColumns.RawRowView(i)), s.after.spectral.RenderSpectrum(i), charts)
	}
	return caption, charts
}

func (s *Separation) renderMixing() chart.HTML {
	if s.MixingColumns == nil {
		return s.renderConvolutiveMixing()
	}
	title := "Mixing matrix"
	if s.IsOnline {
		title += ", at the end of the recording"
	}
	return chart.RenderSection(title,
		chart.RenderParagraph("The weight of each source in each channel. Each source's colours are scaled to its largest weight."),
		chart.RenderWeights("Source", s.after.names, s.Input.Info().Names(), s.MixingColumns))
}
