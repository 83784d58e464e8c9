package cacgmm

import (
	"context"
	"slices"

	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

const (
	activityIterationCount = 3
	minPowerFraction       = 1e-4 // floor of each class's power, as a fraction of the total in the time-frequency bin
)

// route names a source image and the output channel that it is added to.
type route struct {
	Output
	channel int
}

// wienerFilter applies a Model to one chunk of STFT frames at a time.
type wienerFilter struct {
	*mixture
	routes           []route
	activityBinCount int // number of low bins used to estimate source activity
	// Per bin, [classes x frames]: the powers v, and the numerator and denominator of their multiplicative update.
	powers, numerators, denominators stft.Groups
	solvers                          []solver
}

// solver holds a worker's buffers for inverting the mixture covariance in every frame of one bin.
type solver struct {
	cmat.PackedBatch
	inverse, y            series.Block // C⁻¹, where C = Σ v R, and y = C⁻¹ z
	weights, contribution series.Block
	row                   []complex128
}

func newWienerFilter(m *Model, routes []route, sampleRate float64) *wienerFilter {
	wf := &wienerFilter{mixture: newMixture(m), routes: routes, activityBinCount: m.FFTSize/2 + 1}
	wf.solvers = slices.Repeat([]solver{{N: m.Dimensions}}, len(wf.workers))
	if m.hasNoiseClass() {
		wf.activityBinCount = spatial.CountSpeechBins(m.FFTSize, sampleRate)
	}
	return wf
}

// processChunk computes the output spectra dst from the microphone spectra x.
func (wf *wienerFilter) processChunk(dst, x *stft.Spectra) {
	ctx, activity := context.Background(), wf.newActivity(wf.activityBinCount, x.FrameCount)
	for iteration := 0; iteration < activityIterationCount && wf.BandRadius > 0; iteration++ {
		wf.runEStep(ctx, x, wf.activityBinCount, activity, nil)
	}
	if wf.PowerIterations == 0 {
		wf.forEachBin(ctx, x, x.BinCount, func(w *worker, f int) {
			wf.initializePowers(w, f, activity)
			w.shortSmoother.Apply(w.scratch, w.posterior)
			kernel.AddScaled(w.posterior, 1, w.scratch)
			wf.filterBin(dst.Bin(f), x.Bin(f), w, f, w.posterior)
		})
		return
	}
	wf.refinePowers(ctx, x, activity)
	wf.forEachBin(ctx, x, x.BinCount, func(w *worker, f int) { wf.filterBin(dst.Bin(f), x.Bin(f), w, f, wf.powers.Group(f)) })
}

// initializePowers replaces w.posterior with each class's expected power in bin f: γ q / d, where q / d is the
// maximum-likelihood power if the class alone is active.
func (wf *wienerFilter) initializePowers(w *worker, f int, activity stft.Groups) {
	wf.computePosteriors(w, f, selectBinActivity(activity, f))
	kernel.MulElem(w.posterior, w.posterior, w.quadraticForm)
	kernel.SumRows(w.total, w.posterior)
	kernel.AddWeighted(w.posterior, 1/float32(wf.Dimensions), w.posterior, minPowerFraction, kernel.Broadcast(w.total, w.posterior), 0)
}

// refinePowers increases the likelihood over neighbourhoods of 3 x 3 time-frequency bins, by the multiplicative update
// v ← v √(Σ v yᴴ R y / Σ v tr(R C⁻¹)).
func (wf *wienerFilter) refinePowers(ctx context.Context, x *stft.Spectra, activity stft.Groups) {
	for _, table := range []*stft.Groups{&wf.powers, &wf.numerators, &wf.denominators} {
		table.Reshape(x.BinCount, wf.ClassCount, x.FrameCount)
	}
	wf.forEachBin(ctx, x, x.BinCount, func(w *worker, f int) {
		wf.initializePowers(w, f, activity)
		w.shortSmoother.Apply(wf.numerators.Group(f), w.posterior)
	})
	stft.ForEachBin(ctx, x.BinCount, func(_, f int) {
		wf.numerators.SumNeighbors(wf.powers.Group(f), f, 1)
		kernel.AffineInPlace(wf.powers.Group(f), 1.0/3, spatial.PowerFloor)
	})
	for range wf.PowerIterations {
		wf.forEachBin(ctx, x, x.BinCount, func(w *worker, f int) {
			s, powers := wf.solveMixtureCovariance(w, f, wf.powers.Group(f)), wf.powers.Group(f)
			s.weights.Resize(wf.ClassCount, w.Outer.Rows)
			s.weights.Copy(wf.covariances(f))
			kernel.Scale(s.weights.Slice(s.N, s.weights.Cols), 2)
			cmat.PackOuter(w.Outer, s.y)
			for i, matrices := range []series.Block{w.Outer, s.inverse} {
				kernel.MatMul(w.scratch, s.weights, matrices)
				kernel.MulElem(w.scratch, w.scratch, powers)
				w.shortSmoother.Apply([]stft.Groups{wf.numerators, wf.denominators}[i].Group(f), w.scratch)
			}
		})
		stft.ForEachBin(ctx, x.BinCount, func(worker, f int) {
			w, powers := &wf.workers[worker], wf.powers.Group(f)
			wf.numerators.SumNeighbors(w.scratch, f, 1)
			wf.denominators.SumNeighbors(w.quadraticForm, f, 1)
			kernel.DivElem(w.scratch, w.scratch, w.quadraticForm, kernel.Epsilon)
			kernel.ClampMin(w.scratch, 0)
			kernel.Sqrt(w.scratch, w.scratch)
			kernel.MulElem(powers, powers, w.scratch)
			kernel.AffineInPlace(powers, 1, spatial.PowerFloor)
		})
	}
}

// solveMixtureCovariance computes C⁻¹ and y for bin f, and returns the solver that holds them.
func (wf *wienerFilter) solveMixtureCovariance(w *worker, f int, powers series.Block) *solver {
	s := &wf.solvers[w.index]
	s.weights.Resize(w.Outer.Rows, wf.ClassCount)
	s.inverse.Resize(w.Outer.Rows, w.Outer.Cols)
	s.y.Resize(w.Z.Rows, w.Z.Cols)
	kernel.Transpose(s.weights, wf.covariances(f))
	kernel.MatMul(s.inverse, s.weights, powers)
	s.Invert(s.inverse)
	s.MulVec(s.y, s.inverse, w.Z)
	return s
}

// filterBin sets dst to bin f of the outputs. The image of a class is v B R y, where B is the pseudo-inverse of the
// reduction. The residual outside the reduced subspace is divided among the classes in proportion to their power.
func (wf *wienerFilter) filterBin(dst, x series.Block, w *worker, f int, powers series.Block) {
	s, d, n := wf.solveMixtureCovariance(w, f, powers), wf.Dimensions, len(wf.Microphones)
	w.scratch.Copy(powers)
	kernel.NormalizeColumnSums(w.scratch, w.total)
	dst.Clear()
	s.contribution.Resize(2, dst.Cols)
	s.row = slices.Grow(s.row[:0], 2*d+n)[:2*d+n]
	backProjection, row := s.row[:d], s.row[d:]
	for _, route := range wf.routes {
		out := stft.ComplexRow(dst, route.channel)
		addFiltered := func(row []complex128, signals series.Block, factors []float32) {
			s.weights.Resize(2, signals.Rows)
			cmat.ExpandToReal(s.weights, row)
			kernel.MatMul(s.contribution, s.weights, signals)
			kernel.MulElem(s.contribution, s.contribution, kernel.RepeatRow(factors, 2))
			kernel.AddScaled(out, 1/wf.Gains[route.Microphone], s.contribution)
		}
		for i := range backProjection {
			axis := w.Axes[i*n:][:n]
			backProjection[i] = cmat.MulReal(cmat.Conj(axis[route.Microphone]), 1/(real(cmat.Inner(axis, axis))+kernel.Epsilon))
		}
		cmat.Unpack(w.covariance, wf.covariances(f).Row(route.Class))
		cmat.CombineRows(row[:d], backProjection, w.covariance.Data)
		addFiltered(row[:d], s.y, powers.Row(route.Class))
		if d < n {
			cmat.CombineRows(row[:n], backProjection, w.Axes)
			cmat.Scale(row[:n], -1)
			row[route.Microphone]++
			addFiltered(row[:n], x, w.scratch.Row(route.Class))
		}
	}
}
