package spatial

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// Statistics holds the noise floor and the spatial covariance of each frequency bin, over a whole recording.
type Statistics struct {
	FFTSize         int
	NoiseFloor      Floats // per bin: a low quantile over time of the mean microphone power
	microphoneCount int
	covariances     series.Matrix[float64] // per bin: packed Σ x xᴴ / |x|² over the STFT frames
}

// ComputeStatistics scans r, a result of [Array.Normalize], in non-overlapping STFT frames of fftSize samples.
func ComputeStatistics(ctx context.Context, r series.Reader, fftSize int) (*Statistics, error) {
	transform, n := stft.New(fftSize, fftSize), len(r.Info().Channels)
	s := &Statistics{FFTSize: fftSize, NoiseFloor: make(Floats, transform.BinCount()), microphoneCount: n, covariances: series.NewMatrix[float64](transform.BinCount(), n*n)}
	powers, scratch := series.NewBlock(transform.BinCount(), transform.FrameCount(r.Info().Frames)), make([]series.Block, parallel.WorkerCount())
	err := transform.Scan(ctx, r, func(spectra *stft.Spectra, firstFrame int) {
		stft.ForEachBin(ctx, spectra.BinCount, func(worker, f int) {
			scratch[worker].Resize(n*n+1, spectra.FrameCount)
			outer, weight := scratch[worker].SliceRows(0, n*n), kernel.RowView(scratch[worker], n*n)
			power := kernel.RowView(powers, f).Slice(firstFrame, firstFrame+spectra.FrameCount)
			cmat.PackOuter(outer, spectra.Bin(f))
			kernel.SumRows(power, outer.SliceRows(0, n))
			kernel.Reciprocal(weight, power, PowerFloor)
			kernel.MatMulAddT(s.covariances.SliceRows(f, f+1), weight, outer)
		})
	})
	powers = powers.Slice(0, r.Info().Frames/fftSize+1)
	stft.ForEachBin(ctx, transform.BinCount(), func(worker, f int) {
		scratch[worker].Resize(1, powers.Cols)
		smoother, neighbourCount := fir.NewMovingAverage(1, 1), min(f+2, transform.BinCount())-max(f-1, 0)
		stft.Groups{Block: powers, RowsPerGroup: 1}.SumNeighbors(scratch[worker], f, 1)
		smoother.Apply(scratch[worker], scratch[worker])
		s.NoiseFloor[f] = statistics.EstimateNoiseFloor(scratch[worker].Row(0), statistics.AudioLevel) / float32(n*neighbourCount)
	})
	return s, cmp.Or(err, ctx.Err())
}

// AddCovariances adds Σ x xᴴ over the STFT frames of spectra, packed, to each bin's row of sums.
func AddCovariances(ctx context.Context, sums series.Matrix[float64], spectra *stft.Spectra) {
	ones, outerProducts := kernel.RowVector(slices.Repeat([]float32{1}, spectra.FrameCount)), make([]series.Block, parallel.WorkerCount())
	_ = parallel.ForChunks(ctx, spectra.BinCount, stft.BinsPerBand, func(worker, from, to int) error {
		outerProducts[worker].Resize(sums.Cols, (to-from)*spectra.FrameCount)
		cmat.PackOuter(outerProducts[worker], spectra.Slice(from*spectra.FrameCount, to*spectra.FrameCount))
		for f := range to - from {
			kernel.MatMulAddT(sums.SliceRows(from+f, from+f+1), ones, outerProducts[worker].Slice(f*spectra.FrameCount, (f+1)*spectra.FrameCount))
		}
		return nil
	})
}

// PowerFloor regularizes divisions. It is far below any noise power in a time-frequency bin of a unit-power microphone.
const PowerFloor = 1e-10

// Reduction is a per-bin PCA projection from the microphones to Dimensions approximately white signals.
type Reduction struct {
	Dimensions int `json:"dimensions"`
	// Axes holds a complex [Dimensions x microphones] matrix with orthogonal rows for each bin, as (real, imaginary) pairs.
	Axes Floats `json:"axes"`
}

// ComputeReduction returns the projection of the lowest binCount bins onto their leading principal axes.
func (s *Statistics) ComputeReduction(ctx context.Context, dimensions, binCount int) Reduction {
	const diagonalLoading = 0.003 // fraction of the total power; limits the whitening gain of weaker axes
	n := s.microphoneCount
	reduction := Reduction{dimensions, make(Floats, 2*binCount*dimensions*n)}
	_ = parallel.ForChunks(ctx, binCount, stft.BinsPerBand, func(_, from, to int) error {
		covariance, axes, eigenvalues := cmat.New(n), make([]complex128, dimensions*n), make([]float64, dimensions)
		for f := from; f < to; f++ {
			cmat.Unpack(covariance, s.covariances.Row(f))
			covariance.LoadDiagonal(diagonalLoading)
			covariance.FindPrincipalAxes(axes, eigenvalues)
			row := reduction.Axes.Row(f, binCount)
			for k, v := range axes {
				v = cmat.MulReal(v, 1/math.Sqrt(eigenvalues[k/n]))
				row[2*k], row[2*k+1] = float32(real(v)), float32(imag(v))
			}
		}
		return nil
	})
	return reduction
}

// ReducedBin holds one frequency bin of a block of STFT frames after dimension reduction. Each worker needs its own.
type ReducedBin struct {
	Axes           []complex128
	Z, Outer       series.Block // the reduced signals z, and packed z zᴴ
	Power          series.Block // [microphones x frames]
	SpeechPresence series.Block // [1 x frames]: total power after Project; in [0, 1] after ComputeSpeechPresence
	realAxes       series.Block // Axes as a real matrix of twice the size
}

