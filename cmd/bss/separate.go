package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bss/bss"
	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/lmser"
)

func newSeparateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "separate INPUT... -o DIR",
		Short: "Separate a recording into its sources",
		Example: `  bss separate mix.wav -o out
  bss separate left.wav right.wav -o out --report
  bss separate eeg.edf -o out --sources 20
  bss separate mix.wav -o out --algorithm bigradient --nonlinearity cube`,
	}
	fs := cmd.Flags()
	var opts bss.FileOptions
	outputDirectory := addOutputFlags(fs, "DIR", &opts.Force)
	finalizeOptions := addSeparateFlags(fs, &opts)
	addNoAlignFlag(fs, &opts)
	return setHandler(cmd, func(ctx context.Context, con *console, args []string) error {
		if len(args) == 0 || *outputDirectory == "" {
			return newUsageError("expected an input and an output directory: bss separate INPUT... -o DIR")
		}
		finalizeOptions(con)
		con.reserveStdout(*outputDirectory)
		result, err := bss.SeparateFiles(ctx, args, *outputDirectory, opts)
		if err != nil {
			return err
		}
		return con.printSeparation(result, *outputDirectory)
	})
}

// addSeparateFlags declares the input, separation and output flags. finalize
// completes opts after parsing.
func addSeparateFlags(fs *pflag.FlagSet, opts *bss.FileOptions) (finalize func(*console)) {
	finalizeFit, finalizeIO := addFitFlags(fs, &opts.Options), addIOFlags(fs, opts)
	fs.BoolVar(&opts.Track, "track", false, "adapt to time-varying mixing")
	addMemoryFlag(fs, &opts.Memory)
	fs.BoolVar(&opts.NoSources, "no-sources", false, "write only model.json and result.json")
	addReportFlag(fs, opts)
	return func(con *console) {
		finalizeIO(con)
		finalizeFit()
	}
}

// addFitFlags declares the flags that select the separation method.
func addFitFlags(fs *pflag.FlagSet, opts *bss.Options) (finalize func()) {
	opts.Algorithm, opts.Mixing, opts.PCA, opts.Speller = bss.AutoAlgorithm, bss.AutoMixing, lmser.Eig, formatFlags
	form := "symmetric"
	addIntFlag(fs, &opts.Sources, "sources", "", "estimate `N` sources; for audio, N may exceed the channel count (default: estimated from the data)")
	fs.BoolVar(&opts.Linear, "linear", false, "use only linear time-invariant filters, and no time-frequency masks")
	addEnumFlag(fs, &opts.Mixing, "mixing", "mixing model, instantaneous or convolutive", bss.AutoMixing, bss.Instant, bss.Room)
	addEnumFlag(fs, &opts.Algorithm, "algorithm", "learning rule", bss.Algorithms()...)
	fs.StringVar(&opts.Nonlinearity, "nonlinearity", "auto", "`NAME` of the nonlinearity g: auto, tanh, tanh:BETA, y-tanh, cube, gauss, sign, softsign, skew, entropy-rate, density, local-power, or an expression such as 'y*exp(-y^2/2)'")
	setCompletions(fs, "nonlinearity", listNonlinearities()...)
	fs.BoolVar(&opts.Refine, "refine", false, "refine the result of a named algorithm or nonlinearity")
	fs.BoolVar(&opts.FixedSign, "fixed-sign", false, "do not adapt the sign of g to each source's stability condition")
	addEnumFlag(fs, &form, "form", "form of the learning rule", "symmetric", "hierarchic")
	fs.BoolVar(&opts.Online, "online", false, "use online (sample-by-sample) updates")
	addLearningFlags(fs, &opts.LearningRate, &opts.BatchSize, &opts.MaxPasses, &opts.Tolerance)
	addEnumFlag(fs, &opts.PCA, "pca", "rule for the PCA stage", lmser.Rules()...)
	addIntFlag(fs, &opts.Seed, "seed", "", "random seed `N` for the initialization")
	return func() { opts.Hierarchic = form == "hierarchic" }
}

// addIOFlags declares the flags for reading the input and writing the sources.
func addIOFlags(fs *pflag.FlagSet, opts *bss.FileOptions) (finalize func(*console)) {
	addEnumFlag(fs, &opts.Format, "format", "output format (default: wav for audio, otherwise the input's)", audio.Formats...)
	addEnumFlag(fs, &opts.Encoding, "encoding", "audio sample encoding (default: float32, which cannot clip)", audio.Encodings...)
	fs.BoolVar(&opts.Images, "images", false, "also write the source images: each source's contribution to every channel")
	addActivityFlag(fs, opts)
	readOptions := addInputFlags(fs)
	return func(con *console) { opts.Read, opts.Progress = *readOptions, con.showProgress }
}

func addReportFlag(fs *pflag.FlagSet, opts *bss.FileOptions) {
	fs.BoolVar(&opts.Report, "report", false, "also write report.html")
}

func addActivityFlag(fs *pflag.FlagSet, opts *bss.FileOptions) {
	fs.BoolVar(&opts.Activity, "activity", false, "also write who speaks when: activity.rttm, and Audacity labels in activity.txt")
}

func addNoAlignFlag(fs *pflag.FlagSet, opts *bss.FileOptions) {
	fs.BoolVar(&opts.NoAlign, "no-align", false, "the input files are already synchronous: do not shift them")
}

// reserveStdout redirects results to stderr if outputPath is "-", so that stdout carries only signals.
func (con *console) reserveStdout(outputPath string) {
	if outputPath == "-" {
		con.results = os.Stderr
	}
}

// maxListedSources limits the source table on the terminal.
const maxListedSources = 16

func (con *console) printSeparation(result *bss.Result, outputDirectory string) error {
	return con.printOutcome(result, func(p linePrinter) {
		p("%s: %s from %d channels (%s mixing; %s)", result.Verdict, text.FormatCount(len(result.Sources), "source"), result.Channels, result.Mixing, result.Method)
		for _, reason := range result.Advice(formatFlags) {
			p("  - %s", reason)
		}
		if result.Sources[0].Channel != "" {
			p("\nsource\treference channel\tSIR improvement\tpredicted SIR")
		} else if result.Sources[0].Label != "" {
			p("\nsource\tvariance\tdependence\tpredicted SIR\tlabel")
		} else {
			p("\nsource\tvariance\tdependence\tpredicted SIR")
		}
		for _, source := range result.Sources[:min(len(result.Sources), maxListedSources)] {
			columns := fmt.Sprintf("%s\t%.0f dB", source.Channel, source.OthersFell)
			if source.Channel == "" {
				columns = fmt.Sprintf("%.1f%%\t%.2f", 100*source.Explained, source.Dependence)
			}
			label := ""
			if source.Label != "" {
				label = fmt.Sprintf("\t%s: %s", source.Label, source.Evidence)
			}
			p("%s\t%s\t%.0f dB%s", source.Name, columns, source.PredictedSIR, label)
		}
		if len(result.Sources) > maxListedSources {
			p("and %d more, in result.json", len(result.Sources)-maxListedSources)
		}
		if outputDirectory != "-" {
			p("\nWritten to %s", outputDirectory)
		}
	})
}

// printOutcome prints the messages of result, and then result as JSON or with printText. A failed status is an error.
func (con *console) printOutcome(result *bss.Result, printText func(linePrinter)) error {
	con.printWarnings(result.Warnings...)
	con.printNotes(result.Notes...)
	err := con.printResult(result, printText)
	if err == nil && result.Verdict == bss.Failed {
		return errStatusFailed
	}
	return err
}
