package refine

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/entropy"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/linalg/moments"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/series"
)

// maxStartSamples bounds the number of samples on which a starting point is computed and evaluated.
const maxStartSamples = 1 << 14

// maxGaussianNegentropy, in nats, is more than sampling error and overfitting give Gaussian sources.
const maxGaussianNegentropy = 0.02

// maxEntropySamples gives an entropy to about 0.01 nats.
const maxEntropySamples = 1 << 12

// fitTemporalModels returns the model of each output of w.
func fitTemporalModels(data *moments.Dataset, w *mat.Dense) []temporalModel {
	models, scratch := make([]temporalModel, w.RawMatrix().Rows), make([]series.Block, parallel.WorkerCount())
	forEachOutput(data, w, series.Indices(len(models)), func(worker, i int, y []float32) { models[i].fit(y, &scratch[worker]) })
	return models
}

// innovationAnalysis describes the outputs of a candidate starting point.
type innovationAnalysis struct {
	models      []temporalModel
	innovations series.Block // [outputs x samples], not normalized
	meanRate    float64      // the mean entropy rate, corrected for the volume that the weights span
}

func analyzeInnovations(data *moments.Dataset, w *mat.Dense) innovationAnalysis {
	n := w.RawMatrix().Rows
	a := innovationAnalysis{models: make([]temporalModel, n), innovations: series.NewBlock(n, data.X.Cols-blockLength)}
	rates, scratch := make([]float64, n), make([]series.Block, parallel.WorkerCount())
	forEachOutput(data, w, series.Indices(n), func(worker, i int, y []float32) {
		m := &a.models[i]
		e := m.fit(y, &scratch[worker])
		copy(a.innovations.Row(i), scratch[worker].Row(0))
		u := m.normalizeInnovation(e, &scratch[worker])
		rates[i] = m.convertEntropy(entropy.Estimate(selectBlocks(u, subsample.Indices(len(m.weights), maxEntropySamples/blockLength))))
	})
	logDeterminant, _ := mat.LogDet(w)
	a.meanRate = (floats.Sum(rates) - logDeterminant) / float64(n)
	return a
}

// estimateNoiseFloors returns a multiple of the white noise that each output shares with another. Sensor noise
// is correlated between outputs, and a predictor amplifies it in the bands where its source is weak. Under a floor
// well above that noise, the fit separates the sources instead of decorrelating the noise.
func (a innovationAnalysis) estimateNoiseFloors() []float64 {
	const standardErrors, floorToNoiseRatio = 4, 30
	// Only distinct spectra separate a pair under a floor. What outputs with similar ones share may be the sources, under drift.
	const minCurvatureProduct = 4
	covariance := computeCovariance(a.innovations)
	floors := make([]float64, len(a.models))
	for i := range floors {
		for j := range i {
			if computeCurvatureProduct(&a.models[i], &a.models[j]) < minCurvatureProduct {
				continue
			}
			// The start's own crosstalk, of order 1/√sampleCount, leaves this much covariance.
			nullCovariance := standardErrors * (covariance.At(i, i) + covariance.At(j, j)) / math.Sqrt(float64(a.innovations.Cols))
			first, second := a.models[i].predictor, a.models[j].predictor
			noise := (math.Abs(covariance.At(i, j)) - nullCovariance) / (floats.Norm(first, 2) * floats.Norm(second, 2))
			floors[i], floors[j] = max(floors[i], floorToNoiseRatio*noise), max(floors[j], floorToNoiseRatio*noise)
		}
	}
	return floors
}

func computeCovariance(x series.Block) *mat.Dense {
	covariance := mat.NewDense(x.Rows, x.Rows, nil)
	dense.AddGram(covariance, x)
	kernel.MirrorLower(dense.View(covariance))
	covariance.Scale(1/float64(x.Cols), covariance)
	return covariance
}

