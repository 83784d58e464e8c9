package compare

// The Cramér-Rao bound and the asymptotic error of a fixed nonlinearity, for sources of known density
// (Tichavský, Koldovský and Oja 2006). Both are an expected crosstalk power, and so compare with Row.PooledSIR.

import (
	"math"
	"slices"

	"github.com/bss/bss/metrics"
	"github.com/bss/bss/nlpca"
)

// distribution is that of an i.i.d. source with zero mean and unit variance.
type distribution struct {
	points, weights   []float64 // a quadrature rule for expectations
	fisherInformation float64   // E[ψ²] for the score function ψ; infinite if the density is discontinuous
}

// newDistribution returns the distribution of a family of [samples.Generate]. ok is false unless the family is i.i.d.
func newDistribution(family string) (d distribution, ok bool) {
	const maxMagnitude = 500 // standard deviations
	computeGaussian := func(y float64) float64 { return math.Exp(-y * y / 2) }
	switch infinity := math.Inf(1); family {
	case "binary":
		return distribution{[]float64{-1, 1}, []float64{0.5, 0.5}, infinity}, true
	case "uniform":
		return discretize(func(float64) float64 { return 1 }, -math.Sqrt(3), math.Sqrt(3), infinity), true
	case "exponential":
		return discretize(func(y float64) float64 { return math.Exp(-y) }, -1, maxMagnitude, infinity), true
	case "gaussian":
		return discretize(computeGaussian, -maxMagnitude, maxMagnitude, 1), true
	case "laplace":
		return discretize(func(y float64) float64 { return math.Exp(-math.Sqrt2 * math.Abs(y)) }, -maxMagnitude, maxMagnitude, 2), true
	case "student": // with ν = 5, the information is ν (ν + 1) / ((ν - 2) (ν + 3))
		return discretize(func(y float64) float64 { return math.Pow(1+y*y/3, -3) }, -maxMagnitude, maxMagnitude, 1.25), true
	case "bimodal":
		const width = 0.4 // of each mode, relative to its distance from zero
		scale := math.Hypot(1, width)
		d = discretize(func(y float64) float64 {
			return computeGaussian((scale*y-1)/width) + computeGaussian((scale*y+1)/width)
		}, -maxMagnitude, maxMagnitude, 0)
		for k, y := range d.points {
			score := scale * (scale*y - math.Tanh(scale*y/(width*width))) / (width * width)
			d.fisherInformation += d.weights[k] * score * score
		}
		return d, true
	}
	return d, false
}

// discretize returns the midpoint rule in asinh(y) for an unnormalized density on [low, high].
func discretize(density func(y float64) float64, low, high, fisherInformation float64) distribution {
	const pointCount = 8000
	d, total := distribution{fisherInformation: fisherInformation}, 0.0
	for k := range pointCount {
		u := math.Asinh(low) + (math.Asinh(high)-math.Asinh(low))*(float64(k)+0.5)/pointCount
		if weight := density(math.Sinh(u)) * math.Cosh(u); weight > 0 {
			d.points, d.weights, total = append(d.points, math.Sinh(u)), append(d.weights, weight), total+weight
		}
	}
	for k := range d.weights {
		d.weights[k] /= total
	}
	return d
}

// computeMoments returns the stability τ = E[y g] - E[g'] and the variance γ of the nonlinear part of g.
// γ is infinite if its integral does not converge, as for the cube of a Student source.
func (d distribution) computeMoments(g nlpca.Nonlinearity) (stability, nonlinearVariance float64) {
	const tailMagnitude, maxTailFraction = 100, 0.01
	var mean, slope, meanDerivative, power, tailPower float64
	for k, y := range d.points {
		value, derivative := g.Eval(y)
		weight := d.weights[k]
		mean, slope, meanDerivative, power = mean+weight*value, slope+weight*y*value, meanDerivative+weight*derivative, power+weight*value*value
		if math.Abs(y) > tailMagnitude {
			tailPower += weight * value * value
		}
	}
	if tailPower > maxTailFraction*power {
		power = math.Inf(1)
	}
	return slope - meanDerivative, max(0, power-mean*mean-slope*slope)
}

// poolCrosstalk returns the SIR of the mean crosstalk in an output, where source j has the expected power
// computeVariance(i, j) / sampleCount in output i. It is undefined unless that SIR is finite and positive.
func poolCrosstalk(sourceCount, sampleCount int, computeVariance func(i, j int) float64) metrics.Decibels {
	crosstalk := 0.0
	for i := range sourceCount {
		for j := range sourceCount {
			if i != j {
				crosstalk += computeVariance(i, j) / float64(sampleCount*sourceCount)
			}
		}
	}
	if !(crosstalk > 0 && crosstalk < 1) {
		return newUndefinedDecibels()
	}
	return convertCrosstalkToSIR(crosstalk)
}

// computeCramerRaoSIR returns the bound κ_j / (κ_i κ_j - 1) / N on the crosstalk, where κ is the Fisher information.
func computeCramerRaoSIR(sources []distribution, sampleCount int) metrics.Decibels {
	return poolCrosstalk(len(sources), sampleCount, func(i, j int) float64 {
		return 1 / (sources[i].fisherInformation - 1/sources[j].fisherInformation)
	})
}

// computeAsymptoticSIR returns the crosstalk (γ_i + γ_j + τ_j²) / (|τ_i| + |τ_j|)² / N of an orthogonal unmixing matrix. It is
// undefined for a hierarchic rule, which has another error, and if a fixed sign makes a source unstable.
func computeAsymptoticSIR(sources []distribution, sampleCount int, rule nlpca.Settings) metrics.Decibels {
	stabilities, variances := make([]float64, len(sources)), make([]float64, len(sources))
	for i, source := range sources {
		stabilities[i], variances[i] = source.computeMoments(rule.Nonlinearity)
	}
	if rule.Hierarchic || rule.FixedSign && slices.Min(stabilities) < 0 {
		return newUndefinedDecibels()
	}
	return poolCrosstalk(len(sources), sampleCount, func(i, j int) float64 {
		return (variances[i] + variances[j] + stabilities[j]*stabilities[j]) / math.Pow(math.Abs(stabilities[i])+math.Abs(stabilities[j]), 2)
	})
}

// applyTheory sets the Cramér-Rao bound and each fixed nonlinearity's asymptotic SIR, if every source has a known density.
func (c *comparison) applyTheory(signals Synthetic) {
	sources := make([]distribution, len(signals.Families))
	for i, family := range signals.Families {
		var ok bool
		if sources[i], ok = newDistribution(family); !ok {
			return
		}
	}
	c.CramerRaoSIR = computeCramerRaoSIR(sources, signals.Length)
	if signals.Noise != nil || signals.Outliers > 0 { // the bound still holds, since independent disturbances add no information
		return
	}
	for _, history := range c.histories {
		if !history.isFitted() && !history.Refine {
			history.asymptoticSIR = new(computeAsymptoticSIR(sources, signals.Length, history.method.Rule))
		}
	}
}
