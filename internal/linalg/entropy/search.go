package entropy

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/blockpool"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/linalg/moments"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// angleCount is the number of evenly spaced angles in a quarter turn. A further quarter turn only swaps the outputs.
const angleCount = 16

// pairRotation is a rotation of the outputs i and j, with the decrease in the sum of their entropies.
type pairRotation struct {
	i, j        int
	angle, gain float64
}

// EscapeLocalOptima rotates each pair of rows of w whose outputs on data have a significantly lower sum of
// entropies at a distant angle. The outputs must be about white. Unlike the contrast of a fixed nonlinearity, that
// sum has its global minimum at the sources whatever their densities (Learned-Miller and Fisher 2003).
func EscapeLocalOptima(data *moments.Dataset, w *mat.Dense) (rotated *mat.Dense, found bool) {
	const maxSweeps, confirmationSamples = 8, 1 << 15
	const screeningSamplesPerOutput, minScreeningSamples, maxScreeningSamples = 64, 1 << 11, 1 << 12
	defer data.ReleaseOutputs()
	rotated = mat.DenseCopyOf(w)
	n := w.RawMatrix().Rows
	isStale := slices.Repeat([]bool{true}, n) // changed since its pairs were last scanned
	for sweep := 0; sweep < maxSweeps && slices.Contains(isStale, true); sweep++ {
		y := data.ComputeOutputs(rotated, min(max(minScreeningSamples, screeningSamplesPerOutput*n), maxScreeningSamples))
		pairs := slices.DeleteFunc(findSuspectPairs(y), func(p pairRotation) bool { return !isStale[p.i] && !isStale[p.j] })
		parallel.For(len(pairs), func(_, k int) { pairs[k].scanAngles(y) })
		slices.SortStableFunc(pairs, func(a, b pairRotation) int { return cmp.Compare(b.gain, a.gain) })
		clear(isStale)
		for _, p := range pairs {
			if p.gain == 0 || isStale[p.i] || isStale[p.j] {
				continue
			}
			// A subset has false positives, so the rotation is confirmed on more samples.
			rows := dense.SelectRows(rotated, []int{p.i, p.j})
			if y.Cols < data.X.Cols && !p.isConfirmed(data.ComputeOutputs(rows, confirmationSamples)) {
				continue
			}
			sin, cos := math.Sincos(p.angle)
			kernel.Rotate(dense.View(rows), []kernel.Rotation{{Cos: cos, Sin: sin}})
			rotated.SetRow(p.i, rows.RawRowView(0))
			rotated.SetRow(p.j, rows.RawRowView(1))
			isStale[p.i], isStale[p.j], found = true, true, true
		}
	}
	return rotated, found
}

// findSuspectPairs returns the pairs of rows of y that may be mixtures, most dependent first: those with correlated
// nonlinear features, and those whose rows are both so near a Gaussian in these features that a mixture would not show.
func findSuspectPairs(y series.Block) []pairRotation {
	const featureCount = 3
	const minChiSquare = 20 // with 8 degrees of freedom, 1% of independent pairs exceed it
	const minSuspectCount = 6
	n, sampleCount := y.Rows, float64(y.Cols)
	features, contrast := blockpool.Get(featureCount*n, y.Cols), make([]float64, n)
	defer blockpool.Release(&features)
	parallel.For(n, func(_, i int) {
		contrast[i] = computeFeatures(features.SliceRows(featureCount*i, featureCount*(i+1)), kernel.RowView(y, i))
	})
	correlation := mat.NewDense(features.Rows, features.Rows, nil)
	dense.AddApproxGram(correlation, features)
	var pairs []pairRotation
	for i := range n {
		for j := range i {
			chiSquare := 0.0
			for k := range featureCount {
				row := correlation.RawRowView(featureCount*i + k)[featureCount*j:][:featureCount]
				chiSquare += sampleCount * floats.Dot(row, row)
			}
			if chiSquare > minChiSquare || sampleCount*(contrast[i]+contrast[j]) < 4*minChiSquare {
				pairs = append(pairs, pairRotation{i: i, j: j, gain: chiSquare})
			}
		}
	}
	slices.SortStableFunc(pairs, func(a, b pairRotation) int { return cmp.Compare(b.gain, a.gain) })
	// The cost stays linear in n: beyond the first few, a pair is kept only if one of its rows is in no other.
	isCovered, suspects := make([]bool, n), pairs[:0]
	for _, p := range pairs {
		if len(suspects) < minSuspectCount || !isCovered[p.i] || !isCovered[p.j] {
			suspects, isCovered[p.i], isCovered[p.j] = append(suspects, p), true, true
		}
	}
	return suspects
}

