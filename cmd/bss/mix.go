package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/bss/bss"
	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/mix"
)

func newMixCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mix SOURCE... -o FILE",
		Short: "Create a mixture from known sources",
		Example: `  bss mix voice.wav guitar.wav -o mix.wav --seed 7 --noise -30
  bss mix voice.wav guitar.wav -o mix.wav --matrix '1,0.5;0.3,1'
  bss mix voice.wav guitar.wav -o room.wav --rir near.wav --rir far.wav`,
	}
	fs := cmd.Flags()
	var opts bss.MixOptions
	outputPath := addOutputFlags(fs, "FILE", &opts.Force)
	matrix := fs.String("matrix", "", "the mixing `MATRIX`, one row per channel, as in '1,0.5;0.3,1', or a file that contains it")
	fs.StringArrayVar(&opts.Responses, "rir", nil, "a `FILE` of room impulse responses, one channel per microphone (repeat for each source)")
	addIntFlag(fs, &opts.Seed, "seed", "", "random seed `N` for the mixing matrix and the noise")
	addIntFlag(fs, &opts.Channels, "channels", "", "give the random matrix `N` rows (default: one per source)")
	fs.Float64Var(&opts.Condition, "condition", 0, "condition `NUMBER` of the random matrix (default 5)")
	noise := fs.Float64("noise", 0, "add white noise at `DB` relative to the mixture: -30 is 30 dB below it")
	addEnumFlag(fs, &opts.Encoding, "encoding", "audio sample encoding (default: float32)", audio.Encodings...)
	readOptions := addInputFlags(fs)
	return setHandler(cmd, func(ctx context.Context, con *console, args []string) error {
		if len(args) == 0 || *outputPath == "" {
			return newUsageError("expected source files and an output file: bss mix SOURCE... -o FILE")
		}
		opts.Read, opts.Progress = *readOptions, con.showProgress
		if fs.Changed("noise") {
			opts.Noise = noise
		}
		if err := parseMatrixFlag(&opts, *matrix, fs.Changed("matrix")); err != nil {
			return err
		}
		con.reserveStdout(*outputPath)
		mixture, err := bss.MixFiles(ctx, args, *outputPath, opts)
		if err != nil {
			return err
		}
		con.printWarnings(mixture.Warnings...)
		con.printNotes(mixture.Notes...)
		return con.printResult(mixture, func(p linePrinter) { printMixture(p, mixture, *outputPath) })
	})
}

// parseMatrixFlag interprets the value of --matrix as a path if that file exists, and otherwise, if isSet, as a matrix literal.
func parseMatrixFlag(opts *bss.MixOptions, matrix string, isSet bool) (err error) {
	if _, statErr := os.Stat(matrix); statErr == nil {
		opts.MatrixFile = matrix
	} else if isSet {
		if opts.Matrix, err = mix.ParseMatrix(matrix); err != nil {
			return newUsageError("--matrix is not an existing file, and %v; expected a matrix such as '1,0.5;0.3,1'", err)
		}
	}
	return nil
}

func printMixture(p linePrinter, mixture *bss.Mixture, outputPath string) {
	p("%s: %d sources in %d channels, %d samples", outputPath, len(mixture.Sources), mixture.Channels, mixture.Frames)
	if mixture.Matrix != nil {
		p("\nchannel\t%s", formatColumns("%10s", mixture.Sources))
	}
	for i, row := range mixture.Matrix {
		p("%d\t%s", i+1, formatColumns("%10.6g", row))
	}
}
