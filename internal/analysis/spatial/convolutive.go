package spatial

import (
	"context"

	"github.com/bss/bss/series"
)

// IsConvolutive reports whether the sources reach the first two channels of x with delays or reverberation.
// x is whitened, finite, and contiguous in blocks of at least a few thousand samples.
func IsConvolutive(ctx context.Context, x series.Block, sampleRate float64) (bool, error) {
	if x.Rows < 2 {
		return false, nil
	}
	panning, err := AnalyzePanning(ctx, series.Signal{Block: x, Rate: sampleRate})
	return err == nil && panning.IsConvolutive(), err
}
