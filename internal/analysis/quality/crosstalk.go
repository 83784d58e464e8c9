package quality

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

const (
	// lowLevelDB is the attenuation, relative to the output of max power, from which an output may be only an echo or noise.
	lowLevelDB = 10
	// coherentCrosstalkScale is the ratio of the crosstalk that BSS Eval measures to its phase-coherent part.
	coherentCrosstalkScale = 1.5
	// lateCrosstalkScale is the same ratio for the band power that filters leave. That is mostly late reverberation,
	// of which BSS Eval counts a part as artifacts.
	lateCrosstalkScale = 0.5
	// powerTestAttenuationDB is the attenuation, relative to the output of max power, beyond which the band-power test
	// runs without other evidence of crosstalk. An output at such a low level may be only incoherent reverberation.
	powerTestAttenuationDB = 20
	// maxEchoSIR, in dB, is the SIR that a low-level output must be below to count as an echo of the other outputs.
	// With less crosstalk than that, it holds a source of its own.
	maxEchoSIR = 20
)

// analyzeExcerpts adds to stats the results of the tests on excerpts of the outputs. It returns the residuals of [Case.measureLoss], if any.
func (c Case) analyzeExcerpts(ctx context.Context, stats []outputStats) (residuals []float64, err error) {
	info := c.Outputs.Info()
	plan := newExcerptPlan(info, maxExcerptCount, c.HintSamples)
	if c.Fit != nil { // the training set has shown any change in the mixing, so fewer excerpts suffice
		excerptCount := max(info.Frames/plan.SourceLength()/maxExcerptCount, maxExcerptCount/max(len(stats), minExcerptCount), minExcerptCount)
		plan = newExcerptPlan(info, min(excerptCount, maxExcerptCount), c.HintSamples)
	}
	if c.Input != nil {
		if err := plan.muteGlitches(ctx, c.Input); err != nil {
			return nil, err
		}
	}
	y, err := plan.readExcerpts(ctx, c.Outputs)
	if err == nil && c.Fit != nil && info.Audio { // a matrix does not spread a spike
		var glitches preprocess.Glitches
		if glitches, err = preprocess.FindGlitches(ctx, series.Signal{Block: y}); err == nil && glitches.Spikes != nil {
			plan.muted = glitches.Spikes
			y, err = plan.readExcerpts(ctx, c.Outputs)
		}
	}
	if err != nil {
		return nil, err
	}
	maxPower, totalPower := 0.0, 0.0
	for i := range stats {
		stats[i].Power = meanSquare(y.Row(i))
		maxPower, totalPower = max(maxPower, stats[i].Power), totalPower+stats[i].Power
	}
	var x series.Block
	if microphones := cmp.Or(c.Input, c.Microphones); microphones != nil {
		if x, err = plan.readExcerpts(ctx, microphones); err != nil {
			return nil, err
		}
	}
	if c.Input != nil {
		residuals = c.measureLoss(plan, x, y, stats)
	} else if c.Microphones != nil {
		kernel.AddScaled(x, -1, y)
		for i := range stats {
			stats[i].InterferenceRatio = meanSquare(x.Row(i)) / stats[i].Power
		}
	}
	kernel.Scale(y, float32(1/math.Sqrt(maxPower*float64(plan.fftSize))))
	for i := 0; i < len(stats) && info.Audio; i++ {
		stats[i].attenuationDB, stats[i].powerFraction = toAttenuationDB(stats[i].Power/maxPower), stats[i].Power/totalPower
	}
	if c.Fit == nil {
		spans := plan.Spans()
		analyzeSamples(subsampleRuns(y, 1), func(fraction float64) int { return spans[min(int(fraction*float64(len(spans))), len(spans)-1)].From }).copyTo(stats, !c.Filtered)
	}
	if len(stats) < 2 || !MayBeAudio(info) && !c.Filtered {
		return residuals, nil
	}
	s := computeSpectra(y, plan)
	s.markNoiseOnlyOutputs(stats, c.Fit)
	if c.Filtered {
		s.markDuplicates(stats)
	}
	phaseStats := s.computeCoherence()
	leadingOutput, lag := phaseStats.testPairs()
	if lag > 0 && !c.Filtered {
		stats[leadingOutput].hasDelayedCrosstalk = true
		s.delayOutput(leadingOutput, lag)
		phaseStats = s.computeCoherence()
		phaseStats.testPairs()
	}
	timeline := newCrosstalkTimeline(len(stats), plan.Spans(), 2)
	if c.Input != nil {
		s.testPermutations(stats, y, x, c.References, plan)
	}
	for i := range stats {
		s.estimateCrosstalk(&stats[i], i, phaseStats, timeline, c)
		stats[i].crosstalk += stats[i].misassignedPower
		stats[i].hasTimeStructure = stats[i].hasTimeStructure || c.Filtered && !stats[i].IsStationary()
		if c.Fit == nil {
			stats[i].undetectableCrosstalk = max(stats[i].undetectableCrosstalk, math.Pow(10, -MaxResolvableSIR/10))
		}
	}
	if c.Filtered && !slices.ContainsFunc(stats, func(o outputStats) bool { return !o.IsStationary() }) {
		for i := range stats { // if no source is ever inactive, any crosstalk could go undetected
			stats[i].undetectableCrosstalk = 1
		}
	}
	return residuals, nil
}

