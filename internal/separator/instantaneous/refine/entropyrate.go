package refine

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/descent"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/linalg/moments"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// maxScoreSamples bounds the number of samples to which a score function is fitted.
const maxScoreSamples = 40_000

// sourceModels holds the model of each output: a score function, and the time structure if that is modeled.
type sourceModels struct {
	data         *moments.Dataset
	scores       []Score
	temporal     []temporalModel // nil if the samples are modeled as i.i.d.
	weightsAtFit *mat.Dense      // the row of W to which each model was fitted
	hessian      *mat.Dense      // H; nil before the first fit
	scratch      []series.Block  // one per worker
}

// newSourceModels models time structure unless noiseFloors, which has an element for each output, is nil.
func newSourceModels(z series.Block, noiseFloors []float64) *sourceModels {
	n := z.Rows
	m := &sourceModels{data: moments.New(z, blockLength), scores: make([]Score, n), weightsAtFit: mat.NewDense(n, n, nil), scratch: make([]series.Block, parallel.WorkerCount())}
	if noiseFloors != nil {
		m.data, m.temporal = moments.New(truncateToBlocks(z), blockLength).WithHistory(blockLength), make([]temporalModel, n)
	}
	for i, floor := range noiseFloors {
		m.temporal[i].noiseFloor = floor
	}
	return m
}

func truncateToBlocks(z series.Block) series.Block { return z.Slice(0, z.Cols/blockLength*blockLength) }

// refineByEntropyRate minimizes the entropy rate of z. A temporal model is costly, and often precise on few
// samples, so it is first fitted to an excerpt of a long signal. See newSourceModels for noiseFloors.
func (s *solver) refineByEntropyRate(ctx context.Context, z series.Block, noiseFloors []float64) error {
	const excerptSamples = 1 << 17
	const minExcerptVariance = 0.25 // of any direction; with less, the excerpt misses most of a source
	const sufficientSIR = 55        // in dB, for every output; crosstalk below this is inaudible, and below the noise of most sensors
	if noiseFloors != nil && z.Cols >= 2*excerptSamples {
		if x := excerpt(z, excerptSamples); dense.EigenvaluesExceed(computeCovariance(x), minExcerptVariance) {
			err := s.minimizeEntropyRate(ctx, newSourceModels(x, noiseFloors), float64(x.Cols)/float64(z.Cols))
			if err != nil || s.Converged && slices.Min(PredictSIR(s.Crosstalk)) >= sufficientSIR {
				return err
			}
		}
	}
	return s.minimizeEntropyRate(ctx, newSourceModels(z, noiseFloors), 1)
}

// minimizeEntropyRate uses the derivative of each output's negative log-likelihood as its nonlinearity. Without time
// structure that is the score function (Pham and Garat 1997). The models' data is sampleFraction of the training set.
func (s *solver) minimizeEntropyRate(ctx context.Context, models *sourceModels, sampleFraction float64) error {
	const maxResidualTolerance, meanResidualTolerance = 2.5, 0.3 // iterating below these residuals gained about 0.2 dB
	const lastScheduledRefit, maxIterations = 16, 50
	n, iteration := len(models.scores), 0
	err := s.minimize(func() (equations, error) {
		// Refits at doubling intervals let L-BFGS build a history, and limit overfitting to spurious density peaks.
		// A predictor adapts to the crosstalk in its output, and so holds it in place until it is refitted.
		isScheduled := iteration <= lastScheduledRefit && (iteration&(iteration-1) == 0 || models.temporal != nil)
		if stale := models.findStale(s.W, s.variance, isScheduled); len(stale) > 0 {
			models.fit(s.W, stale)
			s.history = descent.LBFGS{}
		}
		iteration++
		pass, err := models.data.RunPass(ctx, s.W, 1, 0, models.applyScores)
		if err != nil {
			return equations{}, err
		}
		s.Passes += sampleFraction
		e := equations{pass: pass, scale: slices.Repeat([]float64{1}, n), nullMargin: make([]float64, n), g: mat.DenseCopyOf(pass.GY), h: models.hessian}
		for i := range models.temporal {
			e.nullMargin[i] = models.temporal[i].computeNullMargin()
		}
		return e, nil
	}, maxResidualTolerance, meanResidualTolerance, maxIterations)
	s.HasTimeStructure = nil
	for _, model := range models.temporal {
		s.HasTimeStructure = append(s.HasTimeStructure, model.hasStructure())
	}
	return err
}