// estimateMeanNegentropy returns the mean amount by which the marginal entropies of the outputs of w are below a Gaussian's.
func estimateMeanNegentropy(data *moments.Dataset, w *mat.Dense) float64 {
	negentropies := make([]float64, w.RawMatrix().Rows)
	forEachOutput(data, w, series.Indices(len(negentropies)), func(_, i int, y []float32) {
		negentropies[i] = entropy.EstimateNegentropy(selectBlocks(y, subsample.Indices(len(y)/blockLength, maxEntropySamples/blockLength)))
	})
	return floats.Sum(negentropies) / float64(len(negentropies))
}

// excerpt returns at most maxSampleCount samples of z, in evenly spaced intervals of whole blocks.
func excerpt(z series.Block, maxSampleCount int) series.Block {
	const length = 1 << 11
	if z.Cols <= maxSampleCount {
		return truncateToBlocks(z)
	}
	intervalCount := maxSampleCount / length
	x := series.NewBlock(z.Rows, intervalCount*length)
	for k := range intervalCount {
		from := subsample.BlockStart(k, intervalCount, length, z.Cols)
		x.Slice(k*length, (k+1)*length).Copy(z.Slice(from, from+length))
	}
	return x
}

// Spectra is the second-order analysis of a whitened signal. Its parts are computed on first use.
type Spectra struct {
	z            series.Block
	data         *moments.Dataset // an excerpt of z; nil if z is too short
	covariances  *laggedCovariances
	diagonalizer *mat.Dense
}

// NewSpectra returns the analysis of z.
func NewSpectra(z series.Block) *Spectra {
	if z.Cols < minTemporalSamples {
		return &Spectra{z: z}
	}
	return &Spectra{z: z, data: moments.New(excerpt(z, maxStartSamples), blockLength)}
}

func (s *Spectra) isAsymmetric() bool {
	if s.covariances == nil {
		s.covariances = newLaggedCovariances(s.z, maxStartSamples)
	}
	return s.covariances.isAsymmetric()
}

// separate returns the weights that diagonalize the lagged covariances, and that make the innovations
// independent where spectra are equal. isAsymmetric must have been called.
func (s *Spectra) separate(ctx context.Context) (*mat.Dense, error) {
	if s.diagonalizer != nil {
		return s.diagonalizer, nil
	}
	w, err := s.covariances.diagonalize()
	if err != nil {
		return nil, err
	}
	models := fitPredictors(s.data, w)
	for _, group := range groupBySpectrum(models, s.data.X.Cols) {
		if err := separateInnovations(ctx, s.data, w, group, models[group[0]].predictor); err != nil {
			return nil, err
		}
	}
	s.diagonalizer = w
	return w, nil
}

// SeparateGaussian returns an initial estimate for EntropyRate if the signal is a mixture of colored, nearly
// Gaussian sources. A rule with a fixed nonlinearity would converge slowly on those, and to no purpose.
func (s *Spectra) SeparateGaussian(ctx context.Context) (_ Estimate, ok bool, err error) {
	const probeCount = 4 // channels that are tested for color; each is a mixture of all sources
	n := s.z.Rows
	if s.data == nil || !slices.ContainsFunc(fitPredictors(s.data, dense.SelectRows(dense.Identity(n), subsample.Indices(n, probeCount))), temporalModel.isColored) || s.isAsymmetric() {
		return Estimate{}, false, nil
	}
	w, err := s.separate(ctx)
	if err != nil || estimateMeanNegentropy(s.data, w) > maxGaussianNegentropy {
		return Estimate{}, false, ctx.Err()
	}
	return Estimate{W: w, Crosstalk: newUnknownCrosstalk(n), IsRestarted: true, Spectra: s}, true, nil
}

