package compare

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/option"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// Synthetic describes generated sources, mixed by a random matrix of condition number 5.
// The zero value is 20000 clean samples each of uniform noise, Laplace noise and speech.
type Synthetic struct {
	// Families has one of [samples.Families] for each source. A single name is repeated for four sources.
	Families []string
	Length   int // in samples
	// Noise, if set, is the level of added white noise, in decibels relative to the mixture.
	Noise *float64
	// Outliers is the fraction of samples that get an impulsive outlier of OutlierSize standard deviations,
	// by default 10. Unlike those of a recording, these outliers are not rejected in preprocessing.
	Outliers, OutlierSize float64
}

func (s Synthetic) withDefaults() Synthetic {
	switch len(s.Families) {
	case 0:
		s.Families = []string{"uniform", "laplace", "speech"}
	case 1:
		s.Families = slices.Repeat(s.Families, 4)
	}
	s.Length, s.OutlierSize = cmp.Or(s.Length, 20000), cmp.Or(s.OutlierSize, 10)
	return s
}

// Validate reports unknown families, and values that are out of range.
func (s Synthetic) Validate() error {
	const maxSources, maxSampleCount = 32, 250_000
	s = s.withDefaults()
	switch sourceCount := len(s.Families); {
	case sourceCount > maxSources:
		return option.Invalid("families", "cannot generate %d sources: the limit is %d", sourceCount, maxSources)
	case s.Length < 10*sourceCount || s.Length > maxSampleCount:
		return option.Invalid("length", "the length is %d: for %d sources it must be from %d to %d", s.Length, sourceCount, 10*sourceCount, maxSampleCount)
	}
	if _, err := samples.Generate(s.Families, 2, 0); err != nil {
		return option.Invalid("families", "%w", err)
	}
	return s.validateDisturbances()
}

func (s Synthetic) validateDisturbances() error {
	const maxOutlierSize, maxNoiseDB = 1000, 200
	switch s = s.withDefaults(); {
	case !(s.Outliers >= 0 && s.Outliers <= 1):
		return option.Invalid("outliers", "the fraction of outliers is %g: it must be from 0 to 1", s.Outliers)
	case !(s.OutlierSize > 0 && s.OutlierSize <= maxOutlierSize):
		return option.Invalid("outlier-size", "the size of outliers is %g: it must be above 0, and at most %d", s.OutlierSize, maxOutlierSize)
	case s.Noise != nil && !(math.Abs(*s.Noise) <= maxNoiseDB):
		return option.Invalid("noise", "the noise is at %g dB: it must be from -%d to %[2]d", *s.Noise, maxNoiseDB)
	}
	return nil
}

// truncate returns the first s.Length samples of a recording and of its reference, which may be nil. Zero keeps all.
func (s Synthetic) truncate(r, reference series.Reader) (_, _ series.Reader, err error) {
	if s.Length == 0 {
		return r, reference, nil
	} else if sampleCount := r.Info().Frames; s.Length > sampleCount {
		return nil, nil, option.Needed("sweep", "the recording has only %d samples", sampleCount)
	}
	if reference != nil {
		reference = series.Section(reference, 0, min(s.Length, reference.Info().Frames))
	}
	return series.Section(r, 0, s.Length), reference, nil
}

// addDisturbances returns r with the noise and the outliers of s.
func (s Synthetic) addDisturbances(ctx context.Context, r series.Reader, seed uint64) (_ series.Reader, err error) {
	if s.Noise != nil {
		r, err = samples.AddNoise(ctx, r, *s.Noise, seed)
	}
	if err == nil && s.Outliers > 0 {
		r, err = samples.AddOutliers(ctx, r, s.Outliers, s.withDefaults().OutlierSize, seed)
	}
	return r, err
}

// generateMixture generates and whitens the mixture of one trial, and solves its baseline.
func (s Synthetic) generateMixture(ctx context.Context, baseline instantaneous.Method, trialIndex int) (*mixture, error) {
	sourceCount, seed := len(s.Families), baseline.Rule.Seed+uint64(trialIndex)
	sources, err := samples.Generate(s.Families, s.Length, seed)
	if err != nil {
		return nil, err
	}
	m := &mixture{mixing: samples.RandomMixing(sourceCount, sourceCount, 5, seed), sourceNames: s.Families}
	mixed, err := samples.Mix(series.Signal{Block: sources}, m.mixing)
	if err == nil {
		mixed, err = s.addDisturbances(ctx, mixed, seed)
	}
	if err != nil {
		return nil, err
	}
	trainingSet, err := preprocess.BuildTrainingSet(ctx, mixed, preprocess.Options{KeepOutliers: true})
	if err != nil {
		return nil, err
	}
	trainingSet.Info.Audio = slices.Contains(s.Families, "speech") || slices.Contains(s.Families, "music")
	if m.TrainingSet, err = instantaneous.Whiten(ctx, trainingSet, baseline); err != nil {
		return nil, err
	}
	return m, m.solveBaseline(ctx, baseline)
}