// findStale returns the outputs whose normalized innovation has changed, since its model was fitted, by more than
// 1/√Information, the width of the score: that is invalid away from its training samples. If isScheduled, a
// move beyond the sampling variance is sufficient, since an output with less crosstalk has a sharper model.
func (m *sourceModels) findStale(w, variance *mat.Dense, isScheduled bool) (stale []int) {
	// Crosstalk smooths a density, and a sharp one most. Below this squared move times (Information - 1)², it stays the same.
	const minDensityChange = 0.01
	if m.hessian == nil {
		return series.Indices(len(m.scores))
	}
	var moves mat.Dense
	moves.Sub(w, m.weightsAtFit)
	squaredMoves := dense.MulT(&moves, w) // along each output, as those are nearly orthonormal
	squaredMoves.MulElem(squaredMoves, squaredMoves)
	for i := range m.scores {
		row := squaredMoves.RawRowView(i)
		squaredMove, change := floats.Sum(row), floats.Dot(row, m.hessian.RawRowView(i))
		excessInformation := m.scores[i].Information - 1
		isSensitive := m.temporal != nil || squaredMove*excessInformation*excessInformation > minDensityChange
		if change > 1 || isScheduled && isSensitive && variance != nil && squaredMove > floats.Sum(variance.RawRowView(i)) {
			stale = append(stale, i)
		}
	}
	return stale
}

// fit fits the models of the given outputs of w, and updates m.hessian.
func (m *sourceModels) fit(w *mat.Dense, outputs []int) {
	if m.temporal == nil {
		const maxGroupSize = 96 // bounds the memory for the outputs
		defer m.data.ReleaseOutputs()
		for group := range slices.Chunk(outputs, maxGroupSize) {
			y := m.data.ComputeOutputs(dense.SelectRows(w, group), maxScoreSamples)
			parallel.For(len(group), func(_, k int) { m.scores[group[k]] = FitScore(y.Row(k)) })
		}
	} else {
		forEachOutput(m.data, w, outputs, func(worker, i int, y []float32) {
			model, scratch := &m.temporal[i], &m.scratch[worker]
			u := model.normalizeInnovation(model.fit(y, scratch), scratch)
			m.scores[i] = model.fitScore(u, scratch.Row(1))
		})
	}
	for _, i := range outputs {
		m.weightsAtFit.SetRow(i, w.RawRowView(i))
	}
	m.hessian = m.computeHessian()
}

// forEachOutput calls visit, in parallel, with all samples of each of the given outputs of w. Few are in memory at once.
func forEachOutput(data *moments.Dataset, w *mat.Dense, outputs []int, visit func(worker, i int, y []float32)) {
	const minGroupSize, groupValues = 4, 1 << 20
	defer data.ReleaseOutputs()
	for group := range slices.Chunk(outputs, max(minGroupSize, groupValues/data.X.Cols)) {
		y := data.ComputeOutputs(dense.SelectRows(w, group), data.X.Cols)
		parallel.For(len(group), func(worker, k int) { visit(worker, group[k], y.Row(k)) })
	}
}

// computeHessian returns H_ij = E[f_i' F_j²], where F_j is output j after the filter and the weights of output i.
// It assumes that the spectrum of an output does not change with its variance.
func (m *sourceModels) computeHessian() *mat.Dense {
	n := len(m.scores)
	if m.temporal == nil {
		return dense.FromFunc(n, n, func(i, _ int) float64 { return m.scores[i].Information })
	}
	blockCount := len(m.temporal[0].curvatures)
	curvatures, relativePowers := series.NewBlock(n, blockCount), series.NewBlock(n, blockCount)
	for i := range m.temporal {
		copy(curvatures.Row(i), m.temporal[i].curvatures)
		copy(relativePowers.Row(i), m.temporal[i].relativePowers)
	}
	h := mat.NewDense(n, n, nil)
	kernel.MatMulAddT(dense.View(h), curvatures, relativePowers)
	return dense.FromFunc(n, n, func(i, j int) float64 {
		return max(h.At(i, j), 0) * m.temporal[i].predictor.computeOutputPower(&m.temporal[j].covariance)
	})
}

// applyScores is the nonlinearity of a pass.
func (m *sourceModels) applyScores(t *moments.Tile) {
	for i, score := range m.scores {
		if m.temporal == nil {
			score.Apply(t.G.Row(i), t.Y.Row(i))
		} else {
			m.temporal[i].applyScore(t.G.Row(i), t.Y.Row(i), t.Start, score, &m.scratch[t.Worker])
		}
	}
}
