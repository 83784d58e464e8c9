package online

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// QualityEstimate is the blind quality estimate of the last few seconds of the outputs.
type QualityEstimate struct {
	// SIR is the predicted signal-to-interference ratio of each output, and SIRImprovement its gain over the
	// input channel, both in dB. They are nil during the first second of signal.
	SIR, SIRImprovement []float64
	// IsSeparated reports whether, when at least two sources were last active, each had a high SIR or a large SIR improvement.
	IsSeparated bool
}

// update evaluates the outputs y of the input channels x. A single active source leaves IsSeparated unchanged.
func (q *QualityEstimate) update(x, y series.Signal, flatChannels []int, isConvolutive bool) {
	const (
		minImprovementDB = 6 // outputs that are merely decorrelated score about half of this
		// Ratios of a channel's interference power to its output's power. Above the first the output may hold only
		// crosstalk, so it is active only if its SIR is high. Above the second it is inactive.
		maxActiveRatio, maxClearActiveRatio = 10, 100
	)
	channels := slices.DeleteFunc(series.Indices(x.Rows), func(channel int) bool { return slices.Contains(flatChannels, channel) })
	if len(channels) < 2 || x.Cols == 0 {
		*q = QualityEstimate{}
		return
	}
	evaluation := quality.Case{Outputs: series.Select(y, channels), Microphones: series.Select(x, channels), Filtered: isConvolutive}
	report, _ := evaluation.Evaluate(context.Background()) // in-memory signals cannot fail
	q.SIR, q.SIRImprovement = make([]float64, x.Rows), make([]float64, x.Rows)
	activeCount, isSeparated := 0, report.Status != quality.Failed
	for k, source := range report.Sources {
		q.SIR[channels[k]], q.SIRImprovement[channels[k]] = source.PredictedSIR, source.SIRImprovement
		hasHighSIR := source.PredictedSIR >= quality.MinSeparatedSIR
		if !source.NoiseOnly && (source.InterferenceRatio < maxActiveRatio || hasHighSIR && source.InterferenceRatio < maxClearActiveRatio) {
			activeCount, isSeparated = activeCount+1, isSeparated && (hasHighSIR || source.SIRImprovement >= minImprovementDB)
		}
	}
	if activeCount > 1 && (!isConvolutive || !isSingleSource(evaluation.Microphones)) {
		q.IsSeparated = isSeparated
	}
}

// isSingleSource reports whether the spatial covariance of x has rank 1 in every bin. Filters can still
// distribute the bins of a single source over several outputs, which then resemble separate sources.
func isSingleSource(x series.Reader) bool {
	const fftSize, minResidualFraction = 1024, 0.003 // samples; fraction of the power outside the principal axis
	ctx, n, transform := context.Background(), len(x.Info().Channels), stft.New(fftSize, fftSize/2)
	signal, _ := series.Load(ctx, x) // an in-memory signal cannot fail
	kernel.ZeroOutOfRange(signal.Block, preprocess.MaxMagnitude)
	kernel.SetRowNorms(signal.Block, 1)
	covariances := series.NewMatrix[float64](transform.BinCount(), n*n)
	_ = transform.Scan(ctx, signal, func(x *stft.Spectra, _ int) { spatial.AddCovariances(ctx, covariances, x) })
	covariance, axis, eigenvalue := cmat.New(n), make([]complex128, n), make([]float64, 1)
	var totalPower, principalPower float64
	for f := 2; f < transform.BinCount(); f++ { // skip the bins that contain any DC offset
		cmat.Unpack(covariance, covariances.Row(f))
		covariance.FindPrincipalAxes(axis, eigenvalue)
		totalPower, principalPower = totalPower+floats.Sum(covariances.Row(f)[:n]), principalPower+eigenvalue[0]
	}
	return totalPower-principalPower < minResidualFraction*totalPower
}
