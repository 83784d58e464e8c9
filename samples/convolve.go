package samples

import (
	"errors"
	"fmt"

	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// MaxTaps is the maximum total length of the impulse responses passed to [Convolve], with each
// padded to the length of the longest, and to at least 1024.
const MaxTaps = 1 << 23

// Convolve returns the convolutive mixture of sources, truncated to their length. responses has
// a block of impulse responses [microphones x taps] for each source. The result is computed
// on demand. Missing samples are treated as zeros.
func Convolve(sources series.Reader, responses []series.Block) (series.Reader, error) {
	info := sources.Info()
	if len(responses) != len(info.Channels) || len(responses) == 0 {
		return nil, fmt.Errorf("%d sources need as many room responses, but there are %d", len(info.Channels), len(responses))
	}
	microphoneCount, tapCount := responses[0].Rows, 0
	for s, h := range responses {
		if err := validateResponse(h, microphoneCount); err != nil {
			return nil, fmt.Errorf("room response %d %w", s+1, err)
		}
		tapCount = max(tapCount, h.Cols)
	}
	sourceCount := len(responses)
	if totalTaps := sourceCount * microphoneCount * max(tapCount, 1024); totalTaps > MaxTaps {
		return nil, fmt.Errorf("the room responses have %d taps in total; the maximum is %d", totalTaps, MaxTaps)
	}
	filters := series.NewBlock(microphoneCount*sourceCount, tapCount)
	for s, h := range responses {
		for m := range microphoneCount {
			copy(filters.Row(m*sourceCount+s), h.Row(m))
		}
	}
	return fir.Apply(sources, newMixtureInfo(info, microphoneCount), filters, 0), nil
}

func validateResponse(h series.Block, microphoneCount int) error {
	if h.Rows == 0 || h.Cols == 0 {
		return errors.New("is empty")
	}
	if h.Rows != microphoneCount {
		return fmt.Errorf("has %d channels, but the first has %d: every response must have one channel per microphone", h.Rows, microphoneCount)
	}
	for m := range h.Rows {
		if !kernel.IsFinite(h.Row(m)) {
			return fmt.Errorf("has a missing or infinite sample in channel %d", m+1)
		}
	}
	return nil
}
