package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/output"
)

func newInfoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "info FILE",
		Short: "Show a file's format, channels and statistics",
		Example: `  bss info mix.wav
  bss info eeg.csv --rate 250 --exclude 'EOG*'
  bss info night.edf --json`,
	}
	fs := cmd.Flags()
	opts := addInputFlags(fs)
	return setHandler(cmd, func(ctx context.Context, con *console, args []string) error {
		if len(args) != 1 {
			return newUsageError("expected one input file")
		}
		return printFileInfo(ctx, con, args[0], *opts)
	})
}

type fileInfo struct {
	File        string          `json:"file"`
	Format      audio.Format    `json:"format"`
	Storage     string          `json:"storage"`
	Rate        float64         `json:"rate"`
	SampleCount int             `json:"frames"`
	Channels    []audio.Summary `json:"channels"`
	Notes       []string        `json:"notes"`
	Warnings    []string        `json:"warnings"`
}

func printFileInfo(ctx context.Context, con *console, path string, opts audio.Options) error {
	guard := output.NewInputGuard(path)
	f, err := audio.Open(ctx, path, opts)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // only read
	channels, err := f.Summarize(ctx)
	if err := cmp.Or(err, guard.VerifyUnchanged()); err != nil {
		return err
	}
	con.printWarnings(f.Warnings...)
	info := fileInfo{path, f.Format, f.Storage, f.Info().Rate, f.Info().Frames, channels,
		append([]string{}, f.Notes...), append([]string{}, f.Warnings...)}
	return con.printResult(info, info.printText)
}

func (info fileInfo) printText(p linePrinter) {
	timing := "rate unknown"
	if info.Rate > 0 {
		duration := time.Duration(min(float64(info.SampleCount)/info.Rate, 1e9) * float64(time.Second))
		timing = fmt.Sprintf("%.7g Hz, %v", info.Rate, duration.Round(time.Millisecond))
	}
	p("%s: %s, %s, %d samples, %s", info.File, info.Format, info.Storage, info.SampleCount, timing)
	for _, note := range info.Notes {
		p("  %s", note)
	}
	p("\n#\tname\tunit\trate\tsamples\tmissing\tmean\trms\tmin\tmax")
	for _, channel := range info.Channels {
		rate, remark := "-", ""
		if channel.Rate > 0 {
			rate = fmt.Sprintf("%.7g", channel.Rate)
		}
		if channel.Aside {
			remark = "  (excluded)"
		}
		p("%d\t%s\t%s\t%s\t%d\t%d\t%.5g\t%.5g\t%.5g\t%.5g%s", channel.Number, channel.Name, channel.Unit, rate, channel.Samples, channel.Gaps, channel.Mean, channel.RMS, channel.Min, channel.Max, remark)
	}
}
