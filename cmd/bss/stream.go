package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/bss/bss"
	"github.com/bss/bss/audio"
)

func newStreamCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stream < INPUT > OUTPUT",
		Short: "Separate an audio stream adaptively, from standard input to standard output",
		Example: `  ffmpeg -i mix.flac -f wav - | bss stream | ffplay -
  bss stream --raw s16le --channels 2 --rate 48000 --mixing room < in.pcm > out.pcm
  bss stream --model out/model.json --save state.json < mix.wav > sources.wav`,
	}
	fs := cmd.Flags()
	var opts bss.PipeOptions
	addEnumFlag(fs, &opts.Format.Raw, "raw", "read and write headerless samples instead of WAV", audio.Raws...)
	addIntFlag(fs, &opts.Format.Channels, "channels", "", "raw input has `N` channels")
	fs.Float64Var(&opts.Format.Rate, "rate", 0, "sampling rate of raw input in `HZ`")
	addEnumFlag(fs, &opts.Mixing, "mixing", "mixing model, instantaneous or convolutive (default: instant, or the model's)", bss.Instant, bss.Room)
	addMemoryFlag(fs, &opts.Memory)
	fs.BoolVar(&opts.Linear, "linear", false, "for convolutive mixing, use only linear filters, and no time-frequency masks")
	fs.StringVar(&opts.ModelFile, "model", "", "initialize from the model in `FILE`")
	fs.StringVar(&opts.SaveFile, "save", "", "write the model to `FILE` at the end, or on Ctrl-C")
	fs.BoolVarP(&opts.Force, "force", "f", false, "let --save replace a file")
	opts.Algorithm = bss.AutoAlgorithm
	form := "symmetric"
	addEnumFlag(fs, &opts.Algorithm, "algorithm", "learning rule", bss.Algorithms()...)
	fs.StringVar(&opts.Nonlinearity, "nonlinearity", "auto", "`NAME` of the nonlinearity g, as for bss separate")
	fs.BoolVar(&opts.FixedSign, "fixed-sign", false, "do not adapt the sign of g to each source")
	addEnumFlag(fs, &form, "form", "form of the learning rule", "symmetric", "hierarchic")
	return setHandler(cmd, func(ctx context.Context, con *console, args []string) error {
		opts.Hierarchic = form == "hierarchic"
		if err := checkStreamArgs(args, opts); err != nil {
			return err
		}
		return runStream(ctx, con, opts)
	})
}

func addMemoryFlag(fs *pflag.FlagSet, seconds *float64) {
	fs.Float64Var(seconds, "memory", 0, "forgetting time constant of adaptive separation in `SECONDS` (default: 2, or 5 for convolutive mixing; longer at low sampling rates)")
}

func checkStreamArgs(args []string, opts bss.PipeOptions) error {
	switch format := opts.Format; {
	case slices.ContainsFunc(args, func(arg string) bool { return arg != "-" }):
		return newUsageError("bss stream reads standard input: bss stream < %s > out.wav; for files see bss separate --track", args[0])
	case format.Raw != "" && (format.Channels <= 0 || format.Rate <= 0):
		return newUsageError("--raw needs --channels and --rate")
	case format.Raw == "" && (format.Channels != 0 || format.Rate != 0):
		return newUsageError("--channels and --rate describe raw samples: add --raw with one of %s", joinValues(audio.Raws))
	case term.IsTerminal(int(os.Stdin.Fd())) || term.IsTerminal(int(os.Stdout.Fd())):
		return newUsageError("bss stream reads audio from standard input and writes it to standard output; neither can be a terminal")
	}
	return nil
}

func runStream(ctx context.Context, con *console, opts bss.PipeOptions) error {
	signal.Ignore(syscall.SIGPIPE) // so that a closed pipe is an error, and the model is still saved
	removeMemoryLimit()            // a stream may run for days, and the quality estimator allocates every second
	con.reserveStdout("-")
	var previous bss.Health
	opts.Watch = func(current bss.Health, seconds float64) {
		con.reportHealthChanges(previous, current, seconds)
		previous = current
	}
	result, err := bss.Pipe(ctx, os.Stdout, os.Stdin, opts)
	con.printWarnings(result.Warnings...)
	if result.Saved != "" {
		con.printNotes("the model is saved in " + result.Saved)
	}
	if err != nil {
		return err
	}
	return con.printResult(result, func(linePrinter) {})
}

// reportHealthChanges prints the events between two consecutive health reports of a stream.
func (con *console) reportHealthChanges(previous, current bss.Health, seconds float64) {
	prefix := fmt.Sprintf("at %.0f s ", seconds)
	for _, channel := range current.Dead {
		if !slices.Contains(previous.Dead, channel) {
			con.printWarnings(fmt.Sprintf("%schannel %d is flat; continuing without it", prefix, channel+1))
		}
	}
	for _, channel := range previous.Dead {
		if !slices.Contains(current.Dead, channel) {
			con.printNotes(fmt.Sprintf("%schannel %d has a signal again", prefix, channel+1))
		}
	}
	if current.Recoveries > 0 && previous.Recoveries == 0 {
		con.printWarnings(prefix + "adaptation diverged and was restarted; --json reports the restart count")
	}
	if current.Changes > previous.Changes {
		con.printNotes(prefix + "the mixing has changed; estimating it again")
	}
}
