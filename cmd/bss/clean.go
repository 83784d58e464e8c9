package main

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/eeg/artifact"
	"github.com/bss/bss/internal/text"
)

func newCleanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clean INPUT -o FILE",
		Short: "Remove artifacts or selected sources from a recording",
		Example: `  bss clean eeg.edf -o clean.edf --report
  bss clean eeg.edf -o clean.edf --remove eyes,mains
  bss clean emg.edf -o clean.edf --like ECG --exclude ECG
  bss clean eeg.edf -o clean.edf --model out --remove 1,4`,
	}
	fs := cmd.Flags()
	var opts bss.CleanOptions
	outputPath := addOutputFlags(fs, "FILE", &opts.Force)
	fs.BoolVar(&opts.Report, "report", false, "also write an HTML report and the model as sidecar files")
	parseRemoval, finalizeFit, readOptions := addRemovalFlags(fs), addFitFlags(fs, &opts.Options), addInputFlags(fs)
	return setHandler(cmd, func(ctx context.Context, con *console, args []string) error {
		if len(args) != 1 || *outputPath == "" {
			return newUsageError("expected one input and an output file: bss clean INPUT -o FILE; for several inputs use bss batch")
		}
		removal, err := parseRemoval()
		if err != nil {
			return err
		} else if removal == nil {
			removal = &bss.Removal{Kinds: []bss.Label{bss.Artifacts}}
		}
		finalizeFit()
		opts.Remove, opts.Read, opts.Progress = *removal, *readOptions, con.showProgress
		con.reserveStdout(*outputPath)
		cleaned, err := bss.CleanFile(ctx, args[0], *outputPath, opts)
		if err != nil {
			return err
		}
		return con.printCleaned(cleaned, *outputPath)
	})
}

// addRemovalFlags declares the flags that select what to remove. parseRemoval returns nil if none of them was set.
func addRemovalFlags(fs *pflag.FlagSet) (parseRemoval func() (*bss.Removal, error)) {
	removal := new(bss.Removal)
	remove := fs.StringSlice("remove", nil, "remove these `TARGETS`: artifacts; classes among eyes,heart,muscle,mains,channel; source numbers such as 1,4; or none")
	setCompletions(fs, "remove", append(artifact.Kinds(), artifact.Artifacts)...)
	keep := fs.StringSlice("keep", nil, "exclude these `SOURCES` from removal, numbered as by bss separate")
	fs.StringSliceVar(&removal.Like, "like", nil, "remove the sources that correlate with this reference `CHANNEL`; in EEG, only artifacts (repeatable)")
	fs.Float64Var(&removal.Threshold, "threshold", 0, "with --like, remove every source whose absolute correlation is at least `R`, regardless of its label")
	fs.StringVar(&removal.Model, "model", "", "use the sources of a saved `MODEL`, instead of fitting one")
	fs.BoolVar(&removal.MarkBad, "mark-bad", false, "write the bad channels and BAD_ segments into the output, where its format can hold them")
	parseSourceNumber := func(item string) (int, error) {
		return strconv.Atoi(strings.TrimPrefix(strings.TrimSpace(item), "source_"))
	}
	return func() (*bss.Removal, error) {
		removeNone := len(*remove) == 1 && strings.EqualFold((*remove)[0], "none")
		switch hasSelection := len(*remove)+len(removal.Like) > 0; {
		case removeNone && len(removal.Like) > 0:
			return nil, newUsageError("--remove none and --like are mutually exclusive")
		case removeNone:
			return removal, nil
		case !hasSelection && (fs.Changed("remove") || fs.Changed("like")):
			return nil, newUsageError("the selection is empty: use --remove artifacts, --remove 1,4, --like CHANNEL or --remove none")
		case !hasSelection && !slices.ContainsFunc([]string{"keep", "threshold", "model", "mark-bad"}, fs.Changed):
			return nil, nil
		case !hasSelection:
			removal.Kinds = []bss.Label{bss.Artifacts}
		}
		for _, item := range *remove {
			if source, err := parseSourceNumber(item); err == nil {
				removal.Sources = append(removal.Sources, source)
			} else {
				removal.Kinds = append(removal.Kinds, bss.Label(strings.Replace(strings.ToLower(strings.TrimSpace(item)), "artefacts", "artifacts", 1)))
			}
		}
		for _, item := range *keep {
			source, err := parseSourceNumber(item)
			if err != nil {
				return nil, newUsageError("--keep expects source numbers such as 1,4; got %q", item)
			}
			removal.Keep = append(removal.Keep, source)
		}
		return removal, nil
	}
}

func (con *console) printCleaned(result *bss.Cleaned, outputPath string) error {
	con.printWarnings(result.Warnings...)
	con.printNotes(result.Notes...)
	sourceCount := len(result.Labels)
	if result.Separation != nil {
		sourceCount = len(result.Separation.Sources)
	}
	err := con.printResult(result, func(p linePrinter) {
		if result.Verdict != "" {
			p("%s: %s", result.Verdict, text.FormatCount(sourceCount, "source"))
		}
		for _, reason := range result.Reasons {
			p("  - %s", reason)
		}
		for _, m := range result.Matches {
			p("source %d\tcorrelates %+.2f with %s", m.Source, m.Correlation, m.Channel)
		}
		for _, number := range result.Removed[:min(len(result.Removed), maxListedSources)] {
			if result.Labels != nil {
				p("source %d\t%s\t%s", number, result.Labels[number-1].Kind, result.Labels[number-1].Evidence)
			}
		}
		if len(result.Removed) > 0 {
			p("Removed: %s", joinValues(result.Removed))
		} else if result.Artifacts == nil || result.Artifacts.RemovedVariance == 0 {
			p("Removed nothing")
		}
		if outputPath != "-" {
			p("Written to %s", outputPath)
		}
		if result.Report != "" {
			p("Report: %s", result.Report)
		}
	})
	if err == nil && result.Verdict == bss.Failed {
		return errStatusFailed
	}
	return err
}