// Project projects bin f of spectra onto axes, a row of [Reduction.Axes].
func (b *ReducedBin) Project(spectra *stft.Spectra, f int, axes []float32) {
	d := len(axes) / (2 * spectra.ChannelCount)
	b.Axes = b.Axes[:0]
	for k := 0; k < len(axes); k += 2 {
		b.Axes = append(b.Axes, complex128(complex(axes[k], axes[k+1])))
	}
	b.realAxes.Resize(2*d, 2*spectra.ChannelCount)
	b.Z.Resize(2*d, spectra.FrameCount)
	b.Outer.Resize(d*d, spectra.FrameCount)
	b.Power.Resize(spectra.ChannelCount, spectra.FrameCount)
	b.SpeechPresence.Resize(1, spectra.FrameCount)
	cmat.ExpandToReal(b.realAxes, b.Axes)
	kernel.MatMul(b.Z, b.realAxes, spectra.Bin(f))
	cmat.PackOuter(b.Outer, b.Z)
	stft.Power(b.Power, spectra.Bin(f))
	kernel.SumRows(b.SpeechPresence, b.Power)
}

// ComputeSpeechPresence replaces the total power in SpeechPresence with the fraction of it that exceeds
// noisePower, which is per microphone.
func (b *ReducedBin) ComputeSpeechPresence(noisePower float32) {
	noisePower = noisePower*float32(b.Power.Rows) + PowerFloor
	kernel.Reciprocal(b.SpeechPresence, b.SpeechPresence, PowerFloor/2)
	kernel.AffineInPlace(b.SpeechPresence, -noisePower, 1)
	kernel.ClampMin(b.SpeechPresence, 0)
}

// NoiseFraction returns the fraction of the microphone power that is stationary noise, by Parseval's theorem for a Hann window.
func (s *Statistics) NoiseFraction() float64 {
	return kernel.Sum(s.NoiseFloor) / (0.1875 * float64(s.FFTSize) * float64(s.FFTSize))
}

// IsNoiseDirectional reports whether the background noise comes from a point source. The cross-spectra of
// diffuse noise are real. It tests the speech-band time-frequency bins of r that are near the noise floor.
func (s *Statistics) IsNoiseDirectional(ctx context.Context, r series.Reader) (bool, error) {
	const noiseFloorMargin, maxMicrophoneCount = 3, 4
	const minImaginaryCoherence = 0.07 // mean squared imaginary part of the coherence, after bias correction
	r = series.Select(r, subsample.Indices(s.microphoneCount, maxMicrophoneCount))
	n, binCount := len(r.Info().Channels), CountSpeechBins(s.FFTSize, preprocess.SampleRateOrDefault(r.Info()))
	sums, scratch := series.NewMatrix[float64](binCount, n*n+1), make([]series.Block, parallel.WorkerCount())
	smoothers := slices.Repeat([]fir.Smoother{fir.NewMovingAverage(1, 1)}, len(scratch))
	err := stft.New(s.FFTSize, s.FFTSize).Scan(ctx, r, func(spectra *stft.Spectra, _ int) {
		stft.ForEachBin(ctx, binCount, func(worker, f int) {
			scratch[worker].Resize(n*n+1, spectra.FrameCount)
			outerProducts, noiseMask := scratch[worker], kernel.RowView(scratch[worker], n*n)
			cmat.PackOuter(outerProducts.SliceRows(0, n*n), spectra.Bin(f))
			kernel.SumRows(noiseMask, outerProducts.SliceRows(0, n))
			smoothers[worker].Apply(noiseMask, noiseMask)
			for t, power := range noiseMask.Row(0) {
				if noiseMask.Row(0)[t] = 0; power > 0 && power < noiseFloorMargin*float32(n)*s.NoiseFloor[f] {
					noiseMask.Row(0)[t] = 1
				}
			}
			kernel.MatMulAddT(sums.SliceRows(f, f+1), noiseMask, outerProducts)
		})
	})
	covariance, imaginaryCoherence := cmat.New(n), 0.0
	for f := range binCount {
		cmat.Unpack(covariance, sums.Row(f))
		for i := range n {
			for j, v := range covariance.Row(i)[:i] {
				imaginaryCoherence += imag(v)*imag(v)/(real(covariance.Row(i)[i]*covariance.Row(j)[j])+kernel.Epsilon) - 0.5/max(1, sums.Row(f)[n*n])
			}
		}
	}
	return imaginaryCoherence > minImaginaryCoherence*float64(binCount*n*(n-1)/2), err
}

// ComputeBlockPowers returns the mean power of each channel of r in each complete block of blockSize samples, as [channels x blocks].
func ComputeBlockPowers(ctx context.Context, r series.Reader, blockSize int) (series.Block, error) {
	info := r.Info()
	powers, scratch := series.NewBlock(len(info.Channels), info.Frames/blockSize), make([]series.Block, parallel.WorkerCount())
	return powers, parallel.ForChunks(ctx, powers.Cols, max(1, fir.ChunkSamples/blockSize), func(worker, from, to int) error {
		scratch[worker].Resize(powers.Rows, (to-from)*blockSize)
		err := r.ReadAt(scratch[worker], from*blockSize)
		for c := range powers.Rows {
			for k := range to - from {
				powers.Row(c)[from+k] = float32(kernel.Energy(scratch[worker].Row(c)[k*blockSize:][:blockSize])) / float32(blockSize)
			}
		}
		return err
	})
}
