package bss

import (
	"cmp"
	"context"
	"slices"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/input"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/metrics"
)

// ScoreOptions adjust [ScoreFiles]. The zero value works.
type ScoreOptions struct {
	// Options are those of [metrics.Evaluate]. Channels is by default found from the files.
	metrics.Options
	Read audio.Options // applies to every file
}

// Validate reports options that are unknown or out of range.
func (o ScoreOptions) Validate() error { return cmp.Or(o.Options.Validate(), o.Read.Validate()) }

// Scores tells how well estimates recover their references.
type Scores struct {
	Sources  []SourceScore `json:"sources"`  // one for each reference, in order
	Frames   int           `json:"frames"`   // the number of samples that were compared
	Channels int           `json:"channels"` // of each source
	Notes    []string      `json:"notes,omitempty"`
	Warnings []string      `json:"warnings,omitempty"`
}

// SourceScore is the score of one reference, with the names of the signals compared.
type SourceScore struct {
	ReferenceName string `json:"reference"`
	// EstimateName is nil if the reference is silent, or no estimate was left for it.
	EstimateName *string `json:"estimate"`
	metrics.Score
}

// ScoreFiles is [metrics.Evaluate] on files. If each side has several files, all with the same
// number of channels, each file is one source. Otherwise each channel is.
//
// A directory expands to the sources that [SeparateFiles] wrote there, or else for all its signal
// files. Against references of several channels each, it expands to the images that it has.
func ScoreFiles(ctx context.Context, references, estimates []string, o ScoreOptions) (*Scores, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	guard := new(output.InputGuard)
	referenceFiles, err := input.OpenSources(ctx, guard, references, o.Read)
	if err != nil {
		return nil, err
	}
	defer referenceFiles.Close()
	stemChannels := referenceFiles.ChannelsPerFile()
	if stemChannels > 1 {
		estimates = input.ExpandImagePaths(estimates)
	}
	estimateFiles, err := input.OpenSources(ctx, guard, estimates, o.Read)
	if err != nil {
		return nil, err
	}
	defer estimateFiles.Close()
	notes := slices.Concat(referenceFiles.Notes, estimateFiles.Notes)
	switch {
	case o.Channels > 0:
	case stemChannels == estimateFiles.ChannelsPerFile():
		o.Channels = stemChannels
	default:
		o.Channels = 1
		notes = append(notes, "each channel is scored as a source; a file is one source only if both sides have several, all with as many channels")
	}
	referenceSources, estimatedSources := referenceFiles.AsSources(o.Channels), estimateFiles.AsSources(o.Channels)
	evaluation, err := metrics.Evaluate(ctx, referenceSources, estimatedSources, o.Options)
	if err != nil {
		return nil, err
	}
	scores := &Scores{
		Frames:   evaluation.Frames,
		Notes:    append(notes, evaluation.Notes...),
		Channels: o.Channels,
		Warnings: slices.Concat(referenceFiles.Warnings, estimateFiles.Warnings),
	}
	referenceNames, estimateNames := referenceSources.Info().Names(), estimatedSources.Info().Names()
	for i, score := range evaluation.Sources {
		scores.Sources = append(scores.Sources, SourceScore{ReferenceName: referenceNames[i*o.Channels], Score: score})
		if score.Estimate >= 0 {
			scores.Sources[i].EstimateName = &estimateNames[score.Estimate*o.Channels]
		}
	}
	return scores, guard.VerifyUnchanged()
}
