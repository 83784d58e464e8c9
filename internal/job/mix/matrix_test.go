package mix

import (
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
)

var matrixSyntaxes = []string{
	"1,0.5;-0.3,2",
	"[1 0.5; -0.3 2];",
	"[[1, 0.5], [-0.3, 2]]",
	"[[ 1.   0.5]\n [-0.3  2. ]]",
	"[\n [\n  1,\n  0.5\n ],\n [\n  -0.3,\n  2\n ]\n]",
	"# gains\r\n\"1\",\"5e-1\"\r\n\r\n\u22120.3,2\r\n",
	"1;0,5\n-0,3;2\n",
	"sep=;\n1;0,5\n-0,3;2\n",
	"1\t0,5\n-0,3\t2\n",
}

func TestParseMatrixAcceptsEachSyntax(t *testing.T) {
	expected := mat.NewDense(2, 2, []float64{1, 0.5, -0.3, 2})
	for _, text := range matrixSyntaxes {
		if got, err := ParseMatrix(text); err != nil || !mat.Equal(got, expected) {
			t.Errorf("%q gives %v, error %v", text, got, err)
		}
	}
}

func TestParseMatrixDescribesSyntaxErrors(t *testing.T) {
	for text, expected := range map[string]string{
		"":            "0 rows",
		"1,2;3":       "row 2 of the matrix has 1 numbers",
		"1,,2":        "empty field",
		"1,2;3,x":     `row 2 of the matrix has "x"`,
		"1,NaN":       "not a number",
		"#N/A,1\n2,3": "not a number",
	} {
		if _, err := ParseMatrix(text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q gives %v, expected an error with %q", text, err, expected)
		}
	}
}

func FuzzParseMatrix(f *testing.F) {
	for _, text := range matrixSyntaxes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if m, err := ParseMatrix(text); err == nil && (m == nil || !dense.IsFinite(m)) {
			t.Errorf("%q gives %v", text, m)
		}
	})
}
