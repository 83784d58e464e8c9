package input

import (
	"context"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/series"
)

// NewInMemory wraps r as a recording without files. Fill values become missing samples (NaN).
func NewInMemory(ctx context.Context, r series.Reader) (*Recording, error) {
	if err := r.Info().Validate(); err != nil {
		return nil, err
	}
	masked, notes, err := preprocess.MaskFills(ctx, r)
	return &Recording{Reader: masked, Notes: notes}, err
}
