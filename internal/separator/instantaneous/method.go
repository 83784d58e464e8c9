// Package instantaneous separates instantaneous mixtures. It whitens a training set, runs a learning rule
// and any refinement, and resolves the order, sign and scale of the outputs.
package instantaneous

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/progress"
	"github.com/bss/bss/internal/separator/instantaneous/refine"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/option"
	"gonum.org/v1/gonum/mat"
)

// Auto selects the default algorithm or nonlinearity.
const Auto = "auto"

// Algorithms lists the values of Choice.Algorithm.
func Algorithms() []nlpca.Algorithm { return append([]nlpca.Algorithm{Auto}, nlpca.Algorithms()...) }

// Choice holds the user's options for a method. The fields are those of bss.Options.
type Choice struct {
	Algorithm                             nlpca.Algorithm
	Nonlinearity                          string
	Custom                                nlpca.Nonlinearity
	Refine, FixedSign, Hierarchic, Online bool
	LearningRate, Tolerance               float64
	BatchSize, MaxPasses                  int
	PCA                                   lmser.Rule
	Sources                               int
	Seed                                  uint64
}

// Method is a validated Choice with its defaults applied.
type Method struct {
	Rule        nlpca.Settings
	IsExplicit  bool        // the user chose the algorithm or the nonlinearity
	Refine      bool        // apply every refinement that improves the estimate
	Refinement  refine.Kind // apply this refinement alone
	IsBiosignal bool        // the signal is known to be EEG, ECG or EMG
	PCA         lmser.Rule
	Sources     int

	// Observe, if set, receives each iterate of the [sources x channels] unmixing matrix.
	Observe     func(unmixing *mat.Dense, passes float64)
	Progress    progress.Func
	KeepHistory bool // record iterates in Solution.History
}

// Resolve validates the choice and applies the defaults.
func (c Choice) Resolve() (Method, error) {
	m := Method{IsExplicit: c.FixedSign, PCA: cmp.Or(c.PCA, lmser.Eig), Sources: c.Sources}
	m.Rule = nlpca.Settings{
		FixedSign: c.FixedSign, Hierarchic: c.Hierarchic, Online: c.Online, Seed: c.Seed,
		LearningRate: c.LearningRate, BatchSize: c.BatchSize, MaxPasses: c.MaxPasses, Tolerance: c.Tolerance,
	}
	if cmp.Or(c.Algorithm, Auto) != Auto {
		m.Rule.Algorithm, m.IsExplicit = c.Algorithm, true
	}
	switch name := strings.ToLower(cmp.Or(c.Nonlinearity, Auto)); {
	case c.Custom.Eval != nil:
		m.Rule.Nonlinearity, m.IsExplicit = c.Custom, true
	case name == string(refine.EntropyRate) || name == string(refine.Density) || name == string(refine.LocalPower):
		m.Refinement, m.IsExplicit = refine.Kind(name), true
	case name != Auto:
		g, err := nlpca.Parse(name)
		if errors.Is(err, nlpca.ErrUnknownName) {
			return m, fmt.Errorf("%w; or auto, %s, %s or %s, which are estimated from the data", err, refine.EntropyRate, refine.Density, refine.LocalPower)
		} else if err != nil {
			return m, err
		}
		m.Rule.Nonlinearity, m.IsExplicit = g, true
	}
	m.Rule, m.Refine = m.Rule.WithDefaults(), m.Refinement == "" && (c.Refine || !m.IsExplicit)
	if c.Sources < 0 {
		return m, option.Invalid("sources", "cannot find %d sources", c.Sources)
	}
	return m, cmp.Or(option.OneOf("algorithm", c.Algorithm, Algorithms()), option.OneOf("pca", c.PCA, lmser.Rules()), m.Rule.Validate())
}

// Settings lists the options that are set, except the seed.
func (c Choice) Settings() []option.Setting {
	settings := []option.Setting{option.Set("algorithm", c.Algorithm), option.Set("nonlinearity", c.Nonlinearity)}
	for _, s := range []struct {
		set bool
		option.Setting
	}{
		{c.FixedSign, option.Set("fixed-sign", "")}, {c.Hierarchic, option.Set("form", "hierarchic")}, {c.Online, option.Set("online", "")},
		{c.Refine, option.Set("refine", "")}, {c.Sources > 0, option.Set("sources", c.Sources)},
		{c.LearningRate > 0, option.Set("learning-rate", c.LearningRate)}, {c.BatchSize > 0, option.Set("batch-size", c.BatchSize)},
		{c.MaxPasses > 0, option.Set("max-passes", c.MaxPasses)}, {c.Tolerance > 0, option.Set("tolerance", c.Tolerance)},
	} {
		if s.set {
			settings = append(settings, s.Setting)
		}
	}
	return settings
}

// SamplingStrategy is how the training set is subsampled. Only refinement needs contiguous blocks.
func (m Method) SamplingStrategy() preprocess.Subsampling {
	if m.IsExplicit && !m.Refine && m.Refinement == "" {
		return preprocess.Decimated
	}
	return preprocess.Blocks
}

// String names the learning rule and its nonlinearity.
func (m Method) String() string {
	return fmt.Sprintf("%s with %s", m.Rule.Algorithm, m.Rule.Nonlinearity.Name)
}
