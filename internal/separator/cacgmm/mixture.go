package cacgmm

import (
	"context"
	"math"

	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

const (
	noiseFloorMargin = 3    // multiple of the noise floor above which a time-frequency bin has nonzero speech presence
	minPrior         = 0.01 // floor of the prior in a time-frequency bin, for the sources and for the noise class
	minActivity      = 1e-3
	diagonalLoading  = 1e-3 // fraction of a covariance's trace that is added isotropically
	syllableRadius   = 4    // STFT frames on either side over which a speaker's activity and power are averaged
)

// mixture runs EM for a Model. The mixture weights are the time-varying source activities, which
// neighbouring bands share, so the class order stays consistent across bins.
type mixture struct {
	*Model
	precisions    series.Block // per bin and class: R⁻¹, packed so that a dot product with packed z zᴴ gives zᴴ R⁻¹ z
	workers       []worker
	posteriorSums stft.Groups            // per band: [sources x frames], summed over the band's bins
	scatterSums   series.Matrix[float64] // during fitting, per bin and class: Σ γ z zᴴ / q
}

// worker holds the buffers for one frequency bin of a block of STFT frames.
type worker struct {
	spatial.ReducedBin
	index                           int
	quadraticForm, posterior        series.Block // [classes x frames]: q = zᴴ R⁻¹ z, and the posterior γ
	scratch, total                  series.Block // [classes x frames] and [1 x frames]
	covariance                      cmat.Matrix
	shortSmoother, syllableSmoother fir.Smoother
}

func newMixture(m *Model) *mixture {
	d := m.Dimensions
	mix := &mixture{Model: m, precisions: series.NewBlock(m.BinCount, m.ClassCount*d*d), workers: make([]worker, parallel.WorkerCount())}
	for i := range mix.workers {
		mix.workers[i] = worker{index: i, covariance: cmat.New(d), shortSmoother: fir.NewMovingAverage(1, 1), syllableSmoother: fir.NewMovingAverage(syllableRadius, syllableRadius)}
	}
	stft.ForEachBin(context.Background(), m.BinCount, func(worker, f int) {
		for k := range m.ClassCount {
			r := mix.workers[worker].covariance
			cmat.Unpack(r, mix.covariances(f).Row(k))
			r.Invert()
			cmat.Pack(mix.viewByClass(mix.precisions.Row(f)).Row(k), r, 2)
		}
	})
	return mix
}

// viewByClass views one bin's packed matrices as a block with one row per class.
func (m *Model) viewByClass(row []float32) series.Block {
	return kernel.View(row, m.ClassCount, len(row)/m.ClassCount, len(row)/m.ClassCount)
}

func (m *Model) covariances(f int) series.Block {
	return m.viewByClass(m.Covariances.Row(f%m.BinCount, m.BinCount))
}

// forEachBin projects each of the lowest binCount bins of spectra into a worker, and calls visit on it, in parallel.
func (mix *mixture) forEachBin(ctx context.Context, spectra *stft.Spectra, binCount int, visit func(w *worker, f int)) {
	for i := range mix.workers {
		w := &mix.workers[i]
		w.quadraticForm.Resize(mix.ClassCount, spectra.FrameCount)
		w.posterior.Resize(mix.ClassCount, spectra.FrameCount)
		w.scratch.Resize(mix.ClassCount, spectra.FrameCount)
		w.total.Resize(1, spectra.FrameCount)
	}
	stft.ForEachBin(ctx, binCount, func(worker, f int) {
		mix.workers[worker].Project(spectra, f, mix.Axes.Row(f%mix.BinCount, mix.BinCount))
		visit(&mix.workers[worker], f)
	})
}

// computePosteriors is the E-step of bin f: γ ∝ prior / q^d, where d is the dimension.
func (mix *mixture) computePosteriors(w *worker, f int, activity series.Block) {
	kernel.MatMul(w.quadraticForm, mix.viewByClass(mix.precisions.Row(f%mix.BinCount)), w.Outer)
	kernel.ClampMin(w.quadraticForm, spatial.PowerFloor)
	kernel.Reciprocal(w.scratch, w.quadraticForm, 0)
	kernel.NormalizeColumnSums(w.scratch, w.total) // normalized so that the d-th power stays within the float32 range
	sourcePosteriors := w.posterior.SliceRows(0, activity.Rows)
	if !mix.hasNoiseClass() {
		sourcePosteriors.Copy(activity)
	} else {
		w.syllableSmoother.Apply(w.SpeechPresence, w.SpeechPresence)
		w.ComputeSpeechPresence(noiseFloorMargin * mix.Noise[f%mix.BinCount])
		kernel.MulElem(sourcePosteriors, activity, kernel.Broadcast(w.SpeechPresence, activity))
		kernel.AddScaled(sourcePosteriors, minPrior, activity)
		kernel.AddWeighted(kernel.RowView(w.posterior, activity.Rows), -1, w.SpeechPresence, 0, w.SpeechPresence, 1+minPrior)
	}
	for range mix.Dimensions {
		kernel.MulElem(w.posterior, w.posterior, w.scratch)
	}
	kernel.NormalizeColumnSums(w.posterior, w.total)
}

// newActivity returns a uniform prior, with one group per band, or a single group if BandRadius spans all bands.
func (mix *mixture) newActivity(binCount, frameCount int) stft.Groups {
	bandCount := stft.CountBands(binCount)
	if mix.BandRadius >= bandCount {
		bandCount = 1
	}
	activity := stft.NewGroups(bandCount, mix.sourceClassCount(), frameCount)
	kernel.AffineInPlace(activity.Block, 0, 1/float32(mix.sourceClassCount()))
	return activity
}

// selectBinActivity returns the group of activity that applies to bin f.
func selectBinActivity(activity stft.Groups, f int) series.Block {
	return activity.Group(f / stft.BinsPerBand % activity.Count())
}

// runEStep computes the posteriors of the lowest binCount bins, calls visit (if not nil) on each, and updates activity.
func (mix *mixture) runEStep(ctx context.Context, spectra *stft.Spectra, binCount int, activity stft.Groups, visit func(w *worker, f int)) {
	mix.posteriorSums.Reshape(stft.CountBands(binCount), activity.RowsPerGroup, spectra.FrameCount)
	mix.posteriorSums.Clear()
	mix.forEachBin(ctx, spectra, binCount, func(w *worker, f int) {
		mix.computePosteriors(w, f, selectBinActivity(activity, f))
		if visit != nil {
			visit(w, f)
		}
		sourcePosteriors := w.posterior.SliceRows(0, activity.RowsPerGroup)
		if mix.hasNoiseClass() {
			kernel.MulElem(sourcePosteriors, sourcePosteriors, kernel.Broadcast(w.SpeechPresence, sourcePosteriors))
		}
		kernel.AddScaled(mix.posteriorSums.Group(f/stft.BinsPerBand), 1, sourcePosteriors)
	})
	mix.updateActivity(activity)
}

// updateActivity sets activity from posteriorSums. In a conversation it sharpens the distribution towards
// the most active speaker, more strongly the fewer spatial dimensions there are.
func (mix *mixture) updateActivity(activity stft.Groups) {
	w, exponent := &mix.workers[0], 1+2/float64(mix.Dimensions)
	activity.PoolNeighbors(mix.posteriorSums, mix.BandRadius, func(group series.Block) {
		if mix.hasNoiseClass() {
			w.syllableSmoother.Apply(group, group)
			for k := range group.Rows {
				for t, posteriorSum := range group.Row(k) {
					group.Row(k)[t] = float32(math.Pow(float64(posteriorSum), exponent))
				}
			}
		} else {
			w.shortSmoother.Apply(group, group)
		}
		kernel.NormalizeColumnSums(group, w.total)
		kernel.AffineInPlace(group, 1, minActivity)
	})
}

// accumulateScatter adds Σ γ z zᴴ / q over the frames of bin f to each class's scatter sum.
func (mix *mixture) accumulateScatter(w *worker, f int) {
	kernel.DivElem(w.scratch, w.posterior, w.quadraticForm, 0)
	kernel.MatMulAddT(mix.scatterSums.SliceRows(f*mix.ClassCount, (f+1)*mix.ClassCount), w.scratch, w.Outer)
}

// updateCovariances is the M-step of bin f. It sets each covariance to its scatter sum scaled to determinant 1, and clears the sums.
func (mix *mixture) updateCovariances(w *worker, f int) {
	r, d := w.covariance, float64(mix.Dimensions)
	for k := range mix.ClassCount {
		scatterSums, covariance := mix.scatterSums.Row(f*mix.ClassCount+k), mix.covariances(f).Row(k)
		cmat.Unpack(r, scatterSums)
		clear(scatterSums)
		r.LoadDiagonal(diagonalLoading / d)
		cmat.Pack(covariance, r, 1)
		scale := math.Pow(r.Invert(), 1/d)
		kernel.Affine(covariance, covariance, float32(1/scale), 0)
		cmat.Scale(r.Data, complex(scale, 0))
		cmat.Pack(mix.viewByClass(mix.precisions.Row(f)).Row(k), r, 2)
	}
}
