package artifact

import (
	"slices"

	"github.com/bss/bss/internal/eeg/biosignal"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// blinkTrain locates the blinks in the training set.
type blinkTrain struct {
	component   int // the one that shows them most clearly
	peakIndices []int
}

// replaceBlinkComponents returns removals with the principal dimensions of the mean blink first, in place of the components
// that those span. ICA may spread a blink over several components, differently in each run, but the mean blink
// depends only on the times of the blinks. Components in excluded contribute nothing to the new dimensions.
func (d *Decomposition) replaceBlinkComponents(removals []removal, excluded []int) ([]removal, error) {
	const maxSharedFraction = 0.5 // of a component's variance, above which the dimensions replace it
	if d.blinks == nil || !slices.ContainsFunc(removals, func(r removal) bool { return r.Component == d.blinks.component && r.Kind == Eyes }) {
		return removals, nil
	}
	dimensions, err := d.findBlinkDimensions(slices.DeleteFunc(series.Indices(len(d.Labels)), func(k int) bool { return slices.Contains(excluded, k) }))
	if err != nil {
		return nil, err
	}
	replaced := slices.Clone(dimensions)
	for _, r := range removals {
		// Deflate, so that no signal is removed twice.
		filter, pattern := slices.Clone(r.filter), slices.Clone(r.pattern)
		for _, dimension := range dimensions {
			floats.AddScaled(filter, -floats.Dot(r.filter, dimension.pattern), dimension.filter)
			floats.AddScaled(pattern, -floats.Dot(dimension.filter, r.pattern), dimension.pattern)
		}
		if gain := floats.Dot(filter, pattern); gain > 1-maxSharedFraction {
			floats.Scale(1/gain, pattern)
			r.filter, r.pattern = filter, pattern
			replaced = append(replaced, r)
		}
	}
	return replaced, nil
}

// findBlinkDimensions returns the principal components of the mean blink in the given components. It detects
// the blinks again in the first of them until the result no longer depends on the component that first showed them.
func (d *Decomposition) findBlinkDimensions(components []int) (dimensions []removal, err error) {
	const maxIterationCount = 4
	peaks, activation := d.blinks.peakIndices, make([]float32, d.TrainingSet.Cols)
	for range maxIterationCount {
		if dimensions, err = d.decomposeMeanBlink(peaks, components); err != nil {
			return nil, err
		}
		kernel.MatMul(kernel.RowVector(activation), dense.ToFloat32(mat.NewDense(1, len(d.Means), dimensions[0].filter)), d.TrainingSet.Block)
		refined := detectBlinks(activation, &octaveFilterBank{sampleRate: d.TrainingSet.Rate})
		if 2*len(refined) < len(peaks) || slices.Equal(refined, peaks) {
			break
		}
		peaks = refined
	}
	return dimensions, nil
}

// decomposeMeanBlink returns at least one principal component of the mean blink at peaks, after whitening
// the activity between the blinks. Each spatial filter thus passes as little of that activity as it can.
func (d *Decomposition) decomposeMeanBlink(peaks, components []int) (dimensions []removal, err error) {
	const maxDimensionCount = 3 // the eyes are one dipole pair
	// A dimension's mean power, relative to the background, must be material, and exceed what averaging leaves of the background.
	const minPowerRatio, minPowerToNoiseRatio = 0.5, 20
	mean, covariance := d.averageBlinks(peaks)
	background := dense.FromFunc(len(components), len(components), func(i, j int) float64 { return covariance.At(components[i], components[j]) })
	whitener, err := dense.InvSqrt(background)
	if err != nil {
		return nil, err
	}
	whitened := dense.Mul(whitener, dense.SelectRows(mean, components))
	energies, directions, err := dense.Eigen(dense.MulT(whitened, whitened))
	if err != nil {
		return nil, err
	}
	filters := dense.Mul(dense.SelectRows(directions, series.Indices(min(maxDimensionCount, len(components)))), whitener)
	patterns := dense.Mul(dense.Mul(filters, background), dense.SelectRows(d.Patterns, components))
	filters = dense.Mul(filters, dense.SelectRows(d.Unmixing, components))
	for k := range filters.RawMatrix().Rows {
		if power := energies[k] / float64(mean.RawMatrix().Cols); k > 0 && power < max(minPowerRatio, minPowerToNoiseRatio/float64(len(peaks))) {
			break
		}
		dimensions = append(dimensions, removal{Component: d.blinks.component, Kind: Eyes, filter: filters.RawRowView(k), pattern: patterns.RawRowView(k), blinkRank: k + 1})
	}
	return dimensions, nil
}

// averageBlinks returns the mean of the activations around peaks [components x samples], and their covariance elsewhere.
func (d *Decomposition) averageBlinks(peaks []int) (mean, background *mat.Dense) {
	const regularization = 1e-6 // the activations have unit power
	const maxBlockLength = 2048 // for accurate float32 sums
	x, halfWidth := d.Activations, int(eventHalfWidthSeconds*d.TrainingSet.Rate)
	sum, background := series.NewBlock(x.Rows, 2*halfWidth+1), mat.NewDense(x.Rows, x.Rows, nil)
	start, backgroundLength := 0, 0
	for _, peak := range append(slices.Clone(peaks), x.Cols+halfWidth) {
		for end := peak - halfWidth; start < end; start += maxBlockLength {
			block := x.Slice(start, min(start+maxBlockLength, end))
			kernel.AddGram(dense.View(background), block)
			backgroundLength += block.Cols
		}
		if start = peak + halfWidth + 1; peak >= halfWidth && start <= x.Cols {
			kernel.AddScaled(sum, 1/float32(len(peaks)), x.Slice(peak-halfWidth, start))
		}
	}
	kernel.MirrorLower(dense.View(background))
	background.Scale(1/float64(max(backgroundLength, 1)), background)
	for k := range x.Rows {
		background.Set(k, k, background.At(k, k)+regularization)
	}
	return dense.FromFunc(sum.Rows, sum.Cols, func(k, t int) float64 { return float64(sum.Row(k)[t]) }), background
}

// computeBlinkGate returns a weight for each sample of activation, that of the first blink
// dimension: 1 during a blink or a saccade, and 0 elsewhere. f is that dimension's filter.
func (f artifactFilter) computeBlinkGate(activation []float32, bank *octaveFilterBank) series.Block {
	const onsetRatio, fullRatio = 10, 30 // of the power in the band of blinks, to its noise floor
	fromLevel, toLevel := bank.findLevel(maxOcularHz), bank.findLevel(minBlinkHz)
	floor := float32(kernel.Sum(f.noiseFloors[fromLevel:toLevel])) + kernel.Epsilon
	filled := slices.Clone(activation)
	biosignal.FillAndRemoveOffset(filled)
	power := bank.applyBandPass(filled, minBlinkHz, maxOcularHz)
	bank.smoothProduct(power, power, power, toLevel-1)
	gate := kernel.RowVector(power)
	kernel.AffineInPlace(gate, 1/((fullRatio-onsetRatio)*floor), -float32(onsetRatio)/(fullRatio-onsetRatio))
	for range 2 { // clamps to [0, 1]
		kernel.ClampMin(gate, 0)
		kernel.AffineInPlace(gate, -1, 1)
	}
	return gate
}
