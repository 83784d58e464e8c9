package format

import (
	"math"
	"slices"
	"strconv"

	"github.com/bss/bss/internal/dsp/statistics"
)

// SecondsPerDay is the period of a time-of-day clock.
const SecondsPerDay = 24 * 60 * 60

// minUnixTime is the minimum value treated as a Unix time. In seconds, it was reached in 2001.
const minUnixTime = 1e9

// ExactReader is a Content that can read a signal at float64 precision, as timestamps require.
type ExactReader interface {
	ReadExact(dst []float64, signal, startSample int) error
}

// IncrementStats summarizes the first differences (steps) of a signal.
type IncrementStats struct {
	FirstValue                   float64
	IncreaseCount, decreaseCount int
	stepCount, JumpCount         int     // a jump is negative, or more than 4 times the median step
	stepSum, jumpSum             float64 // jumpSum includes only forward jumps
	minStep, maxStep             float64 // jumps excluded
}

// MeasureIncrements computes the statistics of a signal, and stops early if it is clearly not monotonic.
// A decreasing clock is measured as if it increased. If isTimeOfDay, values are in seconds and may wrap at midnight.
func MeasureIncrements(reader ExactReader, signal, sampleCount int, isTimeOfDay bool) (stats IncrementStats, err error) {
	buffer := make([]float64, min(sampleCount, 4096))
	medianStep, previous := 0.0, math.NaN()
	stats.minStep = math.Inf(1)
	for startSample := 0; startSample < sampleCount && stats.decreaseCount <= stats.IncreaseCount; startSample += len(buffer) {
		values := buffer[:min(len(buffer), sampleCount-startSample)]
		if err := reader.ReadExact(values, signal, startSample); err != nil {
			return stats, err
		}
		if startSample == 0 {
			stats.FirstValue, medianStep = values[max(0, slices.IndexFunc(values, IsFinite))], computeMedianStep(values)
		}
		for _, v := range values {
			step := (v - previous) * math.Copysign(1, medianStep)
			if isTimeOfDay && step < -SecondsPerDay/2 { // wrapped at midnight
				step += SecondsPerDay
			}
			previous = v
			if IsFinite(step) {
				stats.add(step, math.Abs(medianStep))
			}
		}
		if 2*stats.decreaseCount > stats.IncreaseCount && stats.decreaseCount > 8 {
			break
		}
	}
	return stats, nil
}

// computeMedianStep returns the median of the nonzero first differences of values.
func computeMedianStep(values []float64) float64 {
	var steps []float64
	for i := 1; i < len(values); i++ {
		if step := values[i] - values[i-1]; step != 0 && IsFinite(step) {
			steps = append(steps, step)
		}
	}
	return statistics.Median(steps)
}

func (stats *IncrementStats) add(step, medianStep float64) {
	if step > 0 {
		stats.IncreaseCount++
	} else if step < 0 {
		stats.decreaseCount++
	}
	if step < 0 || step > 4*medianStep {
		stats.JumpCount, stats.jumpSum = stats.JumpCount+1, stats.jumpSum+max(step, 0)
		return
	}
	stats.stepCount, stats.stepSum, stats.minStep, stats.maxStep = stats.stepCount+1, stats.stepSum+step, min(stats.minStep, step), max(stats.maxStep, step)
}

// IsNearlyMonotonic reports whether more than 90% of the changes have the same direction.
func (stats IncrementStats) IsNearlyMonotonic() bool {
	return stats.IncreaseCount > 9*stats.decreaseCount
}

// IsUniform reports whether the steps are equal apart from rounding to resolution, the precision of the printed numbers.
func (stats IncrementStats) IsUniform(resolution float64) bool {
	meanStep := stats.stepSum / float64(stats.stepCount)
	return stats.stepCount >= 7 && stats.JumpCount == 0 && meanStep > resolution/4 && stats.maxStep-stats.minStep <= max(1.01*resolution, meanStep/50)
}

// IsStrictlyIncreasing reports whether the signal increases at every sample, with at most 1% jumps.
func (stats IncrementStats) IsStrictlyIncreasing() bool {
	return stats.stepCount >= 31 && stats.decreaseCount == 0 && stats.minStep > 0 && 100*stats.JumpCount <= stats.stepCount
}

// EstimateRate returns the sample rate in Hz with the fewest significant digits that is consistent with the steps.
func (stats IncrementStats) EstimateRate(secondsPerUnit float64) float64 {
	stepCount, duration := stats.stepCount, stats.stepSum
	uncertainty := max(stats.maxStep-stats.minStep, math.Abs(stats.FirstValue)/(1<<51)) // of duration
	if 100*stats.JumpCount > stats.stepCount {                                          // the samples were timestamped in bursts
		stepCount, duration, uncertainty = stepCount+stats.JumpCount, duration+stats.jumpSum, max(uncertainty, stats.jumpSum/float64(stats.JumpCount))
	}
	meanRate := float64(stepCount) / (duration * secondsPerUnit)
	if !IsFinite(meanRate) {
		return 0
	}
	tolerance := min(max(uncertainty/duration, 1e-9), 0.01)
	for digits := 1; digits < 12; digits++ {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(meanRate, 'g', digits, 64), 64) // it was just formatted
		if math.Abs(rounded-meanRate) <= tolerance*meanRate {
			return rounded
		}
	}
	return meanRate
}

// IsCounter reports whether the steps are integers and, unless isNamedAsIndex, the values are
// too small to be a Unix time.
func (stats IncrementStats) IsCounter(isNamedAsIndex bool) bool {
	return stats.minStep == math.Round(stats.minStep) && stats.maxStep == math.Round(stats.maxStep) && (isNamedAsIndex || stats.FirstValue < minUnixTime)
}

// InferUnit guesses the unit of a clock that declares none. assumption describes the guess, for a note.
func (stats IncrementStats) InferUnit() (secondsPerUnit float64, assumption string) {
	switch { // only Unix times are this large
	case stats.FirstValue > 1e17:
		return 1e-9, ", interpreted as nanoseconds"
	case stats.FirstValue > 1e14:
		return 1e-6, ", interpreted as microseconds"
	case stats.FirstValue > 1e11:
		return 1e-3, ", interpreted as milliseconds"
	}
	return 1, ", interpreted as seconds"
}
