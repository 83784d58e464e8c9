// Package clean determines what to subtract from a recording, given a model and the user's selection of sources.
package clean

import (
	"context"
	"fmt"
	"slices"

	"github.com/bss/bss/internal/eeg/artifact"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// Model is the part of bss.Model that cleaning uses.
type Model interface {
	Sources() int
	Apply(r series.Reader) (series.Reader, error)
	Image(r series.Reader, sources ...int) (series.Reader, error)
}

// Request is the user's selection. Sources, Keep, Kinds and Threshold are as in bss.Removal.
type Request struct {
	Sources, Keep    []int // numbered from 1
	Kinds            []artifact.Kind
	References       series.Reader // sources that correlate with its channels are selected; may be nil
	Threshold        float64
	SeparationFailed bool
}

// Removal is the outcome of [Plan].
type Removal struct {
	Removed       series.Reader // the signal to subtract; nil if there is none
	SourceNumbers []int         // of the sources that are removed in whole or in part, from 1
	Matches       []artifact.Match
	Warnings      []string
	// Cleaning is nil unless the input is a biosignal recording.
	Cleaning *artifact.Result
	// Assessment is nil if Cleaning is.
	Assessment *artifact.Assessment
	// UsesCleaningStatus is whether the status of Cleaning, and not that of the separation, describes the result.
	UsesCleaningStatus bool
}

// Plan resolves a request for the recording r. components is nil unless r is a biosignal recording.
func Plan(ctx context.Context, r series.Reader, model Model, components *artifact.Decomposition, request Request) (removal Removal, err error) {
	sourceCount := model.Sources()
	if maxNumber := slices.Max(slices.Concat(request.Sources, request.Keep, []int{0})); maxNumber > sourceCount {
		return removal, fmt.Errorf("there is no source %d: the model has %d", maxNumber, sourceCount)
	}
	if components == nil && len(request.Kinds) > 0 {
		return removal, option.Needed("remove", "artifacts are found only with a model of instantaneous mixing")
	}
	selection := artifact.Selection{Full: addOffset(request.Sources, -1), Keep: addOffset(request.Keep, -1), Kinds: request.Kinds}
	if request.References != nil {
		if err := removal.selectByReference(ctx, r, model, components, request, &selection); err != nil {
			return removal, err
		}
	}
	whole := slices.DeleteFunc(series.Indices(sourceCount), func(k int) bool {
		return !slices.Contains(selection.Full, k) || slices.Contains(selection.Keep, k)
	})
	if len(whole) == sourceCount {
		removal.Warnings = append(removal.Warnings, "every source was removed")
	}
	if components == nil {
		if removal.SourceNumbers = addOffset(whole, 1); len(whole) > 0 {
			removal.Removed, err = model.Image(r, whole...)
		}
		return removal, err
	}
	if removal.Cleaning, err = components.EstimateArtifacts(ctx, selection); err != nil {
		return removal, err
	}
	if removal.Assessment, err = components.Assess(ctx, removal.Cleaning); err != nil {
		return removal, err
	}
	removal.Removed, removal.SourceNumbers = removal.Cleaning.Estimate, addOffset(removal.Cleaning.Removed, 1)
	removal.Warnings = append(removal.Warnings, removal.Cleaning.Warnings...)
	removal.UsesCleaningStatus = !request.SeparationFailed || len(whole) == 0 // a whole component that is still mixed holds brain signal
	return removal, nil
}

// selectByReference adds the sources that correlate with the reference channels to selection.
func (removal *Removal) selectByReference(ctx context.Context, r series.Reader, model Model, components *artifact.Decomposition, request Request, selection *artifact.Selection) error {
	sources, err := model.Apply(r)
	if err != nil {
		return err
	}
	selected := &selection.Full
	if components != nil && components.Modality == artifact.Brain && request.Threshold == 0 {
		if !components.Unfiltered { // from a clean mixture, a source is removed whole
			selected = &selection.Partial
		}
		removal.Matches, removal.Warnings, err = components.MatchReferences(ctx, request.References)
	} else {
		removal.Matches, removal.Warnings, err = artifact.MatchReferences(ctx, sources, request.References, request.Threshold)
	}
	for _, m := range removal.Matches {
		if m.Follows {
			*selected = append(*selected, m.Source-1)
		}
	}
	return err
}

func addOffset(numbers []int, offset int) []int {
	shifted := make([]int, len(numbers))
	for i, number := range numbers {
		shifted[i] = number + offset
	}
	return shifted
}