// estimateCrosstalk records in o the crosstalk of output i, from phase coherence and from band power. The crosstalk of
// instantaneous unmixing is coherent, so there the power estimate counts only well above its null level.
func (s *spectra) estimateCrosstalk(o *outputStats, i int, c *phaseCoherence, timeline crosstalkTimeline, input Case) {
	isInstantaneous := !input.Filtered
	// hiddenFraction is the part of the null level that BSS Eval measures as crosstalk too. At a close
	// microphone, more of that level is the decay of the source itself.
	hiddenFraction := 0.25
	if input.IsLinear && o.hasCloseMicrophone {
		hiddenFraction = 0.1
	}
	significanceRatio := math.Pow(10, marginDB/10.0) // times the null level, from which the power estimate counts alone
	totalPower, _ := s.totalAndNoisePowers()
	coherentCrosstalk, _ := c.meanCrosstalk(i, 0, len(timeline.blocks))
	observed, null := make([]float64, len(timeline.blocks)), make([]float64, len(timeline.blocks))
	// Instruments that play in time have correlated power, so the power test needs other evidence of crosstalk.
	if !isInstantaneous || o.attenuationDB > powerTestAttenuationDB || crosstalkToSIR(coherentCrosstalk) < MaxResolvableSIR-lowLevelDB {
		observed, null = s.estimateIncoherentCrosstalk(i)
	}
	if input.IsLinear {
		floats.Scale(lateCrosstalkScale, observed)
		floats.Scale(lateCrosstalkScale, null)
	}
	incoherentCrosstalk := func(from, to int, nullWeight float64) float64 {
		return (stat.Mean(observed[from:to], nil) - nullWeight*stat.Mean(null[from:to], nil)) / totalPower[i]
	}
	for k := range timeline.crosstalk.RawRowView(i) {
		crosstalk, stdDev := c.meanCrosstalk(i, k, k+timeline.blocksPerWindow)
		// A rarely active speaker is far above their mean power while active, so normalize by the power in the window.
		relativePower := max(1, s.meanPower(i, k, k+timeline.blocksPerWindow)/totalPower[i])
		timeline.crosstalk.Set(i, k, max(crosstalk-criticalValue(windowCount*s.outputCount, bandCount)*stdDev, incoherentCrosstalk(k, k+timeline.blocksPerWindow, significanceRatio))/relativePower)
	}
	crosstalk := coherentCrosstalkScale * coherentCrosstalk
	if !isInstantaneous || incoherentCrosstalk(0, len(observed), significanceRatio) > 0 {
		crosstalk = max(crosstalk, incoherentCrosstalk(0, len(observed), 1-hiddenFraction))
	}
	o.recordCrosstalk(crosstalk, timeline.findTransient(i, minUsableSIR+marginDB), c.dependence[i])
	if !isInstantaneous && !o.IsStationary() { // the less a source is inactive, the more crosstalk could go undetected
		o.undetectableCrosstalk = hiddenFraction * stat.Mean(null, nil) / totalPower[i]
	}
	if o.isLowLevel() && !o.IsStationary() && crosstalkToSIR(o.crosstalk) < maxEchoSIR && toAttenuationDB(s.computeDominantFraction(i)) > lowLevelDB {
		o.NoiseOnly = true
	}
}

func meanSquare(x []float32) float64 {
	const minEnergy = 1e-25 // below it, the squares may have underflowed in float32
	var sum float64
	for chunk := range slices.Chunk(x, 1<<12) {
		if energy := kernel.Energy(chunk); energy > minEnergy && energy < math.MaxFloat32 {
			sum += energy
			continue
		}
		for _, v := range chunk {
			sum += float64(v) * float64(v)
		}
	}
	return sum/float64(len(x)) + 1e-72
}

// markNoiseOnlyOutputs sets NoiseFraction, and marks the outputs that hold only a noise floor. Such an output is stationary
// while some other is not. Either its level is very low, or its floor in each band matches the noise that the other
// outputs hold too. A stationary point source exceeds that common floor.
func (s *spectra) markNoiseOnlyOutputs(stats []outputStats, fit *Fit) {
	const sensorNoiseDB = 30 // below the output of max power
	totalPower, noisePower := s.totalAndNoisePowers()
	noiseGain := func(i int) float32 {
		if fit == nil || fit.NoiseGains == nil {
			return 1
		}
		return float32(fit.NoiseGains[i])
	}
	for i := range stats {
		stats[i].NoiseFraction = noisePower[i] / totalPower[i]
	}
	for i := range stats {
		hasNonstationary, excessPower := false, 0.0
		for band := range bandCount {
			minFloor := float32(math.MaxFloat32)
			for j := range stats {
				hasNonstationary, minFloor = hasNonstationary || !stats[j].IsStationary(), min(minFloor, s.noiseFloors.Row(j)[band]/noiseGain(j))
			}
			if bandFloor := s.noiseFloors.Row(i)[band]; bandFloor/noiseGain(i) > outlierPowerRatio*minFloor {
				excessPower += float64(bandFloor)
			}
		}
		stats[i].NoiseOnly = stats[i].isLowLevel() && hasNonstationary && stats[i].IsStationary() && (2*excessPower < noisePower[i] && (fit == nil || stats[i].isGaussian()) || stats[i].attenuationDB > sensorNoiseDB)
	}
}
