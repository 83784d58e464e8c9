package nlpca_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/bss/bss/nlpca"
	"github.com/bss/bss/option"
)

func TestExpressionsEqualBuiltInNonlinearities(t *testing.T) {
	for text, builtIn := range map[string]nlpca.Nonlinearity{
		"y * EXP(-y^2/2)": nlpca.Gauss, "y-tanh(y)": nlpca.YTanh, "y^3": nlpca.Cube, "sign(y)": nlpca.Sign, "y/(1+abs(y))": nlpca.Softsign, "tanh(100*y)": nlpca.Tanh(100),
	} {
		g, err := nlpca.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if reparsed, err := nlpca.Parse(g.Name); err != nil || reparsed.Name != g.Name || strings.Contains(g.Name, " ") {
			t.Errorf("%s: the name %q parses as %q, %v", text, g.Name, reparsed.Name, err)
		}
		for y := -6.01; y < 6; y += 0.25 {
			value, derivative := g.Eval(y)
			if expected, expectedDerivative := builtIn.Eval(y); math.Abs(value-expected) > 1e-3 || math.Abs(derivative-expectedDerivative) > 1e-2 {
				t.Errorf("%s at %g: got %g and %g, expected %g and %g", text, y, value, derivative, expected, expectedDerivative)
			}
		}
	}
}

func TestParseRejectsUnusableExpressions(t *testing.T) {
	for text, expected := range map[string]string{
		"tanh(y": "position 7", "y": "linear", "2*y+1": "linear", "0": "linear", "(y+1)^2-y^2": "linear", "1/y": "not finite at y = 0", "log(y)": "not finite",
		"exp(y^2)": "not finite", "sqrt(abs(y))": "derivative is not finite", "1/(y-0.3)": "near y = 0.3", "1/(y-0.3)^2": "near y = 0.3",
		"abs(y-0.7)/(y-0.7)": "near y = 0.7", "cub": "unknown nonlinearity",
	} {
		_, err := nlpca.Parse(text)
		if optionErr, ok := errors.AsType[*option.Error](err); !ok || !optionErr.Invalid || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v, expected an invalid option with %q", text, err, expected)
		}
	}
}
