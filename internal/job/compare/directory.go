package compare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/batch"
	"github.com/bss/bss/internal/job/input"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/option"
)

// findRecordings lists the files of the directory, as a batch does.
func (in *Input) findRecordings(outputDirectory string) (err error) {
	if len(in.References) > 1 {
		return option.Invalid("reference", "a directory of recordings takes one directory of references, and %d were given", len(in.References))
	} else if len(in.References) == 1 {
		in.referenceDirectory = batch.ReferenceDirectory(in.References[0])
	}
	if in.files, err = batch.FindFiles(in.Paths, nil, cmp.Or(outputDirectory, os.DevNull)); err != nil {
		return err
	}
	if in.files, err = in.referenceDirectory.SelectRecordings(in.files); err != nil {
		return err
	}
	batch.AssignUniqueNames(in.files, false)
	for _, file := range in.files {
		if file.Kind == batch.Recording { // others may be logs that are still growing
			in.Guard.Add(file.Path)
		}
		references, _ := in.findReferences(file) // a missing reference is reported in the file's row
		for _, reference := range references {
			_ = filepath.WalkDir(reference, func(path string, _ fs.DirEntry, _ error) error { in.Guard.Add(path); return nil }) // and so is an unreadable one
		}
	}
	return nil
}

// findReferences returns the path of the true sources of file, or none if the comparison is blind.
func (in *Input) findReferences(file batch.File) ([]string, error) {
	if in.referenceDirectory == "" {
		return nil, nil
	}
	path, err := in.referenceDirectory.Find(file.Name)
	if err != nil {
		return nil, err
	}
	return []string{path}, nil
}

// runOnDirectory runs the methods on each recording, and returns a comparison in which each recording is one trial.
func (in *Input) runOnDirectory(ctx context.Context, c condition) (*comparison, error) {
	var runs []*comparison
	var outcomes []FileOutcome
	for k, file := range in.files {
		fileCondition := c
		fileCondition.Trials, fileCondition.Progress = cmp.Or(c.Trials, 1), scaleProgress(c.Progress, k, len(in.files))
		switch run, err := in.runOnFile(ctx, fileCondition, file); {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err == nil:
			runs, outcomes = append(runs, run), append(outcomes, run.summarizeFile(file.Name))
		case file.Kind == batch.Recording || !errors.Is(err, audio.ErrUnknownFormat):
			outcomes = append(outcomes, FileOutcome{File: file.Name, Error: err.Error(), Score: newUndefinedDecibels()})
		}
	}
	if len(outcomes) == 0 {
		return nil, batch.NewNoRecordingsError(in.Paths)
	} else if len(runs) == 0 {
		return nil, fmt.Errorf("no recording could be compared; the first of %d is %s: %s", len(outcomes), outcomes[0].File, outcomes[0].Error)
	}
	merged := mergeRecordings(runs)
	merged.Inputs, merged.Files = in.Paths, outcomes
	if failedCount := len(outcomes) - len(runs); failedCount > 0 {
		text.Appendf(&merged.Warnings, "the ranking omits %d of %d recordings, which could not be compared", failedCount, len(outcomes))
	}
	if warnedCount := len(slices.DeleteFunc(runs, func(run *comparison) bool { return len(run.Warnings) == 0 })); warnedCount > 0 {
		text.Appendf(&merged.Warnings, "the list of recordings has warnings for %d of them", warnedCount)
	}
	return merged, nil
}

func (in *Input) runOnFile(ctx context.Context, c condition, file batch.File) (*comparison, error) {
	if err := file.CheckReadable(ctx); err != nil {
		return nil, err
	}
	recording, err := input.Open(ctx, in.Guard, []string{file.Path}, in.Read)
	if err != nil {
		return nil, err
	}
	defer recording.Close()
	single := Input{Paths: []string{file.Path}, ReadReference: in.ReadReference, Guard: in.Guard}
	if single.References, err = in.findReferences(file); err != nil {
		return nil, err
	}
	if err := single.Open(ctx, ""); err != nil {
		return nil, err
	}
	defer single.Close()
	run, err := single.runOnOpenFiles(ctx, c, recording)
	if err != nil {
		return nil, err
	}
	run.rankRows(run.histories)
	for _, history := range run.histories {
		history.trials = []trial{averageTrials(history.trials)} // which also releases the training set
	}
	if !slices.ContainsFunc(run.Rows, func(r Row) bool { return !r.Failed }) {
		return nil, fmt.Errorf("every method failed: %s", run.Rows[0].Error)
	}
	return run, nil
}

// summarizeFile returns the outcome of a ranking on one recording.
func (c *Result) summarizeFile(name string) FileOutcome {
	winner := selectWinner(c.Rows)
	outcome := FileOutcome{File: name, Winner: winner.Name(), Flags: winner.Flags, Score: winner.Score(), Notes: c.Notes, Warnings: c.Warnings}
	for _, row := range c.Rows {
		if row.Rank == 1 {
			outcome.Tied = append(outcome.Tied, row.Name())
		}
	}
	return outcome
}

// mergeRecordings concatenates the trials of the methods that ran on every recording, so that all trials are
// paired. The fields that describe one trial are those of the first recording.
func mergeRecordings(runs []*comparison) *comparison {
	result := *runs[0].Result
	result.Rows, result.Notes, result.Warnings, result.Trials = nil, nil, nil, len(runs)
	result.Unreliable = 2*len(slices.DeleteFunc(slices.Clone(runs), func(run *comparison) bool { return !run.Unreliable })) > len(runs)
	merged := &comparison{Result: &result}
	for _, first := range runs[0].histories {
		history := &trialHistory{candidate: first.candidate}
		for _, run := range runs {
			if i := slices.IndexFunc(run.histories, func(h *trialHistory) bool { return h.isSameMethod(first.candidate) }); i >= 0 {
				history.trials, history.agreementSIRs = append(history.trials, run.histories[i].trials...), append(history.agreementSIRs, run.histories[i].agreementSIRs...)
			}
		}
		if len(history.trials) == len(runs) {
			merged.histories = append(merged.histories, history)
		}
	}
	return merged
}
