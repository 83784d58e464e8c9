package bss

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/pipeline"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/option"
)

// Mixing is the mixing model: how the sources reach the channels.
type Mixing string

// The mixing models.
const (
	AutoMixing Mixing = "auto"    // decide from the data
	Instant    Mixing = "instant" // instantaneous: each channel is a weighted sum of the sources
	Room       Mixing = "room"    // convolutive: with delays and reverberation
)

// AutoAlgorithm is the default algorithm: [nlpca.Newton], then refinement.
const AutoAlgorithm nlpca.Algorithm = "auto"

// Algorithms lists the values of Options.Algorithm.
func Algorithms() []nlpca.Algorithm { return instantaneous.Algorithms() }

// Options say how to separate. The zero value selects the method from the data.
type Options struct {
	// Algorithm, unless it is empty or AutoAlgorithm, is used alone.
	Algorithm nlpca.Algorithm `json:"algorithm,omitempty"`
	// Nonlinearity, unless it is empty or "auto", is used alone. It is a name that
	// [nlpca.Parse] knows, or "entropy-rate", "density" or "local-power" for one kind of refinement.
	Nonlinearity string `json:"nonlinearity,omitempty"`
	// Custom, if its Eval is set, is used in place of a named nonlinearity.
	Custom nlpca.Nonlinearity `json:"-"`
	// Refine adds refinement to a chosen algorithm or nonlinearity.
	Refine bool `json:"refine,omitempty"`
	// FixedSign, Hierarchic and Online are as in [nlpca.Settings].
	FixedSign  bool `json:"fixed_sign,omitempty"`
	Hierarchic bool `json:"hierarchic,omitempty"`
	Online     bool `json:"online,omitempty"`
	// LearningRate, BatchSize, MaxPasses and Tolerance are as in [nlpca.Settings]. They apply to the
	// learning rule, and not to refinement. Zero selects each from the data.
	LearningRate float64 `json:"learning_rate,omitempty"`
	BatchSize    int     `json:"batch_size,omitempty"`
	MaxPasses    int     `json:"max_passes,omitempty"`
	Tolerance    float64 `json:"tolerance,omitempty"`
	// PCA is the rule that estimates the signal subspace. Empty means the eigendecomposition.
	PCA lmser.Rule `json:"pca,omitempty"`
	// Mixing is by default decided from the data, if no algorithm or nonlinearity is chosen.
	Mixing Mixing `json:"mixing,omitempty"`
	// Sources is the number of sources. Audio may have more sources than channels. Zero means
	// the estimated count for audio, and the rank for other signals.
	Sources int `json:"sources,omitempty"`
	// Linear allows only a matrix or time-invariant filters, and no time-frequency masks.
	Linear bool   `json:"linear,omitempty"`
	Seed   uint64 `json:"seed,omitempty"`
	// Memory is the forgetting time constant of tracking, in seconds. Zero means 2, or 5 for convolutive
	// mixing; at low sample rates, the duration of 1000 samples for each channel.
	Memory float64 `json:"memory,omitempty"`

	// Progress, if set, receives the completed fraction of a stage. Calls may be concurrent.
	Progress func(stage string, done float64) `json:"-"`
	// Observe, if set, receives each iterate of the [sources x channels] unmixing matrix, with
	// the number of passes over the training set. Its rows have no fixed order or scale.
	Observe func(unmixing *mat.Dense, passes float64) `json:"-"`
	// Speller formats the settings that reports recommend.
	Speller option.Speller `json:"-"`
}

// Validate reports options that are unknown, or that contradict each other.
func (o Options) Validate() error {
	m, err := o.resolveMethod()
	switch {
	case err != nil:
		return err
	case !(o.Memory >= 0 && o.Memory <= math.MaxFloat32):
		return option.Invalid("memory", "the memory is %g; it must be a positive number of seconds", o.Memory)
	case m.IsExplicit && o.Mixing == Room:
		return option.Invalid("mixing", "a chosen algorithm or nonlinearity is for instantaneous mixing, and cannot separate a convolutive mixture (room)")
	}
	return option.OneOf("mixing", o.Mixing, []Mixing{AutoMixing, Instant, Room})
}

// resolveMethod returns the method for instantaneous mixing.
func (o Options) resolveMethod() (instantaneous.Method, error) {
	m, err := instantaneous.Choice{
		Algorithm: o.Algorithm, Nonlinearity: o.Nonlinearity, Custom: o.Custom, Refine: o.Refine,
		FixedSign: o.FixedSign, Hierarchic: o.Hierarchic, Online: o.Online, PCA: o.PCA, Sources: o.Sources, Seed: o.Seed,
		LearningRate: o.LearningRate, BatchSize: o.BatchSize, MaxPasses: o.MaxPasses, Tolerance: o.Tolerance,
	}.Resolve()
	m.Observe, m.Progress = o.Observe, o.Progress
	return m, err
}

// pipelineSettings converts options that have been validated.
func (o Options) pipelineSettings() pipeline.Settings {
	m, _ := o.resolveMethod() // Validate has reported any error
	return pipeline.Settings{Method: m, SourceCount: o.Sources, InstantaneousOnly: o.Mixing == Instant, ConvolutiveOnly: o.Mixing == Room, LinearOnly: o.Linear}
}
