package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bss/bss"
)

func newApplyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "apply MODEL INPUT... -o DIR",
		Short:   "Separate new data with a saved model",
		Example: `  bss apply out/model.json take2.wav -o out2`,
	}
	fs := cmd.Flags()
	var opts bss.FileOptions
	outputDirectory := addOutputFlags(fs, "DIR", &opts.Force)
	finalizeOptions := addIOFlags(fs, &opts)
	addNoAlignFlag(fs, &opts)
	addDebleedFlags(fs, &opts, "as in the model, which must be from debleed")
	return setHandler(cmd, func(ctx context.Context, con *console, args []string) error {
		if len(args) < 2 || *outputDirectory == "" {
			return newUsageError("expected a model, an input and an output directory: bss apply MODEL INPUT... -o DIR")
		}
		finalizeOptions(con)
		con.reserveStdout(*outputDirectory)
		result, err := bss.ApplyFiles(ctx, args[0], args[1:], *outputDirectory, opts)
		if err != nil {
			return err
		}
		con.printWarnings(result.Warnings...)
		con.printNotes(result.Notes...)
		return con.printResult(result, func(p linePrinter) {
			for i, channel := range result.Channels {
				p("source %d has the reference channel %s", i+1, channel)
			}
			p("Written to %s: %s", *outputDirectory, joinValues(append(result.Files, result.Residuals...)))
		})
	})
}
