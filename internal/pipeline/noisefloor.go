package pipeline

import (
	"fmt"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/option"
)

// estimateSourceCount counts the sources above the noise floor of sensor data, and recommends that count if
// the result has more outputs. Outputs that all separate are all sources, however weak some of them are.
func (r *Result) estimateSourceCount() error {
	set, outputCount := r.TrainingSet, len(r.Quality.Sources)
	if set.Info.Audio || r.Solution == nil || r.Quality.Status == quality.Separated && outputCount == set.Whitener.Rank {
		return nil
	}
	count, err := set.Whitener.CountSources()
	r.EstimatedSourceCount = count
	if count > 0 && count < outputCount && r.Quality.Status != quality.Separated {
		r.Quality.AddDiagnostic(quality.Diagnostic{
			Cause:  quality.SourceCount,
			Reason: fmt.Sprintf("only %d of the %d principal components are above the noise floor", count, set.Whitener.Rank),
			Try:    option.Set("sources", count),
		})
	}
	return err
}
