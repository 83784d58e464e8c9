package auxiva

import (
	"context"
	"slices"

	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

const (
	priorWeight        = 2   // about the number of overlapping STFT frames that contain each sample
	leastSquaresWeight = 0.6 // weight of the least-squares filter in the final filter
)

// runIteration updates r.w once, for Gaussian sources whose variances are the powers of the masked outputs. The final
// iteration also interpolates r.w with the least-squares filter for the masked outputs, which attenuates the bins
// where a source is too weak to be estimated.
func (r *refiner) runIteration(ctx context.Context, isFinal bool) {
	if len(r.chunks) > 1 {
		r.accumulators.Resize(r.w.BinCount, len(r.solvers[0].statistics))
	}
	precision, binStep := computePriorPrecision(r.w), r.transform.FFTSize/r.masker.transform.FFTSize
	for chunkIndex := 0; chunkIndex < len(r.chunks) && ctx.Err() == nil; chunkIndex++ {
		r.analyzeChunk(ctx, r.chunks[chunkIndex])
		floors := r.masker.computeVarianceFloors(r.transform.FFTSize)
		r.solvers.forEachBin(ctx, &r.x, func(s *binSolver, f int) {
			w := r.w.Bin(f)
			s.unmix(w, r.x.Bin(f))
			s.computeWeightedCovariances(r.computeWeights(s, f, floors.Row((f+binStep/2)/binStep)))
			if len(r.sources) < s.n {
				s.addDiagonalLoading(w, r.sources)
			}
			if isFinal {
				s.computeRegressionSums(r.z.Bin(f))
			}
			r.accumulateChunk(s, f, chunkIndex)
			if chunkIndex < len(r.chunks)-1 {
				return
			}
			if isFinal {
				s.solveRegression(w)
			}
			s.addPrior(w, precision.Row(f/stft.BinsPerBand))
			s.updateUnmixing(w, r.x.FrameCount)
			cmat.ProjectBack(w, s.a)
			if isFinal {
				r.measureChange(s, f)
				cmat.Scale(w.Data, 1-leastSquaresWeight)
				cmat.AddScaled(w.Data, leastSquaresWeight, s.leastSquares.Data)
			}
		})
	}
}

// measureChange accumulates the energy of the previous outputs s.y of bin f, and of their change under the updated matrix.
func (r *refiner) measureChange(s *binSolver, f int) {
	change := s.outer.SliceRows(0, 2*s.n)
	s.applyMatrix(change, r.w.Bin(f), r.x.Bin(f))
	kernel.AddScaled(change, -1, s.y)
	for _, i := range r.sources {
		for _, row := range []int{i, s.n + i} {
			r.outputEnergy[f] += kernel.Energy(s.y.Row(row))
			r.changeEnergy[f] += kernel.Energy(change.Row(row))
		}
	}
}

// analyzeChunk sets r.x to the spectra of chunk, and r.z to the spectra of its masked outputs.
func (r *refiner) analyzeChunk(ctx context.Context, chunk series.Block) {
	if !r.isSpectrumCached {
		r.transform.Analyze(&r.x, chunk)
		r.isSpectrumCached = len(r.chunks) == 1
	}
	r.z.Reshape(r.x.ChannelCount, r.x.BinCount, r.x.FrameCount)
	r.solvers.forEachBin(ctx, &r.x, func(s *binSolver, f int) { s.applyMatrix(r.z.Bin(f), r.w.Bin(f), r.x.Bin(f)) })
	r.outputs.Resize(chunk.Rows, chunk.Cols)
	r.transform.Synthesize(r.outputs, &r.z)
	r.masker.applyMask(ctx, r.solvers, r.outputs, &r.z)
	r.transform.Analyze(&r.z, r.outputs)
}

// computeWeights returns the inverse variance of each output in bin f, as [outputs x frames]. Background outputs are modelled as stationary.
func (r *refiner) computeWeights(s *binSolver, f int, floors []float32) series.Block {
	stft.Power(s.weight, r.z.Bin(f))
	for i, floor := range floors {
		if !slices.Contains(r.sources, i) {
			clear(s.weight.Row(i))
			floor += float32(kernel.Sum(s.power.Row(i))) / float32(s.power.Cols)
		}
		kernel.Reciprocal(kernel.RowView(s.weight, i), kernel.RowView(s.weight, i), floor)
	}
	return s.weight
}

// accumulateChunk adds the statistics of the chunks before chunkIndex to s.statistics, and stores the total.
func (r *refiner) accumulateChunk(s *binSolver, f, chunkIndex int) {
	if len(r.chunks) == 1 {
		return
	}
	accumulated := r.accumulators.Row(f)
	for k := range s.statistics {
		if chunkIndex > 0 {
			s.statistics[k] += float64(accumulated[k])
		}
		accumulated[k] = float32(s.statistics[k])
	}
}

// computePriorPrecision returns, per band, the precision of a zero-mean Gaussian prior on each entry of w. It is inversely
// proportional to the entry's mean squared magnitude in the band, and zero on the diagonal.
func computePriorPrecision(w cmat.FrequencyResponse) series.Matrix[float64] {
	precision := series.NewMatrix[float64](stft.CountBands(w.BinCount), w.N*w.N)
	for band := range precision.Rows {
		entries, from := precision.Row(band), min(band*stft.BinsPerBand, w.BinCount-stft.BinsPerBand)
		for f := from; f < from+stft.BinsPerBand; f++ {
			for j, v := range w.Bin(f).Data {
				entries[j] += cmat.Abs2(v) / stft.BinsPerBand
			}
		}
		for j := range entries {
			entries[j] = priorWeight / (entries[j] + 1e-9)
		}
		for i := range w.N {
			entries[i*w.N+i] = 0
		}
	}
	return precision
}

// addPrior adds a Gaussian prior on the entries of w to the weighted covariances. Without it, the estimation
// error of a long filter would add more interference than a close microphone contains.
func (s *binSolver) addPrior(w cmat.Matrix, precision []float64) {
	for m := range s.n {
		for i := range s.n {
			coefficient, lower := w.Row(i)[m], s.packed[s.n+i*(i-1):]
			for j := range i {
				v := coefficient * cmat.Conj(w.Row(j)[m])
				lower[j], lower[i+j] = real(v), imag(v)
			}
			s.packed[i] = cmat.Abs2(coefficient)
		}
		for i := range s.n {
			strength, sums := precision[i*s.n+m], s.weightedCovariances.Row(i)
			for j, v := range s.packed {
				sums[j] += strength * v
			}
		}
	}
}

// addDiagonalLoading adds white noise at the background power to the weighted covariances of the sources.
// Without it, surplus microphones let a filter cancel part of its target source.
func (s *binSolver) addDiagonalLoading(w cmat.Matrix, sources []int) {
	noise := 0.0
	for i := range s.n {
		if !slices.Contains(sources, i) {
			gain := real(cmat.Inner(w.Row(i), w.Row(i))) + kernel.Epsilon
			noise += kernel.Sum(s.power.Row(i)) / gain / float64(s.power.Cols*(s.n-len(sources)))
		}
	}
	var precision [MaxMicrophones * MaxMicrophones]float64
	for _, i := range sources {
		loading := noise * kernel.Sum(s.weight.Row(i))
		for m := range s.n {
			precision[i*s.n+m] = loading
		}
	}
	s.addPrior(w, precision[:])
}

// computeRegressionSums computes Σ y yᴴ and Σ z yᴴ. It overwrites s.weight.
func (s *binSolver) computeRegressionSums(z series.Block) {
	clear(s.covariance.Data)
	clear(s.crossCovariance.Data)
	kernel.Affine(s.weight.Row(0), s.weight.Row(0), 0, 1)
	kernel.MatMulAddT(s.covariance, kernel.RowView(s.weight, 0), s.outer)
	kernel.MatMulAddT(s.crossCovariance, z, s.y)
}

// solveRegression sets s.leastSquares to the matrix that best predicts z from the microphones: Σ z yᴴ (Σ y yᴴ)⁻¹ W.
func (s *binSolver) solveRegression(w cmat.Matrix) {
	for i := range s.n {
		u, re, im := s.update.Row(i), s.crossCovariance.Row(i), s.crossCovariance.Row(s.n+i)
		for j := range u {
			u[j] = complex(re[j]+im[s.n+j], re[s.n+j]-im[j])
		}
		unpackCovariance(s.v, s.covariance.Data)
		if !s.v.SolveHermitian(u) {
			clear(u)
		}
		for j, v := range u {
			u[j] = cmat.Conj(v)
		}
	}
	s.leastSquares.Mul(s.update, w)
}
