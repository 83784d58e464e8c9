package whiten

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/series"
)

// measureDispersion returns the number of eigenvalues times the logarithm of the ratio of their arithmetic
// to their geometric mean. It is the deviance, per sample, of the model that they are equal, as those of
// isotropic noise are. It does not depend on their unit, and is infinite unless all are positive.
func measureDispersion(eigenvalues []float64) (dispersion float64) {
	mean := floats.Sum(eigenvalues) / float64(len(eigenvalues))
	for _, value := range eigenvalues {
		if !(value > 0) {
			return math.Inf(1)
		}
		dispersion += math.Log(mean / value)
	}
	return dispersion
}

// principalAxes is the eigendecomposition of the covariance of c.x, after row i is multiplied by gains[i].
type principalAxes struct {
	*dense.EigenSym
	gains      []float64
	covariance *mat.Dense
	indices    []int // of the eigenvalues above the quantisation noise
}

// chooseAxes returns the axes whose leading dimensions are kept. Standardising would promote the channels that
// hold only noise, so channels that share a unit are taken as recorded, unless their gains evidently differ.
func (s Settings) chooseAxes(c *centredSignal, signalAxes []int, dimensions int) (principalAxes, error) {
	// The gains differ if standardising makes the discarded eigenvalues this many times less dispersed.
	const minDispersionRatio = 2
	eigensystem, err := c.eigensystem()
	standardised, rank := principalAxes{eigensystem, c.inverseStdDev, c.correlation, signalAxes}, len(signalAxes)
	if err != nil || !s.SharedUnit || dimensions == rank {
		return standardised, err
	}
	recorded := principalAxes{gains: make([]float64, c.x.Rows), indices: series.Indices(rank)}
	floats.ScaleTo(recorded.gains, 1/floats.Max(c.scale), c.scale)
	recorded.covariance = scaleBothSides(c.covariance, recorded.gains)
	if recorded.EigenSym, err = dense.NewEigenSym(recorded.covariance); err != nil {
		return standardised, err
	}
	isResolved := recorded.Values[dimensions-1] > minRelativeEigenvalue*recorded.Values[0]
	if isResolved && measureDispersion(recorded.Values[dimensions:rank]) <= minDispersionRatio*measureDispersion(standardised.Values[dimensions:rank]) {
		return recorded, nil
	}
	return standardised, nil
}

// CountSources returns the number of sources above an isotropic noise floor, by minimum description length
// (Wax and Kailath 1985). The noise may be equal in the channels as recorded,
// or in proportion to their power. It returns 0 if there is no such floor.
func (w *Whitener) CountSources() (sourceCount int, err error) {
	const (
		minFloorWidth = 2 // eigenvalues: a single one is always consistent with noise
		// Sources of similar power also have nearly equal eigenvalues, so a floor must lie 10 dB below their mean.
		minSignalToFloorRatio = 10
	)
	covariance := dense.FromSym(w.Covariance)
	inverseStdDev := make([]float64, covariance.RawMatrix().Rows)
	for i := range inverseStdDev {
		inverseStdDev[i] = 1 / math.Sqrt(cmp.Or(covariance.At(i, i), 1))
	}
	minLength, n, samples := math.Inf(1), float64(w.Rank), float64(w.sampleCount)
	for _, c := range []*mat.Dense{covariance, scaleBothSides(covariance, inverseStdDev)} {
		eigensystem, err := dense.NewEigenSym(c)
		if err != nil {
			return 0, err
		}
		for k := range w.Rank {
			signal, floor := eigensystem.Values[:k], eigensystem.Values[k:w.Rank]
			parameterCount := float64(k) * (2*n - float64(k) + 1) / 2
			if length := samples*measureDispersion(floor) + parameterCount*math.Log(samples); length < minLength {
				minLength, sourceCount = length, 0
				if k > 0 && len(floor) >= minFloorWidth && stat.Mean(signal, nil) > minSignalToFloorRatio*stat.Mean(floor, nil) {
					sourceCount = k
				}
			}
		}
	}
	return sourceCount, nil
}
