package artifact

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/eeg/biosignal"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// noiseFloorScale converts the noise floor of a band's short-time power, a low quantile, to about its mean.
const noiseFloorScale = 1.5

// driftCutoffHz is the frequency below which a component contains the channels' drift, since the fit excluded that band.
const driftCutoffHz = 1

// channelGroupCount is the number of disjoint channel groups whose disagreement measures the leakage into a component.
const channelGroupCount = 3

// removal selects a component. Only the artifact of class Kind is removed from it, or all of it if Kind is empty.
type removal struct {
	Component int
	Kind      Kind
	// The spatial filter and the topography, per channel. They are the component's own unless blinks are removed.
	filter, pattern []float64
	blinkRank       int // from 1 for the dimensions of the mean blink, and 0 for a component
}

// The power that leaks into a component, relative to the excess power of its group residuals.
const (
	disturbanceResidualLeakage = 1.5 // the most that a disturbance in one channel gives
	driftResidualLeakage       = 0.3 // below driftCutoffHz, where all channels drift and their contributions partly cancel
)

// artifactProfile confines the removal of one class to its band and its times.
type artifactProfile struct {
	minHz float64 // lower frequencies are never removed
	// thresholdRatio is the power, relative to the leakage from other sources, above which a band is attenuated.
	thresholdRatio  float32
	residualLeakage float32 // above driftCutoffHz
	// Below onsetHz, the artifact's power at any time is at most maxGrowth times that in the next higher octave.
	// So an oscillation of the brain stays unless the artifact is present above it. Zero is no limit.
	onsetHz   float64
	maxGrowth float32
}

func (k Kind) profile() artifactProfile {
	p := artifactProfile{minHz: 0.1, thresholdRatio: 1.5, residualLeakage: disturbanceResidualLeakage, onsetHz: driftCutoffHz, maxGrowth: 4}
	switch k {
	case "":
		p.residualLeakage, p.maxGrowth = 0, 0
	case Heart:
		p.minHz = 1
	case Muscle: // muscles contract together, and white noise has half the power in each lower octave
		p.minHz, p.residualLeakage, p.onsetHz, p.maxGrowth = 12, 0, 25, 1
	case ChannelNoise: // a pop is rare and large, and a step has twice the power in each lower octave
		p.thresholdRatio, p.residualLeakage, p.onsetHz = 10, 0, maxOcularHz
	}
	return p
}

// artifactFilter extracts the artifact from one component, by wavelet thresholding.
type artifactFilter struct {
	removal
	// Per wavelet level that is filtered: the noise floor of the component, which
	// is attributed to the brain, and that of its group residuals.
	noiseFloors, residualFloors []float32
}

// rowsPerRemoval counts a component's activation and its group residuals.
const rowsPerRemoval = 1 + channelGroupCount

// extractArtifacts returns one artifact signal per removal, at the scale of its filter. In each band and
// at each time, the artifact is the component's excess over the power that leaks into it from other sources.
func (d *Decomposition) extractArtifacts(ctx context.Context, removals []removal) (series.Reader, error) {
	const chunkSeconds, marginSeconds, minCacheSize = 96, 16, 4 << 20
	info, signals := d.Info(), d.computeGroupResiduals(removals)
	filters, err := newArtifactFilters(ctx, signals, removals)
	if err != nil {
		return nil, err
	}
	chunkLength := cmp.Or(info.Epoch, int(chunkSeconds*min(info.Rate, 512)))
	info.Channels = series.Numbered("part", len(filters))
	return spool.NewCachedReader(series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		from, to := startSample, startSample+dst.Cols
		if margin := int(marginSeconds * info.Rate); info.Epoch == 0 {
			from, to = max(0, from-margin), min(to+margin, info.Frames)
		}
		x, err := series.Load(context.Background(), series.Section(signals, from, to))
		if err != nil {
			return err
		}
		var blinkGate series.Block
		if filters[0].blinkRank == 1 {
			blinkGate = filters[0].computeBlinkGate(x.Row(0), &octaveFilterBank{sampleRate: info.Rate})
		}
		parallel.For(len(filters), func(_, k int) {
			extracted := filters[k].extractArtifact(x.SliceRows(k*rowsPerRemoval, (k+1)*rowsPerRemoval), blinkGate, &octaveFilterBank{sampleRate: info.Rate})
			copy(dst.Row(k), extracted[startSample-from:])
		})
		return nil
	}}, chunkLength, max(minCacheSize, 3*chunkLength*len(filters))), nil
}

