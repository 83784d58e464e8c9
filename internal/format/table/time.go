package table

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/text"
)

// parseTimeUnit returns the duration of unit in seconds, and whether it is a unit of time.
func parseTimeUnit(unit string) (float64, bool) {
	switch strings.ToLower(unit) {
	case "s", "sec", "secs", "second", "seconds":
		return 1, true
	case "ms", "msec", "millis", "milliseconds":
		return 1e-3, true
	case "us", "µs", "μs", "usec", "micros", "microseconds":
		return 1e-6, true
	case "ns", "nanos", "nanoseconds":
		return 1e-9, true
	case "min", "minutes":
		return 60, true
	case "h", "hours":
		return 3600, true
	case "days":
		return format.SecondsPerDay, true
	}
	return 0, false
}

func isTimeName(name string) bool {
	_, isTimeUnit := parseTimeUnit(name)
	return isTimeUnit && len(name) > 1 || slices.ContainsFunc([]string{"time", "date", "elapsed", "zeit", "temps", "tiempo"}, func(keyword string) bool {
		return strings.Contains(strings.ToLower(name), keyword)
	})
}

func isIndexName(name string) bool {
	return name == "#" || slices.ContainsFunc(format.SplitWords(name), func(word string) bool {
		return slices.Contains([]string{"index", "idx", "id", "sample", "samples", "frame", "row", "no", "nr", "counter", "epoch", "unnamed"}, word)
	})
}

// findTimeAxes excludes the signals that hold a time or a sample index, and derives the sample
// rate from the one with the finest resolution. A signal with a time or index name only has to
// be monotonic. Any other must be a leading signal with near-constant increments.
func (c *content) findTimeAxes(f *format.File) error {
	var bestIncrements format.IncrementStats
	timeAxisName, isUniform, isLeading := "", false, true
	for i := range c.signals {
		s, hasTimestamps := &c.signals[i], !c.channelsInRows && c.layout.isTimestampColumn(i)
		hasAxisName := isTimeName(s.Name) || isIndexName(s.Name) || s.Name == "" && c.layout.names != nil && !c.channelsInRows
		if s.ExclusionReason != "" || !isLeading && !hasAxisName && !hasTimestamps {
			continue
		}
		increments, err := format.MeasureIncrements(c, i, c.SampleCount, hasTimestamps)
		if err != nil {
			return err
		}
		isUnnamed := s.Name == "" || strings.EqualFold(s.Name, "t")
		isTimeAxis := hasTimestamps || hasAxisName && increments.IsNearlyMonotonic() ||
			isLeading && (increments.IsUniform(math.Pow10(c.stats[i].minExponent)) || isUnnamed && increments.IsStrictlyIncreasing())
		isLeading = isLeading && isTimeAxis
		if !isTimeAxis {
			continue
		}
		secondsPerUnit, assumption := 1.0, ""
		if !hasTimestamps {
			secondsPerUnit, assumption = inferTimeUnit(s.Name, s.Unit, increments)
		}
		s.ExclusionReason = format.ReasonClock
		if secondsPerUnit == 0 {
			s.ExclusionReason = format.ReasonCounter
		}
		s.Name = cmp.Or(s.Name, s.ExclusionReason)
		if secondsPerUnit > 0 && increments.IncreaseCount > bestIncrements.IncreaseCount && increments.IsNearlyMonotonic() {
			bestIncrements, timeAxisName, isUniform = increments, s.Name, assumption == "" && increments.IsUniform(math.Pow10(c.stats[i].minExponent))
			f.Info.Rate, f.RateSource = increments.EstimateRate(secondsPerUnit), strconv.Quote(s.Name)+assumption
		}
	}
	// Packet arrival timestamps are less accurate than a declared rate. Uniform timestamps take
	// precedence, because they remain valid after resampling.
	if declared := c.layout.rate; declared.rateHz > 0 && !isUniform {
		f.Info.Rate, f.RateSource = declared.rateHz, "line "+strconv.Itoa(declared.lineNumber)
	}
	if bestIncrements.JumpCount > 0 {
		text.Appendf(&f.Warnings, "time axis %q has %s; the samples are still treated as uniformly spaced", timeAxisName, text.FormatCount(bestIncrements.JumpCount, "jump"))
	}
	return nil
}

// inferTimeUnit returns the seconds per unit of a time axis, or zero for a sample index.
// assumption describes an inferred unit.
func inferTimeUnit(name, unit string, increments format.IncrementStats) (seconds float64, assumption string) {
	for _, word := range slices.Backward(format.SplitWords(name + " " + unit)) {
		if seconds, ok := parseTimeUnit(word); ok {
			return seconds, ""
		}
	}
	if !isTimeName(name) && increments.IsCounter(isIndexName(name)) {
		return 0, ""
	}
	return increments.InferUnit()
}
