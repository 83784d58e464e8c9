package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bss/bss"
	"github.com/bss/bss/metrics"
)

func newScoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "score --reference FILE --estimate FILE",
		Short: "Evaluate estimated sources against reference sources",
		Example: `  bss score --reference voice.wav --reference guitar.wav --estimate out
  bss score -r vocals.wav -r band.wav -e out/image_01.wav -e out/image_02.wav
  bss score --reference truth.npy --estimate out/sources.npy --json`,
	}
	fs := cmd.Flags()
	references := fs.StringArrayP("reference", "r", nil, "a `FILE` or directory of reference sources (repeatable)")
	estimates := fs.StringArrayP("estimate", "e", nil, "a `FILE` or directory of estimated sources, in any order (repeatable)")
	readOptions := addInputFlags(fs)
	return setHandler(cmd, func(ctx context.Context, con *console, args []string) error {
		if len(args) > 0 {
			return newUsageError("%s needs a --reference or --estimate flag before it", args[0])
		} else if len(*references) == 0 || len(*estimates) == 0 {
			return newUsageError("expected reference and estimated sources: bss score --reference FILE --estimate FILE")
		}
		removeMemoryLimit()
		scores, err := bss.ScoreFiles(ctx, *references, *estimates, bss.ScoreOptions{Read: *readOptions, Progress: con.showProgress})
		if err != nil {
			return err
		}
		con.printWarnings(scores.Warnings...)
		con.printNotes(scores.Notes...)
		return con.printResult(scores, func(p linePrinter) {
			printScores(p, scores)
			printCrosstalk(p, scores.Sources)
		})
	})
}

func printScores(p linePrinter, scores *bss.Scores) {
	hasImages, headings := scores.Channels > 1, []string{"SDR", "SIR", "SAR", "SI-SDR (dB)"}
	if hasImages {
		headings = slices.Insert(headings, 1, "ISR")
	}
	p("#\treference\testimate\t%s", formatColumns("%6s", headings))
	for i, score := range scores.Sources {
		estimate, values := "-", []metrics.Decibels{score.SDR, score.SIR, score.SAR, score.SISDR}
		if score.EstimateName != nil {
			estimate = *score.EstimateName
		}
		if hasImages {
			values = slices.Insert(values, 1, score.ISR)
		}
		p("%d\t%s\t%s\t%s", i+1, score.ReferenceName, estimate, formatColumns("%6v", values))
	}
}

// printCrosstalk prints the whole crosstalk matrix if it fits a terminal, and otherwise the maximum of each row.
func printCrosstalk(p linePrinter, sources []bss.SourceScore) {
	const maxColumnCount = 10
	if len(sources) < 2 {
		return
	}
	p("\nCrosstalk: the level of each reference in each estimate, in dB relative to the target")
	var headings []string
	for i := range sources {
		headings = append(headings, fmt.Sprint("#", i+1))
	}
	if len(sources) <= maxColumnCount {
		p("estimate\t%s", formatColumns("%6s", headings))
	} else {
		p("estimate\t worst\tfrom (--json has the full matrix)")
	}
	for i, score := range sources {
		switch {
		case score.EstimateName == nil:
		case len(sources) <= maxColumnCount:
			p("%s\t%s", *score.EstimateName, formatColumns("%6v", score.Crosstalk))
		default:
			worst := findMaxInterferer(score.Crosstalk, i)
			p("%s\t%6v\t%s", *score.EstimateName, score.Crosstalk[worst], sources[worst].ReferenceName)
		}
	}
}

// findMaxInterferer returns the index of the highest level other than target's.
func findMaxInterferer(levels []metrics.Decibels, target int) int {
	maxIndex := (target + 1) % len(levels)
	for i, level := range levels {
		if i != target && (level > levels[maxIndex] || !levels[maxIndex].Defined()) {
			maxIndex = i
		}
	}
	return maxIndex
}

// formatColumns formats values as tab-separated table columns.
func formatColumns[T any](format string, values []T) string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = fmt.Sprintf(format, v)
	}
	return strings.Join(texts, "\t")
}
