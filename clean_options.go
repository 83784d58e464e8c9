package bss

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/eeg/artifact"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/option"
)

// Removal says which sources to remove from a recording. The zero value removes none.
type Removal struct {
	// Sources are numbered from 1, as [SeparateFiles] numbers them with the same options.
	Sources []int `json:"sources,omitempty"`
	// Kinds adds the artifacts of these kinds, in biosignal recordings. Only the artifact's part of a component is removed.
	Kinds []Label `json:"kinds,omitempty"`
	// Keep excludes these sources from removal, whatever else selects them.
	Keep []int `json:"keep,omitempty"`
	// Like adds the sources that correlate with these reference channels, which need not be in the fit. In EEG it adds only artifacts.
	// Entries are as in [audio.Options.Include].
	Like []string `json:"like,omitempty"`
	// Threshold is the absolute correlation from which a source matches a reference channel. By
	// default it is 0.3, or 0.7 times that of the closest source if that is more. If it is set, labels do not count.
	Threshold float64 `json:"threshold,omitempty"`
	// Model is the path of a saved model to use in place of a fit.
	Model string `json:"-"`
	// MarkBad writes the bad channels and bad segments of a biosignal recording into an output file, where its format can hold them.
	MarkBad bool `json:"mark_bad,omitempty"`
}

// Validate reports values that are out of range.
func (r Removal) Validate() error {
	for _, kind := range r.Kinds {
		if valid := append(artifact.Kinds(), artifact.Artifacts); !slices.Contains(valid, artifact.Kind(kind)) {
			return option.Invalid("remove", "%q is no kind of artifact: choose from %s", kind, text.FormatList(valid))
		}
	}
	switch {
	case len(r.Sources) > 0 && slices.Min(r.Sources) < 1:
		return option.Invalid("remove", "there is no source %d: they are numbered from 1", slices.Min(r.Sources))
	case len(r.Keep) > 0 && slices.Min(r.Keep) < 1:
		return option.Invalid("keep", "there is no source %d: they are numbered from 1", slices.Min(r.Keep))
	case !(r.Threshold >= 0 && r.Threshold <= 1):
		return option.Invalid("threshold", "the threshold is a correlation from 0 to 1, not %g", r.Threshold)
	case r.MarkBad && r.isEmpty():
		return option.Invalid("remove", "bad channels and segments are detected during cleaning, so something must be selected for removal")
	case r.Threshold > 0 && len(r.Like) == 0:
		return option.Invalid("like", "a threshold needs a channel to compare with")
	}
	return nil
}

// listSettings returns the removal as option settings, without the model.
func (r Removal) listSettings() (settings []option.Setting) {
	addList := func(name string, values any) {
		if list := strings.Fields(strings.Trim(fmt.Sprint(values), "[]")); len(list) > 0 {
			settings = append(settings, option.Set(name, strings.Join(list, ",")))
		}
	}
	addList("remove", r.Kinds)
	addList("remove", r.Sources)
	addList("keep", r.Keep)
	for _, entry := range r.Like {
		settings = append(settings, option.Set("like", entry))
	}
	if r.Threshold > 0 {
		addList("threshold", r.Threshold)
	}
	if r.MarkBad {
		settings = append(settings, option.Setting{Name: "mark-bad"})
	}
	return settings
}

func (r Removal) isEmpty() bool { return len(r.Sources)+len(r.Kinds)+len(r.Like) == 0 }

// CleanOptions say how to read a recording, separate it, and what to remove.
type CleanOptions struct {
	Options
	Read   audio.Options
	Remove Removal
	// Report also writes a page and the model beside the output: clean.html and clean.model.json for clean.edf.
	Report bool
	// Force replaces an existing output.
	Force bool
}

// Validate reports options that are unknown, or that contradict each other.
func (o CleanOptions) Validate() error {
	if o.Report && o.Remove.isEmpty() {
		return option.Invalid("report", "there is nothing to report if nothing is to be removed")
	}
	return cmp.Or(FileOptions{Options: o.Options, Read: o.Read}.Validate(), o.Remove.Validate())
}

// loadModel validates the options, and returns the saved model if they name one.
func (o CleanOptions) loadModel() (*Model, error) {
	if err := o.Validate(); err != nil || o.Remove.Model == "" {
		return nil, err
	}
	return LoadModel(o.Remove.Model)
}
