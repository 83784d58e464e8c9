package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/job/batch"
)

func newBatchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "batch PATH... -o DIR",
		Short: "Separate or clean many files, and write a summary table",
		Example: `  bss batch study -o out
  bss batch study -o cleaned --match '*.edf' --remove artifacts --report
  bss batch study -o study/derivatives/bss --remove artifacts --bids
  bss batch study -o out --shard 3/10`,
		Annotations: map[string]string{rawOperandsAnnotation: "true"},
	}
	fs := cmd.Flags()
	var opts bss.BatchOptions
	outputDirectory := addOutputFlags(fs, "DIR", &opts.Force)
	fs.Lookup("force").Usage = "reprocess every file, and replace outputs that the batch did not write"
	fs.StringSliceVar(&opts.Match, "match", nil, "in directories, process only the files whose names match these `PATTERNS`")
	fs.StringVar(&opts.Reference, "reference", "", "score each file against the true sources under its name in `DIR`")
	fs.BoolVar(&opts.BIDS, "bids", false, "PATH is a BIDS dataset: write its cleaned recordings as a derivative, with sidecars")
	addIntFlag(fs, &opts.Jobs, "jobs", "j", "process `N` files in parallel (default: one per core, and fewer for large files)")
	shard := fs.String("shard", "", "process only shard `I/N` of the files, with I from 1")
	parseRemoval, finalizeOptions := addRemovalFlags(fs), addSeparateFlags(fs, &opts.FileOptions)
	fs.BoolVar(&opts.Debleed, "debleed", false, "each channel of a file is a close microphone: write a copy without bleed")
	addDebleedFlags(fs, &opts.FileOptions, "no limit")
	return setHandler(cmd, func(ctx context.Context, con *console, args []string) (err error) {
		if len(args) == 0 || *outputDirectory == "" {
			return newUsageError("expected input files or directories and an output directory: bss batch PATH... -o DIR")
		}
		if opts.Clean, err = parseRemoval(); err != nil {
			return err
		}
		if fs.Changed("shard") {
			if opts.Shard, opts.Shards, err = parseShard(*shard); err != nil {
				return err
			}
		}
		finalizeOptions(con)
		configureBatchHeap(opts.Jobs)
		result, err := bss.Batch(ctx, args, *outputDirectory, opts)
		if err != nil {
			return err
		}
		return con.printBatch(result)
	})
}

// parseShard parses the I/N value of --shard.
func parseShard(text string) (index, count int, err error) {
	indexText, countText, _ := strings.Cut(text, "/")
	if index, err = strconv.Atoi(indexText); err == nil {
		count, err = strconv.Atoi(countText)
	}
	if err != nil || count < 1 {
		return 0, 0, newUsageError("--shard expects I/N, such as 3/10; got %q", text)
	}
	return index, count, nil
}

func (con *console) printBatch(result *bss.BatchResult) error {
	const maxListedFiles = 5
	if n := len(result.Skipped); n > maxListedFiles {
		con.printNotes(fmt.Sprintf("not recordings, skipped: %s and %d more", joinValues(result.Skipped[:maxListedFiles]), n-maxListedFiles))
	} else if n > 0 {
		con.printNotes("not recordings, skipped: " + joinValues(result.Skipped))
	}
	reusedCount, warnedCount := 0, 0
	for _, row := range result.Rows {
		if row.Verdict == bss.Errored {
			con.printMessages("error", []string{row.File + ": " + formatError(row.Err, con.flags)})
		}
		if row.Reused {
			reusedCount++
		}
		warnedCount += min(1, len(row.Warnings))
	}
	if warnedCount > 0 {
		con.printWarnings(fmt.Sprintf("the summary has warnings for %d of the files", warnedCount))
	}
	err := con.printResult(result, func(p linePrinter) {
		for _, status := range slices.Backward(batch.ListStatuses()) {
			if n := result.Count(bss.Verdict(status)); n > 0 {
				p("%s\t%d", status, n)
			}
		}
		p("\n%d of %d were up to date. Summary table: %s", reusedCount, len(result.Rows), result.Summary)
		if result.Report != "" {
			p("Report: %s", result.Report)
		}
	})
	switch n := result.Count(bss.Errored); {
	case err == nil && n > 0:
		return fmt.Errorf("%d of %d files could not be processed", n, len(result.Rows))
	case err == nil && result.Count(bss.Failed) > 0:
		return errStatusFailed
	}
	return err
}
