package nlpca

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// defaultLinearGain is λ, the multiple of y in a stabilised output, for the rules that need
// a linear term to keep their rows orthonormal.
const defaultLinearGain = 0.9

// stabilizer gives each unit the form of g that is stable for its source:
//
//	z = λ y + c h,   h = g(y) - E[g] - β (y - E[y]),   β = cov(y, g) / var(y)
//
// h is the part of g that carries the higher-order statistics. A separating solution
// is stable if c has the sign of τ = β - E[g'], which is zero for a Gaussian. The magnitude
// of c gives every g about the same convergence rate, and keeps the rows near unit norm.
type stabilizer struct {
	linearGain float64 // λ
	minRate    float64 // final update rate of the running means: 1 / timeConstant
	units      []runningMoments
	maxGains   []float64 // bounds on |c| in a mini-batch; nil until equalizeGains is called
}

// runningMoments are exponential moving averages of y, y², y g, g, g² and g', with their update rate.
type runningMoments struct{ rate, y, yy, yg, g, gg, dg float64 }

func newStabilizer(unitCount, timeConstant int, linearGain float64) *stabilizer {
	s := &stabilizer{linearGain: linearGain, minRate: 1 / float64(timeConstant), units: make([]runningMoments, unitCount)}
	for i := range s.units {
		s.units[i].rate = 1
	}
	return s
}

// computeOutput returns z for one unit, given g and its derivative dg at y. The moments include
// the current sample, which bounds z when the input power rises abruptly.
func (s *stabilizer) computeOutput(unit int, y, g, dg float64) float64 {
	yy := y * y
	if yy == 0 { // digital silence carries no information about the source
		return 0
	}
	m := &s.units[unit]
	m.accumulate(m.rate, y, yy, y*g, g, g*g, dg)
	if m.rate > s.minRate {
		m.rate /= 1 + m.rate // 1/t
	}
	beta, c := m.computeCoefficients()
	return s.linearGain*y + c*(g-m.g-beta*(y-m.y))
}

// stabilizeBatch is computeOutput for a mini-batch of at most unitsPerJob units, from firstUnit on. It overwrites g with z.
func (s *stabilizer) stabilizeBatch(firstUnit int, y, g series.Block, derivativeSums []float64) {
	var sums struct{ y, yy, yg, g, gg [unitsPerJob]float64 }
	kernel.AddRowSums(sums.y[:], 1, y)
	kernel.AddRowDots(sums.yy[:], y, y)
	kernel.AddRowDots(sums.yg[:], y, g)
	kernel.AddRowSums(sums.g[:], 1, g)
	kernel.AddRowDots(sums.gg[:], g, g)
	count := float64(y.Cols)
	for k := range y.Rows {
		m := &s.units[firstUnit+k]
		weight := min(1, count/(1/m.rate-1+count)) // 1/m.rate - 1 samples are in the means so far
		m.accumulate(weight, sums.y[k]/count, sums.yy[k]/count, sums.yg[k]/count, sums.g[k]/count, sums.gg[k]/count, derivativeSums[k]/count)
		m.rate = max(s.minRate, 1/(1/m.rate+count))
		beta, c := m.computeCoefficients()
		if s.maxGains != nil {
			c = math.Copysign(min(math.Abs(c), s.maxGains[firstUnit+k]), c)
		}
		z := kernel.RowView(g, k)
		kernel.AddWeighted(z, float32(s.linearGain-c*beta), kernel.RowView(y, k), float32(c), z, float32(c*(beta*m.y-m.g)))
	}
}

// equalizeGains lowers each |c| towards the smallest, which is that of the least Gaussian output. Otherwise
// near-Gaussian outputs, which carry the least information, would have the most weight in the solution.
func (s *stabilizer) equalizeGains() {
	const maxReduction = 2 // bounds the loss of convergence rate
	s.maxGains = make([]float64, len(s.units))
	for i := range s.units {
		_, c := s.units[i].computeCoefficients()
		s.maxGains[i] = math.Abs(c)
	}
	minGain := slices.Min(s.maxGains)
	for i, gain := range s.maxGains {
		s.maxGains[i] = max(minGain, gain/maxReduction)
	}
}

// accumulate moves each mean towards its new value, by the fraction weight.
func (m *runningMoments) accumulate(weight, y, yy, yg, g, gg, dg float64) {
	m.y += weight * (y - m.y)
	m.yy += weight * (yy - m.yy)
	m.yg += weight * (yg - m.yg)
	m.g += weight * (g - m.g)
	m.gg += weight * (gg - m.gg)
	m.dg += weight * (dg - m.dg)
}

// computeCoefficients returns β and c. They are zero if y is constant.
func (m *runningMoments) computeCoefficients() (beta, c float64) {
	variance := m.yy - m.y*m.y
	if !(variance > 1e-9*m.yy) {
		return 0, 0
	}
	inverseVariance := 1 / variance
	beta = (m.yg - m.y*m.g) * inverseVariance
	varianceRatio := ((1+1e-9)*m.gg-m.g*m.g)*inverseVariance - beta*beta // 1e-9 covers cancellation error when g is nearly linear
	return beta, computeStableGain(beta-m.dg, varianceRatio)
}

// computeStableGain returns c, given τ and varianceRatio = var(h) / var(y). The term in τ²
// bounds c τ, because h is zero for a binary source.
func computeStableGain(tau, varianceRatio float64) float64 {
	const targetRMS = 0.3 // RMS of c h relative to that of y: √(λ (1 - λ))
	varianceRatio += tau * tau / 4
	if !(varianceRatio > 0) {
		return 0
	}
	return math.Copysign(targetRMS/math.Sqrt(varianceRatio), tau)
}
