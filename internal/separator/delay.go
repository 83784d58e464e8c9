package separator

import (
	"fmt"
	"slices"

	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/series"
)

// Delayed compensates crosstalk that arrives later than a separator's filters reach, as the echo of a call
// does. It delays each input channel, and advances each output by the delay of its channel.
type Delayed struct {
	Separator
	Delays []int // in samples, for each input channel
}

// WithDelays returns s itself if delays is nil, and otherwise s in a [Delayed].
func WithDelays(s Separator, delays []int) Separator {
	if delays == nil {
		return s
	}
	return Delayed{s, delays}
}

// Separate implements [Separator].
func (d Delayed) Separate(r series.Reader) series.Reader {
	return d.advance(d.Separator.Separate(d.delay(r)), d.ReferenceChannels(), r.Info().Frames)
}

// Images implements [Separator].
func (d Delayed) Images(r series.Reader, sources []int) series.Reader {
	return d.advance(d.Separator.Images(d.delay(r), sources), series.Indices(len(d.Delays)), r.Info().Frames)
}

// SelectSources implements [Separator].
func (d Delayed) SelectSources(sources []int) Separator {
	return Delayed{d.Separator.SelectSources(sources), d.Delays}
}

// Validate implements [Separator].
func (d Delayed) Validate(channelCount int) error {
	isOutOfRange := func(delay int) bool { return delay < 0 || delay > spatial.MaxDelaySamples }
	if len(d.Delays) != channelCount || slices.ContainsFunc(d.Delays, isOutOfRange) {
		return fmt.Errorf("there must be %d delays, from 0 to %d samples", channelCount, spatial.MaxDelaySamples)
	}
	return d.Separator.Validate(channelCount)
}

func (d Delayed) delay(r series.Reader) series.Reader {
	return spatial.DelayChannels(r, d.Delays, r.Info().Frames+slices.Max(d.Delays))
}

// advance moves output k back by the delay of channels[k], and cuts it to sampleCount.
func (d Delayed) advance(outputs series.Reader, channels []int, sampleCount int) series.Reader {
	shifts := make([]int, len(channels))
	for k, channel := range channels {
		shifts[k] = -d.Delays[channel]
	}
	return spatial.DelayChannels(outputs, shifts, sampleCount)
}
