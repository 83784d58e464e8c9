package pages

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bss/bss/internal/job/chart"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/series"
)

// findReferenceChannels returns the indices of the sources' reference channels, in increasing order.
func (s *Separation) findReferenceChannels() (channels []int) {
	for c, name := range s.Input.Info().Names() {
		if slices.ContainsFunc(s.Sources, func(source Source) bool { return source.Channel == name }) {
			channels = append(channels, c)
		}
	}
	return channels
}

// describeBleedReduction returns a sentence with the range of the outputs' SIR improvement, or nil if that is unknown.
func (s *Separation) describeBleedReduction() []string {
	minDB, maxDB := s.Sources[0].OthersFell, 0.0
	for _, source := range s.Sources {
		minDB, maxDB = min(minDB, source.OthersFell), max(maxDB, source.OthersFell)
	}
	if maxDB == 0 || len(s.Sources) == 1 {
		return nil
	}
	bounds := slices.Compact([]string{fmt.Sprintf("%.0f", minDB), fmt.Sprintf("%.0f", maxDB)})
	return []string{fmt.Sprintf("bleed reduced by an estimated %s dB in each track", strings.Join(bounds, " to "))}
}

// renderBeforeAndAfter shows each microphone with the outputs that have it as their reference channel.
func (s *Separation) renderBeforeAndAfter(excerptNote chart.HTML) chart.HTML {
	getPlayer := func(view signalView, k int) chart.HTML {
		if k < len(view.players) {
			return view.players[k]
		}
		return chart.HTML{}
	}
	getControls := func(i int) chart.HTML { return chart.Join(s.renderFileLink(i), getPlayer(s.after, i)) }
	var cards []chart.HTML
	shown := make([]bool, len(s.after.Info().Channels))
	for c, channel := range s.before.Info().Channels {
		var outputs []chart.HTML
		for i := range shown {
			if source := s.Sources[i]; source.Channel == channel.Name && !shown[i] {
				shown[i] = true
				outputs = append(outputs, chart.RenderCardHeader("After: "+s.after.names[i], s.describeSourceImprovement(i), getControls(i)), chart.RenderRow(s.before.overview.RenderOverlay(c, s.after.overview, i, "")))
			}
		}
		cards = append(cards, chart.RenderCard(formatCardID("microphone", c), "Before: "+channel.Name, "As recorded", getPlayer(s.before, c), outputs...))
	}
	for i := range min(len(shown), len(s.after.players)) {
		if !shown[i] {
			cards = append(cards, chart.RenderCard(formatCardID("output", i), "After: "+s.after.names[i], s.describeSourceImprovement(i), getControls(i)))
		}
	}
	return chart.RenderSection("Before and after", excerptNote, chart.Join(cards...), chart.RenderPlayerScript())
}

// nameOutputs returns the outputs of an audio separation, named after their microphones. Only
// debleed has one for each microphone; other outputs also keep their number.
func (s *Separation) nameOutputs() series.Reader {
	channels, names := make([]series.Channel, len(s.Sources)), make([]string, len(s.Sources))
	for i, source := range s.Sources {
		channels[i].Name, names[i] = source.Channel, source.Channel
	}
	if s.IsDebleed {
		return series.Renamed(s.Outputs, channels)
	}
	return output.AddChannelTitles(s.Outputs, names)
}

// hasSourceFiles reports whether Files starts with the file of each source.
func (s *Separation) hasSourceFiles() bool {
	return s.IsDebleed || len(s.Files) >= len(s.Sources) && strings.HasPrefix(s.Files[0], s.Sources[0].Name)
}

func (s *Separation) renderFileLink(sourceIndex int) chart.HTML {
	if !s.hasSourceFiles() {
		return chart.HTML{}
	}
	return chart.RenderLink(s.Files[sourceIndex], s.Files[sourceIndex])
}

func (s *Separation) describeSourceImprovement(sourceIndex int) string {
	source, description := s.Sources[sourceIndex], "No bleed reduction was measured"
	if source.OthersFell > 0 {
		description = fmt.Sprintf("Bleed reduced by %.0f dB", source.OthersFell)
	}
	if source.Distortion != 0 {
		description += " · distortion " + formatLevel(source.Distortion)
	}
	return description
}

// formatLevel formats a relative level for which zero means that it was not measured.
func formatLevel(levelDB float64) string {
	if levelDB == 0 {
		return "not measured"
	}
	return fmt.Sprintf("%.0f dB", levelDB)
}

// describeLosses explains the distortion column, if there is one, and gives any residual.
func (s *Separation) describeLosses(hasDistortion bool) (paragraphs chart.HTML) {
	if hasDistortion {
		paragraphs = chart.RenderParagraph("Distortion is the change to a track's own voice or instrument, relative to its level. Lower is better: -20 dB is 1%% of its power.")
	}
	if s.ResidualDB != 0 {
		paragraphs = chart.Join(paragraphs, chart.RenderParagraph("The residual, which is sound in the input that no track holds, is at %s relative to the input. Steady noise is not counted.", formatLevel(s.ResidualDB)))
	}
	return paragraphs
}

// renderActivity shows when each source is active, and highlights the intervals that have a diagnostic.
func (s *Separation) renderActivity() chart.HTML {
	var highlights []chart.Highlight
	for _, diagnostic := range s.Diagnostics {
		if diagnostic.To > diagnostic.From {
			highlight := chart.Highlight{From: diagnostic.From, To: diagnostic.To}
			for _, number := range diagnostic.Sources {
				highlight.Channels = append(highlight.Channels, number-1)
			}
			highlights = append(highlights, highlight)
		}
	}
	return chart.RenderSection("Who speaks when", chart.RenderParagraph("Each strip is darkest where that track is loudest."), s.after.overview.RenderActivity(s.listShortNames(), highlights))
}

// listShortNames returns a name that fits an axis for each output: that of its microphone without any
// extension, or its own if two outputs would share a name.
func (s *Separation) listShortNames() (names []string) {
	for _, source := range s.Sources {
		name := strings.TrimSuffix(source.Channel, filepath.Ext(source.Channel))
		if slices.Contains(names, name) {
			return s.Outputs.Info().Names()
		}
		names = append(names, name)
	}
	return names
}

// renderConvolutiveMixing describes a model that has no mixing matrix: filters, masks or bleed removal.
func (s *Separation) renderConvolutiveMixing() chart.HTML {
	var parts []chart.HTML
	addSentence := func(applies bool, sentence string) {
		if applies {
			parts = append(parts, chart.RenderParagraph("%s", sentence))
		}
	}
	addSentence(s.HasMasks, "Time-frequency masks assign each source a fraction of every time-frequency bin. They vary over time, so there is no single matrix.")
	addSentence(!s.HasMasks, "The mixing is convolutive: each source reaches each microphone through a filter, so there is no single matrix.")
	addSentence(s.RemovesBleed, "Bleed removal attenuates each output in the time-frequency bins that contain only the other speakers.")
	return chart.RenderSection("Mixing", append(parts, chart.RenderParagraph("The fitted model is in %s.", output.ModelFile))...)
}
