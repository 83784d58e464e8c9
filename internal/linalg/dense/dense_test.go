package dense

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/bss/bss/internal/linalg/kernel"
	_ "github.com/bss/bss/internal/rapidseed"
)

func TestDecorrelateReturnsPolarFactor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rng := NewRand(rapid.Uint64().Draw(t, "seed"))
		rows := rapid.IntRange(1, 20).Draw(t, "rows")
		w := FromFunc(rows, rows+rng.IntN(20), func(int, int) float64 { return rng.NormFloat64() })
		var svd mat.SVD
		var u, v, expected mat.Dense
		svd.Factorize(w, mat.SVDThin)
		svd.UTo(&u)
		svd.VTo(&v)
		expected.Mul(&u, v.T())
		got, err := Decorrelate(w)
		if err != nil || !mat.EqualApprox(got, &expected, 1e-7) {
			t.Fatalf("Newton-Schulz differs from the SVD: %v", err)
		}
		invSqrt, err := InvSqrt(MulT(w, w))
		if err != nil || !mat.EqualApprox(Mul(invSqrt, w), &expected, 1e-4) {
			t.Fatalf("InvSqrt differs from the SVD: %v", err)
		}
	})
}

func TestSingularMatricesReturnErrors(t *testing.T) {
	for _, m := range []*mat.Dense{mat.NewDense(2, 2, []float64{1, 0, 0, 0}), mat.NewDense(2, 2, []float64{1, 0, 0, math.NaN()})} {
		for name, f := range map[string]func(*mat.Dense) (*mat.Dense, error){
			"Decorrelate": Decorrelate, "Inverse": Inverse,
			"InvSqrt": func(m *mat.Dense) (*mat.Dense, error) { return InvSqrt(m) },
		} {
			if _, err := f(m); err == nil {
				t.Errorf("%s accepted %v", name, m.RawMatrix().Data)
			}
		}
	}
}

func TestProductsAndInverseMatchGonum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rng := NewRand(rapid.Uint64().Draw(t, "seed"))
		drawSize := func() int { return 1 + rng.IntN(getMaxSize()) }
		n, inner := drawSize(), drawSize()
		a, b := newGaussianMatrix(rng, n+1, inner+1).Slice(1, n+1, 1, inner+1).(*mat.Dense), newGaussianMatrix(rng, inner, drawSize())
		var product, expected mat.Dense
		product.Mul(a, b)
		if !mat.EqualApprox(Mul(a, b), &product, 1e-12) || !mat.EqualApprox(MulT(a, T(b)), &product, 1e-12) {
			t.Fatal("Mul or MulT differs from gonum's product")
		}
		square := newGaussianMatrix(rng, n, n)
		for i := 0; i < n && n > 1; i++ {
			square.Set(i, i, 0) // forces pivoting
		}
		square.Scale([]float64{1, 1e-200, 1e200}[rng.IntN(3)], square)
		got, err := Inverse(square)
		if err != nil || expected.Inverse(square) != nil {
			t.Fatalf("cannot invert: %v", err)
		}
		got.Sub(got, &expected)
		if relativeError := MaxAbs(got) / MaxAbs(&expected); !(relativeError < 1e-14*mat.Cond(square, 1)) {
			t.Fatalf("the inverse has a relative error of %g", relativeError)
		}
	})
}

func TestOrthonormalizeRecoversOrthogonalFactor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rng := NewRand(rapid.Uint64().Draw(t, "seed"))
		n := 2 + rng.IntN(getMaxSize())
		var qr mat.QR
		var expected, w mat.Dense
		qr.Factorize(newGaussianMatrix(rng, n, n))
		qr.QTo(&expected)
		// One row is nearly or exactly a linear combination of the preceding rows.
		dependentRow, residualRatio := 1+rng.IntN(n-1), []float64{1e-5, 0}[rng.IntN(2)]
		w.Mul(FromFunc(n, n, func(i, j int) float64 {
			switch {
			case j > i || j == dependentRow && i > j:
				return 0
			case j < i:
				return rng.NormFloat64() / float64(n)
			case i == dependentRow:
				return residualRatio
			}
			return 1
		}), &expected)
		ScaleRows(&w, func(int) float64 { return math.Pow10(rng.IntN(401) - 200) })
		if residualRatio == 0 {
			clear(expected.RawRowView(dependentRow))
		}
		if independent := Orthonormalize(&w); independent != (residualRatio > 0) || !mat.EqualApprox(&w, &expected, 1e-9) {
			t.Fatalf("the rows differ from the orthogonal factor, or independent=%v is wrong", independent)
		}
		if !mat.EqualApprox(MulT(&w, &w), MulT(&expected, &expected), 1e-14) {
			t.Fatal("the rows are not orthogonal to within rounding")
		}
	})
}

func TestCayleyRotatesByTwiceTheArctangent(t *testing.T) {
	sin, cos := math.Sincos(2 * math.Atan(0.3))
	got, err := Cayley(mat.NewDense(2, 2, []float64{0, 0.6, -0.6, 0}))
	if err != nil || !mat.EqualApprox(got, mat.NewDense(2, 2, []float64{cos, sin, -sin, cos}), 1e-15) {
		t.Fatalf("got %v, error %v; expected a rotation by 2 atan(0.3)", got, err)
	}
}

func TestAddGramCoversMultipleBlocks(t *testing.T) {
	x := newGaussianMatrix(NewRand(1), gramBlockRows+21, 19)
	got := Identity(gramBlockRows + 21)
	AddGram(got, ToFloat32(x))
	kernel.MirrorLower(View(got))
	var expected mat.Dense
	expected.Mul(x, x.T())
	expected.Add(&expected, Identity(gramBlockRows+21))
	if !mat.EqualApprox(got, &expected, 1e-4) {
		t.Fatal("AddGram differs from I + x x'")
	}
}

func TestFromSymUsesOnlyUpperTriangle(t *testing.T) {
	if m := SymView(newGaussianMatrix(NewRand(1), 11, 11)); !mat.Equal(FromSym(m), m) {
		t.Fatal("FromSym differs from its input")
	}
}
