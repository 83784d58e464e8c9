package spatial

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/inapplicable"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/mat"
)

const (
	// DitherPower is the power of the noise added to the training set, relative to each channel's power.
	// It keeps covariances invertible in empty bands and digital silence, and bounds the filter gains.
	DitherPower = 1e-7
	// A channel is linearly dependent if regression on the other channels leaves less than this fraction of its power.
	minResidualPowerFraction = 1e-6
	// A channel is silent if its peak-to-peak range is below minSampleRange, or if its RMS level is below
	// minRelativeLevel times that of another channel.
	minSampleRange   = 1e-30
	minRelativeLevel = 1e-7
	// A channel holds only sensor noise if it is stationary and its RMS level is below maxSensorNoiseLevel times
	// that of a nonstationary channel. It is stationary if the 98th percentile of its block powers is below
	// maxStationaryPowerRatio times their median.
	maxSensorNoiseLevel, maxStationaryPowerRatio = 0.03, 2
)

// TrainingSet holds excerpts of a recording without bad segments or long silences, scaled as by [Array.Normalize].
type TrainingSet struct {
	Array
	X series.Block // [microphones x samples]
}

// MinSamplesPerMicrophone is the minimum length of a training set, per microphone.
const MinSamplesPerMicrophone = 256

// BuildTrainingSet selects the usable microphones of r and extracts a standardized, dithered training set.
func BuildTrainingSet(ctx context.Context, r series.Reader) (set TrainingSet, err error) {
	preprocessed, err := preprocess.BuildTrainingSet(ctx, r, preprocess.Options{Subsampling: preprocess.Excerpts})
	if err != nil {
		return set, err
	}
	x := preprocessed.X
	means, gains := make([]float32, x.Rows), make([]float64, x.Rows)
	parallel.For(x.Rows, func(_, c int) { means[c], gains[c] = standardize(x.Row(c)) })
	zeroInactiveChannels(x, gains)
	selected, err := selectIndependentChannels(x)
	if err != nil {
		return set, err
	}
	if x.Cols < MinSamplesPerMicrophone*len(selected) {
		return set, inapplicable.Errorf("only %d samples are usable, and %d microphones need at least %d", x.Cols, len(selected), MinSamplesPerMicrophone*len(selected))
	}
	for i, c := range selected {
		copy(x.Row(i), x.Row(c))
		set.Microphones, set.Means, set.Gains = append(set.Microphones, preprocessed.Channels[c]), append(set.Means, means[c]), append(set.Gains, float32(gains[c]))
	}
	set.X = x.SliceRows(0, len(selected))
	parallel.For(set.X.Rows, func(_, c int) { addDither(set.X.Row(c), uint64(c)) })
	return set, nil
}

// SelectMicrophones returns the set with only the given rows, which are in ascending order.
func (s TrainingSet) SelectMicrophones(rows []int) TrainingSet {
	if len(rows) == s.X.Rows {
		return s
	}
	x := series.NewBlock(len(rows), s.X.Cols)
	for i, row := range rows {
		copy(x.Row(i), s.X.Row(row))
	}
	return TrainingSet{Array{dense.SelectElements(s.Microphones, rows), dense.SelectElements(s.Means, rows), dense.SelectElements(s.Gains, rows)}, x}
}

// accumulationBlockSize is the maximum number of samples summed in float32, which bounds the rounding error.
const accumulationBlockSize = 2048

// standardize scales x in place to zero mean and unit power. It returns the subtracted mean and the applied gain.
// A constant x is set to zero, with a gain of 0.
func standardize(x []float32) (float32, float64) {
	minimum, maximum, _ := kernel.MinMaxSum(x)
	if maximum-minimum < minSampleRange {
		clear(x)
		return 0, 0
	}
	mean, power, sampleRange := 0.0, 0.0, maximum-minimum
	for start := 0; start < len(x); start += accumulationBlockSize {
		mean += kernel.Sum(x[start:min(start+accumulationBlockSize, len(x))]) / float64(len(x))
	}
	kernel.Affine(x, x, 1/sampleRange, -float32(mean)/sampleRange)
	for start := 0; start < len(x); start += accumulationBlockSize {
		power += kernel.Energy(x[start:min(start+accumulationBlockSize, len(x))]) / float64(len(x))
	}
	kernel.Affine(x, x, float32(1/math.Sqrt(power)), 0)
	return float32(mean), 1 / (float64(sampleRange) * math.Sqrt(power))
}

// zeroInactiveChannels zeroes the channels of x that hold only rounding error relative to the others, or only
// stationary sensor noise, as an unconnected input does. gains are the results of standardize.
func zeroInactiveChannels(x series.Block, gains []float64) {
	isStationary := make([]bool, x.Rows)
	for c := range isStationary {
		var powers []float32
		for block := range slices.Chunk(x.Row(c), accumulationBlockSize) {
			powers = append(powers, float32(kernel.Energy(block))/float32(len(block)))
		}
		isStationary[c] = kernel.ApproxQuantile(powers, 0.98) < maxStationaryPowerRatio*kernel.ApproxQuantile(powers, 0.5)
	}
	for c, gain := range gains {
		for other, otherGain := range gains {
			if relativeLevel := otherGain / gain; otherGain > 0 && (relativeLevel < minRelativeLevel || relativeLevel < maxSensorNoiseLevel && isStationary[c] && !isStationary[other]) {
				clear(x.Row(c))
			}
		}
	}
}

// selectIndependentChannels returns the indices of the standardized channels of x that are neither silent nor a
// linear combination of earlier channels.
func selectIndependentChannels(x series.Block) ([]int, error) {
	gram := series.NewMatrix[float64](x.Rows, x.Rows)
	for start := 0; start < x.Cols; start += accumulationBlockSize {
		block := x.Slice(start, min(start+accumulationBlockSize, x.Cols))
		kernel.MatMulAddT(gram, block, block)
	}
	var selected []int
	activeCount := 0
	for k := range x.Rows {
		if kernel.Energy(x.Row(k)) > 0 {
			activeCount++
		}
		// The last diagonal element of the Cholesky factor is the norm of channel k's residual after regression on the selected channels.
		candidates := append(slices.Clone(selected), k)
		var cholesky mat.Cholesky
		ok := cholesky.Factorize(dense.SymView(dense.FromFunc(len(candidates), len(candidates), func(i, j int) float64 { return gram.Row(candidates[i])[candidates[j]] })))
		if ok && math.Pow(cholesky.RawU().At(len(selected), len(selected)), 2) > minResidualPowerFraction*float64(x.Cols) {
			selected = candidates
		}
	}
	switch {
	case activeCount == 0:
		return nil, inapplicable.Errorf("the recording is silent")
	case activeCount == 1:
		return nil, inapplicable.Errorf("only one microphone has a signal, and separation requires at least two")
	case len(selected) == 1:
		return nil, inapplicable.Errorf("all channels carry the same signal (dual mono), and separation requires two linearly independent channels")
	}
	return selected, nil
}

// addDither adds uniform 8-bit noise of power DitherPower to x.
func addDither(x []float32, seed uint64) {
	rng, quantizationStep := rand.NewPCG(seed, 0), float32(math.Sqrt(12*DitherPower)/256)
	for start := 0; start < len(x); start += 8 {
		bits := rng.Uint64()
		for t := start; t < min(start+8, len(x)); t++ {
			x[t] += quantizationStep * (float32(int8(bits)) + 0.5)
			bits >>= 8
		}
	}
}
