package pipeline

import (
	"context"

	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/separator/online"
)

// NeedsConvolutiveTracker reports whether the online separation of a signal, whose training set is given,
// should use filters and not a matrix.
func (s Settings) NeedsConvolutiveTracker(ctx context.Context, set *instantaneous.TrainingSet) (bool, error) {
	switch {
	case s.ConvolutiveOnly:
		return true, nil
	case s.InstantaneousOnly || s.Method.IsExplicit || !set.Info.Audio || len(set.Info.Channels) > online.MaxMicrophones:
		return false, nil
	}
	return IsConvolutive(ctx, set)
}
