package lmser

import (
	"cmp"
	"math"
	"slices"

	"github.com/bss/bss/internal/linalg/sgd"
	"github.com/bss/bss/option"
)

// Options selects a rule and its hyperparameters. The zero value is [Eig] with every component.
type Options struct {
	Rule Rule
	// Components is the number of units. Default: the rank of the data.
	Components int
	// Rank is the rank of the data, if it is known to be lower than that of the covariance.
	Rank int
	// Minor selects the components of minimum variance. It requires Eig or Bigradient.
	Minor bool
	// Hierarchic selects the ordered form of Oja, NonlinearOja, PAST, Robust or Bigradient.
	Hierarchic bool
	// Whiten whitens the data before the rule Robust, which is then the default. This is projection pursuit: the
	// components are the most clustered or sub-Gaussian directions, in that order, and need not be orthogonal.
	Whiten bool
	// Layers gives the layer sizes of a [Net], bottom first, to be trained instead
	// of a single layer. Its rule is NonlinearLMSER, and it is trained online.
	Layers []int
	// ExactErrors sets [Net.ExactErrors].
	ExactErrors bool

	// Online updates the weights after each sample. Otherwise (batch mode) each update is the mean
	// over the data, which for a linear rule needs only the covariance.
	Online bool
	// Step is the learning rate, for data scaled to a mean |x|² of 1. Online it decays to
	// FinalStep. In batch mode, setting it disables momentum and the automatic step size.
	Step, FinalStep float64
	// Updates is the number of online updates, or the maximum number of batch updates.
	Updates int
	// Unguarded disables the normalization of each online step by the energy of the sample.
	Unguarded bool

	// Beta is the slope of z = tanh(Beta y). The default is 3 for Xu's nonlinear rules
	// and 1 for Robust. Bigradient is linear unless it is set.
	Beta float64
	// Gamma is the gain of Bigradient's orthonormality term, between 0 and 1. Default 0.5.
	Gamma float64
	// Amplification holds the factors of the weighted rules, positive and decreasing. By
	// default they decrease linearly from 1.
	Amplification []float64

	// Alone disables the fallback to Eig when the rule does not converge to the components.
	Alone bool
	Seed  uint64
	// Progress, if set, is called periodically with the completed fraction of the updates.
	Progress func(stage string, fraction float64)
}

// Limits on the size of a Net that is built from Options.
const maxLayers, maxUnits = 16, 1024

// Validate returns an error that names the first option that is out of range or
// incompatible with the rule.
func (o Options) Validate() error {
	o.Rule = o.effectiveRule()
	return cmp.Or(option.OneOf("rule", o.Rule, Rules()), o.checkRanges(), o.checkLayers(), o.checkRelevance())
}

func (o Options) effectiveRule() Rule {
	if len(o.Layers) > 0 {
		return cmp.Or(o.Rule, NonlinearLMSER)
	}
	if o.Whiten {
		return cmp.Or(o.Rule, Robust)
	}
	return cmp.Or(o.Rule, Eig)
}

func (o Options) checkRanges() error {
	stepLimit := math.Inf(1)
	if o.Rule == PAST {
		stepLimit = 1
	}
	for _, s := range []struct {
		name         string
		value, limit float64
	}{
		{"components", float64(o.Components), math.Inf(1)},
		{"rank", float64(o.Rank), math.Inf(1)},
		{"updates", float64(o.Updates), math.Inf(1)},
		{"step", o.Step, stepLimit},
		{"final-step", o.FinalStep, stepLimit},
		{"beta", o.Beta, 1000},
		{"gamma", o.Gamma, 1},
	} {
		switch {
		case s.value >= 0 && s.value < s.limit:
		case math.IsInf(s.limit, 1):
			return option.Invalid(s.name, "%s is %g; it must be a positive number", s.name, s.value)
		default:
			return option.Invalid(s.name, "%s is %g; it must lie between 0 and %g", s.name, s.value, s.limit)
		}
	}
	previous := math.Inf(1)
	for _, a := range o.Amplification {
		if !(a > 0 && a < previous) {
			return option.Invalid("amplification", "amplification is %v; the factors must be positive and decreasing", o.Amplification)
		}
		previous = a
	}
	return nil
}

func (o Options) checkLayers() error {
	switch layerCount := len(o.Layers); {
	case layerCount == 0:
		return nil
	case layerCount > maxLayers || slices.Min(o.Layers) < 1 || slices.Max(o.Layers) > maxUnits:
		return option.Invalid("layers", "layers is %v; a network has up to %d layers, each of 1 to %d units", o.Layers, maxLayers, maxUnits)
	case o.Components != 0 && o.Components != o.Layers[layerCount-1]:
		return option.Invalid("components", "components is %d, but the last of the layers has %d units", o.Components, o.Layers[layerCount-1])
	}
	return nil
}

