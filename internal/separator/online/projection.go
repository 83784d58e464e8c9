package online

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// varianceFloor is the minimum power assumed for a source, relative to its long-term power.
// It bounds the weight of a hop in which the source is inactive.
const varianceFloor = 1e-3

// iterativeProjection is iterative projection on running weighted covariances (Ono 2011;
// Taniguchi, Ono, Kawamura and Sagayama 2014). One row at a time, it maximises
//
//	log |det W| - Σ (w_i' V_i w_i / 2 + b_i' w_i)
//
// V_i weights each hop by the inverse power of output i, which separates nonstationary
// sources. Stationary sources are separated by non-Gaussianity: each output's score function is
// fitted as z + c h(z), and b_i is the constant term of its expansion about the w_i
// of each hop. The sign of c adapts to sub-Gaussian and super-Gaussian sources.
type iterativeProjection struct {
	*sharedState
	v []matrix
	b matrix
	// meanSlope and meanSquare are running means of h' and h². The optimal c is their ratio
	// (Pham and Garat 1997).
	meanSlope, meanSquare []float64
	meanMaxPower          float64 // running mean of the largest output power

	w32, z, h                              series.Block
	flooredCovariance, crossCovariance, hx matrix // C + varianceFloor A A'; W times that; Σ h x'
	nullPenalty                            matrix
	rightHandSides                         matrix
}

func newIterativeProjection(state *sharedState) *iterativeProjection {
	n := state.w.Rows
	p := &iterativeProjection{
		sharedState: state, b: newMatrix(n), meanSlope: make([]float64, n), meanSquare: make([]float64, n),
		w32: series.NewBlock(n, n), z: series.NewBlock(n, state.x.Cols), h: series.NewBlock(n, state.x.Cols),
		flooredCovariance: newMatrix(n), crossCovariance: newMatrix(n), hx: newMatrix(n), nullPenalty: newMatrix(n), rightHandSides: series.NewMatrix[float64](2, n),
	}
	for range n {
		p.v = append(p.v, newMatrix(n))
	}
	return p
}

// restartStatistics sets the statistics to values for which the current W is optimal.
func (p *iterativeProjection) restartStatistics(priorWeight float64) {
	p.computeGram(p.flooredCovariance, p.a)
	for i, v := range p.v {
		floats.ScaleTo(v.Data, priorWeight, p.flooredCovariance.Data)
		floats.ScaleTo(p.b.Row(i), 1-priorWeight, p.a.Row(i))
	}
	clear(p.meanSlope)
	clear(p.meanSquare)
	p.meanMaxPower = 1
}

func (p *iterativeProjection) rescaleRow(i int, factor float64) {
	floats.Scale(1/(factor*factor), p.v[i].Data)
	floats.Scale(1/factor, p.b.Row(i))
}

func (p *iterativeProjection) updateWeights(rate float64) bool {
	p.computeGram(p.flooredCovariance, p.a)
	floats.AddScaledTo(p.flooredCovariance.Data, p.c.Data, varianceFloor, p.flooredCovariance.Data)
	mulTransposed(p.crossCovariance, p.w, p.flooredCovariance)
	p.fitScoreFunctions(rate)
	for i, v := range p.v {
		weight := 1 / floats.Dot(p.crossCovariance.Row(i), p.w.Row(i))
		// The second term of the denominator bounds c for binary sources, for which h vanishes.
		c := p.meanSlope[i] / (p.meanSquare[i] + p.meanSlope[i]*p.meanSlope[i]/8 + 1e-4)
		curvature := c * p.meanSlope[i]
		updateRunningMean(v.Data, rate, weight*(1+curvature), p.flooredCovariance.Data)
		updateRunningMean(p.b.Row(i), rate, -weight*curvature, p.crossCovariance.Row(i))
		floats.AddScaled(p.b.Row(i), rate*c*math.Sqrt(weight)/float64(p.x.Cols), p.hx.Row(i))
	}
	p.addNullPenalty(rate)
	for i := range p.v {
		if !p.updateRow(i) {
			return false
		}
	}
	return true
}

// addNullPenalty penalizes the gain of each inactive source in the other outputs. Otherwise noise would
// steer their spatial nulls away from it, causing crosstalk when it becomes active again.
func (p *iterativeProjection) addNullPenalty(rate float64) {
	const penalty, inactivePowerRatio = 30, 0.003 // the ratio is relative to meanMaxPower
	maxPower := 0.0
	for j := range p.v {
		maxPower = max(maxPower, p.r.Row(j)[j])
	}
	p.meanMaxPower += rate * (maxPower - p.meanMaxPower)
	for j := range p.v {
		rootPenalty := math.Sqrt(rate*penalty) / (1 + p.r.Row(j)[j]/(inactivePowerRatio*p.meanMaxPower))
		if !p.isIdentified(j) {
			rootPenalty = 0
		}
		floats.ScaleTo(p.nullPenalty.Row(j), rootPenalty, p.a.Row(j))
		floats.AddScaled(p.b.Row(j), -rootPenalty, p.nullPenalty.Row(j)) // cancels the penalty on the source's own output
	}
	p.computeGram(p.nullPenalty, p.nullPenalty)
	for _, v := range p.v {
		floats.Add(v.Data, p.nullPenalty.Data)
	}
}

// fitScoreFunctions sets h to the component of tanh z that is uncorrelated with z, where z is each
// output divided by its RMS level in this hop. It updates meanSlope, meanSquare and hx.
func (p *iterativeProjection) fitScoreFunctions(rate float64) {
	for i := range p.v {
		floats.ScaleTo(p.scratch.Row(i), 1/math.Sqrt(p.r.Row(i)[i]+varianceFloor), p.w.Row(i))
	}
	convertPrecision(p.w32, p.scratch)
	kernel.MatMul(p.z, p.w32, p.x)
	sampleCount := float64(p.x.Cols)
	for i := range p.v {
		z, h := p.z.SliceRows(i, i+1), p.h.SliceRows(i, i+1)
		var energy [1]float64
		kernel.Tanh(h, z, 1, energy[:])
		dotProduct := p.dot(h, z)
		beta := dotProduct / (p.dot(z, z) + 1e-9)
		kernel.AddWeighted(h, 1, h, float32(-beta), z, 0)
		if beta > 0 {
			p.meanSlope[i] += rate * (1 - energy[0]/sampleCount - beta - p.meanSlope[i])
			p.meanSquare[i] += rate * ((energy[0]-beta*dotProduct)/sampleCount - p.meanSquare[i])
		}
	}
	clear(p.hx.Data)
	kernel.MatMulAddT(p.hx, p.h, p.x)
}

// updateRow sets w_i = V_i⁻¹ (s a_i - b_i), with s such that s a_i'w_i = 1, and updates
// A to remain the inverse of W. It returns false if V_i is not positive definite.
func (p *iterativeProjection) updateRow(i int) bool {
	a, w, va, vb := p.a.Row(i), p.w.Row(i), p.rightHandSides.Row(0), p.rightHandSides.Row(1)
	copy(va, a)
	copy(vb, p.b.Row(i))
	if !p.solveCholesky(p.rightHandSides, p.v[i]) {
		return false
	}
	q, r := floats.Dot(a, va), floats.Dot(a, vb)
	s := (r + math.Sqrt(r*r+4*q)) / (2 * q)
	for k := range w {
		w[k] = s*va[k] - vb[k]
	}
	floats.Scale(s, a)
	for j := range p.v {
		if j != i {
			floats.AddScaled(p.a.Row(j), -floats.Dot(w, p.a.Row(j)), a)
		}
	}
	return true
}
