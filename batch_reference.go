package bss

import (
	"context"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/batch"
	"github.com/bss/bss/metrics"
)

// BatchScore is the quality of one file's outputs, as [ScoreFiles] measures it against the true sources.
type BatchScore struct {
	SIR      metrics.Decibels `json:"sir_db"`       // the mean over the sources
	WorstSIR metrics.Decibels `json:"worst_sir_db"` // the minimum over the sources
	SISDR    metrics.Decibels `json:"si_sdr_db"`    // the mean over the sources
}

// scoreRows scores the outputs in directory against o.Reference, if that is set.
func (o BatchOptions) scoreRows(ctx context.Context, result *batch.Result, directory string) {
	batch.ReferenceDirectory(o.Reference).ScoreRows(ctx, result, directory, o.Jobs, func(referencePath, outputDirectory string) (scores []metrics.Score, err error) {
		evaluation, err := ScoreFiles(ctx, []string{referencePath}, []string{outputDirectory}, ScoreOptions{Read: deriveReferenceOptions(o.Read)})
		if err != nil {
			return nil, err
		}
		for _, source := range evaluation.Sources {
			scores = append(scores, source.Score)
		}
		return scores, nil
	})
}

// deriveReferenceOptions returns those options for reading a recording that also apply to its true sources.
func deriveReferenceOptions(read audio.Options) audio.Options {
	return audio.Options{Rate: read.Rate, Orientation: read.Orientation, Decimal: read.Decimal}
}
