package main

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/bss/bss"
)

func newDemoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo [-o DIR]",
		Short: "Mix the built-in recordings, then separate and score them, in ./bss-demo",
		Example: `  bss demo
  bss demo -o trial --seed 7 --report`,
	}
	fs := cmd.Flags()
	var opts bss.FileOptions
	outputDirectory := addOutputFlags(fs, "DIR", &opts.Force)
	addIntFlag(fs, &opts.Seed, "seed", "", "random seed `N` for the mixing and the initialization")
	fs.BoolVar(&opts.Report, "report", false, "also write report.html for each mixture")
	return setHandler(cmd, func(ctx context.Context, con *console, args []string) error {
		if len(args) > 0 {
			return newUsageError("the demo takes no input; for your own files use: bss separate INPUT... -o DIR")
		}
		opts.Progress = con.showProgress
		scenarios, err := bss.Demo(ctx, cmp.Or(*outputDirectory, "bss-demo"), opts)
		if err != nil {
			return err
		}
		return con.printResult(map[string]any{"scenes": scenarios}, func(p linePrinter) {
			for _, scenario := range scenarios {
				printScenario(p, scenario, opts.Report)
			}
			p("SDR is the signal-to-distortion ratio of each output: higher is better.")
			p("For a recording of your own: bss separate mix.wav -o out")
		})
	})
}

func printScenario(p linePrinter, scenario *bss.DemoScene, hasReport bool) {
	p("%s: %s", scenario.Mixture, scenario.Description)
	p("  status: %s (%s mixing)", scenario.Result.Verdict, scenario.Result.Mixing)
	p("  source\tSDR before\tSDR after\toutput")
	for i, after := range scenario.After {
		outputPath := "-"
		if after.EstimateName != nil {
			outputPath = filepath.Join(scenario.Output, *after.EstimateName)
		}
		p("  %s\t%5v dB\t%5v dB\t%s", after.ReferenceName, scenario.Before[i].SDR, after.SDR, outputPath)
	}
	if hasReport {
		p("  report: %s", filepath.Join(scenario.Output, "report.html"))
	}
	p("")
}
