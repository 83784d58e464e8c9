package format

import (
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/bss/bss/series"
)

const (
	// The initial probe reads probeCount blocks of probeSamples samples, which identifies nearly all measurements.
	probeCount, probeSamples = 8, 64
	// minSampleCount is the minimum length at which the statistics are significant.
	minSampleCount = 128
	// maxCode is the maximum event code or packet number: they have at most 16 bits.
	maxCode = 1<<16 - 1
)

// columnStats summarizes the sample-to-sample changes of a signal.
type columnStats struct {
	Range
	pairCount, zeroCount         int
	increaseCount, decreaseCount int
	counterStepCount             int // increases by 1, or by 2 (two boards that use one sequence)
	sustainedCount               int // changes that directly follow two others
	nonIntegerCount, runLength   int // changes to a non-integer value; consecutive changes so far
	previous                     float32
}

// add accumulates x, which continues the previous samples unless stats.previous is NaN.
func (stats *columnStats) add(x []float32) {
	blockRange, _ := ComputeRange(x, 0)
	stats.Merge(blockRange)
	for _, v := range x {
		step := v - stats.previous
		stats.previous = v
		if !IsFinite(step) {
			stats.runLength = 0
			continue
		}
		stats.pairCount++
		if v == 0 {
			stats.zeroCount++
		}
		if step == 0 {
			stats.runLength = 0
			continue
		}
		stats.addChange(v, step)
	}
}

func (stats *columnStats) addChange(v, step float32) {
	stats.runLength++
	if stats.runLength > 2 {
		stats.sustainedCount++
	}
	if float64(v) != math.Floor(float64(v)) {
		stats.nonIntegerCount++
	}
	if step == 1 || step == 2 {
		stats.counterStepCount++
	}
	isDecrease := int(math.Float32bits(step) >> 31) // a branch on the sign of noise would be mispredicted
	stats.increaseCount, stats.decreaseCount = stats.increaseCount+1-isDecrease, stats.decreaseCount+isDecrease
}

func (stats columnStats) changeCount() int { return stats.increaseCount + stats.decreaseCount }

func (stats columnStats) hasIntegerCodes() bool {
	return stats.nonIntegerCount == 0 && stats.Min == math.Floor(stats.Min) && stats.Min >= 0 && stats.Max <= maxCode
}

// mayBeClock is true for a non-decreasing signal, and for a Unix time, whose increments
// float32 is too coarse to resolve.
func (stats columnStats) mayBeClock() bool {
	return stats.Min >= minUnixTime || stats.decreaseCount == 0 && stats.increaseCount > 0
}

// isCounter allows 10% of the changes to be wraparounds or lost packets.
func (stats columnStats) isCounter() bool {
	return stats.hasIntegerCodes() && stats.Min <= 1 && stats.counterStepCount >= probeSamples/2 && 10*stats.counterStepCount >= 9*stats.changeCount()
}

// wrapsAtPowerOfTwo reports whether a counter wraps at 2^n, which a sawtooth signal rarely does.
func (stats columnStats) wrapsAtPowerOfTwo() bool {
	return stats.decreaseCount > 0 && int(stats.Max)&(int(stats.Max)+1) == 0
}

// isMeasurement is true for a signal that changes at most samples, as sensor noise alone ensures.
func (stats columnStats) isMeasurement() bool {
	return 2*stats.changeCount() > stats.pairCount && !stats.isCounter() && !stats.mayBeClock()
}

// isPiecewiseConstant is true for event codes and for readings updated below the sample rate: they
// change in isolated steps and pulses, whereas a clipped or mostly silent measurement changes in runs.
// Steps on the order of float32 rounding error are not evidence.
func (stats columnStats) isPiecewiseConstant() bool {
	return stats.changeCount() > 0 && 3*stats.changeCount() <= stats.pairCount && 10*stats.sustainedCount <= stats.changeCount() && stats.Max-stats.Min > stats.Peak()/(1<<16)
}

// isMarker is true for event codes that are zero between events, and therefore at most samples.
func (stats columnStats) isMarker() bool {
	return stats.hasIntegerCodes() && stats.isPiecewiseConstant() && 4*stats.zeroCount >= 3*stats.pairCount && 10*stats.changeCount() <= stats.pairCount
}

// accumulateStats adds sampleCount samples of signals, beginning at startSample, to signalStats.
func (f *File) accumulateStats(s *Scratch, signalStats []columnStats, signals []int, startSample, sampleCount int) error {
	s.Block.Resize(len(signals), sampleCount)
	if err := f.Content.Read(s.Block, signals, startSample); err != nil {
		return err
	}
	for row, i := range signals {
		signalStats[i].add(s.Block.Row(row))
	}
	return nil
}

