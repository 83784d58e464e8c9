package lmser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/linalg/sgd"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// fitWhitened is projection pursuit by the robust PCA rule. On white data every direction has the same
// variance, so the rule maximizes E[log cosh(Beta y)], which is largest for clustered and sub-Gaussian outputs.
func (p *problem) fitWhitened(ctx context.Context) (*Result, error) {
	o, rank := p.options, p.countRank(p.options)
	whitener := p.exact.decomposition.Vectors(0, rank)
	dense.ScaleRows(whitener, func(i int) float64 { return p.scale / math.Sqrt(p.exact.values[i]) })
	z := series.NewBlock(rank, p.subsample.Cols)
	kernel.MatMul(z, dense.ToFloat32(whitener), p.subsample)

	o.Whiten, o.Gamma = false, 0                        // Gamma holds its resolved default, which this rule rejects
	o.Hierarchic = o.Hierarchic || o.Components == rank // the symmetric update is then zero
	white, err := newProblem(dense.SymView(dense.Identity(rank)), z, o)
	if err != nil {
		return nil, err
	}
	white.options.Beta *= white.scale // Beta is the slope for outputs of unit variance
	w := dense.RandomOrthonormal(p.rng, o.Components, rank)
	recorder := curveRecorder{measure: func() Point { return p.evaluateWeights(dense.Mul(w, whitener)) }}
	recorder.recordIfDue(0)
	updateCount, err := white.train(ctx, w, recorder.recordIfDue)
	if errors.Is(err, sgd.ErrDiverged) {
		return nil, o.newDivergenceError()
	} else if err != nil {
		return nil, err
	}
	end := recorder.record(updateCount)
	r := p.buildResult(dense.Mul(sortByProjectionIndex(w, z, o.Beta), whitener), end, recorder.points)
	if !o.Online && updateCount == cmp.Or(o.Updates, maxNonlinearUpdates) {
		r.Note = fmt.Sprintf("%s had not converged after %s", o.Rule, text.FormatCount(updateCount, "update"))
	}
	return r, nil
}

// sortByProjectionIndex normalizes the rows of w, and returns them in descending order of E[log cosh(beta w z)].
func sortByProjectionIndex(w *mat.Dense, z series.Block, beta float64) *mat.Dense {
	dense.NormalizeRows(w)
	y := series.NewBlock(w.RawMatrix().Rows, z.Cols)
	kernel.MatMul(y, dense.ToFloat32(w), z)
	negatedIndices, order := make([]float64, y.Rows), make([]int, y.Rows)
	for i := range y.Rows {
		for _, v := range y.Row(i) {
			magnitude := math.Abs(beta * float64(v))
			negatedIndices[i] -= magnitude + math.Log1p(math.Exp(-2*magnitude))
		}
	}
	floats.Argsort(negatedIndices, order)
	return dense.SelectRows(w, order)
}
