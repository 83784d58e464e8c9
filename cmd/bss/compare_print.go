package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bss/bss/internal/job/compare"
)

// printComparison prints the answer, and then the evidence for it.
func printComparison(p linePrinter, result *compare.Result, outputDirectory string) {
	p("%s", result.Answer)
	if result.Advice != result.Answer {
		p("%s", result.Advice)
	}
	p("\n%s: %s", joinValues(result.Inputs), result.DescribeData())
	for _, rows := range result.SplitRows() {
		printRanking(p, result, rows)
	}
	printFileOutcomes(p, result)
	printStability(p, result.Sources)
	p("\nMethods:")
	for _, definition := range result.Glossary() {
		p("%s\t%s", definition.Name, definition.Text)
	}
	if outputDirectory != "" {
		p("\nWritten to %s", outputDirectory)
	}
	if result.NeedsFlags() {
		p("\nRecommended for bss separate: %s", result.Recommendation)
	}
}

// printRanking prints the rows at one value of the sweep.
func printRanking(p linePrinter, result *compare.Result, rows []compare.Row) {
	title, columns := "Predicted SIR in dB", result.ListColumns()
	if result.Measured {
		title = "Measured SIR in dB"
	}
	if result.Sweep != "" {
		title += " at " + result.FormatSweepPoint(rows[0].Sweep)
	}
	header := []string{"rank", "algorithm", "g", "SIR"}
	for _, column := range columns {
		header = append(header, column.Name)
	}
	p("\n%s:\n%s", title, strings.Join(header, "\t"))
	for i, row := range rows {
		cells := []string{fmt.Sprint(row.Rank), string(row.Algorithm), row.Nonlinearity, row.Score().String()}
		if row.Rank <= i || i+1 < len(rows) && rows[i+1].Rank == row.Rank {
			cells[0] += "="
		}
		for _, column := range columns {
			cells = append(cells, column.Format(row))
		}
		if row.Failed {
			cells = []string{"-", cells[1], cells[2], "failed: " + row.Error}
		}
		p("%s", strings.Join(cells, "\t"))
	}
	if bound := rows[0].CramerRaoSIR; bound.Defined() {
		p("Cramér-Rao bound on the pooled SIR: %v dB", bound)
	}
}

func printFileOutcomes(p linePrinter, result *compare.Result) {
	if len(result.Files) > 0 {
		p("\nEach recording:\nfile\tSIR\twinner")
	}
	for _, file := range result.Files {
		outcome := cmp.Or(file.Winner, "failed: "+file.Error)
		p("%s\t%v\t%s", strings.TrimSpace(file.File+" "+result.FormatSweepPoint(file.Sweep)), file.Score, strings.Join(slices.Insert(file.Warnings, 0, outcome), "; warning: "))
	}
}

func printStability(p linePrinter, sources []compare.Source) {
	const maxListedRows = 16
	var names []string
	for _, stability := range sources[0].Stability {
		names = append(names, stability.Nonlinearity)
	}
	if len(names) == 0 {
		return
	}
	p("\nStability (with a fixed sign, a source is a stable solution for g only if the value is positive):\nsource\tkurtosis\t%s", formatColumns("%s", names))
	for _, source := range sources[:min(len(sources), maxListedRows)] {
		var values []float64
		for _, stability := range source.Stability {
			values = append(values, stability.Value)
		}
		p("%s\t%.1f\t%s", source.Name, source.Kurtosis, formatColumns("%+.3f", values))
	}
	if len(sources) > maxListedRows {
		p("and %d more, which --json lists", len(sources)-maxListedRows)
	}
}