// computeColumnStats probes signals, then reads in full those that may still be excluded, since a sparse
// marker is flat in the probe. It skips the full read if no signal is a measurement.
func (f *File) computeColumnStats(ctx context.Context, signals []int) ([]columnStats, error) {
	empty := columnStats{Range: EmptyRange(), previous: float32(math.NaN())}
	signalStats, sampleCount := slices.Repeat([]columnStats{empty}, len(f.Signals)), f.Info.Frames
	s := GetScratch()
	defer s.Release()
	for k := range probeCount {
		if err := f.accumulateStats(s, signalStats, signals, (sampleCount-probeSamples)/(probeCount-1)*k, probeSamples); err != nil {
			return nil, err
		}
		for i := range signalStats {
			signalStats[i].previous = empty.previous
		}
	}
	var ambiguous []int
	for _, i := range signals {
		if f.isExcludable(i) && !signalStats[i].isMeasurement() && signalStats[i].Min < minUnixTime {
			ambiguous = append(ambiguous, i)
		}
	}
	if ambiguous == nil || !slices.ContainsFunc(signalStats, columnStats.isMeasurement) {
		return signalStats, nil
	}
	for _, i := range ambiguous {
		signalStats[i] = empty
	}
	r := series.Lazy{
		Description: series.Info{Channels: make([]series.Channel, len(ambiguous)), Frames: sampleCount},
		Read:        func(dst series.Block, startSample int) error { return f.Content.Read(dst, ambiguous, startSample) },
	}
	return signalStats, VisitOrdered(ctx, r, r.Info().BlockFrames(), nil, func(s *Scratch, _ int) error {
		for row, i := range ambiguous {
			signalStats[i].add(s.Block.Row(row))
		}
		return nil
	})
}

func (f *File) isExcludable(i int) bool {
	return f.Signals[i].ExclusionReason == "" && !isElectrode(f.Signals[i].Channel)
}

// listCandidates returns the indices of the included signals and the clocks that have the file's sample rate.
func (f *File) listCandidates() (signals []int) {
	content, isMultirate := f.Content.(Multirate)
	for i, s := range f.Signals {
		if (s.ExclusionReason == "" || s.ExclusionReason == ReasonClock) && (!isMultirate || content.Signal(i).Info().Frames == f.Info.Frames) {
			signals = append(signals, i)
		}
	}
	return signals
}

// excludeByStatistics excludes the counters, clocks and markers that accompany the measurements. A square
// wave, a sawtooth or a flat channel has similar statistics, so most rules apply only if channel
// names, a clock or a counter identify the file as the export of an acquisition device.
func (f *File) excludeByStatistics(ctx context.Context, isDeviceExport bool) error {
	signals := f.listCandidates()
	if f.Info.Frames < minSampleCount || !slices.ContainsFunc(signals, f.isExcludable) {
		return nil
	}
	signalStats, err := f.computeColumnStats(ctx, signals)
	if err != nil {
		return err
	}
	var measurements []int
	analogCount := 0 // measurements other than event counts, among which a marker could be another count
	for _, i := range signals {
		stats := signalStats[i]
		isDeviceExport = isDeviceExport || stats.Min >= minUnixTime && stats.Min <= stats.Max && f.Signals[i].ExclusionReason == ReasonClock || stats.isCounter() && stats.wrapsAtPowerOfTwo()
		if f.Signals[i].ExclusionReason == "" && stats.isMeasurement() {
			measurements = append(measurements, i)
			if !stats.hasIntegerCodes() || stats.Min > 0 {
				analogCount++
			}
		}
	}
	if len(measurements) < 2 {
		return nil
	}
	signals = slices.DeleteFunc(signals, func(i int) bool { return !f.isExcludable(i) })
	hasUnixTime, err := f.excludeClocks(signals, signalStats)
	isDeviceExport = isDeviceExport || hasUnixTime
	for _, i := range signals {
		// A device stores its electrodes contiguously, so a signal between them is a flat or saturated electrode.
		followsMeasurements := i > measurements[len(measurements)-1]
		switch s, stats := &f.Signals[i], signalStats[i]; {
		case s.ExclusionReason != "":
		case stats.isCounter() && (isDeviceExport || stats.decreaseCount == 0):
			s.ExclusionReason = ReasonCounter
		case stats.isMarker() && (isDeviceExport || analogCount > 2), stats.isPiecewiseConstant() && stats.hasIntegerCodes() && isDeviceExport:
			s.ExclusionReason = reasonMarker
		case stats.isPiecewiseConstant() && isDeviceExport && followsMeasurements:
			s.ExclusionReason = "seldom updated"
		case stats.Min == stats.Max && stats.hasIntegerCodes() && isDeviceExport && followsMeasurements:
			s.ExclusionReason = reasonUnused
		}
		f.Signals[i].isAuxiliary = f.Signals[i].ExclusionReason != ""
	}
	return err
}

// excludeClocks excludes Unix times and signals that increase in uniform steps. It reports whether
// there is a Unix time, from which it also estimates the sample rate if the file has none.
func (f *File) excludeClocks(signals []int, signalStats []columnStats) (hasUnixTime bool, err error) {
	content, ok := f.Content.(ExactReader)
	for _, i := range signals {
		if !ok || !signalStats[i].mayBeClock() || signalStats[i].isCounter() {
			continue
		}
		increments, err := MeasureIncrements(content, i, f.Info.Frames, false)
		if err != nil {
			return false, err
		}
		secondsPerUnit, assumption := increments.InferUnit()
		switch s := &f.Signals[i]; {
		case increments.FirstValue >= minUnixTime && increments.IsNearlyMonotonic():
			s.ExclusionReason, hasUnixTime = ReasonClock, true
			if f.Info.Rate == 0 {
				f.Info.Rate, f.RateSource = increments.EstimateRate(secondsPerUnit), strconv.Quote(s.Name)+assumption
			}
		case increments.IsUniform(s.Step):
			s.ExclusionReason = ReasonClock
		}
	}
	return hasUnixTime, nil
}
