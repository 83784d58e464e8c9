// Package lmser implements principal component analysis (PCA) by neural learning rules: those of
// Xu (1993), "Least mean square error reconstruction principle for self-organizing neural-nets",
// and related rules from package nlpca. Equation numbers are Xu's.
//
// [Fit] runs a rule on a data set and checks the result. [New] returns an online learner,
// which is updated with one sample at a time. [Net] is the multilayer network.
//
// Weights W have a row for each unit. In the formulas x is a centred sample, y = W x,
// z is the units' output, u = W'z is the reconstruction, and ' is the transpose.
package lmser

// Rule identifies a PCA algorithm.
type Rule string

// The rules. Eig, the weighted rules, GHA and the linear hierarchic forms give
// ordered eigenvectors. The others give an arbitrary basis of the principal subspace.
const (
	Eig             Rule = "eig"              // eigendecomposition; no learning rule
	Oja             Rule = "oja"              // Oja's subspace rule (12)
	LMSER           Rule = "lmser"            // linear LMSER (10a)
	WeightedOja     Rule = "weighted-oja"     // (13)
	WeightedLMSER   Rule = "weighted-lmser"   // (14)
	NonlinearOja    Rule = "nonlinear-oja"    // (19)
	NonlinearLMSER  Rule = "nonlinear-lmser"  // (9b)
	SimplifiedLMSER Rule = "simplified-lmser" // (9b) without the derivative of the sigmoid
	GHA             Rule = "gha"              // Sanger's generalised Hebbian algorithm
	PAST            Rule = "past"             // Yang's recursive least squares
	Robust          Rule = "robust"           // the robust PCA rule
	Bigradient      Rule = "bigradient"       // Wang and Karhunen's algorithm
)

// Rules returns every rule. Each estimates the principal subspace, so [Subspace] accepts any of them.
func Rules() []Rule {
	return []Rule{Eig, Oja, LMSER, WeightedOja, WeightedLMSER, NonlinearOja, NonlinearLMSER, SimplifiedLMSER, GHA, PAST, Robust, Bigradient}
}

// isWeighted reports whether the units have different amplification factors (15).
func (r Rule) isWeighted() bool { return r == WeightedOja || r == WeightedLMSER }

// isSigmoid reports whether the units have Xu's sigmoid nonlinearity (20).
func (r Rule) isSigmoid() bool {
	return r == NonlinearOja || r == NonlinearLMSER || r == SimplifiedLMSER
}

// hasReprojection reports whether the rule has LMSER's second term, in which the
// reconstruction u is projected through W again.
func (r Rule) hasReprojection() bool {
	return r == LMSER || r == WeightedLMSER || r == NonlinearLMSER || r == SimplifiedLMSER
}
