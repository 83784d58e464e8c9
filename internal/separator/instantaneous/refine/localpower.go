package refine

import (
	"context"
	"fmt"
	"math"

	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/linalg/moments"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/mat"
)

// A patch is a time-frequency neighbourhood of 8 adjacent bins of one STFT frame: patchSize real
// values. A group is the same patch of kernel.BatchLanes frames, interleaved.
const (
	patchSize        = 16
	fftSize          = 1024
	noiseFloorFactor = 2 // multiple of the noise power that is added to each patch's power
)

// refineByLocalPower uses y divided by its local time-frequency power as the nonlinearity
// (Pham and Cardoso 2001). Crosstalk into an output is most observable where its source is inactive.
// The sensor noise covariance, estimated from the lowest-power patches, is subtracted from the equations.
func (s *solver) refineByLocalPower(ctx context.Context, z series.Block) error {
	if z.Cols < stft.MinSampleCount {
		return fmt.Errorf("%s requires at least %d samples, but there are %d", LocalPower, stft.MinSampleCount, z.Cols)
	}
	const residualTolerance, maxIterations = 1.5, 20 // this iteration converges quickly
	n := z.Rows
	spectra, _ := stft.SubsampleCoefficients(z, fftSize, min(1<<18, 1<<22/n))
	data, floor := moments.New(spectra, patchSize*kernel.BatchLanes), estimateNoiseFloor(spectra)
	scratch := make([]series.Block, parallel.WorkerCount())
	var outputNoise *mat.Dense
	err := s.minimize(func() (equations, error) {
		outputNoise = floor.estimateSensorNoise(s.W)
		pass, err := data.RunPass(ctx, s.W, 1, n+1, func(t *moments.Tile) {
			scratch[t.Worker].Resize(3*n, t.Y.Cols/patchSize)
			power, weight := scratch[t.Worker].SliceRows(0, n), scratch[t.Worker].SliceRows(n, 2*n)
			for i := range n {
				powerFloor := float32(max(1e-7, noiseFloorFactor*outputNoise.At(i, i)))
				kernel.NormalizeByPower(t.G.Row(i), t.Y.Row(i), power.Row(i), weight.Row(i), patchSize, powerFloor)
			}
			kernel.AddRowSums(t.Stats.Row(n), 1, weight)
			// A patch's weight w depends on its power p, so the mean derivative is w - 2 w² p / patchSize.
			slope := scratch[t.Worker].SliceRows(2*n, 3*n)
			kernel.MulElem(slope, weight, power)
			kernel.MulElem(slope, slope, weight)
			kernel.AddWeighted(slope, 1, weight, -2.0/patchSize, slope, 0)
			kernel.MatMulAddT(t.Stats.SliceRows(0, n), slope, power)
		})
		if err != nil {
			return equations{}, err
		}
		s.Passes += float64(spectra.Cols) / float64(z.Cols)
		return buildPowerEquations(pass, outputNoise), nil
	}, residualTolerance, residualTolerance, maxIterations)
	if err == nil {
		s.applyWienerFilter(outputNoise)
	}
	return err
}

// buildPowerEquations computes G and H. With w_i a patch's weight, the rows of pass.Stats hold
// the means of slope_i y_j², and then of w_i, each divided by patchSize.
func buildPowerEquations(pass moments.Means, noise *mat.Dense) equations {
	n := noise.RawMatrix().Rows
	e, weight := equations{pass: pass, scale: make([]float64, n), nullMargin: make([]float64, n)}, pass.Stats.RawRowView(n)
	for i := range n {
		e.scale[i] = 1 / max(pass.GY.At(i, i)-patchSize*weight[i]*noise.At(i, i), 1e-3)
		noiseInflation := e.scale[i] * pass.GY.At(i, i) // caused by subtracting the noise
		e.nullMargin[i] = 3 * noiseInflation * noiseInflation / math.Pow(float64(pass.SampleCount), 0.25)
	}
	e.g = dense.FromFunc(n, n, func(i, j int) float64 { return e.scale[i] * (pass.GY.At(i, j) - patchSize*weight[i]*noise.At(i, j)) })
	e.h = dense.FromFunc(n, n, func(i, j int) float64 {
		// With many sources no patch is noise-only, so the noise is overestimated.
		return e.scale[i] * patchSize * max(0.3*pass.Stats.At(i, j), pass.Stats.At(i, j)-weight[i]*noise.At(j, j))
	})
	return e
}

// applyWienerFilter trades crosstalk for noise reduction to minimise the mean squared error:
// the linear MMSE estimate of the sources is (I - M C^-1) y, for outputs with covariance C
// and output noise covariance M.
func (s *solver) applyWienerFilter(noise *mat.Dense) {
	inverse, err := dense.Inverse(dense.MulT(s.W, s.W))
	if err != nil {
		return
	}
	noiseFraction, n := dense.Mul(noise, inverse), noise.RawMatrix().Rows
	s.W = dense.Mul(dense.FromFunc(n, n, func(i, j int) float64 {
		if i == j {
			return 1
		}
		if noiseFraction.At(i, i) > maxNoiseFraction {
			return 0
		}
		crosstalkGain := -noiseFraction.At(i, j) / (1 - noiseFraction.At(i, i))
		s.Crosstalk.Set(i, j, min(1, s.Crosstalk.At(i, j)+crosstalkGain*crosstalkGain))
		return crosstalkGain
	}), s.W)
	dense.NormalizeRows(s.W)
}