// computeGroupResiduals returns rowsPerRemoval signals for each removal, without line noise: the component's activation,
// and then what each channel group contributes to it from sources that are not removed. Those contributions cancel in
// the sum. They grow with movement, drift and brain activity, and so does what the spatial filter fails to cancel.
func (d *Decomposition) computeGroupResiduals(removals []removal) series.Reader {
	channelCount := len(d.Means)
	weights := mat.NewDense(rowsPerRemoval*len(removals), channelCount, nil)
	for k, r := range removals {
		filter, pattern, order := r.filter, r.pattern, series.Indices(channelCount)
		weights.SetRow(k*rowsPerRemoval, filter)
		slices.SortFunc(order, func(a, b int) int { return cmp.Compare(filter[b]*pattern[b], filter[a]*pattern[a]) })
		for rank, c := range order {
			residualFilter := weights.RawRowView(k*rowsPerRemoval + 1 + rank%channelGroupCount)
			residualFilter[c] += filter[c]
			for _, other := range removals {
				floats.AddScaled(residualFilter, -filter[c]*other.pattern[c], other.filter)
			}
		}
	}
	signals := d.applySpatialFilters(weights)
	if len(d.LineFrequenciesHz) == 0 {
		return signals
	}
	return Subtract(signals, d.EstimateLineNoise(signals))
}

// applySpatialFilters returns weights [outputs x channels] times the centered recording.
// Missing samples in a channel with zero weight do not propagate.
func (d *Decomposition) applySpatialFilters(weights *mat.Dense) series.Reader {
	rows, n := weights.Dims()
	usedChannels := slices.DeleteFunc(series.Indices(n), func(c int) bool { return mat.Norm(weights.ColView(c), 1) == 0 })
	usedWeights := dense.FromFunc(rows, len(usedChannels), func(i, k int) float64 { return weights.At(i, usedChannels[k]) })
	return instantaneous.Apply(series.Select(d.Recording, usedChannels), usedWeights, dense.SelectElements(d.Means, usedChannels), series.Numbered("source", rows))
}

// newArtifactFilters estimates the noise floors of each removal from evenly spaced chunks of signals.
func newArtifactFilters(ctx context.Context, signals series.Reader, removals []removal) ([]artifactFilter, error) {
	const chunkCount, chunkSeconds = 8, 24
	info, filters := signals.Info(), make([]artifactFilter, len(removals))
	x, err := subsample.NewLeadingBlocks(chunkCount, int(chunkSeconds*min(info.Rate, 512)), info.Frames).Load(ctx, signals)
	if err != nil {
		return nil, err
	}
	return filters, parallel.TryFor(ctx, len(filters), func(_, k int) error {
		filters[k] = newArtifactFilter(removals[k], x.SliceRows(k*rowsPerRemoval, (k+1)*rowsPerRemoval), &octaveFilterBank{sampleRate: info.Rate})
		return nil
	})
}

// newArtifactFilter estimates the noise floors from signals, which it overwrites. An artifact that never pauses raises the
// floor of its own band, so floors are capped by extrapolation from the band near 8 Hz, where the brain dominates.
func newArtifactFilter(r removal, signals series.Block, bank *octaveFilterBank) artifactFilter {
	const brainReferenceHz = 8
	const maxLeakageGrowth = 2 // leakage is a property of the spatial filter, so it varies little with frequency
	levelCount, brainLevel, driftLevel := bank.findLevel(r.Kind.profile().minHz), bank.findLevel(brainReferenceHz*math.Sqrt2), bank.findLevel(driftCutoffHz)
	floors, residualFloors := make([]float32, max(levelCount, brainLevel+1)), make([]float32, max(levelCount, brainLevel+1))
	analyzer := newBandAnalyzer(signals, bank)
	for level := 0; level < min(len(floors), driftLevel) && r.Kind != ""; level++ {
		analyzer.analyzeLevel(level)
		floors[level] = noiseFloorScale * statistics.EstimateNoiseFloor(analyzer.power.Row(0), statistics.BiosignalLevel)
		residualFloors[level] = noiseFloorScale * statistics.EstimateNoiseFloor(analyzer.residualPower.Row(0), statistics.BiosignalLevel)
	}
	for level := range floors {
		switch {
		case level >= driftLevel: // the chunks are too short to measure these; EEG has about equal power in each octave
			residualFloors[level] = residualFloors[level-1]
		case r.Kind == Muscle && level < brainLevel:
			floors[level] = min(floors[level], floors[brainLevel]*computeWhiteNoiseGain(level)/computeWhiteNoiseGain(brainLevel))
		case r.Kind == Eyes && level > brainLevel && residualFloors[brainLevel] > 0:
			floors[level] = min(floors[level], maxLeakageGrowth*floors[brainLevel]*residualFloors[level]/residualFloors[brainLevel])
		}
	}
	return artifactFilter{r, floors[:levelCount], residualFloors[:levelCount]}
}

