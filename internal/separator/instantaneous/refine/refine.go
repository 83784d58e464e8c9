// Package refine improves a separation by quasi-maximum-likelihood ICA: it estimates each source's
// nonlinearity from the data, and drops the constraint of zero sample correlation between outputs.
//
// With ψ_i the nonlinearity of source i, scaled so that E[ψ_i y_i] = 1, it solves
// G_ij = E[ψ_i y_j] = 0 for all i != j. H_ij = E[ψ_i' y_j²] gives the Newton step.
package refine

import (
	"context"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/entropy"
	"github.com/bss/bss/internal/linalg/moments"
	"github.com/bss/bss/series"
)

// Kind identifies the source model from which the nonlinearities are estimated.
type Kind string

// The source models.
const (
	// EntropyRate is an autoregressive process whose innovation has a varying variance and a fitted score function.
	EntropyRate Kind = "entropy-rate"
	Density     Kind = "density"     // i.i.d. samples with a fitted score function: EntropyRate without time structure
	LocalPower  Kind = "local-power" // Gaussian with a variance that varies in time and frequency
)

// Estimate is an unmixing matrix for whitened signals, with its predicted error.
type Estimate struct {
	W *mat.Dense // rows have unit norm
	// Crosstalk(i, j) is the predicted power of source j in output i, relative to that of source i.
	Crosstalk *mat.Dense
	Kind      Kind // empty if unrefined
	Converged bool
	Passes    float64
	// HasTimeStructure marks the outputs whose model has a spectrum or a changing variance. It may be nil.
	HasTimeStructure []bool
	// IsRestarted means that the iteration began elsewhere than at the first stage's result, so their rows do not correspond.
	IsRestarted bool
	Spectra     *Spectra // of an initial estimate: any analysis of the signal that has been done already
	// likelihoodRatio is the likelihood-ratio statistic against the initial estimate, as a chi-square
	// divided by its degrees of freedom. Well above 1, the decrease in mutual information is significant.
	likelihoodRatio       float64
	hasUnidentifiablePair bool // some pair is not identifiable under this model, and keeps its initial crosstalk
}

// Observer is called after each pass with the current weights and the cumulative pass count.
type Observer func(w *mat.Dense, passes float64)

// Run refines initial with the source model kind. The result may be worse than initial. EntropyRate
// gives a result of the kind Density if the sources have no time structure.
func Run(ctx context.Context, z series.Block, initial Estimate, kind Kind, observe Observer) (_ Estimate, err error) {
	s := &solver{W: initial.W, Crosstalk: initial.Crosstalk, Kind: kind, Passes: initial.Passes, IsRestarted: initial.IsRestarted, observe: observe}
	if kind == LocalPower {
		err = s.refineByLocalPower(ctx, z)
		return s.Estimate, err
	}
	start := initial.W
	var noiseFloors []float64
	if kind == EntropyRate {
		if initial.Spectra == nil {
			initial.Spectra = NewSpectra(z)
		}
		if start, noiseFloors, err = initial.Spectra.chooseStart(ctx, initial.W); err != nil {
			return s.Estimate, err
		}
	}
	if noiseFloors == nil {
		s.Kind = Density
	}
	// A first stage that converged has passed this search. One that did not may have a nonlinearity that repels it from the sources.
	if s.Kind == Density && !initial.Converged {
		if rotated, found := entropy.EscapeLocalOptima(moments.New(z, blockLength), start); found {
			start = rotated
		}
	}
	if start != initial.W {
		s.W, s.Crosstalk, s.IsRestarted = start, newUnknownCrosstalk(z.Rows), true
	}
	err = s.refineByEntropyRate(ctx, z, noiseFloors)
	return s.Estimate, err
}

// newUnknownCrosstalk returns the crosstalk of n outputs that may be any mixtures.
func newUnknownCrosstalk(n int) *mat.Dense {
	return dense.FromFunc(n, n, func(i, j int) float64 { return min(1, math.Abs(float64(i-j))) })
}

// PredictSIR returns each output's predicted signal-to-interference ratio, in dB.
func PredictSIR(crosstalk *mat.Dense) []float64 {
	sir := make([]float64, crosstalk.RawMatrix().Rows)
	for i := range sir {
		sir[i] = -10 * math.Log10(max(mat.Sum(crosstalk.RowView(i)), 1e-12))
	}
	return sir
}
