package series

import (
	"fmt"
	"math"
)

// Validate reports a description that no signal can have.
func (info Info) Validate() error {
	switch {
	case len(info.Channels) > MaxChannels:
		return fmt.Errorf("there are %d channels; the limit is %d", len(info.Channels), MaxChannels)
	case info.Frames < 0:
		return fmt.Errorf("the signal's Frames is %d; it cannot be negative", info.Frames)
	case !(info.Rate >= 0 && info.Rate <= math.MaxFloat32):
		return fmt.Errorf("the signal's Rate is %g Hz; it must be finite and positive, or zero if unknown", info.Rate)
	case info.Epoch < 0 || info.Epoch > info.Frames:
		return fmt.Errorf("the signal's Epoch is %d samples; it must be from 0 to the signal's length of %d", info.Epoch, info.Frames)
	}
	for i, span := range info.Bad {
		if span.From > span.To {
			return fmt.Errorf("the signal's Bad[%d] starts at sample %d, after its end at %d", i, span.From, span.To)
		}
	}
	return nil
}
