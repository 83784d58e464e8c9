package bleed

import (
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/stat"
)

const (
	// maxCoupling bounds the entries of the coupling matrices, which are power ratios.
	maxCoupling = 100
	// A source rests while another is dominant if their envelopes overlap by less than maxRestingOverlap, and its
	// microphone follows the other source by more than minBleedModulation. Speakers overlap by 0.1 to 0.3, and
	// instruments by 0.5 to 0.9. The modulation is 1 without bleed, and about 2.5 for bleed alone.
	maxRestingOverlap, minBleedModulation = 0.45, 2
	// maxResidualFraction is the fraction of the cancelled bleed that is assumed to remain after the filters, at
	// most, where a source that does not rest prevents a measurement.
	maxResidualFraction = 0.1
	// maxPauseLevel is the power in a pause, relative to the mean. Without pauses, noise cannot be told from a sustained source.
	maxPauseLevel = 0.03
	// presenceRatio and maxFilterGain are the values of the fields of Model.
	presenceRatio, maxFilterGain = 32, 4
)

// FitSuppressor estimates the coupling matrices and noise spectra of r, which holds excerpts of a recording.
// filtered is r after c's filters, as for [Model.Separate]. The model has an output for each microphone.
func (c *Cancellation) FitSuppressor(ctx context.Context, r, filtered series.Reader) (*Model, error) {
	n, fftSize := len(c.layout.Microphones), spatial.ChooseFFTSize(spatial.ShortWindowSeconds, r.Info())
	m := &Model{Array: c.layout.Array, FFTSize: fftSize, Outputs: series.Indices(n), MaxFilterGain: maxFilterGain}
	m.Coupling, m.Noise = make(spatial.Floats, 2*n*n*m.binCount()), make(spatial.Floats, n*m.binCount())
	powers, err := readGroupPowers(ctx, zeroOutliers(m.stackInputs(r, filtered)), fftSize) // the microphones, then the filter outputs
	if err != nil {
		return nil, err
	}
	levels := series.NewBlock(2*n, powers.Cols)
	kernel.SumRows(levels, powers.Block)
	if levels = levels.SliceRows(n, 2*n); hasPauses(levels) {
		m.estimateNoise(powers)
	}
	weights, means := weightFrames(levels), series.NewMatrix[float64](powers.Count()*n, 2*n)
	for group := range powers.Count() {
		kernel.MatMulAddT(means.SliceRows(group*n, (group+1)*n), weights, powers.Group(group))
	}
	speechPowers := powers
	speechPowers.Rows = spatial.CountSpeechBins(fftSize, preprocess.SampleRateOrDefault(r.Info())) / binsPerGroup * powers.RowsPerGroup
	overlaps := make([]bool, n)
	parallel.For(n, func(_, i int) {
		isResting := make([]bool, n)
		for j := range n {
			mayRest := !slices.Contains(c.layout.Sources, i) || measureOverlap(levels.Row(i), levels.Row(j), weights.Row(j)) < maxRestingOverlap
			isResting[j] = c.layout.canBleed(j, i) && mayRest && statistics.Median(measureModulation(speechPowers, i, n+j, weights.Row(j))) > minBleedModulation
		}
		c.HasBleed[i] = c.HasBleed[i] || slices.Contains(isResting, true)
		for j := range n {
			if c.HasBleed[i] && c.layout.canBleed(j, i) {
				var modulations []float64
				if isResting[j] {
					modulations = measureModulation(powers, n+i, n+j, weights.Row(j))
				}
				c.setCoupling(m, means, i, j, modulations)
				overlaps[i] = overlaps[i] || !isResting[j]
			}
		}
	})
	if slices.Contains(overlaps, true) { // in a conversation, the rule would mistake the leakage of a moving speaker for a source
		m.PresenceRatio = presenceRatio
	}
	return m, ctx.Err()
}

// hasPauses reports whether the outputs, whose broadband powers are levels, are all inactive at times.
func hasPauses(levels series.Block) bool {
	totals := series.NewBlock(1, levels.Cols)
	kernel.SumRows(totals, levels)
	return float64(statistics.EstimateNoiseFloor(totals.Row(0), statistics.ConversationLevel)) < maxPauseLevel*kernel.Sum(totals.Row(0))/float64(totals.Cols)
}

// estimateNoise sets m.Noise from the powers of the filter outputs.
func (m *Model) estimateNoise(powers stft.Groups) {
	const noiseBiasFactor = 2 // the ratio of the mean noise power to its low quantile
	n := len(m.Microphones)
	for f := range m.binCount() {
		noise := m.Noise.Row(f, m.binCount())
		if f%binsPerGroup > 0 {
			copy(noise, m.Noise.Row(f-1, m.binCount()))
			continue
		}
		for i := range n {
			noise[i] = noiseBiasFactor * statistics.EstimateNoiseFloor(powers.Group(f/binsPerGroup).Row(n+i), statistics.ConversationLevel)
		}
	}
}

