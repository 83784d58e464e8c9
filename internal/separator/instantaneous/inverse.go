package instantaneous

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/assign"
	"github.com/bss/bss/internal/linalg/dense"
)

// ComputePatterns returns the transposed inverse of a square unmixing matrix: row i is the mixing vector of output i.
func ComputePatterns(unmixing *mat.Dense) (*mat.Dense, error) {
	// Equilibration keeps channels of very different scale from looking singular.
	scaled := dense.T(unmixing)
	norms := make([]float64, scaled.RawMatrix().Rows)
	dense.ScaleRows(scaled, func(c int) float64 {
		norms[c] = mat.Norm(scaled.RowView(c), 2)
		return 1 / norms[c]
	})
	inverse, err := dense.Inverse(scaled)
	if err != nil {
		return nil, fmt.Errorf("cannot invert the model's unmixing: %w", err)
	}
	return dense.FromFunc(len(norms), len(norms), func(i, c int) float64 { return inverse.At(i, c) / norms[c] }), nil
}

// ComputeUnmixing returns the transposed pseudo-inverse of patterns, which is [sources x channels]. With fewer
// channels than sources, it is the minimum mean-square-error estimator of sources of unit power.
func ComputeUnmixing(patterns *mat.Dense) (*mat.Dense, error) {
	const minRelativeEigenvalue = 1e-12
	n, channelCount := patterns.Dims()
	scales := make([]float64, channelCount) // so that the channels' units do not matter
	for c := range scales {
		scales[c] = 1 / max(mat.Norm(patterns.ColView(c), 2), 1e-150)
	}
	scaled := dense.FromFunc(n, channelCount, func(k, c int) float64 { return patterns.At(k, c) * scales[c] })
	eigenvalues, eigenvectors, err := dense.Eigen(dense.MulT(scaled, scaled))
	if err != nil {
		return nil, err
	}
	inverse := dense.Mul(eigenvectors, scaled)
	dense.ScaleRows(inverse, func(k int) float64 {
		if eigenvalues[k] < minRelativeEigenvalue*eigenvalues[0] {
			return 0
		}
		return 1 / eigenvalues[k]
	})
	inverse = dense.Mul(dense.T(eigenvectors), inverse)
	return dense.FromFunc(n, channelCount, func(k, c int) float64 { return inverse.At(k, c) * scales[c] }), nil
}

// ExtendToSquare extends unmixing, which is [sources x channels], to an output for every channel, each projected
// back to that channel. The added outputs span the orthogonal complement of patterns.
func ExtendToSquare(unmixing, patterns *mat.Dense) (*mat.Dense, error) {
	sourceCount, n := unmixing.Dims()
	_, square, err := dense.Eigen(dense.Mul(dense.T(patterns), patterns))
	if err != nil {
		return nil, fmt.Errorf("cannot use the model's patterns: %w", err)
	}
	square.Slice(0, sourceCount, 0, n).(*mat.Dense).Copy(unmixing)
	squarePatterns, err := ComputePatterns(square)
	if err != nil {
		return nil, err
	}
	outputOfChannel := assign.MaximizeScore(dense.FromFunc(n, n, func(c, i int) float64 {
		if i >= sourceCount { // an added output takes any remaining channel
			return 0
		}
		return math.Log(math.Abs(squarePatterns.At(i, c)) + 1e-300)
	}))
	return dense.FromFunc(n, n, func(c, k int) float64 {
		return squarePatterns.At(outputOfChannel[c], c) * square.At(outputOfChannel[c], k)
	}), nil
}