// chooseStart returns the weights from which to minimize the entropy rate: w, or those from the lagged covariances.
// It also returns the noise floor of each output's model, or nil if the sources have no usable time structure.
func (s *Spectra) chooseStart(ctx context.Context, w *mat.Dense) (start *mat.Dense, noiseFloors []float64, err error) {
	// Mixtures of a few narrow-band sources have nearly the entropy rate of the sources, and are local optima.
	// The lagged covariances have none, so their solution is preferred unless it is worse by this much.
	const rateMargin = 0.03 // in nats per sample and output
	switch {
	case s.data == nil:
		return w, nil, nil
	case w == s.diagonalizer:
		return w, analyzeInnovations(s.data, w).estimateNoiseFloors(), nil
	case s.covariances == nil: // no color has been found yet
		models := fitTemporalModels(s.data, w)
		if !slices.ContainsFunc(models, temporalModel.hasStructure) {
			return w, nil, nil
		}
		if !slices.ContainsFunc(models, temporalModel.isColored) {
			return w, make([]float64, len(models)), nil
		}
	}
	// Sources that lag each other have no common minimum of their entropy rates and their marginal entropies.
	// Their spectra are then used only if their densities are too near a Gaussian to identify them.
	if s.isAsymmetric() && estimateMeanNegentropy(s.data, w) > maxGaussianNegentropy {
		return w, nil, nil
	}
	diagonalizer, err := s.separate(ctx)
	if err != nil {
		return nil, nil, err
	}
	first, second := analyzeInnovations(s.data, w), analyzeInnovations(s.data, diagonalizer)
	if second.meanRate < first.meanRate+rateMargin {
		return diagonalizer, second.estimateNoiseFloors(), nil
	}
	return w, first.estimateNoiseFloors(), nil
}

// fitPredictors returns a model of each output of w that has only its predictor and lag covariance.
func fitPredictors(data *moments.Dataset, w *mat.Dense) []temporalModel {
	models := make([]temporalModel, w.RawMatrix().Rows)
	forEachOutput(data, w, series.Indices(len(models)), func(_, i int, y []float32) { models[i].fitPredictor(y) })
	return models
}

// computeCurvatureProduct returns H_ij H_ji for Gaussian sources with the spectra of two models. It is 1 for equal spectra.
func computeCurvatureProduct(a, b *temporalModel) float64 {
	computeCurvature := func(target, interferer *temporalModel) float64 {
		return target.predictor.computeOutputPower(&interferer.covariance) / target.predictor.computeOutputPower(&target.covariance)
	}
	return computeCurvature(a, b) * computeCurvature(b, a)
}

// groupBySpectrum returns the groups of two or more outputs whose spectra are too similar to separate them.
func groupBySpectrum(models []temporalModel, sampleCount int) (groups [][]int) {
	// Sources with the curvature product H_ij H_ji have a crosstalk of 1 / (sampleCount (H_ij H_ji - 1)).
	const maxCrosstalk = 0.01
	for remaining := series.Indices(len(models)); len(remaining) > 0; {
		group := []int{remaining[0]}
		remaining = remaining[1:]
		for k := 0; k < len(group); k++ {
			remaining = slices.DeleteFunc(remaining, func(j int) bool {
				isSimilar := float64(sampleCount)*(computeCurvatureProduct(&models[group[k]], &models[j])-1) < 1/maxCrosstalk
				if isSimilar {
					group = append(group, j)
				}
				return isSimilar
			})
		}
		if len(group) > 1 {
			groups = append(groups, group)
		}
	}
	return groups
}

// separateInnovations replaces the given rows of w by the combinations of them whose innovations under
// one common predictor are independent. Innovations are further from a Gaussian than their sources.
func separateInnovations(ctx context.Context, data *moments.Dataset, w *mat.Dense, rows []int, a predictor) error {
	subspace := dense.SelectRows(w, rows)
	y := data.ComputeOutputs(subspace, data.X.Cols)
	innovations := series.NewBlock(y.Rows, y.Cols-blockLength)
	for i := range y.Rows {
		a.filter(innovations.Row(i), y.Row(i))
	}
	whitening, err := dense.InvSqrt(computeCovariance(innovations))
	if err != nil {
		return err
	}
	white := y.Slice(0, innovations.Cols)
	kernel.MatMul(white, dense.ToFloat32(whitening), innovations)
	rotation, err := nlpca.Fit(ctx, white, nlpca.Settings{})
	if err != nil {
		return err
	}
	subspace = dense.Mul(dense.Mul(rotation.W, whitening), subspace)
	dense.NormalizeRows(subspace)
	for k, i := range rows {
		w.SetRow(i, subspace.RawRowView(k))
	}
	return nil
}
