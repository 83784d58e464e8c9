package bleed

import (
	"fmt"
	"slices"

	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/separator"
	"github.com/bss/bss/series"
)

// Bypass adds outputs that are input channels, sample for sample. They replace the outputs of Inner
// that have the same reference channel. All outputs are in the order of their channels.
type Bypass struct {
	Inner    separator.Separator // nil if every output is unchanged
	Channels []int               // in ascending order
}

// WithBypass returns inner itself if channels is empty, and otherwise inner in a [Bypass].
func WithBypass(inner separator.Separator, channels []int) separator.Separator {
	if len(channels) == 0 {
		return inner
	}
	return Bypass{inner, channels}
}

// SourceCount implements [separator.Separator].
func (b Bypass) SourceCount() int { return len(b.ReferenceChannels()) }

// ReferenceChannels implements [separator.Separator].
func (b Bypass) ReferenceChannels() []int {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(b.listInnerChannels(), b.Channels))))
}

// Separate implements [separator.Separator].
func (b Bypass) Separate(r series.Reader) series.Reader {
	stacked, rows := r, b.ReferenceChannels()
	if b.Inner != nil {
		stacked = series.Stack(r, b.Inner.Separate(r))
	}
	for k, channel := range rows {
		if !slices.Contains(b.Channels, channel) {
			rows[k] = len(r.Info().Channels) + slices.Index(b.listInnerChannels(), channel)
		}
	}
	info := r.Info()
	info.Channels, info.Named = series.Numbered("source", len(rows)), false
	return series.Lazy{Description: info, Read: series.Select(stacked, rows).ReadAt}
}

// Images implements [separator.Separator]. An unchanged channel holds only its own source.
func (b Bypass) Images(r series.Reader, sources []int) series.Reader {
	n, selected, stacked := len(r.Info().Channels), dense.SelectElements(b.ReferenceChannels(), sources), r
	innerSources := b.findInnerSources(selected)
	if innerSources != nil {
		stacked = series.Stack(r, b.Inner.Images(r, innerSources))
	}
	return series.Map(stacked, r.Info(), func(dst, src series.Block) {
		dst.Clear()
		for channel := range n {
			if isUnchanged := slices.Contains(b.Channels, channel); isUnchanged && slices.Contains(selected, channel) {
				copy(dst.Row(channel), src.Row(channel))
			} else if !isUnchanged && innerSources != nil {
				copy(dst.Row(channel), src.Row(n+channel))
			}
		}
	})
}

// SelectSources implements [separator.Separator].
func (b Bypass) SelectSources(sources []int) separator.Separator {
	var selection Bypass
	selected := dense.SelectElements(b.ReferenceChannels(), sources)
	if innerSources := b.findInnerSources(selected); innerSources != nil {
		selection.Inner = b.Inner.SelectSources(innerSources)
	}
	for _, channel := range selected {
		if slices.Contains(b.Channels, channel) {
			selection.Channels = append(selection.Channels, channel)
		}
	}
	return WithBypass(selection.Inner, selection.Channels)
}

// Validate implements [separator.Separator].
func (b Bypass) Validate(channelCount int) error {
	if !spatial.IsIndexSubset(b.Channels, channelCount) {
		return fmt.Errorf("unchanged must be a non-empty, increasing list of channel indices from 0 to %d", channelCount-1)
	}
	if b.Inner == nil {
		return nil
	}
	return b.Inner.Validate(channelCount)
}

func (b Bypass) listInnerChannels() []int {
	if b.Inner == nil {
		return nil
	}
	return b.Inner.ReferenceChannels()
}

// findInnerSources returns the sources of Inner whose reference channel is among channels.
func (b Bypass) findInnerSources(channels []int) (sources []int) {
	for source, channel := range b.listInnerChannels() {
		if slices.Contains(channels, channel) {
			sources = append(sources, source)
		}
	}
	return sources
}
