package pipeline

import (
	"context"
	"math"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/separator"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/series"
)

// Fit separates r by the method that suits it. Audio of extreme amplitude is scaled first, so no method depends on its level.
func Fit(ctx context.Context, r series.Reader, settings Settings) (*Result, error) {
	if !r.Info().Audio {
		return selectMethod(ctx, r, settings)
	}
	exponent, err := preprocess.ChooseExponent(ctx, r)
	if err != nil {
		return nil, err
	}
	result, err := selectMethod(ctx, separator.Scale(r, exponent), settings)
	if err != nil || exponent == 0 {
		return result, err
	}
	result.Outputs = separator.Scale(result.Outputs, -exponent)
	if matrix, isMatrix := result.Separator.(*instantaneous.Matrix); isMatrix { // only its mean depends on the level
		for c, mean := range matrix.Mean {
			matrix.Mean[c] = math.Ldexp(mean, -exponent)
		}
	} else {
		result.Separator = separator.WithExponent(result.Separator, exponent)
	}
	return result, nil
}
