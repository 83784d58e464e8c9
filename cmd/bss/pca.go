package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bss/bss"
	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/lmser"
)

func newPCACommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pca FILE",
		Short: "Compute principal components, by eigendecomposition or with a learning rule",
		Example: `  bss pca mix.wav --components 3
  bss pca mix.wav --rule weighted-lmser --components 3 -o out
  bss pca eeg.edf --rule bigradient --minor --components 2
  bss pca mix.wav --layers 3,2
  bss pca table.csv --whiten --components 2`,
	}
	fs := cmd.Flags()
	var opts bss.PCAFileOptions
	outputDirectory := addOutputFlags(fs, "DIR", &opts.Force)
	form := addPCARuleFlags(fs, &opts.Options)
	fs.BoolVar(&opts.KeepOutliers, "keep-outliers", false, "include outliers and clipped samples in the training set")
	addEnumFlag(fs, &opts.Format, "format", "format of the projected signals", audio.Formats...)
	fs.BoolVar(&opts.Report, "report", false, "also write report.html")
	readOptions := addInputFlags(fs)
	return setHandler(cmd, func(ctx context.Context, con *console, args []string) error {
		if len(args) != 1 {
			return newUsageError("expected one input file")
		}
		opts.Read, opts.Hierarchic = *readOptions, *form == "hierarchic"
		opts.Progress = con.showProgress
		if err := checkPCAFlags(fs); err != nil {
			return usageError{err}
		}
		result, err := bss.PCAFile(ctx, args[0], *outputDirectory, opts)
		if err != nil {
			return err
		}
		con.printWarnings(result.Warnings...)
		con.printNotes(result.Notes...)
		if result.Missed != "" {
			con.printWarnings(result.Missed)
		}
		return con.printResult(result, func(p linePrinter) { printPCA(p, result.PCAResult, opts.Whiten) })
	})
}

func addPCARuleFlags(fs *pflag.FlagSet, opts *lmser.Options) (form *string) {
	form = new("symmetric")
	addEnumFlag(fs, &opts.Rule, "rule", "PCA algorithm (default eig)", lmser.Rules()...)
	addIntFlag(fs, &opts.Components, "components", "", "compute `M` components (default: the rank)")
	fs.BoolVar(&opts.Minor, "minor", false, "compute the minor components (lowest variance), with eig or bigradient")
	addEnumFlag(fs, form, "form", "form of oja, nonlinear-oja, past, robust or bigradient", "symmetric", "hierarchic")
	fs.BoolVar(&opts.Whiten, "whiten", false, "projection pursuit: whiten, then find clustered directions with the robust rule")
	fs.IntSliceVar(&opts.Layers, "layers", nil, "train a multilayer LMSER network with layers of these `SIZES`, from the input side")
	fs.BoolVar(&opts.ExactErrors, "exact-errors", false, "train the network with the exact gradient instead of the local rule")
	fs.BoolVar(&opts.Online, "online", false, "use online (sample-by-sample) updates")
	fs.Float64Var(&opts.Step, "step", 0, "learning `RATE`, for the signal scaled to unit power")
	fs.Float64Var(&opts.FinalStep, "final-step", 0, "final learning `RATE` of online updates")
	addIntFlag(fs, &opts.Updates, "updates", "", "make `N` updates online, or at most N in batch")
	fs.BoolVar(&opts.Unguarded, "unguarded", false, "do not limit the online learning rate for high-power samples")
	fs.Float64Var(&opts.Beta, "beta", 0, "`SLOPE` of tanh in a nonlinear rule; makes bigradient robust")
	fs.Float64Var(&opts.Gamma, "gamma", 0, "`GAIN` of bigradient's orthonormalization term, below 1 (default 0.5)")
	fs.Float64SliceVar(&opts.Amplification, "amplification", nil, "decreasing `FACTORS` of a weighted rule, one for each component")
	fs.BoolVar(&opts.Alone, "alone", false, "keep the rule's result even if it does not converge to the components")
	addIntFlag(fs, &opts.Seed, "seed", "", "random seed `N` for the initialization")
	return form
}

// checkPCAFlags rejects an explicit zero, which the library would interpret as the default value.
func checkPCAFlags(fs *pflag.FlagSet) error {
	for _, name := range []string{"components", "step", "final-step", "updates", "beta", "gamma"} {
		if f := fs.Lookup(name); f.Changed && f.Value.String() == "0" {
			return fmt.Errorf("--%s must be greater than 0", name)
		}
	}
	return nil
}

func printPCA(p linePrinter, result *bss.PCAResult, isWhitened bool) {
	const maxWeightColumns = 12
	showWeights := len(result.Channels) <= maxWeightColumns
	p("Components by %s\n", result.Rule)
	header := "#\tvariance\tfraction"
	if showWeights {
		header += "\t" + strings.Join(result.Channels, "\t")
	}
	p("%s", header)
	for i, row := range result.Components {
		var weights strings.Builder
		for j := 0; j < len(row) && showWeights; j++ {
			fmt.Fprintf(&weights, "\t% .3f", row[j])
		}
		p("%d\t%.5g\t%.2f%%%s", i+1, result.Variance[i], 100*result.Share[i], weights.String())
	}
	p("\nReconstruction error: %.5g, or %.3g%% of the variance", result.Error, 100*result.ErrorShare)
	if result.Asked != lmser.Eig && !isWhitened {
		lastPoint := result.Curve[len(result.Curve)-1]
		p("After %s, %s was %.2f degrees from the exact solution", text.FormatCount(lastPoint.Update, "update"), result.Asked, result.Angle)
	}
	if !showWeights {
		p("For the weights of all %d channels, use --json or -o.", len(result.Channels))
	}
}
