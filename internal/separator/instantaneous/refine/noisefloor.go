package refine

import (
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// maxNoiseFraction, of the power of an output, excludes stationary sources: their floor is about half their mean power.
const maxNoiseFraction = 0.25

// noiseFloor is the covariance of the patches with the lowest power. They contain sensor noise, and each source's own background.
type noiseFloor struct {
	covariance  *mat.Dense
	sampleCount int
}

// estimateNoiseFloor uses the fraction [statistics.NoiseCovarianceLevel] of the patches.
func estimateNoiseFloor(spectra series.Block) noiseFloor {
	n, groupSize := spectra.Rows, patchSize*kernel.BatchLanes
	groupCount := spectra.Cols / groupSize
	groupStride := groupCount/128 | 1
	patchPowers := make([]float32, 0, (groupCount/groupStride+1)*kernel.BatchLanes)
	scratch := series.NewBlock(3, groupSize)
	for g := 0; g < groupCount; g += groupStride {
		sum := patchPowers[len(patchPowers):][:kernel.BatchLanes]
		patchPowers = patchPowers[:len(patchPowers)+kernel.BatchLanes]
		for i := range n {
			power := scratch.Row(1)[:kernel.BatchLanes]
			kernel.NormalizeByPower(scratch.Row(0), spectra.Row(i)[g*groupSize:][:groupSize], power, scratch.Row(2), patchSize, 1)
			kernel.AddWeighted(kernel.RowVector(sum), 1, kernel.RowVector(sum), 1, kernel.RowVector(power), 0)
		}
	}
	var subsample []float32
	for k := 0; k < len(patchPowers); k += 7 {
		subsample = append(subsample, patchPowers[k])
	}
	powerThreshold := statistics.Sort(subsample).NoiseFloor(statistics.NoiseCovarianceLevel)
	sum, patch, count := mat.NewDense(n, n, nil), series.NewBlock(n, patchSize), 0
	for k, patchPower := range patchPowers {
		if patchPower > powerThreshold {
			continue
		}
		offset := k/kernel.BatchLanes*groupStride*groupSize + k%kernel.BatchLanes
		for i := range n {
			for t := range patchSize {
				patch.Row(i)[t] = spectra.Row(i)[offset+t*kernel.BatchLanes]
			}
		}
		kernel.MatMulAddT(dense.View(sum), patch, patch)
		count += patchSize
	}
	sum.Scale(1/float64(count), sum)
	return noiseFloor{sum, count}
}

// estimateSensorNoise returns the covariance of the sensor noise in the outputs of w. Only that noise is correlated
// between outputs. The rest of the floor is part of the sources, and subtracting it would only add sampling error.
func (f noiseFloor) estimateSensorNoise(w *mat.Dense) *mat.Dense {
	const standardErrors = 3        // of a covariance, from which it is significant
	const maxPowerToCovariance = 10 // of an output's sensor noise, to the largest covariance between outputs
	floor, n := dense.MulT(dense.Mul(w, f.covariance), w), w.RawMatrix().Rows
	noise := dense.FromFunc(n, n, func(i, j int) float64 {
		covariance, nullVariance := floor.At(i, j), floor.At(i, i)*floor.At(j, j)/float64(f.sampleCount)
		if i == j || covariance*covariance <= standardErrors*standardErrors*nullVariance {
			return 0
		}
		return covariance - standardErrors*standardErrors*nullVariance/covariance // continuous at the threshold
	})
	// The largest covariance of any pair sets the level, since a source's background can hide those of its own output.
	maxPower := maxPowerToCovariance * dense.MaxAbs(noise)
	for i := range n {
		power := floor.At(i, i)
		if power <= maxNoiseFraction { // a stationary source cannot be told from noise
			power = min(power, maxPower)
		}
		noise.Set(i, i, power)
	}
	return noise
}
