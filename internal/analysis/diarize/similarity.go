package diarize

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

const (
	framesPerBlock = 4   // STFT frames with 50% overlap, which makes a block 128 ms
	maxDimensions  = 4   // more do not improve speaker discrimination
	minFrequencyHz = 125 // excludes low-frequency rumble
	// lowBandMaxHz bounds the band in which head movement is small relative to the wavelength.
	lowBandMaxHz = 750
	minSNR       = 4 // power ratio to the noise floor, above which a time-frequency bin has weight
)

// spatialFeatures holds the normalized spatial covariance of every block.
type spatialFeatures struct {
	// covariances has a group per frequency bin: the sum of z zᴴ / |z|² over the STFT frames of each block,
	// weighted by their level above the noise floor.
	covariances stft.Groups
	weights     series.Block // the sums of those weights, [frequency bins x blocks]
	lowBinCount int          // number of bins in the low band
}

// computeFeatures computes the spatial features of r in the speech band.
func computeFeatures(ctx context.Context, r series.Reader, survey *spatial.Statistics) (spatialFeatures, error) {
	info, transform := r.Info(), stft.New(survey.FFTSize, survey.FFTSize/2)
	findBin := func(frequencyHz float64) int {
		return int(frequencyHz / preprocess.SampleRateOrDefault(info) * float64(transform.FFTSize))
	}
	dimensions, endBin := min(maxDimensions, len(info.Channels)), spatial.CountSpeechBins(transform.FFTSize, preprocess.SampleRateOrDefault(info))
	firstBin, blockCount := min(findBin(minFrequencyHz), endBin/8), transform.FrameCount(info.Frames)/framesPerBlock
	reduction, binCount := survey.ComputeReduction(ctx, dimensions, endBin), endBin-firstBin
	features := spatialFeatures{stft.NewGroups(binCount, dimensions*dimensions, blockCount), series.NewBlock(binCount, blockCount), min(findBin(lowBandMaxHz), endBin/2) - firstBin}
	workers := make([]spatial.ReducedBin, parallel.WorkerCount())
	smoothers := slices.Repeat([]fir.Smoother{fir.NewMovingAverage(0, framesPerBlock-1)}, len(workers))
	err := transform.Scan(ctx, r, func(x *stft.Spectra, firstFrame int) {
		stft.ForEachBin(ctx, binCount, func(worker, k int) {
			b, f := &workers[worker], firstBin+k
			averageBlocks := func(dst, frames series.Block) {
				smoothers[worker].Apply(frames, frames)
				kernel.Decimate(dst.Slice(firstFrame/framesPerBlock, (firstFrame+frames.Cols)/framesPerBlock), frames, framesPerBlock)
			}
			b.Project(x, f, reduction.Axes.Row(f, endBin))
			b.ComputeSpeechPresence(minSNR * survey.NoiseFloor[f])
			scale := kernel.RowView(b.Z, 0)
			kernel.SumRows(scale, b.Outer.SliceRows(0, dimensions))
			kernel.DivElem(scale, b.SpeechPresence, scale, spatial.PowerFloor)
			kernel.MulElem(b.Outer, b.Outer, kernel.Broadcast(scale, b.Outer))
			averageBlocks(features.covariances.Group(k), b.Outer)
			averageBlocks(kernel.RowView(features.weights, k), b.SpeechPresence)
		})
	})
	stft.ForEachBin(ctx, binCount, func(_, k int) {
		centerCovariances(features.covariances.Group(k), kernel.RowView(features.weights, k), dimensions)
	})
	return features, cmp.Or(err, ctx.Err())
}

// centerCovariances subtracts the weighted mean covariance of one frequency bin, and scales the
// off-diagonal entries so that dot products equal Frobenius inner products.
func centerCovariances(covariances, weights series.Block, dimensions int) {
	total := kernel.Sum(weights.Row(0)) + kernel.Epsilon
	for i := range covariances.Rows {
		kernel.AddScaled(kernel.RowView(covariances, i), float32(-kernel.Sum(covariances.Row(i))/total), weights)
	}
	kernel.Scale(covariances.SliceRows(dimensions, dimensions*dimensions), math.Sqrt2)
}

