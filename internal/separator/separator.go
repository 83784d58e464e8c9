// Package separator defines what every fitted separation method provides. The methods are its subpackages.
package separator

import "github.com/bss/bss/series"

// Separator is a fitted method. It is immutable and safe for concurrent use. The readers that it returns
// compute their samples as they are read. Sources and channels are indexed from 0.
type Separator interface {
	// SourceCount is the number of outputs.
	SourceCount() int
	// ReferenceChannels returns, for each source, the input channel whose level, sign and timing it has.
	// It is nil if the sources are scaled to no channel.
	ReferenceChannels() []int
	// Separate returns the sources of r, which has the channels that the method was fitted to.
	Separate(r series.Reader) series.Reader
	// Images returns the sum of the images of distinct sources at every channel of r.
	Images(r series.Reader, sources []int) series.Reader
	// SelectSources returns a separator with only the given sources, which are in ascending order.
	SelectSources(sources []int) Separator
	// Validate reports parameters that cannot be applied to channelCount channels. The other methods assume that it passes.
	Validate(channelCount int) error
}