// checkRelevance rejects an option that the rule would ignore.
func (o Options) checkRelevance() error {
	isRule := func(rules ...Rule) bool { return slices.Contains(rules, o.Rule) }
	isNet := len(o.Layers) > 0
	for _, s := range []struct {
		isSet, applies bool
		name, message  string
	}{
		{isNet, isRule(LMSER, NonlinearLMSER), "layers", "layers needs the rule lmser or nonlinear-lmser"},
		{o.Whiten, isRule(Robust), "whiten", "whiten needs the rule robust"},
		{o.ExactErrors, isNet, "exact-errors", "exact errors needs layers"},
		{o.Minor, isRule(Eig, Bigradient), "minor", "minor needs the rule eig or bigradient"},
		{o.Hierarchic, isRule(Eig, Oja, NonlinearOja, GHA, PAST, Robust, Bigradient), "form", "the hierarchic form needs the rule oja, nonlinear-oja, past, robust or bigradient"},
		{o.Online || o.Step != 0 || o.Updates != 0, !isRule(Eig), "rule", "online, step and updates need a learning rule other than eig"},
		{o.FinalStep != 0 || o.Unguarded, o.Online || isNet, "online", "final step and unguarded need online learning"},
		{o.Beta != 0, !isNet && (o.Rule.isSigmoid() || isRule(Robust, Bigradient)), "beta", "beta needs one layer with a nonlinear rule, robust or bigradient"},
		{o.Beta != 0, !o.Minor, "beta", "beta is incompatible with minor, which is linear"},
		{o.Gamma != 0, isRule(Bigradient), "gamma", "gamma needs the rule bigradient"},
		{len(o.Amplification) > 0, o.Rule.isWeighted(), "amplification", "amplification needs the rule weighted-oja or weighted-lmser"},
	} {
		if s.isSet && !s.applies {
			return option.Invalid(s.name, "%s", s.message)
		}
	}
	return nil
}

// resolve validates the options, and fills in the default rule and hyperparameters for a layer of m units.
func (o Options) resolve(m int) (Options, error) {
	if err := o.Validate(); err != nil {
		return o, err
	}
	o.Rule, o.Components, o.Gamma = o.effectiveRule(), m, cmp.Or(o.Gamma, 0.5)
	o.Hierarchic = o.Hierarchic || o.Rule == GHA
	switch {
	case o.Rule.isSigmoid():
		o.Beta = cmp.Or(o.Beta, 3)
	case o.Rule == Robust:
		o.Beta = cmp.Or(o.Beta, 1)
	case o.Rule.isWeighted() && len(o.Amplification) == 0:
		o.Amplification = make([]float64, m)
		for i := range m {
			o.Amplification[i] = float64(m-i) / float64(m)
		}
	case o.Rule.isWeighted() && len(o.Amplification) != m:
		return o, option.Invalid("amplification", "amplification has %d factors for %d components", len(o.Amplification), m)
	}
	return o, nil
}

// The methods below require resolved options.

func (o Options) isLinear() bool { return o.Beta == 0 }

func (o Options) isRobust() bool { return o.Rule == Robust || o.Rule == Bigradient && !o.isLinear() }

// isOrdered reports whether unit i should converge to eigenvector i.
func (o Options) isOrdered() bool {
	return o.Rule == Eig || o.Rule.isWeighted() || o.Hierarchic && o.isLinear()
}

// buildSchedule returns the learning-rate schedule of online training.
func (o Options) buildSchedule() sgd.Schedule {
	initialStep, decayRatio := 0.1, 500.0
	switch {
	case o.Rule == PAST:
		initialStep, decayRatio = 0.01, 1000
	case o.Rule == Robust || o.Rule == Bigradient:
		initialStep, decayRatio = 0.03, 100
	case o.Rule.isSigmoid() || len(o.Layers) > 0:
		initialStep, decayRatio = 0.05, 50
	}
	initialStep = cmp.Or(o.Step, initialStep)
	return sgd.Schedule{InitialStep: initialStep, FinalStep: cmp.Or(o.FinalStep, initialStep/decayRatio), HoldFraction: 0.3, UpdateCount: cmp.Or(o.Updates, 200_000)}
}

func (o Options) reportProgress(updateCount, totalUpdates int) {
	if o.Progress != nil {
		o.Progress("learning", float64(updateCount)/float64(totalUpdates))
	}
}

// newDivergenceError returns the error for weights that diverged.
func (o Options) newDivergenceError() error {
	return option.Needed("step", "%s diverged: %w; lower the step", o.Rule, sgd.ErrDiverged)
}
