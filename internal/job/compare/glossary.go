package compare

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bss/bss/internal/separator/instantaneous"
)

// Definition explains an algorithm or a nonlinearity in one line.
type Definition struct{ Name, Text string }

// Glossary explains each algorithm that was compared, and then each nonlinearity.
func (c *Result) Glossary() (definitions []Definition) {
	explanations := map[string]string{
		instantaneous.Auto: "the default: the fast solver, then a nonlinearity fitted to each source",
		"nlpca":            "the nonlinear PCA rule: a Hebbian gradient step on the error of reconstructing the input from g(y)",
		"lsnlpca":          "least-squares nonlinear PCA: a least-squares step on the error of reconstructing the input from g(y)",
		"bigradient":       "a Hebbian step on g(y), and a second gradient step that keeps the weights orthonormal",
		"newton":           "a Newton solver with the solutions of symmetric FastICA; not a published rule",
		"tanh":             "tanh y: for general use, and robust to outliers",
		"y-tanh":           "y − tanh y: equivalent to tanh, unless the sign is fixed",
		"cube":             "y³: the kurtosis; accurate on sub-Gaussian sources, and sensitive to outliers",
		"gauss":            "y exp(−y²/2): for heavy tails, and the most robust to outliers",
		"sign":             "the sign of y: the score function of a Laplace source",
		"softsign":         "y / (1 + |y|): like tanh, with a sharper knee",
		"skew":             "y²: separates only sources with asymmetric densities",
		"density":          "each source's score function, fitted to its samples",
		"local-power":      "each source's variance over time and frequency, for audio",
		"entropy-rate":     "each source's spectrum, changing variance and score function, fitted together",
	}
	var algorithms, nonlinearities []string
	for _, row := range c.Rows {
		algorithms, nonlinearities = append(algorithms, string(row.Algorithm)), append(nonlinearities, row.Nonlinearity)
	}
	slices.Sort(algorithms)
	slices.Sort(nonlinearities)
	for _, name := range slices.Concat(algorithms, nonlinearities) {
		if beta, isTanh := strings.CutPrefix(name, "tanh:"); isTanh {
			explanations[name] = "tanh(" + beta + " y): a larger slope suits a more sharply peaked density"
		}
		if !slices.ContainsFunc(definitions, func(d Definition) bool { return d.Name == name }) {
			definitions = append(definitions, Definition{name, cmp.Or(explanations[name], "a user-defined g(y)")})
		}
	}
	return definitions
}
