package lmser

import (
	"context"
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/sgd"
)

func (p *problem) fitNet(ctx context.Context) (*Result, error) {
	o := p.options
	var weights []*mat.Dense
	inputCount := len(p.exact.values)
	for _, unitCount := range o.Layers {
		maxWeight := min(0.3, 1/math.Sqrt(float64(max(unitCount, inputCount))))
		weights = append(weights, dense.FromFunc(unitCount, inputCount, func(int, int) float64 { return maxWeight * (2*p.rng.Float64() - 1) }))
		inputCount = unitCount
	}
	net, err := NewNet(weights...)
	if err != nil {
		return nil, err
	}
	net.ExactErrors, net.Unguarded = o.ExactErrors, o.Unguarded

	sampleCount := 500 // for the curve; the last point uses the whole subsample
	recorder := curveRecorder{measure: func() Point {
		return Point{Error: p.computeNetError(net, sampleCount), Angle: p.exact.computeAngle(net.multiplyWeights(), false)}
	}}
	recorder.recordIfDue(0)
	updateCount, err := p.trainOnline(ctx, net, func(updateCount int) {
		for _, w := range weights[1:] {
			orthogonalizeRows(w)
		}
		recorder.recordIfDue(updateCount)
	})
	if errors.Is(err, sgd.ErrDiverged) || sgd.HasDiverged(net.multiplyWeights()) {
		return nil, o.newDivergenceError()
	} else if err != nil {
		return nil, err
	}
	sampleCount = p.subsample.Cols
	end := recorder.record(updateCount)
	r := p.buildResult(net.multiplyWeights(), end, recorder.points)
	r.Net = net
	return r, nil
}

// orthogonalizeRows subtracts from each row of w its projection on the preceding rows, for as many rows as
// can be orthogonal. The reconstruction error does not make the units of an upper layer compete, so they would
// otherwise all converge to the direction of maximum variance.
func orthogonalizeRows(w *mat.Dense) {
	for i := range min(w.Dims()) {
		row := w.RawRowView(i)
		for k := range i {
			if preceding := w.RawRowView(k); sgd.Energy(preceding) > 0 {
				floats.AddScaled(row, -floats.Dot(row, preceding)/sgd.Energy(preceding), preceding)
			}
		}
	}
}

// multiplyWeights returns the product of the weight matrices of all layers, [top units x channels].
func (n *Net) multiplyWeights() *mat.Dense {
	product := mat.DenseCopyOf(n.weights[0])
	for _, w := range n.weights[1:] {
		product = dense.Mul(w, product)
	}
	return product
}

// computeNetError returns the relative reconstruction error of net: the error energy divided by
// the signal energy, on about sampleCount samples.
func (p *problem) computeNetError(net *Net, sampleCount int) float64 {
	x := make([]float64, p.subsample.Rows)
	errorEnergy, totalEnergy := 0.0, math.SmallestNonzeroFloat64
	for t := 0; t < p.subsample.Cols; t += max(1, p.subsample.Cols/sampleCount) {
		for i := range x {
			x[i] = float64(p.subsample.Row(i)[t])
		}
		totalEnergy += sgd.Energy(x)
		floats.Sub(x, net.Reconstruct(x))
		errorEnergy += sgd.Energy(x)
	}
	return errorEnergy / totalEnergy
}
