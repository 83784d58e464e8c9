package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/job/compare"
	"github.com/bss/bss/internal/mirror"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/samples"
)

func newCompareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare [INPUT... | DIR]",
		Short: "Rank the algorithms and nonlinearities on your signals",
		Example: `  bss compare mix.wav
  bss compare mix.wav --reference sources.wav -o ranking
  bss compare mix.wav --algorithm lsnlpca --nonlinearity tanh:0.5,tanh:1,tanh:3
  bss compare study --reference truth --nonlinearity 'tanh,y*exp(-y^2/2)'
  bss compare --families laplace --sweep length=1000,4000,16000 -o sweep --report
  bss compare --families speech --nonlinearity tanh,y-tanh --fixed-sign`,
	}
	fs := cmd.Flags()
	var opts bss.CompareFileOptions
	outputDirectory := addOutputFlags(fs, "DIR", &opts.Force)
	fs.StringArrayVar(&opts.References, "reference", nil, "a `FILE` or directory of reference sources (repeatable); for a DIR, a directory with the recordings' names")
	fs.BoolVar(&opts.Report, "report", false, "also write report.html")
	csv := fs.Bool("csv", false, "print the ranking as CSV")
	finalizeMethods, finalizeFamilies, readOptions := addMethodFlags(fs, &opts.CompareOptions), addFamilyFlags(fs, &opts.Synthetic), addInputFlags(fs)
	finalizeSweep := addSweepFlag(fs, &opts.Sweep)
	return setHandler(cmd, func(ctx context.Context, con *console, args []string) error {
		switch err := cmp.Or(finalizeMethods(), finalizeFamilies(len(args) > 0), finalizeSweep()); {
		case err != nil:
			return usageError{err}
		case *csv && con.json:
			return newUsageError("--csv and --json are mutually exclusive; -o DIR writes both")
		case len(args) == 0 && len(opts.References) > 0:
			return newUsageError("--reference requires an input mixture: bss compare INPUT --reference FILE")
		}
		opts.Read, opts.Progress, opts.Speller = *readOptions, con.showProgress, formatFlags
		comparison, err := bss.CompareFiles(ctx, args, *outputDirectory, opts)
		if err != nil {
			return err
		}
		con.printWarnings(comparison.Warnings...)
		con.printNotes(comparison.Notes...)
		if *csv {
			con.clearProgress()
			return comparison.WriteCSV(con.results)
		}
		return con.printResult(comparison, func(p linePrinter) { printComparison(p, mirror.Convert[*compare.Result](comparison), *outputDirectory) })
	})
}

// addMethodFlags declares the flags that select the methods to compare. finalize completes opts after parsing.
func addMethodFlags(fs *pflag.FlagSet, opts *bss.CompareOptions) (finalize func() error) {
	form := "symmetric"
	algorithms := fs.StringSlice("algorithm", nil, "`NAMES` among "+joinValues(bss.Algorithms())+" (default: all but newton)")
	nonlinearities := fs.StringArray("nonlinearity", nil, "`NAMES` or expressions as for bss separate, such as 'tanh:3,density,atan(2*y)' (default: all)")
	setCompletions(fs, "algorithm", bss.Algorithms()...)
	setCompletions(fs, "nonlinearity", listNonlinearities()...)
	addIntFlag(fs, &opts.Trials, "trials", "", "run each method `N` times (default: 3, with early elimination of inferior methods; 5 for synthetic sources; 1 on each recording of a directory)")
	addIntFlag(fs, &opts.Sources, "sources", "", "estimate `N` sources (default: the rank of the input)")
	fs.BoolVar(&opts.FixedSign, "fixed-sign", false, "use each nonlinearity without sign adaptation, as in the original papers")
	addEnumFlag(fs, &form, "form", "form of the learning rules", "symmetric", "hierarchic")
	fs.BoolVar(&opts.Online, "online", false, "run the learning rules online (sample by sample)")
	addLearningFlags(fs, &opts.LearningRate, &opts.BatchSize, &opts.MaxPasses, &opts.Tolerance)
	opts.PCA = lmser.Eig
	addEnumFlag(fs, &opts.PCA, "pca", "PCA stage of every method", lmser.Rules()...)
	fs.BoolVar(&opts.Refine, "refine", false, "refine the result of each fixed nonlinearity")
	addIntFlag(fs, &opts.Seed, "seed", "", "random seed `N` for the initializations and the synthetic sources")
	return func() error {
		for _, name := range normalizeNames(*algorithms) {
			opts.Algorithms = append(opts.Algorithms, nlpca.Algorithm(name))
		}
		opts.Nonlinearities, opts.Hierarchic = splitNonlinearities(*nonlinearities), form == "hierarchic"
		if fs.Changed("trials") && opts.Trials < 1 {
			return fmt.Errorf("--trials must be at least 1; got %d", opts.Trials)
		}
		return nil
	}
}

