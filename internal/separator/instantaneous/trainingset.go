package instantaneous

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/inapplicable"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/series"
	"github.com/bss/bss/whiten"
	"gonum.org/v1/gonum/mat"
)

// TrainingSet is the preprocessed and whitened training set of a signal. Fitting does not modify it.
type TrainingSet struct {
	*preprocess.TrainingSet
	Z        series.Block     // [components x samples], white
	Whitener *whiten.Whitener // acts on the set's Channels
	PCA      *lmser.Result    // nil unless a learning rule estimated the subspace

	signal   series.Reader // nil if the set cannot be read again
	sampling sampling
	original *TrainingSet // the set that this one was detrended from, if any
}

// sampling says how a training set is read.
type sampling struct {
	strategy preprocess.Subsampling
	detrend  bool
}

// Prepare reads, preprocesses and whitens the training set of r.
func Prepare(ctx context.Context, r series.Reader, m Method, strategy preprocess.Subsampling) (*TrainingSet, error) {
	m.Progress.Report("reading", 0)
	return readFullRank(ctx, r, m, sampling{strategy: strategy})
}

// Detrend returns the training set of the same signal without its slow drift. It returns an inapplicable
// error if the signal cannot be read again, or if a channel holds nothing but drift.
func (s *TrainingSet) Detrend(ctx context.Context, m Method) (*TrainingSet, error) {
	if s.signal == nil {
		return nil, inapplicable.Err
	}
	m.Sources = s.Z.Rows
	s.releaseSamples()
	detrended, err := readFullRank(ctx, s.signal, m, sampling{s.sampling.strategy, true})
	if err != nil {
		return nil, err
	}
	if !slices.Equal(detrended.Channels, s.Channels) {
		return nil, inapplicable.Err
	}
	detrended.original = s
	return detrended, nil
}

// readFullRank falls back to decimation if contiguous blocks give a rank-deficient set, since a source may be
// active only between the blocks.
func readFullRank(ctx context.Context, r series.Reader, m Method, how sampling) (*TrainingSet, error) {
	s, err := readTrainingSet(ctx, r, m, how)
	if s == nil || !s.Subsampled || how.strategy == preprocess.Decimated || err == nil && s.Whitener.Rank == len(s.Info.Channels) {
		return s, err
	}
	s.releaseSamples()
	decimated, decimatedErr := readTrainingSet(ctx, r, m, sampling{preprocess.Decimated, how.detrend})
	if err != nil || inapplicable.Ignore(decimatedErr) != nil || decimatedErr == nil && decimated.Whitener.Rank > s.Whitener.Rank {
		return decimated, decimatedErr
	}
	decimated.releaseSamples()
	return s, s.restoreSamples(ctx, m)
}

// releaseSamples frees the samples of a large set, so that two are never in memory at once.
func (s *TrainingSet) releaseSamples() {
	const maxRetainedValues = 4 << 20
	if s != nil && len(s.X.Data) > maxRetainedValues {
		s.Z, s.X = series.Block{}, series.Block{}
	}
}

// restoreSamples reads the samples again if they were released.
func (s *TrainingSet) restoreSamples(ctx context.Context, m Method) error {
	if s.Z.Rows > 0 {
		return nil
	}
	restored, err := readTrainingSet(ctx, s.signal, m, s.sampling)
	if err == nil {
		*s = *restored
	}
	return err
}

// readTrainingSet returns a nil set if reading fails, and a set with an error if only whitening does.
func readTrainingSet(ctx context.Context, r series.Reader, m Method, how sampling) (*TrainingSet, error) {
	if len(r.Info().Channels) == 1 {
		return nil, inapplicable.Errorf("there is only one channel; separation needs a channel for each source")
	}
	preprocessed, err := preprocess.BuildTrainingSet(ctx, r, preprocess.Options{Subsampling: how.strategy})
	if err != nil {
		return nil, err
	}
	if how.detrend {
		preprocessed.Detrend()
	}
	s, err := Whiten(ctx, preprocessed, m)
	s.signal, s.sampling = r, how
	return s, err
}

