// Package pca runs principal component analysis (PCA) on a signal, and tabulates the result.
package pca

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/lmser"
	"github.com/bss/bss/series"
	"github.com/bss/bss/whiten"
)

// Options configure [Fit]. The zero value computes every component by exact eigendecomposition.
type Options struct {
	lmser.Options
	// KeepOutliers keeps impulsive outliers and clipped samples in the training set.
	KeepOutliers bool
}

// Result holds the principal components of a signal. Variances are in the square of the
// signal's unit, over the training set.
type Result struct {
	// Rule is the algorithm that produced the components. It equals Asked, the requested
	// rule, unless that did not converge.
	Rule     lmser.Rule `json:"rule"`
	Asked    lmser.Rule `json:"asked_rule"`
	Layers   []int      `json:"layers,omitempty"`
	Channels []string   `json:"channels"`
	Frames   int        `json:"frames"` // sample count of the training set
	Rank     int        `json:"rank"`
	Mean     []float64  `json:"mean"`
	// Components is [components x channels], with rows of unit norm.
	Components [][]float64 `json:"components"`
	// Variance is the signal's variance along each component, and Share is Variance / Total.
	Variance []float64 `json:"explained_variance"`
	Share    []float64 `json:"explained_variance_ratio"`
	Total    float64   `json:"total_variance"`
	// ExactVariance is the variance along each exact component, if a learning rule gave the Components.
	ExactVariance []float64 `json:"exact_variance,omitempty"`
	// Error is the mean squared reconstruction error per sample, summed over the channels.
	// ErrorShare is Error / Total.
	Error      float64 `json:"reconstruction_error"`
	ErrorShare float64 `json:"reconstruction_error_ratio"`
	// Angle is the angle, in degrees, between the requested rule's final estimate and the exact solution; see [lmser.Point].
	Angle float64 `json:"angle_degrees"`
	// Ordered reports whether that solution is the individual eigenvectors, and not only their subspace.
	Ordered bool `json:"ordered"`
	// Missed is empty if the requested rule converged to the components, and otherwise
	// describes the fallback.
	Missed string        `json:"missed,omitempty"`
	Notes  []string      `json:"notes,omitempty"`
	Curve  []lmser.Point `json:"curve"`

	activeChannels []int // indices of the channels in the training set
	fit            *lmser.Result
}

// Fit estimates the principal components of r.
func Fit(ctx context.Context, r series.Reader, options Options) (*Result, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	trainingSet, err := preprocess.BuildTrainingSet(ctx, r, preprocess.Options{Subsampling: preprocess.Decimated, KeepOutliers: options.KeepOutliers})
	switch {
	case err != nil:
		return nil, err
	case len(trainingSet.Channels) == 0:
		return nil, errors.New("every channel is constant or missing")
	case trainingSet.X.Cols < 2:
		return nil, fmt.Errorf("only %d samples are complete; at least 2 are needed", trainingSet.X.Cols)
	}
	info := r.Info()
	moments, err := whiten.Measure(ctx, trainingSet.X, trainingSet.QuantizationSteps())
	if err != nil {
		return nil, err
	}
	covariance, notes := moments.Covariance, buildNotes(trainingSet, moments)
	options.Rank = min(moments.Rank, cmp.Or(options.Rank, moments.Rank))
	fit, err := lmser.Fit(ctx, covariance, trainingSet.X, options.Options)
	if err != nil {
		return nil, err
	}
	if len(options.Layers) > 1 {
		notes = append(notes, "a network minimizes only the reconstruction error: its top layer need not match the principal components")
	}
	if options.Whiten {
		notes = append(notes, "the data was whitened: the components are its most clustered directions, and the angle is their distance from the principal ones")
	}
	result := &Result{
		Rule: fit.Rule, Asked: cmp.Or(options.Rule, fit.Rule), Layers: options.Layers, Channels: info.Names(), Frames: trainingSet.X.Cols, Rank: options.Rank,
		Total: mat.Trace(covariance), Error: fit.Error * mat.Trace(covariance), ErrorShare: fit.Error, Angle: fit.Angle, Ordered: fit.Ordered,
		Missed: fit.Note, Notes: notes, Curve: fit.Curve, activeChannels: trainingSet.Channels, fit: fit,
	}
	result.Mean, result.Components = trainingSet.ChannelMeans(moments.Mean), dense.ToRows(trainingSet.ExpandColumns(fit.Components))
	for _, variance := range dense.OutputVariances(fit.Components, dense.FromSym(covariance)) {
		result.Variance, result.Share = append(result.Variance, max(0, variance)), append(result.Share, max(0, variance)/result.Total)
	}
	if fit.Rule != lmser.Eig {
		exact, err := lmser.Fit(ctx, covariance, trainingSet.X, lmser.Options{Rule: lmser.Eig, Components: min(len(result.Components), options.Rank), Rank: options.Rank, Minor: options.Minor})
		if err != nil {
			return nil, err
		}
		result.ExactVariance = dense.OutputVariances(exact.Components, dense.FromSym(covariance))
	}
	return result, nil
}

// buildNotes reports the data excluded from trainingSet, any rank deficiency, and any subsampling.
func buildNotes(trainingSet *preprocess.TrainingSet, moments whiten.Moments) []string {
	_, notes := trainingSet.DescribeExclusions(0)
	notes = append(notes, instantaneous.DescribeRankDeficiency(trainingSet, moments.Covariance, moments.Rank)...)
	if trainingSet.Subsampled {
		text.Appendf(&notes, "fitted to %d samples, subsampled from all %d", trainingSet.X.Cols, trainingSet.Info.Frames)
	}
	return notes
}

// Project returns the centred signal r projected onto each component, or the activations of a
// network's top layer. It is computed lazily, and missing samples (NaN) stay missing. p must come
// from [Fit], and r must have the same channels as the signal that was fitted.
func (p *Result) Project(r series.Reader) (series.Reader, error) {
	info := r.Info()
	if p.fit == nil || len(info.Channels) != len(p.Channels) {
		return nil, fmt.Errorf("the components were not fitted to a signal of %d channels", len(info.Channels))
	}
	means := make([]float32, len(p.activeChannels))
	for i, c := range p.activeChannels {
		means[i] = float32(p.Mean[c] - info.Channels[c].Offset)
	}
	weights := dense.ToFloat32(p.fit.Components)
	outputInfo := series.Info{Channels: series.Numbered("pc", weights.Rows), Frames: info.Frames, Rate: info.Rate, Audio: info.Audio, Named: true}
	return series.Map(series.Select(r, p.activeChannels), outputInfo, func(dst, src series.Block) {
		for i, mean := range means {
			kernel.Affine(src.Row(i), src.Row(i), 1, -mean)
			replaceInfWithNaN(src.Row(i))
		}
		if p.fit.Net == nil {
			kernel.MatMul(dst, weights, src)
		} else {
			p.fit.Net.EncodeBlock(dst, src, 1/p.fit.Scale)
		}
	}), nil
}

func replaceInfWithNaN(x []float32) {
	if kernel.IsFinite(x) {
		return
	}
	for t, v := range x {
		if math.IsInf(float64(v), 0) {
			x[t] = float32(math.NaN())
		}
	}
}
