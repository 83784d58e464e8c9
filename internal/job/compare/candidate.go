package compare

import (
	"cmp"
	"slices"

	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/separator/instantaneous/refine"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/option"
)

// candidate is a method to evaluate, with the names that label its row.
type candidate struct {
	instantaneous.Choice
	method instantaneous.Method
	flags  string // empty for a custom nonlinearity
}

// listCandidates returns the methods to evaluate. isAudio adds the local-power nonlinearity to the defaults.
func (o Options) listCandidates(isAudio bool) (candidates []candidate, err error) {
	switch nonlinearityCount := len(o.Nonlinearities) + len(o.Custom); {
	case o.Trials < 0 || o.Trials > maxTrials:
		return nil, option.Invalid("trials", "cannot run %d trials: the limit is %d", o.Trials, maxTrials)
	case o.Sources == 1:
		return nil, option.Invalid("sources", "with one source there is no crosstalk to compare; ask for two or more")
	case nonlinearityCount > maxNonlinearities:
		return nil, option.Invalid("nonlinearity", "cannot compare %d nonlinearities: the limit is %d", nonlinearityCount, maxNonlinearities)
	case slices.ContainsFunc(o.Custom, func(g nlpca.Nonlinearity) bool { return g.Name == "" || g.Eval == nil }):
		return nil, option.Invalid("custom", "a custom nonlinearity needs a Name and an Eval")
	}
	algorithms := o.Algorithms
	if len(algorithms) == 0 {
		algorithms = []nlpca.Algorithm{instantaneous.Auto, nlpca.NonlinearPCA, nlpca.LeastSquares, nlpca.Bigradient}
	}
	for _, algorithm := range algorithms {
		for _, nonlinearity := range o.listNonlinearities(isAudio) {
			next, err := o.newCandidate(algorithm, nonlinearity)
			if err != nil {
				return nil, err
			}
			// By default, pair the auto algorithm only with the fitted nonlinearities: with a fixed one it solves
			// the least-squares criterion, and the result of a fitted one does not depend on the initial algorithm.
			isRedundant := len(o.Algorithms) == 0 && (algorithm == instantaneous.Auto) != next.isFitted()
			if !isRedundant && !slices.ContainsFunc(candidates, next.isSameMethod) {
				candidates = append(candidates, next)
			}
		}
	}
	return candidates, nil
}

// listNonlinearities returns the nonlinearities to evaluate. Those given by name have a nil Eval.
func (o Options) listNonlinearities(isAudio bool) (nonlinearities []nlpca.Nonlinearity) {
	names := o.Nonlinearities
	if len(names) == 0 {
		names = []string{instantaneous.Auto, string(refine.EntropyRate), string(refine.Density)}
		if isAudio {
			names = append(names, string(refine.LocalPower))
		}
		for _, g := range nlpca.Nonlinearities() {
			names = append(names, g.Name)
		}
	}
	for _, name := range names {
		nonlinearities = append(nonlinearities, nlpca.Nonlinearity{Name: name})
	}
	return append(nonlinearities, o.Custom...)
}

func (o Options) newCandidate(algorithm nlpca.Algorithm, g nlpca.Nonlinearity) (c candidate, err error) {
	c.Choice = instantaneous.Choice{Algorithm: cmp.Or(algorithm, instantaneous.Auto), Nonlinearity: g.Name, Custom: g, PCA: o.PCA, Sources: o.Sources, Seed: o.Seed}
	if c.method, err = c.Resolve(); err != nil {
		return c, err
	}
	if c.isFitted() {
		c.Nonlinearity = cmp.Or(string(c.method.Refinement), instantaneous.Auto)
	} else {
		c.Nonlinearity = c.method.Rule.Nonlinearity.Name // the canonical name
		c.Refine, c.FixedSign, c.Hierarchic, c.Online = o.Refine, o.FixedSign, o.Hierarchic, o.Online
		c.LearningRate, c.BatchSize, c.MaxPasses, c.Tolerance = o.LearningRate, o.BatchSize, o.MaxPasses, o.Tolerance
		c.method, err = c.Resolve()
	}
	if g.Eval == nil {
		settings := c.Settings()
		if c.method.PCA != lmser.Eig {
			settings = append(settings, option.Set("pca", c.PCA))
		}
		c.flags = o.Speller.Spell(settings...)
	}
	return c, err
}

func (c candidate) isSameMethod(other candidate) bool {
	return c.Algorithm == other.Algorithm && c.Nonlinearity == other.Nonlinearity
}

// isFitted reports whether c estimates its nonlinearities from the data.
func (c candidate) isFitted() bool { return c.method.Refinement != "" || c.method.Refine && !c.Refine }
