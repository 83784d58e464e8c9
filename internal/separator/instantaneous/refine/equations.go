package refine

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/moments"
)

// equations holds the estimating equations G and the Hessian terms H at one W.
type equations struct {
	pass  moments.Means
	scale []float64 // G_ij = scale_i pass.GY_ij, up to a constant
	g, h  *mat.Dense
	// For an unidentifiable pair, sampling error can raise H_ij H_ji to 1 + nullMargin_i nullMargin_j.
	nullMargin []float64
}

func (e equations) isIdentifiable(i, j int) bool {
	return i != j && e.h.At(i, j)*e.h.At(j, i) > 1+e.nullMargin[i]*e.nullMargin[j]
}

// computeCramerRaoBound returns the least crosstalk from source j to output i, given the curvature that is not sampling error.
func (e equations) computeCramerRaoBound(i, j int) float64 {
	excess := e.h.At(i, j)*e.h.At(j, i) - 1 - e.nullMargin[i]*e.nullMargin[j]
	if excess <= 0 {
		return 1
	}
	return e.h.At(j, i) / (excess * float64(e.pass.SampleCount))
}

// hasNoIdentifiablePair reports whether isIdentifiable is false for every pair of outputs.
func (e equations) hasNoIdentifiablePair() bool {
	for i := range e.scale {
		for j := range i {
			if e.isIdentifiable(i, j) {
				return false
			}
		}
	}
	return true
}

// invertHessianBlock returns a and b such that the Newton step is D_ij = a G_ij + b G_ji, which is
// (H_ji G_ij - G_ji) / (H_ij H_ji - 1) after the block's smaller eigenvalue is raised to minEigenvalue.
func (e equations) invertHessianBlock(i, j int) (a, b float64) {
	const minEigenvalue = 0.01
	hij, hji := e.h.At(i, j), e.h.At(j, i)
	regularization := max(0, minEigenvalue-(hij+hji-math.Sqrt((hij-hji)*(hij-hji)+4))/2)
	determinant := (hij+regularization)*(hji+regularization) - 1
	return (hji + regularization) / determinant, -1 / determinant
}

func (e equations) solveNewton(g *mat.Dense) *mat.Dense {
	const minCurvatureProduct = 2 // below this H_ij H_ji, steps between two stationary sources would only fit noise
	n := len(e.scale)
	return dense.FromFunc(n, n, func(i, j int) float64 {
		if i == j || e.nullMargin[i] > 0 && e.h.At(i, j)*e.h.At(j, i) < minCurvatureProduct && !e.isIdentifiable(i, j) {
			return 0
		}
		a, b := e.invertHessianBlock(i, j)
		return a*g.At(i, j) + b*g.At(j, i)
	})
}

// estimateVariance returns the sampling variance of the solution.
func (e equations) estimateVariance() *mat.Dense {
	return e.pass.EstimateVariance(func(i, j int) (float64, float64) {
		a, b := e.invertHessianBlock(i, j)
		return a * e.scale[i], b * e.scale[j]
	})
}

// computeLikelihoodGain returns the contribution of one endpoint of step to Estimate.likelihoodRatio, by the trapezoid rule.
func (e equations) computeLikelihoodGain(step *mat.Dense) float64 {
	n := len(e.scale)
	return -floats.Dot(step.RawMatrix().Data, e.g.RawMatrix().Data) * float64(e.pass.SampleCount) / float64(n*(n-1))
}
