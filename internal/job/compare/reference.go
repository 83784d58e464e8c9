package compare

import (
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// estimateMixing estimates the mixing matrix by least-squares regression of the channels of r on the true sources.
func (m *mixture) estimateMixing(ctx context.Context, r, reference series.Reader) error {
	inputInfo, referenceInfo := r.Info(), reference.Info()
	sampleCount := min(inputInfo.Frames, referenceInfo.Frames)
	if inputInfo.Rate != referenceInfo.Rate && min(inputInfo.Rate, referenceInfo.Rate) > 0 {
		return fmt.Errorf("the input has a sample rate of %g Hz, but the reference has %g Hz", inputInfo.Rate, referenceInfo.Rate)
	} else if inputInfo.Frames != referenceInfo.Frames {
		m.notes = append(m.notes, fmt.Sprintf("the input has %d samples and the reference %d; the first %d were matched", inputInfo.Frames, referenceInfo.Frames, sampleCount))
	}
	stacked := series.Stack(series.Section(series.Select(r, m.Channels), 0, sampleCount), reference)
	trainingSet, err := preprocess.BuildTrainingSet(ctx, stacked, preprocess.Options{Subsampling: preprocess.Decimated})
	if err != nil {
		return fmt.Errorf("with the reference, %w", err)
	}
	channelCount := len(m.Channels)
	for c, channel := range referenceInfo.Channels {
		if cause, isFlat := trainingSet.BadChannels[channelCount+c]; isFlat {
			m.warnf("reference %s was excluded (%s)", channel.Name, cause)
		} else {
			m.sourceNames = append(m.sourceNames, channel.Name)
		}
	}
	if len(m.sourceNames) < 2 {
		return errors.New("the reference needs two or more sources, to measure one against another")
	} else if trainingSet.X.Rows != channelCount+len(m.sourceNames) || trainingSet.X.Cols < 4*trainingSet.X.Rows {
		return errors.New("the reference covers too little of the input")
	}
	return m.regressMixing(computeCovariance64(trainingSet.X), channelCount)
}

// regressMixing sets m.mixing from the joint covariance of channelCount channels followed by the sources.
func (m *mixture) regressMixing(covariance *mat.Dense, channelCount int) error {
	const minExplainedFraction, warnExplainedFraction, collinearityTolerance = 0.05, 0.9, 1e-6
	sourceCount := len(m.sourceNames)
	computeStdDev := func(j int) float64 { return math.Sqrt(covariance.At(channelCount+j, channelCount+j)) }
	crossCovariance := dense.FromFunc(channelCount, sourceCount, func(i, j int) float64 { return covariance.At(i, channelCount+j) / computeStdDev(j) })
	inverse, err := dense.Inverse(dense.FromFunc(sourceCount, sourceCount, func(i, j int) float64 {
		return covariance.At(channelCount+i, channelCount+j) / computeStdDev(i) / computeStdDev(j)
	}))
	if err != nil || !(dense.MaxAbs(inverse) < 1/collinearityTolerance) {
		return errors.New("the sources of the reference are linearly dependent: some repeat others, or are sums of them")
	}
	mixing, explained := dense.Mul(crossCovariance, inverse), 0.0
	for i := range channelCount {
		explained += mat.Dot(mixing.RowView(i), crossCovariance.RowView(i)) / covariance.At(i, i) / float64(channelCount)
	}
	if explained < minExplainedFraction {
		return fmt.Errorf("the reference explains only %.1f%% of the input; it must hold the sources that were mixed, without delay", 100*explained)
	} else if explained < warnExplainedFraction || sourceCount < m.Z.Rows {
		m.warnf("the %d sources of the reference explain %.1f%% of the input, which has %d; the rest counts as noise, which SIR excludes", sourceCount, 100*explained, m.Z.Rows)
	}
	m.mixing = dense.T(m.ExpandColumns(dense.T(mixing)))
	return nil
}

// computeCovariance64 returns the covariance of the rows of x in double precision, so that rounding does not limit the SIR.
func computeCovariance64(x series.Block) *mat.Dense {
	const chunkSize = 512
	covariance, centered, mean := mat.NewDense(x.Rows, x.Rows, nil), series.NewMatrix[float64](x.Rows, chunkSize), make([]float64, x.Rows)
	kernel.AddRowSums(mean, 1/float64(x.Cols), x)
	for from := 0; from < x.Cols; from += chunkSize {
		chunk := x.Slice(from, min(from+chunkSize, x.Cols))
		for i := range x.Rows {
			for t, v := range chunk.Row(i) {
				centered.Data[i*centered.Stride+t] = float64(v) - mean[i]
			}
		}
		kernel.MatMulAddT(dense.View(covariance), centered.Slice(0, chunk.Cols), centered.Slice(0, chunk.Cols))
	}
	covariance.Scale(1/float64(x.Cols), covariance)
	return covariance
}
