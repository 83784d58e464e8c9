package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/text"
)

func newDebleedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "debleed INPUT... -o DIR",
		Short: "Remove bleed from close microphones, with one output for each file",
		Example: `  bss debleed host.wav guest.wav -o clean
  bss debleed band/*.wav -o clean --max-reduction 12 --residual --report`,
	}
	fs := cmd.Flags()
	var opts bss.FileOptions
	outputDirectory := addOutputFlags(fs, "DIR", &opts.Force)
	addDebleedFlags(fs, &opts, "no limit")
	addActivityFlag(fs, &opts)
	addReportFlag(fs, &opts)
	addNoAlignFlag(fs, &opts)
	readOptions := addInputFlags(fs)
	return setHandler(cmd, func(ctx context.Context, con *console, args []string) error {
		if len(args) == 0 || *outputDirectory == "" {
			return newUsageError("expected the tracks and an output directory: bss debleed INPUT... -o DIR")
		}
		opts.Read, opts.Progress, opts.Speller = *readOptions, con.showProgress, formatFlags
		result, err := bss.DebleedFiles(ctx, args, *outputDirectory, opts)
		if err != nil {
			return err
		}
		return con.printOutcome(result, func(p linePrinter) {
			p("%s: bleed removal from %s", result.Verdict, text.FormatCount(result.Channels, "microphone"))
			for _, reason := range result.Reasons {
				p("  - %s", reason)
			}
			p("\nmicrophone\tbleed reduced by\tdistortion")
			for _, source := range result.Sources {
				distortion := "not measured"
				if source.Distortion != 0 {
					distortion = fmt.Sprintf("%.0f dB", source.Distortion)
				}
				p("%s\t%.0f dB\t%s", source.Channel, source.OthersFell, distortion)
			}
			p("\nWritten to %s: %s", *outputDirectory, joinValues(append(result.Files, result.Residuals...)))
		})
	})
}

// addDebleedFlags declares the flags of bleed removal. defaultLimit describes the default of --max-reduction.
func addDebleedFlags(fs *pflag.FlagSet, opts *bss.FileOptions, defaultLimit string) {
	fs.Func("max-reduction", "attenuate bleed by at most `DB` (default: "+defaultLimit+")", func(value string) (err error) {
		if opts.MaxReduction, err = strconv.ParseFloat(value, 64); err != nil || opts.MaxReduction <= 0 { // the options take zero for no limit
			return errors.New("expected a positive number of dB")
		}
		return nil
	})
	fs.BoolVar(&opts.Residual, "residual", false, "also write what was removed from each input, as NAME.residual.wav")
}
