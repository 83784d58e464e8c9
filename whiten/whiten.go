// Package whiten centres signals, estimates their numerical rank and whitens (spheres) them by PCA.
//
// Channels are first scaled to unit variance, so no result depends on their units, unless
// [Settings.SharedUnit] is set.
package whiten

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// Settings configure [Fit]. The zero value keeps the full rank.
type Settings struct {
	// Dimensions is the number of outputs. Zero means the rank.
	Dimensions int
	// SharedUnit states that the channels are in one unit. A reduction below the rank then keeps the principal
	// subspace of the channels as recorded, unless their noise floors show that their gains differ.
	SharedUnit bool
	// Steps is the quantisation step of each channel's storage format. Axes that contain
	// only quantisation noise do not count toward the rank. A zero or absent step is
	// estimated from the data.
	Steps []float64
	// Subspace, if not nil, replaces the eigendecomposition. It receives the scaled channels x
	// and their covariance, and returns a [dimensions x channels] basis of the subspace to keep.
	Subspace func(covariance *mat.SymDense, x series.Block, dimensions int) (*mat.Dense, error)
}

// Validate returns an [*option.Error] if a setting is out of range.
func (s Settings) Validate() error {
	if s.Dimensions < 0 {
		return option.Invalid("dimensions", "the dimension count is %d; it must be positive", s.Dimensions)
	}
	return nil
}

// RankError reports that the requested dimension count, Asked, exceeds the rank of the input.
type RankError struct{ Asked, Rank int }

func (e *RankError) Error() string {
	return fmt.Sprintf("cannot find %d sources: the channels hold only %s", e.Asked, text.FormatCount(e.Rank, "independent signal"))
}

// Whitener maps a sample vector x to the whitened vector z = Matrix (x - Mean).
type Whitener struct {
	Mean       []float64
	Matrix     *mat.Dense    // dimensions x channels
	Covariance *mat.SymDense // of the channels
	Rank       int

	sampleCount int
}

// Fit estimates a whitener from x [channels x samples], which must be finite, and whitens x in
// place. z is a view of the first rows of x; the contents of the other rows are unspecified.
func Fit(ctx context.Context, x series.Block, settings Settings) (z series.Block, w *Whitener, err error) {
	if err := settings.Validate(); err != nil {
		return z, nil, err
	}
	if x.Rows == 0 || x.Cols < 2 {
		return z, nil, fmt.Errorf("cannot whiten %d channels of %d samples", x.Rows, x.Cols)
	}
	c, err := centreSignal(ctx, x)
	if err != nil {
		return z, nil, err
	}
	axes, err := c.findSignalAxes(settings.Steps)
	if err != nil {
		return z, nil, err
	}
	basis, err := settings.computeWhiteningMatrix(c, axes)
	if err != nil {
		return z, nil, err
	}
	z, err = transformInPlace(ctx, basis, x)
	scaleColumns(basis, func(j int) float64 { return 1 / c.scale[j] })
	return z, &Whitener{Mean: c.mean, Matrix: basis, Covariance: c.unscaledCovariance(), Rank: len(axes), sampleCount: x.Cols}, err
}

// computeWhiteningMatrix returns the matrix that whitens c.x, given the indices of the signal axes.
func (s Settings) computeWhiteningMatrix(c *centredSignal, axes []int) (basis *mat.Dense, err error) {
	dimensions := cmp.Or(s.Dimensions, len(axes))
	switch {
	case len(axes) == 0:
		return nil, errors.New("every channel is constant")
	case dimensions > len(axes):
		return nil, &RankError{dimensions, len(axes)}
	}
	principal, err := s.chooseAxes(c, axes, dimensions)
	if err != nil {
		return nil, err
	}
	if s.Subspace == nil {
		kept := principal.indices[:dimensions]
		basis = dense.SelectRows(principal.Vectors(0, kept[dimensions-1]+1), kept)
		dense.ScaleRows(basis, func(k int) float64 { return 1 / math.Sqrt(principal.Values[kept[k]]) })
	} else {
		scaleRows(c.x, func(i int) float64 { return principal.gains[i] })
		if basis, err = s.Subspace(dense.SymView(principal.covariance), c.x, dimensions); err != nil {
			return nil, err
		}
		scaleRows(c.x, func(i int) float64 { return 1 / cmp.Or(principal.gains[i], 1) })
		if basis, err = sphereOutputs(basis, principal.covariance); err != nil {
			return nil, err
		}
	}
	scaleColumns(basis, func(j int) float64 { return principal.gains[j] })
	return basis, nil
}

// sphereOutputs returns C_y^(-1/2) W, which is a whitening matrix for any W whose outputs y have full rank.
func sphereOutputs(w, covariance *mat.Dense) (*mat.Dense, error) {
	inverseRoot, err := dense.InvSqrt(dense.MulT(dense.Mul(w, covariance), w))
	if err != nil {
		return nil, errors.New("the outputs of the PCA stage are not linearly independent")
	}
	return dense.Mul(inverseRoot, w), nil
}

func scaleColumns(m *mat.Dense, factor func(j int) float64) {
	m.Apply(func(_, j int, v float64) float64 { return v * factor(j) }, m)
}

func scaleRows(x series.Block, factor func(i int) float64) {
	parallel.For(x.Rows, func(_, i int) { kernel.Affine(x.Row(i), x.Row(i), float32(factor(i)), 0) })
}
