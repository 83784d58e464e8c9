package whiten

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// Thresholds of the numerical rank, on the eigenvalues of the correlation matrix.
const (
	// Eigenvalues above this fraction of a channel's variance always count, so that coarsely
	// quantised but exact data, such as binary signals, keeps its rank.
	signalEigenvalue = 2e-3
	// A smaller eigenvalue counts if it exceeds its quantisation noise variance by this factor.
	minSignalToNoiseRatio = 4
	// Eigenvalues below this fraction of the largest are float32 rounding error.
	minRelativeEigenvalue = 4e-13
)

// findSignalAxes returns the indices of the correlation eigenvectors whose eigenvalues exceed the quantisation noise.
func (c *centredSignal) findSignalAxes(quantizationSteps []float64) ([]int, error) {
	if c.isWellConditioned {
		return series.Indices(c.x.Rows), nil
	}
	eigensystem, err := c.eigensystem()
	if err != nil {
		return nil, err
	}
	// The noise along an axis lies between the channel minimum and maximum, so only the
	// eigenvalues in that range need their eigenvectors.
	eigenvalues, noiseThresholds := eigensystem.Values, estimateQuantizationNoise(c.x, c.mean, c.scale, quantizationSteps)
	for i, inverseStdDev := range c.inverseStdDev {
		noiseThresholds[i] *= minSignalToNoiseRatio * inverseStdDev * inverseStdDev
	}
	countAbove := func(threshold float64) int {
		threshold = min(max(threshold, minRelativeEigenvalue*eigenvalues[0]), signalEigenvalue)
		return floats.Count(func(value float64) bool { return value > threshold }, eigenvalues)
	}
	minRank, maxRank := countAbove(floats.Max(noiseThresholds)), countAbove(floats.Min(noiseThresholds))
	axes := series.Indices(minRank)
	if maxRank == minRank {
		return axes, nil
	}
	squaredEigenvectors := eigensystem.Vectors(minRank, maxRank)
	squaredEigenvectors.MulElem(squaredEigenvectors, squaredEigenvectors)
	for k := minRank; k < maxRank; k++ {
		if eigenvalues[k] > floats.Dot(squaredEigenvectors.RawRowView(k-minRank), noiseThresholds) {
			axes = append(axes, k)
		}
	}
	return axes, nil
}

// estimateQuantizationNoise returns the quantisation noise variance, step² / 12, of each row
// of x, where row i is (original - mean[i]) / scale[i].
func estimateQuantizationNoise(x series.Block, mean, scale, quantizationSteps []float64) []float64 {
	const float32Epsilon = 1.0 / (1 << 23)
	variances := make([]float64, x.Rows)
	parallel.For(x.Rows, func(_, i int) {
		step := 0.0
		if i < len(quantizationSteps) {
			step = quantizationSteps[i] / scale[i]
		}
		step = max(step, estimateUniformStep(x.Row(i)), estimateDecimalStep(x.Row(i), mean[i]/scale[i], scale[i]), float32Epsilon*(math.Abs(mean[i])/scale[i]+0.25))
		variances[i] = step * step / 12
	})
	return variances
}

// estimateUniformStep returns the quantisation step of integer data stored as floats: the
// minimum difference between distinct values, if it occurs repeatedly, and otherwise 0.
func estimateUniformStep(row []float32) float64 {
	var values []float32
	for t := 0; t < len(row); t += subsample.Stride(len(row), 1024) {
		values = append(values, row[t])
	}
	slices.Sort(values)
	values = slices.Compact(values)
	if len(values) < 32 {
		return 0
	}
	differences := make([]float32, len(values)-1)
	for i := range differences {
		differences[i] = values[i+1] - values[i]
	}
	minDifference := slices.Min(differences)
	if len(slices.DeleteFunc(differences, func(difference float32) bool { return difference > 1.05*minDifference })) < 16 {
		return 0
	}
	return float64(minDifference)
}

// estimateDecimalStep returns the RMS quantisation step of values that were printed with three to
// six significant digits, as by %g, or 0. The values are scale (row + shift); the step is in the units of row.
func estimateDecimalStep(row []float32, shift, scale float64) float64 {
	var magnitudes, significands []float64 // significands are in [1, 10)
	for t := 0; t < len(row); t += subsample.Stride(len(row), 512) {
		magnitudes = append(magnitudes, math.Abs(float64(row[t])+shift)*scale)
	}
	meanSquaredDecade, meanMagnitude := 0.0, stat.Mean(magnitudes, nil)
	for _, v := range magnitudes {
		if v > meanMagnitude/2 { // smaller values lose their last digits in centring, and add little noise
			decade := math.Pow10(int(math.Floor(math.Log10(v))))
			significands, meanSquaredDecade = append(significands, v/decade), meanSquaredDecade+decade*decade/float64(len(magnitudes))
		}
	}
	for decimals := 2; decimals <= 5 && len(significands) >= 32; decimals++ {
		roundingError := 0.0 // averages 0.25 per value if the values have more digits
		for _, significand := range significands {
			digits := significand * math.Pow10(decimals)
			roundingError += math.Abs(digits - math.RoundToEven(digits))
		}
		if roundingError < 0.08*float64(len(significands)) {
			return math.Sqrt(meanSquaredDecade) * math.Pow10(-decimals) / scale
		}
	}
	return 0
}
