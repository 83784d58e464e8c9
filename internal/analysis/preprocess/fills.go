package preprocess

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

const (
	// fillBits is a NaN with a distinct payload, so that later stages can tell a fill value from other missing samples.
	fillBits = 0x7fc0f111
	// fillDistanceWidths is the min distance of a fill value from a channel's core range, in widths of that range.
	// For Gaussian data it is more than 6 standard deviations.
	fillDistanceWidths = 2
	// A fill value that is not a known sentinel must occur minFillCount times, in a channel with minDistinctValues other values.
	minFillCount, minDistinctValues = 3, 8
)

func isFill(v float32) bool { return math.Float32bits(v) == fillBits }

// MaskFills returns r with NaN in place of its fill values, and a note for each fill value.
// A fill value is one exact number, far outside the range of a channel, that stands for a
// missing reading. They are detected in a subsample of bounded size. Audio has none.
func MaskFills(ctx context.Context, r series.Reader) (series.Reader, []string, error) {
	info := r.Info()
	if _, isMasked := r.(*maskedReader); isMasked || info.Audio || info.Frames == 0 || len(info.Channels) == 0 {
		return r, nil, nil
	}
	x, err := readFillSubsample(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	m := &maskedReader{Reader: r, channels: make([]fillDetector, x.Rows)}
	channelsByValue := map[string][]string{}
	parallel.For(x.Rows, func(_, i int) { m.channels[i] = newFillDetector(x.Block, i, info.Channels[i].Offset) })
	for i, c := range info.Channels {
		for _, v := range m.channels[i].values {
			value := formatStoredValue(v, c.Offset)
			channelsByValue[value] = append(channelsByValue[value], c.Name)
		}
	}
	var notes []string
	for _, value := range slices.Sorted(maps.Keys(channelsByValue)) {
		notes = append(notes, fmt.Sprintf("treated the fill value %s as missing data in %s", value, text.FormatList(channelsByValue[value])))
	}
	return m, notes, nil
}

// readFillSubsample reads all of a short signal, or evenly spaced chunks of a long one.
func readFillSubsample(ctx context.Context, r series.Reader) (series.Signal, error) {
	const chunkCount, subsamplingFactor, minValueCount, maxValueCount = 32, 64, 1 << 16, 1 << 20 // the value counts are over all channels
	info := r.Info()
	channelCount := len(info.Channels)
	length := max(16, min(max(info.Frames/subsamplingFactor, minValueCount/channelCount), maxValueCount/channelCount)/chunkCount)
	if info.Frames <= chunkCount*length {
		return series.Load(ctx, r)
	}
	return subsample.NewPeriodicBlocks(chunkCount, length, subsample.MaxHop(chunkCount, length, info.Frames)).Load(ctx, r)
}

// fillDetector identifies the fill values of one channel.
type fillDetector struct {
	values []float32
	offset float64
	// core holds most of the channel's distinct values, and observed all values of the subsample except the fill values.
	core, observed valueRange
}

// isOutlier reports whether v is finite, and far outside the core range.
func (f fillDetector) isOutlier(v float32) bool {
	distance := fillDistanceWidths * f.core.width()
	return (v < f.core.low-distance || v > f.core.high+distance) && v-v == 0
}

// newFillDetector finds the fill values in one row of the subsample x.
func newFillDetector(x series.Block, row int, offset float64) fillDetector {
	const maxCandidateCount = 8
	samples := x.Row(row)
	core, distinctCount := estimateCoreRange(samples)
	f := fillDetector{offset: offset, core: core, observed: valueRange{-missingThreshold, missingThreshold}}
	if distinctCount < 3 {
		return fillDetector{core: f.observed, observed: f.observed}
	}
	low, high, sum := kernel.MinMaxSum(samples)
	if sum-sum != 0 || f.isOutlier(low) || f.isOutlier(high) {
		counts := map[float32]int{}
		for _, v := range samples {
			if f.isOutlier(v) {
				counts[v]++
			}
		}
		maps.DeleteFunc(counts, func(v float32, count int) bool { return count < minFillCount && !f.isSentinel(v) })
		candidates := slices.SortedFunc(maps.Keys(counts), func(a, b float32) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
		for _, v := range candidates[:min(len(candidates), maxCandidateCount)] {
			plausible := distinctCount >= minDistinctValues && 3*counts[v] < 2*len(samples) // a fraction just under 1/2 may be higher in a subsample
			if (f.isDecimalSentinel(v) || plausible && (f.isSentinel(v) || isRecurrent(samples, v)) && !hasCoincidentJumps(x, row, v)) && f.isIsolated(samples, v) {
				f.values = append(f.values, v)
			}
		}
		low, high = core.low, core.high
		for _, v := range samples {
			if !isMissing(v) && !slices.Contains(f.values, v) {
				low, high = min(low, v), max(high, v)
			}
		}
	}
	if distinctCount >= minDistinctValues {
		f.observed = valueRange{min(low, core.low-fillDistanceWidths*core.width()), max(high, core.high+fillDistanceWidths*core.width())}
	}
	return f
}

// estimateCoreRange returns the range of the central 80% of the distinct values in a subsample of x,
// and the number of distinct values. A fill value counts once, however often it occurs.
func estimateCoreRange(x []float32) (core valueRange, distinctCount int) {
	const maxSampleCount = 128
	values := make([]float32, 0, maxSampleCount)
	for k := range min(maxSampleCount, len(x)) {
		t := k
		if len(x) > maxSampleCount { // a golden-ratio sequence aliases with no period
			_, fraction := math.Modf(float64(k) * math.Phi)
			t = int(fraction * float64(len(x)))
		}
		if !isMissing(x[t]) {
			values = append(values, x[t])
		}
	}
	slices.Sort(values)
	if values = slices.Compact(values); len(values) < 3 {
		return valueRange{}, len(values)
	}
	skip := (len(values) + 6) / 10
	return valueRange{values[skip], values[len(values)-1-skip]}, len(values)
}

// isRecurrent reports whether v repeats more than the other values of x do. A slow sensor
// in a table with a high sample rate holds each reading for many samples.
func isRecurrent(x []float32, v float32) bool {
	count, otherCount, changeCount := 0, 0, 0
	for t, u := range x {
		if u == v {
			count++
		} else if otherCount++; t == 0 || u != x[t-1] {
			changeCount++
		}
	}
	runCount := len(slices.DeleteFunc(slices.Compact(slices.Clone(x)), func(u float32) bool { return u != v }))
	return runCount >= minFillCount || count >= minFillCount && 2*changeCount > otherCount
}

// isIsolated reports whether x jumps to v. A signal that clips passes through values
// just short of its limit, about once per run.
func (f fillDetector) isIsolated(x []float32, v float32) bool {
	const maxNearCount = 8 // spikes may be near v by chance
	distance := max(f.core.low-v, v-f.core.high) / 3
	runCount, near := 0, map[float32]bool{}
	for t, u := range x {
		if u == v && (t == 0 || x[t-1] != v) {
			runCount++
		} else if u != v && u > v-distance && u < v+distance && len(near) <= maxNearCount && !f.isDecimalSentinel(u) {
			near[u] = true
		}
	}
	return len(near) <= min(runCount/4, maxNearCount)
}

// hasCoincidentJumps reports whether another channel jumps, to varying values, wherever row changes to or from v.
// Then v is the effect of a step or a pulse in a source, not a fill value.
func hasCoincidentJumps(x series.Block, row int, v float32) bool {
	const maxEdgeCount, jumpToMedianRatio = 64, 6 // the ratio is to the median absolute first difference
	var edges [][2]int                            // the index of a sample equal to v, and that of its neighbour
	for t, samples := 1, x.Row(row); t < x.Cols && len(edges) < maxEdgeCount; t++ {
		if samples[t] == v && samples[t-1] != v {
			edges = append(edges, [2]int{t, t - 1})
		} else if samples[t] != v && samples[t-1] == v {
			edges = append(edges, [2]int{t - 1, t})
		}
	}
	for other := range x.Rows {
		y := x.Row(other)
		var steps []float64
		for t := 1; t < x.Cols; t += subsample.Stride(x.Cols, 128) {
			if x.Row(row)[t] != v && x.Row(row)[t-1] != v && y[t] != y[t-1] && !isMissing(y[t]-y[t-1]) {
				steps = append(steps, math.Abs(float64(y[t]-y[t-1])))
			}
		}
		if other == row || len(steps) == 0 {
			continue
		}
		medianStep := statistics.Median(steps)
		jumpCount, jumpTargets := 0, map[float32]bool{}
		for _, e := range edges {
			if y[e[0]] != v && y[e[1]] != v && math.Abs(float64(y[e[0]]-y[e[1]])) > jumpToMedianRatio*medianStep {
				jumpCount, jumpTargets[y[e[0]]] = jumpCount+1, true
			}
		}
		if 4*jumpCount > 3*len(edges) && len(jumpTargets) > 1 {
			return true
		}
	}
	return false
}

// formatStoredValue formats v+offset, the value in the file, with the fewest digits that round-trip.
func formatStoredValue(v float32, offset float64) string {
	value := float64(v) + offset
	for digits := range 17 {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', digits, 64), 64)
		if float32(rounded-offset) == v {
			value = rounded
			break
		}
	}
	if float32(-offset) == v {
		value = 0
	}
	if math.Abs(value) < 1e10 {
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	return strconv.FormatFloat(value, 'g', -1, 64)
}

// isDecimalSentinel reports whether v is all nines or a large power of ten, such as -9999, 99.9 or 1e20.
func (f fillDetector) isDecimalSentinel(v float32) bool {
	if magnitude := math.Abs(float64(v) + f.offset); magnitude >= missingThreshold {
		return true
	} else if magnitude < 1e9 && magnitude < 0.98*math.Pow10(int(math.Ceil(math.Log10(magnitude+1e-9)))) {
		return false // fast path: most values need no formatting
	}
	digits, exponent, _ := strings.Cut(strings.TrimPrefix(formatStoredValue(v, f.offset), "-"), "e")
	return strings.HasPrefix(digits, "99") && strings.Trim(digits, "9.") == "" || exponent != "" && digits == "1"
}

// isSentinel reports whether v is a conventional fill value, of which one occurrence is significant.
func (f fillDetector) isSentinel(v float32) bool {
	for _, sentinel := range []float64{0, math.MinInt16, -math.MaxInt16, math.MaxInt16, math.MaxUint16, math.MinInt32, math.MaxInt32, math.MaxUint32} {
		if v == float32(sentinel-f.offset) {
			return true
		}
	}
	return f.isDecimalSentinel(v)
}

// maskedReader is a signal with NaN in place of its fill values.
type maskedReader struct {
	series.Reader
	channels []fillDetector
}

func (m *maskedReader) ReadAt(dst series.Block, startSample int) error {
	err := m.Reader.ReadAt(dst, startSample)
	for i := 0; i < dst.Rows && dst.Cols > 0 && err == nil; i++ {
		m.channels[i].maskFills(dst.Row(i))
	}
	return err
}

// maskFills replaces the fill values in x with fillBits. It also replaces sentinels that were too rare to be in
// the subsample, if their neighbours are not outliers.
func (f fillDetector) maskFills(x []float32) {
	if f.isFillFree(x) {
		return
	}
	isInlier := func(t int) bool { return t < 0 || t == len(x) || !f.isOutlier(x[t]) }
	for t := 0; t < len(x); t++ {
		if t%tileLength == 0 && f.isFillFree(x[t:min(t+tileLength, len(x))]) {
			t += tileLength - 1
			continue
		}
		v, end := x[t], t+1
		if !f.isOutlier(v) {
			continue
		}
		for end < len(x) && x[end] == v {
			end++
		}
		if slices.Contains(f.values, v) || !f.isFillFree(x[t:t+1]) && isInlier(t-1) && isInlier(end) && f.isSentinel(v) {
			for k := t; k < end; k++ {
				x[k] = math.Float32frombits(fillBits)
			}
		}
		t = end - 1
	}
}

// isFillFree reports whether the range of x rules out any fill value.
func (f fillDetector) isFillFree(x []float32) bool {
	low, high, sum := kernel.MinMaxSum(x)
	return sum-sum == 0 && low >= f.observed.low && high <= f.observed.high &&
		!slices.ContainsFunc(f.values, func(v float32) bool { return low <= v && v <= high })
}