// similarity holds the mean inner product of the covariances of two sets of blocks, as a weighted
// sum and its weight. Rows and columns each index sets, which need not be the same.
type similarity struct{ sums, weights series.Matrix[float64] }

// computeSimilarity returns the similarity of all pairs of blocks over the bins [fromBin, toBin).
// A block is not compared with itself or its neighbors, since their noise is correlated.
func (f spatialFeatures) computeSimilarity(fromBin, toBin int) similarity {
	groupSize := f.covariances.RowsPerGroup
	return similarity{computeGram(f.covariances.SliceRows(fromBin*groupSize, toBin*groupSize)), computeGram(f.weights.SliceRows(fromBin, toBin))}
}

// computeGram returns xᵀx, with zeros on the diagonal and the two adjacent diagonals.
func computeGram(x series.Block) series.Matrix[float64] {
	const chunkRows, tileRows = 512, 32
	sums, transposed := series.NewMatrix[float64](x.Cols, x.Cols), series.Block{}
	for from := 0; from < x.Rows; from += chunkRows {
		transposed.Resize(x.Cols, min(chunkRows, x.Rows-from))
		kernel.Transpose(transposed, x.SliceRows(from, from+transposed.Cols))
		parallel.For((x.Cols+tileRows-1)/tileRows, func(_, k int) {
			end := min((k+1)*tileRows, x.Cols)
			kernel.MatMulAddT(sums.SliceRows(k*tileRows, end).Slice(0, end), transposed.SliceRows(k*tileRows, end), transposed.SliceRows(0, end))
		})
	}
	for i := range sums.Rows {
		clear(sums.Row(i)[max(0, i-1) : i+1])
	}
	kernel.MirrorLower(sums)
	return sums
}

// at returns the similarity of set i to set j, shrunk toward zero if its weight is small relative to priorWeight.
func (s similarity) at(i, j int, priorWeight float64) float64 {
	return s.sums.Row(i)[j] / (s.weights.Row(i)[j] + priorWeight + kernel.Epsilon)
}

// computeDistance returns the squared distance between the mean covariances of sets i and j.
func (s similarity) computeDistance(i, j int, priorWeight float64) float64 {
	return s.at(i, i, priorWeight) + s.at(j, j, priorWeight) - 2*s.at(i, j, priorWeight)
}

// mergeRows sums the rows that have the same label, and omits those with a negative label.
func (s similarity) mergeRows(labels []int, setCount int) similarity {
	merge := func(m series.Matrix[float64]) series.Matrix[float64] {
		sums := series.NewMatrix[float64](setCount, m.Cols)
		for i, label := range labels {
			if label >= 0 {
				kernel.AddScaled(sums.SliceRows(label, label+1), 1, m.SliceRows(i, i+1))
			}
		}
		return sums
	}
	return similarity{merge(s.sums), merge(s.weights)}
}

// mergeColumns sums the columns that have the same label, and omits those with a negative label.
func (s similarity) mergeColumns(labels []int, setCount int) similarity {
	merge := func(m series.Matrix[float64]) series.Matrix[float64] {
		sums := series.NewMatrix[float64](m.Rows, setCount)
		for i := range m.Rows {
			src, dst := m.Row(i), sums.Row(i)
			for j, label := range labels {
				if label >= 0 {
					dst[label] += src[j]
				}
			}
		}
		return sums
	}
	return similarity{merge(s.sums), merge(s.weights)}
}

// mergeSets merges both the rows and the columns by label.
func (s similarity) mergeSets(labels []int, setCount int) similarity {
	return s.mergeRows(labels, setCount).mergeColumns(labels, setCount)
}
