package expression

import (
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/diff/fd"
)

func TestCompileFollowsMathematicalPrecedence(t *testing.T) {
	for text, expected := range map[string]float64{ // at y = 3
		"-y^2": -9, "(-y)^2": 9, "2*y^2": 18, "y^2*2": 18, "18/y^2": 2, "1+y^2": 10, "y^2+1": 10, "2^y^2": 512, "2^-y^2": 1. / 512, "y**2/2": 4.5,
		"2*-y^2*3": -54, "2*2^y^2": 1024, "y-1-1": 1, "12/y/2": 2, "1/2*y": 1.5, "010+y": 13, "1e-1*y": 0.3, "+y": 3, "y^(1+1)^2": 81,
		"max(y, 4) + min(y, 2)": 6, "pow(y, 2)": 9, "cos(pi*y)": -1, "-abs(y)^2": -9,
	} {
		f, err := Compile(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if got, _ := f(3); math.Abs(got-expected) > 1e-12 {
			t.Errorf("%s: got %g, expected %g", text, got, expected)
		}
	}
}

func TestDerivativesMatchFiniteDifferences(t *testing.T) {
	texts := []string{"y*exp(-y^2/2)", "y/(1+abs(y))", "2^y", "(1+y^2)^y", "max(y,y^2)", "min(y,y^2)", "sign(y/100)", "y^3+sqrt(0)"}
	for name := range listUnaryFunctions() {
		texts = append(texts, name+"(1+y^2/4)")
	}
	for _, text := range texts {
		f, err := Compile(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		for _, y := range []float64{-1.7, -0.3, 0.4, 2.2} {
			expected := fd.Derivative(func(y float64) float64 { value, _ := f(y); return value }, y, &fd.Settings{Formula: fd.Central})
			if _, got := f(y); !(math.Abs(got-expected) < 1e-6*(1+math.Abs(expected))) {
				t.Errorf("%s at %g: got %g, expected %g", text, y, got, expected)
			}
		}
	}
}

func TestCompileReportsThePositionOfAnError(t *testing.T) {
	for text, expected := range map[string]string{
		"tanh(y": "missing at position 7", "y+": "missing at position 3", "": "missing at position 1", "2y": "'y' at position 2", "y)": "')' at position 2",
		"y*foo(y)": `"foo" at position 3: choose from abs,`, "tanh(x)": `"x" at position 6`, "y²": "'²' at position 2", "y&2": "'&' at position 2",
		"y//2": "'/' at position 2", "y^^2": "position 2", "^y": "'^' at position 1", "*y": "'*' at position 1", "2(y)": "operator is missing at position 2",
		"max(y)": "takes 2 arguments", "tanh(y,y)": "takes 1 argument", "1e999*y": "not a finite", "os.Exit(1)": "position 8", "tanh(y...)": "position 7",
		strings.Repeat("y+", 100) + "y": "201 characters, and the limit is 200",
	} {
		if _, err := Compile(text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: got %v, expected %q", text, err, expected)
		}
	}
}

func FuzzCompile(f *testing.F) {
	for _, text := range []string{"y*exp(-y^2/2)", "max(y,2**-y)", "func()", "y.(y)", "tanh(y"} {
		f.Add(text, 0.5)
	}
	f.Fuzz(func(t *testing.T, text string, y float64) {
		compiled, err := Compile(text)
		if err != nil {
			return
		}
		enclosed, err := Compile("(" + text + ")")
		if err != nil {
			if len(text)+2 <= MaxLength {
				t.Fatalf("%q compiles, but not in parentheses: %v", text, err)
			}
			return
		}
		expected, _ := compiled(y)
		if got, _ := enclosed(y); got != expected && !math.IsNaN(expected) {
			t.Errorf("%q at %g: got %g in parentheses, expected %g", text, y, got, expected)
		}
	})
}
