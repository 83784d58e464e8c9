package lmser

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// problem holds validated data and resolved options.
type problem struct {
	options Options
	ordered bool // whether each unit is compared with its eigenvector
	rng     *rand.Rand
	cov     *mat.Dense
	exact   exactSolution
	x       series.Block
	// scale divides the input of the rules, which makes them invariant to its unit.
	scale float64
	// subsample is a subset of x of bounded size, divided by scale, for the nonlinear rules.
	subsample series.Block
}

func newProblem(cov *mat.SymDense, x series.Block, o Options) (*problem, error) {
	if cov == nil || cov.IsEmpty() {
		return nil, errors.New("the covariance matrix is nil or empty")
	}
	p := &problem{cov: dense.FromSym(cov), x: x, rng: dense.NewRand(o.Seed)}
	if !dense.IsFinite(p.cov) || !(mat.Trace(cov) > 0) {
		return nil, errors.New("the covariance is zero or not finite")
	}
	var err error
	if p.exact, err = newExactSolution(p.cov, o.Minor); err != nil {
		return nil, err
	}
	if err := o.Validate(); err != nil {
		return nil, err
	}
	m, err := p.countUnits(o)
	if err != nil {
		return nil, err
	}
	if p.options, err = o.resolve(m); err != nil {
		return nil, err
	}
	p.exact.computeVectors(m)
	p.ordered, p.scale = p.options.isOrdered(), math.Sqrt(p.exact.totalVariance)
	if o.Online || !p.options.isLinear() || len(o.Layers) > 0 {
		return p, p.drawSubsample()
	}
	return p, nil
}

func (p *problem) countRank(o Options) int { return min(p.exact.rank(), cmp.Or(o.Rank, math.MaxInt)) }

func (p *problem) countUnits(o Options) (int, error) {
	channelCount, rank := len(p.exact.values), p.countRank(o)
	m := cmp.Or(o.Components, rank)
	if len(o.Layers) > 0 {
		m = o.Layers[len(o.Layers)-1]
	}
	switch {
	case m > channelCount:
		return 0, option.Needed("components", "components is %d, but there are only %d channels", m, channelCount)
	case m > rank && !o.Minor: // a zero-variance direction is a valid minor component
		return 0, option.Needed("components", "components is %d, but the data has rank %d", m, rank)
	}
	return m, nil
}

// drawSubsample validates p.x and draws p.subsample from it.
func (p *problem) drawSubsample() error {
	x, channelCount := p.x, len(p.exact.values)
	if x.Rows != channelCount || x.Cols == 0 {
		return fmt.Errorf("%s needs samples of %d channels, but got %d samples of %d channels", p.options.Rule, channelCount, x.Cols, x.Rows)
	}
	sampleIndices := make([]int, min(x.Cols, 1<<15, 1<<20/channelCount))
	for t := range sampleIndices { // stratified sampling, so that periodic signals do not alias
		from, to := subsample.Index(t, len(sampleIndices), x.Cols), subsample.Index(t+1, len(sampleIndices), x.Cols)
		sampleIndices[t] = from + p.rng.IntN(to-from)
	}
	p.subsample = series.NewBlock(channelCount, len(sampleIndices))
	for i := range channelCount {
		if !kernel.IsFinite(x.Row(i)) {
			return fmt.Errorf("channel %d has non-finite samples", i+1)
		}
		for t, sampleIndex := range sampleIndices {
			p.subsample.Row(i)[t] = float32(float64(x.Row(i)[sampleIndex]) / p.scale)
		}
	}
	if p.options.isRobust() && !p.options.Whiten {
		p.clipOutliers()
	}
	return nil
}

// clipOutliers sets the scale to the median sample norm, which is robust to outliers. It
// also clips the norms of the samples, which is the batch equivalent of the online step
// normalization.
func (p *problem) clipOutliers() {
	const maxNormToMedianRatio = 5
	norms := computeColumnNorms(p.subsample)
	// Zero samples are excluded from the median, because silence may be most of the signal.
	nonzeroNorms := slices.DeleteFunc(slices.Clone(norms), func(v float64) bool { return v == 0 })
	if len(nonzeroNorms) == 0 {
		return
	}
	median := statistics.Median(nonzeroNorms)
	p.scale *= median
	for i := range p.subsample.Rows {
		row := p.subsample.Row(i)
		for t, norm := range norms {
			row[t] = float32(float64(row[t]) / max(median, norm/maxNormToMedianRatio))
		}
	}
}

// computeColumnNorms returns the Euclidean norm of each column of x.
func computeColumnNorms(x series.Block) []float64 {
	norms := make([]float64, x.Cols)
	for i := range x.Rows {
		for t, v := range x.Row(i) {
			norms[t] += float64(v) * float64(v)
		}
	}
	for t, square := range norms {
		norms[t] = math.Sqrt(square)
	}
	return norms
}

func (p *problem) computeScaledCovariance() *mat.Dense {
	var c mat.Dense
	c.Scale(1/(p.scale*p.scale), p.cov)
	return &c
}

// evaluateWeights returns the error and angle of a single layer.
func (p *problem) evaluateWeights(w *mat.Dense) Point {
	basis, _ := computeOrthonormalBasis(w)
	explainedVariance := floats.Sum(dense.OutputVariances(basis, p.cov))
	return Point{Error: max(0, 1-explainedVariance/p.exact.totalVariance), Angle: p.exact.computeAngle(w, p.ordered)}
}

// computeMeanDistance returns the mean distance of the subsample from the span of the orthonormal rows of basis.
func (p *problem) computeMeanDistance(basis *mat.Dense) float64 {
	transposed := dense.T(basis)
	complementProjector := dense.Identity(p.subsample.Rows)
	complementProjector.Sub(complementProjector, dense.MulT(transposed, transposed))
	residual := series.NewBlock(p.subsample.Rows, p.subsample.Cols)
	kernel.MatMul(residual, dense.ToFloat32(complementProjector), p.subsample)
	return floats.Sum(computeColumnNorms(residual)) / float64(residual.Cols)
}