// computeWhiteNoiseGain returns the power of unit-variance white noise in the band of level.
func computeWhiteNoiseGain(level int) float32 {
	if level == 0 {
		return 0.52
	}
	return 0.082 / float32(int(1)<<(level-1)) * []float32{1, 0.85}[min(level-1, 1)]
}

// bandAnalyzer splits a component's activation and its group residuals into octave bands.
type bandAnalyzer struct {
	bank      *octaveFilterBank
	remainder series.Block // [rowsPerRemoval x samples], below the last level analyzed
	// Of the last level: the activation's band, its short-time power, and that of the group residuals together.
	band, power, residualPower series.Block
}

// newBandAnalyzer returns an analyzer that overwrites signals.
func newBandAnalyzer(signals series.Block, bank *octaveFilterBank) *bandAnalyzer {
	for row := range signals.Rows {
		biosignal.FillAndRemoveOffset(signals.Row(row))
	}
	scratch := series.NewBlock(3, signals.Cols)
	return &bandAnalyzer{bank, signals, kernel.RowView(scratch, 0), kernel.RowView(scratch, 1), kernel.RowView(scratch, 2)}
}

// analyzeLevel must be called for each level in ascending order.
func (a *bandAnalyzer) analyzeLevel(level int) {
	a.residualPower.Clear()
	for row := 1; row < a.remainder.Rows; row++ {
		a.bank.extractBand(a.band.Row(0), a.remainder.Row(row), level)
		kernel.MulElem(a.band, a.band, a.band)
		kernel.AddScaled(a.residualPower, 1, a.band)
	}
	if a.remainder.Rows > 1 {
		a.bank.smoothPower(a.residualPower.Row(0), level)
	}
	a.bank.extractBand(a.band.Row(0), a.remainder.Row(0), level)
	a.bank.smoothProduct(a.power.Row(0), a.band.Row(0), a.band.Row(0), level)
}

// extractArtifact returns the artifact in the activation, the first row of signals. It overwrites signals.
// Missing samples stay NaN. For each level, with P the activation's power and R that of the group residuals:
//
//	leakage  = noiseFloor (1 - blinkGate) + residualLeakage max(0, R - residualTolerance residualFloor)
//	artifact = min(max(0, P - thresholdRatio leakage), maxGrowth previousArtifact)
//	gain     = artifact / P
func (f artifactFilter) extractArtifact(signals, blinkGate series.Block, bank *octaveFilterBank) []float32 {
	const residualTolerance = 3 // the normal fluctuation of short-time power above its floor
	profile, scratch := f.Kind.profile(), series.NewBlock(3, signals.Cols)
	extracted, artifactPower, previousPower := kernel.RowView(scratch, 0), kernel.RowView(scratch, 1), kernel.RowView(scratch, 2)
	kernel.Affine(extracted.Row(0), signals.Row(0), 0, 0)
	if f.Kind == Muscle { // its profile uses no group residuals
		signals = signals.SliceRows(0, 1)
	}
	analyzer := newBandAnalyzer(signals, bank)
	for level, floor := range f.noiseFloors {
		analyzer.analyzeLevel(level)
		excess, threshold, isDrift := analyzer.residualPower, profile.thresholdRatio*floor, level >= bank.findLevel(driftCutoffHz)
		kernel.AffineInPlace(excess, 1, -residualTolerance*f.residualFloors[level])
		kernel.ClampMin(excess, 0)
		residualLeakage := profile.residualLeakage
		if isDrift {
			residualLeakage = driftResidualLeakage
		}
		kernel.AddWeighted(artifactPower, 1, analyzer.power, -profile.thresholdRatio*residualLeakage, excess, -threshold)
		if f.blinkRank > 0 && level >= bank.findLevel(2*maxOcularHz) { // within a blink, nothing is retained
			kernel.AddScaled(artifactPower, threshold, blinkGate)
		}
		kernel.ClampMin(artifactPower, 0)
		if f.blinkRank > 1 && !isDrift { // between blinks, a minor dimension is mostly brain activity
			kernel.MulElem(artifactPower, artifactPower, blinkGate)
		}
		if level > 0 && profile.maxGrowth > 0 && level >= bank.findLevel(profile.onsetHz) {
			bank.applyLowPass(previousPower.Row(0), level+1, level+2)
			kernel.AddWeighted(excess, 1, artifactPower, -profile.maxGrowth, previousPower, 0)
			kernel.ClampMin(excess, 0)
			kernel.AddScaled(artifactPower, -1, excess)
		}
		previousPower.Copy(artifactPower)
		gain := artifactPower
		kernel.DivElem(gain, artifactPower, analyzer.power, kernel.Epsilon)
		kernel.MulElem(analyzer.band, analyzer.band, gain)
		kernel.AddScaled(extracted, 1, analyzer.band)
	}
	return extracted.Row(0)
}