// addFamilyFlags declares the flags that describe the synthetic sources. finalize completes opts after parsing.
func addFamilyFlags(fs *pflag.FlagSet, opts *bss.Synthetic) (finalize func(hasInput bool) error) {
	fs.StringSliceVar(&opts.Families, "families", nil, "with no input, generate a source for each of these `NAMES`, or four for a single one: "+
		joinValues(samples.Families())+" (default: uniform,laplace,speech)")
	setCompletions(fs, "families", samples.Families()...)
	opts.Length = 20000
	addIntFlag(fs, &opts.Length, "length", "", "generate `N` samples")
	noise := fs.Float64("noise", 0, "add white noise at `DB` relative to the generated mixture: -30 is 30 dB below it")
	fs.Float64Var(&opts.Outliers, "outliers", 0, "add impulsive outliers to this `FRACTION` of the generated samples, such as 0.001")
	fs.Float64Var(&opts.OutlierSize, "outlier-size", 10, "outlier amplitude of `N` standard deviations")
	return func(hasInput bool) error {
		for _, name := range []string{"families", "length", "noise", "outliers", "outlier-size"} {
			if hasInput && fs.Changed(name) {
				return fmt.Errorf("--%s is for generated signals, and cannot be combined with an input file", name)
			}
		}
		for _, name := range []string{"rate", "include", "exclude", "orientation", "decimal"} {
			if !hasInput && fs.Changed(name) {
				return fmt.Errorf("--%s is for an input file, and none was given", name)
			}
		}
		if opts.Length == 0 || opts.OutlierSize == 0 {
			return errors.New("--length and --outlier-size must be greater than 0")
		}
		opts.Families = normalizeNames(opts.Families)
		if fs.Changed("noise") {
			opts.Noise = noise
		}
		return nil
	}
}

// normalizeNames lowercases items, trims their spaces, and drops the empty ones.
func normalizeNames(items []string) []string {
	return strings.Fields(strings.ToLower(strings.Join(items, " ")))
}

// splitNonlinearities splits lists at each comma that is outside parentheses, and drops the empty items.
func splitNonlinearities(lists []string) (items []string) {
	for _, list := range lists {
		var item string
		for part := range strings.SplitSeq(list, ",") {
			if item += part; strings.Count(item, "(") > strings.Count(item, ")") {
				item += ","
				continue
			}
			items, item = append(items, strings.TrimSpace(item)), ""
		}
		items = append(items, strings.TrimSuffix(item, ",")) // an unclosed parenthesis is for the parser to report
	}
	return slices.DeleteFunc(items, func(item string) bool { return item == "" })
}

// addSweepFlag declares --sweep. finalize completes sweep after parsing.
func addSweepFlag(fs *pflag.FlagSet, sweep *bss.Sweep) (finalize func() error) {
	sweeps := fs.StringArray("sweep", nil, "run every method at each value of `NAME=V1,V2,...`, where NAME is one of "+joinValues(bss.SweepNames()))
	return func() error {
		if len(*sweeps) == 0 {
			return nil
		}
		name, values, _ := strings.Cut((*sweeps)[0], "=")
		*sweep = bss.Sweep{Name: strings.ToLower(name), Values: normalizeNames(strings.Split(values, ","))}
		switch {
		case len(*sweeps) > 1 || name == "":
			return fmt.Errorf("--sweep takes one NAME=V1,V2,...; got %q", *sweeps)
		case slices.Contains(bss.SweepNames(), sweep.Name) && fs.Changed(sweep.Name):
			return fmt.Errorf("--%s cannot be both set and swept", sweep.Name)
		}
		return nil
	}
}