// computeFeatures sets the rows of features to y, tanh y and tanh² y, centered and orthonormalized in that
// order. It returns the contrast of y under tanh, which is zero for a Gaussian.
func computeFeatures(features, y series.Block) (contrast float64) {
	sampleCount, tanhEnergy := float64(y.Cols), []float64{0}
	linear, odd, even := kernel.RowView(features, 0), kernel.RowView(features, 1), kernel.RowView(features, 2)
	kernel.AddWeighted(linear, float32(1/computeRMS(y.Row(0))), y, 0, y, 0)
	kernel.Tanh(odd, linear, 1, tanhEnergy)
	kernel.MulElem(even, odd, odd)
	slope, power := kernel.Dot(odd.Row(0), linear.Row(0))/sampleCount, tanhEnergy[0]/sampleCount
	for k := range features.Rows {
		feature := kernel.RowView(features, k)
		kernel.AffineInPlace(feature, 1, float32(-kernel.Sum(feature.Row(0))/sampleCount))
		for l := range k {
			kernel.AddScaled(feature, float32(-kernel.Dot(feature.Row(0), features.Row(l))), kernel.RowView(features, l))
		}
		kernel.SetRowNorms(feature, 1)
	}
	stability := slope - (1 - power)
	return stability * stability / max(power-slope*slope, 1e-6)
}

// scanAngles sets p.angle to the angle with the lowest sum of entropies of rows p.i and p.j of y, and p.gain to the
// decrease. The gain is zero if it is insignificant, or if the sum decreases all the way there, as a local solver finds that.
func (p *pairRotation) scanAngles(y series.Block) {
	const angleStep = math.Pi / 2 / angleCount
	pair := newSignalPair(y.Row(p.i), y.Row(p.j))
	var entropies [angleCount]float64
	best := 0
	evaluateAngles := func(indices ...int) {
		for _, k := range indices {
			if entropies[k] = pair.sumEntropies(float64(k) * angleStep); entropies[k] < entropies[best] {
				best = k
			}
		}
	}
	// The angles near zero are evaluated only if a distant one is better than zero, and the odd ones only beside the best.
	if evaluateAngles(0, 4, 6, 8, 10, 12); best != 0 {
		evaluateAngles(2, angleCount-2)
	}
	if p.gain = 0; best <= 2 || best >= angleCount-2 {
		return
	}
	evaluateAngles(best-1, best+1)
	if isSignificantGain(entropies[0], entropies[best], y.Cols) {
		p.angle, p.gain = float64(best)*angleStep, entropies[0]-entropies[best]
	}
}

// isConfirmed reports whether the rotation also lowers the entropies of the two rows of y significantly.
func (p *pairRotation) isConfirmed(y series.Block) bool {
	pair := newSignalPair(y.Row(0), y.Row(1))
	return isSignificantGain(pair.sumEntropies(0), pair.sumEntropies(p.angle), y.Cols)
}

// isSignificantGain compares the sums of two entropies before and after a rotation.
func isSignificantGain(before, after float64, sampleCount int) bool {
	const minLogLikelihoodGain = 4 // in nats, over all samples
	const minRelativeGain = 0.1    // of the negentropy; real sources are dependent enough to give smaller gains
	return before-after > minLogLikelihoodGain/float64(sampleCount)+minRelativeGain*max(0, 2*Gaussian-before)
}

// signalPair holds two signals, and scratch space for a combination of them.
type signalPair struct{ a, b, combination series.Block }

func newSignalPair(a, b []float32) signalPair {
	return signalPair{kernel.RowVector(a), kernel.RowVector(b), series.NewBlock(1, len(a))}
}

// sumEntropies returns the sum of the entropies of the signals, rotated by angle and scaled to unit variance.
func (s signalPair) sumEntropies(angle float64) (sum float64) {
	sin, cos := math.Sincos(angle)
	for _, weights := range [2][2]float64{{cos, sin}, {-sin, cos}} {
		kernel.AddWeighted(s.combination, float32(weights[0]), s.a, float32(weights[1]), s.b, 0)
		sum += Gaussian - EstimateNegentropy(s.combination.Row(0))
	}
	return sum
}
