package expression

import (
	"go/token"
	"maps"
	"math"
	"slices"
)

// binaryFunc returns the value and the derivative of an operation on u and v, whose derivatives are du and dv.
type binaryFunc func(u, du, v, dv float64) (value, derivative float64)

// FunctionNames returns the names of the functions that an expression can call, sorted.
func FunctionNames() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(listUnaryFunctions())), maps.Keys(listBinaryFunctions()))
	slices.Sort(names)
	return names
}

// applyChainRule returns outer * inner, which is zero for a constant argument even if outer is not finite.
func applyChainRule(outer, inner float64) float64 {
	if inner == 0 {
		return 0
	}
	return outer * inner
}

// Sign is the sign of u, made linear for |u| < 0.05 so that it has a derivative.
func Sign(u float64) (value, derivative float64) {
	const linearHalfWidth = 0.05
	if math.Abs(u) < linearHalfWidth {
		return u / linearHalfWidth, 1 / linearHalfWidth
	}
	return math.Copysign(1, u), 0
}

func listUnaryFunctions() map[string]Func {
	return map[string]Func{
		"abs":   func(u float64) (float64, float64) { return math.Abs(u), math.Copysign(1, u) },
		"asinh": func(u float64) (float64, float64) { return math.Asinh(u), 1 / math.Hypot(1, u) },
		"atan":  func(u float64) (float64, float64) { return math.Atan(u), 1 / (1 + u*u) },
		"cos":   func(u float64) (float64, float64) { return math.Cos(u), -math.Sin(u) },
		"cosh":  func(u float64) (float64, float64) { return math.Cosh(u), math.Sinh(u) },
		"erf":   func(u float64) (float64, float64) { return math.Erf(u), 2 / math.SqrtPi * math.Exp(-u*u) },
		"exp":   func(u float64) (float64, float64) { e := math.Exp(u); return e, e },
		"log":   func(u float64) (float64, float64) { return math.Log(u), 1 / u },
		"sign":  Sign,
		"sin":   math.Sincos,
		"sinh":  func(u float64) (float64, float64) { return math.Sinh(u), math.Cosh(u) },
		"sqrt":  func(u float64) (float64, float64) { root := math.Sqrt(u); return root, 0.5 / root },
		"tanh":  func(u float64) (float64, float64) { t := math.Tanh(u); return t, 1 - t*t },
	}
}

func listBinaryFunctions() map[string]binaryFunc {
	return map[string]binaryFunc{
		"max": func(u, du, v, dv float64) (float64, float64) { return selectOperand(max(u, v), u, du, dv) },
		"min": func(u, du, v, dv float64) (float64, float64) { return selectOperand(min(u, v), u, du, dv) },
		"pow": func(u, du, v, dv float64) (float64, float64) {
			power := math.Pow(u, v)
			derivative := applyChainRule(v*math.Pow(u, v-1), du)
			if dv != 0 {
				derivative += power * math.Log(u) * dv
			}
			return power, derivative
		},
	}
}

// selectOperand returns value, with the derivative du if it equals u, and otherwise dv.
func selectOperand(value, u, du, dv float64) (float64, float64) {
	if value == u {
		return value, du
	}
	return value, dv
}

func listOperators() map[token.Token]binaryFunc {
	return map[token.Token]binaryFunc{
		token.ADD: func(u, du, v, dv float64) (float64, float64) { return u + v, du + dv },
		token.SUB: func(u, du, v, dv float64) (float64, float64) { return u - v, du - dv },
		token.MUL: func(u, du, v, dv float64) (float64, float64) { return u * v, du*v + u*dv },
		token.QUO: func(u, du, v, dv float64) (float64, float64) { return u / v, (du - u/v*dv) / v },
	}
}