// weightFrames returns weights, [outputs x frames] with rows that sum to 1, that select the frames in which each output
// is most dominant. levels, [outputs x frames], has their broadband powers.
func weightFrames(levels series.Block) series.Block {
	const (
		squaringCount = 4   // a weight is the 16th power of the output's fraction of the total
		minFraction   = 0.1 // keeps the weights from underflow
		// The total includes a floor, so that no output dominates a pause.
		peakQuantile, minRelativePower = 0.98, 4e-4
	)
	weights, totals := levels.Clone(), series.NewBlock(1, levels.Cols)
	kernel.SumRows(totals, levels)
	floor := max(statistics.EstimateNoiseFloor(totals.Row(0), statistics.ConversationLevel), minRelativePower*kernel.ApproxQuantile(totals.Row(0), peakQuantile))
	kernel.DivElem(weights, weights, kernel.Broadcast(totals, weights), floor+spatial.PowerFloor)
	kernel.ClampMin(weights, minFraction)
	for range squaringCount {
		kernel.MulElem(weights, weights, weights)
	}
	for i := range weights.Rows {
		kernel.Scale(kernel.RowView(weights, i), float32(1/kernel.Sum(weights.Row(i))))
	}
	return weights
}

// setCoupling sets entry (i, j) of m's coupling matrices. means has a row per group and source: the powers of the microphones
// and then of the filter outputs where that source is dominant. The power of source i would count as leakage,
// so the coupling is limited by that of the filter, except as far as output i follows source j. modulations measures that, and is
// nil unless source i rests.
func (c *Cancellation) setCoupling(m *Model, means series.Matrix[float64], i, j int, modulations []float64) {
	n, groupCount := len(m.Microphones), countGroups(m.binCount())
	filterBinsPerGroup := float64(binsPerGroup*(c.response.BinCount-1)) / float64(m.binCount()-1)
	for group := range groupCount {
		var bleed, residual, source float64
		from, to := max(0, group-1), min(group+2, groupCount)
		for neighbour := from; neighbour < to; neighbour++ {
			row, noise := means.Row(neighbour*n+j), m.Noise.Row(neighbour*binsPerGroup, m.binCount())
			bleed, residual, source = bleed+row[i], residual+row[n+i]-float64(noise[i]), source+row[n+j]+spatial.PowerFloor
		}
		bleed, residual = min(bleed/source, maxCoupling), min(max(residual, 0)/source, maxCoupling)
		cancelled := c.measureCoupling(i, j, int(float64(from)*filterBinsPerGroup), min(int(float64(to)*filterBinsPerGroup)+1, c.response.BinCount-1))
		leakedFraction := 0.0
		if modulations != nil {
			leakedFraction = min(1, (stat.Mean(modulations[from:to], nil)-1)/(minBleedModulation-1))
		}
		bleed, residual = max(min(bleed, cancelled), leakedFraction*bleed), max(min(residual, maxResidualFraction*cancelled), leakedFraction*residual)
		for f := group * binsPerGroup; f < min((group+1)*binsPerGroup, m.binCount()); f++ {
			outputCoupling, microphoneCoupling := m.couplingMatrices(f)
			outputCoupling.Row(i)[j], microphoneCoupling.Row(i)[j] = float32(residual), float32(bleed)
		}
	}
}

// measureOverlap returns the cosine similarity of two amplitude envelopes, given as powers. It first subtracts from
// target the leakage of source, which it measures in the frames that weights selects.
func measureOverlap(target, source, weights []float32) float64 {
	leakage := kernel.Dot(weights, target) / (kernel.Dot(weights, source) + kernel.Epsilon)
	var product, energy float64
	for t, power := range source {
		own := max(0, float64(target[t])-leakage*float64(power))
		product, energy = product+math.Sqrt(own*float64(power)), energy+own
	}
	return product / math.Sqrt(energy*kernel.Sum(source)+kernel.Epsilon)
}

// measureModulation returns the factor by which the mean power of row target rises where row source is strong, within the
// frames that weights selects, for each group of powers.
func measureModulation(powers stft.Groups, target, source int, weights []float32) []float64 {
	ratios, emphasis := make([]float64, powers.Count()), series.NewBlock(1, powers.Cols)
	for group := range ratios {
		targetPower, sourcePower := powers.Group(group).Row(target), kernel.RowView(powers.Group(group), source)
		kernel.DivElem(emphasis, sourcePower, sourcePower, float32(kernel.Dot(weights, sourcePower.Row(0)))+spatial.PowerFloor)
		kernel.MulElem(emphasis, emphasis, kernel.RowVector(weights))
		ratios[group] = kernel.Dot(emphasis.Row(0), targetPower) / (kernel.Sum(emphasis.Row(0))*kernel.Dot(weights, targetPower) + kernel.Epsilon)
	}
	return ratios
}
