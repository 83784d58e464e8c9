package preprocess

import (
	"math"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/mat"
)

// trendLength returns the max number of samples over which a trend is modelled as one cubic polynomial.
func trendLength(sampleCount int) int { return max(32, min(sampleCount/32, blockLength)) }

// LowFrequencyFraction returns the largest fraction, over the whitened channels z, of the variance that
// lies at frequencies low enough for [TrainingSet.Detrend] to remove.
func LowFrequencyFraction(z series.Block) float64 {
	length, maxFraction := trendLength(z.Cols), 0.0
	chunkCount := z.Cols / length
	stride := chunkCount/32 + 1
	for i := range z.Rows {
		sumSquaredMeans, count := 0.0, 0.0
		for k := 0; k < chunkCount; k += stride {
			_, _, sum := kernel.MinMaxSum(z.Row(i)[k*length:][:length])
			sumSquaredMeans, count = sumSquaredMeans+math.Pow(sum/float64(length), 2), count+1
		}
		// The mean of a chunk of white noise has variance 1/length.
		maxFraction = max(maxFraction, sumSquaredMeans/max(count, 1)-2/float64(length))
	}
	return maxFraction
}

// Detrend subtracts a least-squares cubic from each short chunk of X, which high-pass filters sensor data at about 1 Hz.
// Like any linear filter that is applied to all channels, it does not change the mixing matrix.
func (s *TrainingSet) Detrend() {
	length, info := 256, s.Info
	if !info.Audio && info.Rate > 0 {
		length = max(64, int(min(2*info.Rate, blockLength))/s.plan.Decimation)
	}
	length = min(length, trendLength(s.X.Cols))
	var chunks []series.Block
	for k, from := range s.boundaries {
		to := s.X.Cols
		if k+1 < len(s.boundaries) {
			to = s.boundaries[k+1]
		}
		count := max(1, (to-from)/length)
		for p := range count {
			chunks = append(chunks, s.X.Slice(from+p*(to-from)/count, from+(p+1)*(to-from)/count))
		}
	}
	parallel.For(len(chunks), func(_, k int) { removeCubic(chunks[k]) })
}

func removeCubic(x series.Block) {
	monomials := dense.FromFunc(min(4, x.Cols), x.Cols, func(power, t int) float64 {
		u := 2*float64(t)/float64(x.Cols) - 1
		return [4]float64{1, u, u * u, u * u * u}[power]
	})
	dense.Orthonormalize(monomials)
	basis := dense.ToFloat32(monomials)
	for i := range x.Rows { // an offset would swamp the float32 sums below
		kernel.Affine(x.Row(i), x.Row(i), 1, -x.Row(i)[0])
	}
	coefficients, trend := mat.NewDense(x.Rows, basis.Rows, nil), series.NewBlock(x.Rows, x.Cols)
	kernel.MatMulAddT(dense.View(coefficients), x, basis)
	kernel.MatMul(trend, dense.ToFloat32(coefficients), basis)
	kernel.AddWeighted(x, 1, x, -1, trend, 0)
}
