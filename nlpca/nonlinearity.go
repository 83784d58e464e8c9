package nlpca

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/expression"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// Nonlinearity is the function g that a rule applies to each output. A custom
// nonlinearity needs only Name and Eval.
type Nonlinearity struct {
	Name string
	// Eval returns g(y) and its derivative.
	Eval func(y float64) (g, dg float64)

	// applyBlock, if not nil, is a vectorised or tabulated implementation of Apply.
	applyBlock func(dst, y series.Block, derivativeSums []float64)
}

// Apply sets dst, which must not alias y, to g(y), and adds the sum of g'(y) over
// row i to derivativeSums[i].
func (n Nonlinearity) Apply(dst, y series.Block, derivativeSums []float64) {
	if n.applyBlock != nil {
		n.applyBlock(dst, y, derivativeSums)
		return
	}
	for i := range y.Rows {
		dstRow, sum := dst.Row(i), 0.0
		for t, v := range y.Row(i) {
			g, dg := n.Eval(float64(v))
			dstRow[t], sum = float32(g), sum+dg
		}
		derivativeSums[i] += sum
	}
}

// Tanh returns g(y) = tanh(beta y).
func Tanh(beta float64) Nonlinearity {
	name := "tanh"
	if beta != 1 {
		name += ":" + strconv.FormatFloat(beta, 'g', -1, 64)
	}
	return Nonlinearity{
		Name: name,
		Eval: func(y float64) (float64, float64) {
			g := kernel.FastTanh(beta * y)
			return g, beta * (1 - g*g)
		},
		applyBlock: func(dst, y series.Block, derivativeSums []float64) {
			var energies [16]float64
			for from := 0; from < y.Rows; from += len(energies) {
				to := min(from+len(energies), y.Rows)
				clear(energies[:])
				kernel.Tanh(dst.SliceRows(from, to), y.SliceRows(from, to), float32(beta), energies[:])
				for k, energy := range energies[:to-from] {
					derivativeSums[from+k] += beta * (float64(y.Cols) - energy)
				}
			}
		},
	}
}

// The built-in nonlinearities that have no parameter.
var (
	// Linear is g(y) = y. It finds principal components, and cannot separate sources.
	Linear = Nonlinearity{Name: "linear", Eval: func(y float64) (float64, float64) { return y, 1 }}
	// YTanh is g(y) = y - tanh y.
	YTanh = Nonlinearity{Name: "y-tanh", Eval: func(y float64) (float64, float64) {
		g := kernel.FastTanh(y)
		return y - g, g * g
	}, applyBlock: func(dst, y series.Block, derivativeSums []float64) {
		kernel.Tanh(dst, y, 1, derivativeSums)
		kernel.AddWeighted(dst, 1, y, -1, dst, 0)
	}}
	// Cube is g(y) = y³.
	Cube = Nonlinearity{Name: "cube", Eval: func(y float64) (float64, float64) { return y * y * y, 3 * y * y },
		applyBlock: func(dst, y series.Block, derivativeSums []float64) {
			kernel.MulElem(dst, y, y)
			kernel.AddRowSums(derivativeSums, 3, dst)
			kernel.MulElem(dst, dst, y)
		}}
	// Gauss is g(y) = y exp(-y²/2).
	Gauss = Nonlinearity{Name: "gauss", Eval: func(y float64) (float64, float64) {
		gaussian := math.Exp(-y * y / 2)
		return y * gaussian, (1 - y*y) * gaussian
	}}
	// Sign is the sign of y, made linear for |y| < 0.05 so that it has a derivative.
	Sign = Nonlinearity{Name: "sign", Eval: func(y float64) (float64, float64) { return expression.Sign(y) }}
	// Softsign is g(y) = y / (1 + |y|).
	Softsign = Nonlinearity{Name: "softsign", Eval: func(y float64) (float64, float64) {
		reciprocal := 1 / (1 + math.Abs(y))
		return y * reciprocal, reciprocal * reciprocal
	}}
	// Skew is g(y) = y², which separates only sources with nonzero skewness.
	Skew = Nonlinearity{Name: "skew", Eval: func(y float64) (float64, float64) { return y * y, 2 * y },
		applyBlock: func(dst, y series.Block, derivativeSums []float64) {
			kernel.MulElem(dst, y, y)
			kernel.AddRowSums(derivativeSums, 2, y)
		}}
)

// Nonlinearities returns the built-in nonlinearities that can separate sources: all except Linear.
func Nonlinearities() []Nonlinearity {
	return []Nonlinearity{Tanh(1), YTanh, Cube, Gauss, Sign, Softsign, Skew}
}

// ErrUnknownName is wrapped by the error of [Parse] for a name that is not built in.
var ErrUnknownName = errors.New("unknown nonlinearity")

// Parse returns the built-in nonlinearity with the given name, Tanh for "tanh:BETA", or the function that an
// expression in y defines, such as "y*exp(-y^2/2)". An expression must be finite, continuous and nonlinear.
func Parse(name string) (Nonlinearity, error) {
	name = strings.ToLower(name)
	if betaText, ok := strings.CutPrefix(name, "tanh:"); ok {
		beta, err := strconv.ParseFloat(betaText, 64)
		if err != nil || !(beta >= 0.05 && beta <= 100) {
			return Nonlinearity{}, option.Invalid("nonlinearity", "the BETA of %q must be a number from 0.05 to 100", name)
		}
		return Tanh(beta), nil
	} else if isExpression(name) {
		return parseExpression(name)
	}
	var names []string
	for _, g := range Nonlinearities() {
		if g.Name == name {
			return g, nil
		}
		names = append(names, g.Name)
	}
	return Nonlinearity{}, option.Invalid("nonlinearity", "%w %q: use %s, tanh:BETA or an expression in y", ErrUnknownName, name, strings.Join(names, ", "))
}