// Whiten makes a training set of preprocessed samples, which it overwrites. The set is never nil.
func Whiten(ctx context.Context, preprocessed *preprocess.TrainingSet, m Method) (s *TrainingSet, err error) {
	const minSamplesPerChannel = 4
	s = &TrainingSet{TrainingSet: preprocessed}
	switch minSampleCount := minSamplesPerChannel * s.X.Rows; {
	case s.X.Rows == 0:
		return s, inapplicable.Errorf("there is no signal: every channel is silent, flat or missing")
	case s.X.Cols < minSampleCount:
		return s, inapplicable.Errorf("there are only %d usable samples; %d channels need at least %d, and thousands for a good result", s.X.Cols, s.X.Rows, minSampleCount)
	}
	settings := whiten.Settings{Dimensions: m.Sources, SharedUnit: s.hasSharedUnit(), Steps: s.QuantizationSteps()}
	if m.PCA != lmser.Eig {
		settings.Subspace = func(covariance *mat.SymDense, x series.Block, count int) (_ *mat.Dense, err error) {
			if s.PCA, err = lmser.Subspace(ctx, m.PCA, covariance, x, count, m.Rule.Seed); err != nil {
				return nil, err
			}
			return s.PCA.Components, nil
		}
	}
	s.Z, s.Whitener, err = whiten.Fit(ctx, s.X, settings)
	if err == nil && s.Whitener.Rank == 1 {
		return s, inapplicable.Errorf("the channels hold one signal only (rank 1), as in dual mono, panned mono or a flat second channel, so there is nothing to separate")
	}
	return s, inapplicable.Mark(err)
}

// hasSharedUnit reports whether the set's channels all declare the same unit, or none.
func (s *TrainingSet) hasSharedUnit() bool {
	channels := dense.SelectElements(s.Info.Channels, s.Channels)
	return !slices.ContainsFunc(channels, func(c series.Channel) bool { return c.Unit != channels[0].Unit })
}

// HasSpectrum reports whether Z is audio in contiguous blocks, so that its STFT is meaningful.
func (s *TrainingSet) HasSpectrum() bool {
	return s.Info.Audio && (s.sampling.strategy != preprocess.Decimated || !s.Subsampled)
}

// IsDetrended reports whether slow drift was filtered out of the set.
func (s *TrainingSet) IsDetrended() bool { return s.sampling.detrend }

// ComposeUnmixing converts w, which acts on Z, to the matrix that acts on all channels of the signal.
func (s *TrainingSet) ComposeUnmixing(w *mat.Dense) *mat.Dense {
	return s.ExpandColumns(dense.Mul(w, s.Whitener.Matrix))
}

// Covariance is that of the set's Channels.
func (s *TrainingSet) Covariance() *mat.Dense { return dense.FromSym(s.Whitener.Covariance) }

// Describe returns the excluded segments, with origin added to their sample indices, and notes on them and on whitening.
func (s *TrainingSet) Describe(origin int) (excluded []preprocess.Exclusion, notes []string) {
	excluded, notes = s.DescribeExclusions(origin)
	if s.PCA != nil && s.PCA.Note != "" {
		notes = append(notes, s.PCA.Note)
	}
	return excluded, append(notes, DescribeRankDeficiency(s.TrainingSet, s.Whitener.Covariance, s.Whitener.Rank)...)
}

// DescribeRankDeficiency explains why the covariance of s is rank-deficient. It returns nil at full rank.
func DescribeRankDeficiency(s *preprocess.TrainingSet, covariance *mat.SymDense, rank int) (notes []string) {
	if n := len(s.Channels); rank < n {
		text.Appendf(&notes, "%d channels hold only %s: %s", n, text.FormatCount(rank, "independent signal"), describeRedundancy(s, covariance))
	}
	return notes
}

// describeRedundancy names a duplicate channel, if there is one.
func describeRedundancy(s *preprocess.TrainingSet, covariance *mat.SymDense) string {
	const minDuplicateCorrelation = 0.9999
	for i, duplicate := range s.Channels {
		for j, original := range s.Channels[:i] {
			if math.Abs(covariance.At(i, j)) > minDuplicateCorrelation*math.Sqrt(covariance.At(i, i)*covariance.At(j, j)) {
				return fmt.Sprintf("%s repeats %s", s.Info.Channels[duplicate].Name, s.Info.Channels[original].Name)
			}
		}
	}
	return "some are linear combinations of others, as after an average reference"
}
