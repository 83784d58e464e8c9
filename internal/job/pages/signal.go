package pages

import (
	"context"
	"fmt"

	"github.com/bss/bss/internal/job/chart"
	"github.com/bss/bss/series"
)

// signalView holds the plot data and audio players of a signal.
type signalView struct {
	series.Reader          // the channels that are plotted
	names         []string // of all the channels
	overview      *chart.SignalSummary
	closeUp       *chart.SignalSummary // nil if there is none
	spectral      *chart.SignalSummary // overview or closeUp, whichever has the spectra
	players       []chart.HTML         // for the first channels
}

// newSignalView summarizes the first maxChannels channels of r.
func newSignalView(ctx context.Context, r series.Reader, maxChannels int) (view signalView, err error) {
	view = signalView{Reader: selectFirstChannels(r, maxChannels), names: r.Info().Names()}
	view.overview, err = chart.NewSignalSummary(ctx, view, 0, r.Info().Frames)
	return view, err
}

func selectFirstChannels(r series.Reader, maxChannels int) series.Reader {
	return series.Select(r, series.Indices(min(maxChannels, len(r.Info().Channels))))
}

// computeCloseUp summarizes the samples [from, to), unless they are over half of the signal, and then computes the spectra.
func (view *signalView) computeCloseUp(ctx context.Context, from, to int) (err error) {
	if 2*(to-from) <= view.Info().Frames {
		if view.closeUp, err = chart.NewSignalSummary(ctx, view, from, to); err != nil {
			return err
		}
	}
	view.spectral = view.overview
	if view.Info().Audio && view.closeUp != nil {
		view.spectral = view.closeUp // a longer interval does not resolve words and notes
	}
	return view.spectral.ComputeSpectra(ctx)
}

func (view *signalView) buildPlayers(ctx context.Context, channelCount, from, to int) (err error) {
	view.players, err = chart.RenderPlayers(ctx, series.Section(selectFirstChannels(view, channelCount), from, to))
	return err
}

func formatCardID(kind string, i int) string { return fmt.Sprintf("%s-%d", kind, i+1) }

// renderCards returns a card for each plotted channel. kind is "source" or "channel".
// renderDetails, if not nil, adds a caption and charts to a card.
func (view *signalView) renderCards(kind string, renderDetails func(c int) (caption string, charts chart.HTML)) chart.HTML {
	var cards []chart.HTML
	info, unit := view.Info(), "as stored"
	if kind == "source" {
		unit = "no unit"
	}
	if len(info.Channels) < len(view.names) {
		cards = append(cards, chart.RenderParagraph("These are the first %d of %d %ss.", len(info.Channels), len(view.names), kind))
	}
	for c, channel := range info.Channels {
		charts := []chart.HTML{view.overview.RenderWaveform(c, "Waveform", unit)}
		if view.closeUp != nil {
			charts = append(charts, view.closeUp.RenderWaveform(c, "Close-up", unit))
		}
		charts = append(charts, view.spectral.RenderSpectrogram(c))
		var caption string
		var player, details chart.HTML
		if c < len(view.players) {
			player = view.players[c]
		}
		if renderDetails != nil {
			caption, details = renderDetails(c)
		}
		rows := chart.RenderRow(append(charts, details)...)
		if renderDetails != nil && (view.closeUp != nil || !info.Audio) { // too many for one row
			rows = chart.Join(chart.RenderRow(charts...), chart.RenderRow(details))
		}
		cards = append(cards, chart.RenderCard(formatCardID(kind, c), channel.Name, caption, player, rows))
	}
	return chart.Join(cards...)
}
