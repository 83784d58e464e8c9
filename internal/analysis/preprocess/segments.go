package preprocess

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Cause is the reason for rejecting a segment or a channel.
type Cause string

// The causes.
const (
	Missing   Cause = "missing values"
	Fill      Cause = "fill value"
	Spike     Cause = "spike"
	Clipped   Cause = "clipping"
	Silence   Cause = "digital silence"
	Flat      Cause = "flat"
	Inactive  Cause = "pause"
	Movement  Cause = "movement"
	Noisy     Cause = "noisy"
	MarkedBad Cause = "marked bad"
)

// Span is a rejected interval of samples, [From, To).
type Span struct {
	Cause    Cause
	Channel  int // -1 if it applies to all channels
	From, To int
}

// badSegment is a Span in columns of the training set.
type badSegment struct {
	cause             Cause
	channel, from, to int
}

// tileLength is the samples per tile. Bad segments are found from tile summaries, so a good tile is scanned only once.
const tileLength = 256

// tileSummary holds the min, max and sum of the valid samples of one channel in one tile.
type tileSummary struct {
	low, high    float32
	sum          float64
	missingCount int
}

type tileStats [][]tileSummary // by channel, then tile

func newTileStats(x series.Block) tileStats {
	stats := make(tileStats, x.Rows)
	for i := range stats {
		stats[i] = make([]tileSummary, (x.Cols+tileLength-1)/tileLength)
	}
	return stats
}

func (stats tileStats) update(x series.Block, from, to int) {
	for i := range x.Rows {
		for t := from; t < to; t += tileLength {
			tile, summary := x.Row(i)[t:min(t+tileLength, to)], &stats[i][t/tileLength]
			summary.low, summary.high, summary.sum = kernel.MinMaxSum(tile)
			if summary.sum-summary.sum == 0 && summary.low > -missingThreshold && summary.high < missingThreshold {
				continue
			}
			*summary = tileSummary{low: missingThreshold, high: -missingThreshold}
			for _, v := range tile {
				if isMissing(v) {
					summary.missingCount++
				} else {
					summary.low, summary.high, summary.sum = min(summary.low, v), max(summary.high, v), summary.sum+float64(v)
				}
			}
		}
	}
}

// A magnitude of missingThreshold or more is not a measurement, but an infinity or a fill value such as 9.97e36.
const missingThreshold = 1e33

func isMissing(v float32) bool { return !(v > -missingThreshold && v < missingThreshold) }

func mergeSummaries(tiles []tileSummary) tileSummary {
	merged := tileSummary{low: missingThreshold, high: -missingThreshold}
	for _, summary := range tiles {
		merged = tileSummary{min(merged.low, summary.low), max(merged.high, summary.high), merged.sum + summary.sum, merged.missingCount + summary.missingCount}
	}
	return merged
}

// removeBadChannels removes the channels that are flat, or have at most half as many valid
// samples as the most complete channel.
func (s *TrainingSet) removeBadChannels() {
	totals, maxPresentCount := make([]tileSummary, s.X.Rows), 0
	for i, tiles := range s.tiles {
		totals[i] = mergeSummaries(tiles)
		maxPresentCount = max(maxPresentCount, s.X.Cols-totals[i].missingCount)
	}
	for i, merged := range totals {
		switch keptCount := len(s.Channels); {
		case 2*(s.X.Cols-merged.missingCount) <= maxPresentCount:
			s.BadChannels[i] = Missing
			if slices.ContainsFunc(s.X.Row(i), isFill) {
				s.BadChannels[i] = Fill
			}
		case merged.low == merged.high:
			s.BadChannels[i] = Flat
		default:
			s.Channels = append(s.Channels, i)
			if keptCount != i {
				copy(s.X.Row(keptCount), s.X.Row(i))
				s.tiles[keptCount] = s.tiles[i]
			}
		}
	}
	s.X, s.tiles = s.X.SliceRows(0, len(s.Channels)), s.tiles[:len(s.Channels)]
}

// findBadSegments returns all bad segments, sorted by start.
func (s *TrainingSet) findBadSegments(keepOutliers bool) []badSegment {
	segments := append(s.findDigitalSilence(), s.findMarkedSegments()...)
	for row := range s.X.Rows {
		hasMissing := func(summary tileSummary) bool { return summary.missingCount > 0 }
		segments = append(segments, s.findRuns(Missing, row, hasMissing, func(v float32) bool { return isMissing(v) && !isFill(v) })...)
		segments = append(segments, s.findRuns(Fill, row, hasMissing, isFill)...)
	}
	if !keepOutliers {
		segments = append(segments, s.findSpikes()...)
		var clipped []badSegment
		for row := range s.X.Rows {
			clipped = append(clipped, s.findClipping(row)...)
		}
		segments = append(segments, s.mergeNearbySegments(sortSegments(clipped))...)
	}
	return sortSegments(append(segments, s.findDropouts(segments)...))
}

func sortSegments(segments []badSegment) []badSegment {
	slices.SortStableFunc(segments, func(a, b badSegment) int { return cmp.Or(a.from-b.from, a.channel-b.channel) })
	return slices.Compact(segments)
}

// mergeNearbySegments merges sorted segments across the largest gap that leaves a third of the samples. The
// samples between clipped peaks are selected by amplitude, which makes the sources appear dependent in them.
func (s *TrainingSet) mergeNearbySegments(segments []badSegment) []badSegment {
	for maxGap := 4 * tileLength; maxGap > 1; maxGap /= 2 {
		var merged []badSegment
		remainingCount := s.X.Cols
		for _, segment := range segments {
			if last := len(merged) - 1; last >= 0 && segment.from-merged[last].to < maxGap {
				remainingCount -= max(0, segment.to-merged[last].to)
				merged[last].to = max(merged[last].to, segment.to)
			} else {
				merged, remainingCount = append(merged, segment), remainingCount-(segment.to-segment.from)
			}
		}
		if remainingCount >= s.X.Cols/3 {
			return merged
		}
	}
	return segments
}

// findRuns finds the runs of samples that satisfy isBad, in the tiles of a row that satisfy isSuspect.
func (s *TrainingSet) findRuns(cause Cause, row int, isSuspect func(tileSummary) bool, isBad func(float32) bool) (found []badSegment) {
	samples := s.X.Row(row)
	for k, summary := range s.tiles[row] {
		if !isSuspect(summary) {
			continue
		}
		for t := k * tileLength; t < min((k+1)*tileLength, len(samples)); t++ {
			if isBad(samples[t]) {
				found = appendRun(found, badSegment{cause, s.Channels[row], t, t + 1})
			}
		}
	}
	return found
}

// appendRun appends next to the sorted runs, or extends the last run if the two are adjacent.
func appendRun(runs []badSegment, next badSegment) []badSegment {
	if last := len(runs) - 1; last >= 0 && runs[last].to == next.from {
		runs[last].to = next.to
		return runs
	}
	return append(runs, next)
}

// findDigitalSilence finds long runs in which all channels are constant, and that are zero or pad an end of the signal.
// Other constant runs may be the levels of square waves.
func (s *TrainingSet) findDigitalSilence() (found []badSegment) {
	isEqual := func(a, b int) bool {
		for i := range s.X.Rows {
			if row := s.X.Row(i); row[a] != row[b] {
				return false
			}
		}
		return true
	}
	for k := 0; k < s.X.Cols/tileLength && s.X.Rows > 0; k++ {
		if slices.ContainsFunc(s.tiles, func(row []tileSummary) bool { return row[k].low != row[k].high || row[k].missingCount > 0 }) {
			continue
		}
		from, to := extendConstantRun(k, s.X.Cols, isEqual)
		if from == 0 || to == s.X.Cols || !slices.ContainsFunc(s.tiles, func(row []tileSummary) bool { return row[k].low != 0 }) {
			found = append(found, badSegment{Silence, -1, from, to})
		}
		k = (to - 1) / tileLength
	}
	return found
}

// extendConstantRun returns the maximal run of equal columns around tile k, within [0, cols).
func extendConstantRun(k, cols int, isEqual func(a, b int) bool) (from, to int) {
	from, to = k*tileLength, (k+1)*tileLength
	for from > 0 && isEqual(from-1, from) {
		from--
	}
	for to < cols && isEqual(to, from) {
		to++
	}
	return from, to
}

// findClipping finds the samples at the min or max of a row, if its histogram has a peak there. The extreme
// level of a signal with only a few distinct values is not clipping.
func (s *TrainingSet) findClipping(row int) (found []badSegment) {
	merged := mergeSummaries(s.tiles[row])
	for _, extreme := range []float32{merged.low, merged.high} {
		hasExtreme := func(summary tileSummary) bool { return summary.low == extreme || summary.high == extreme }
		runs := s.findRuns(Clipped, row, hasExtreme, func(v float32) bool { return v == extreme })
		extremeCount := 0
		for _, segment := range runs {
			extremeCount += segment.to - segment.from
		}
		if extremeCount < max(8, s.X.Cols/5000) || extremeCount > s.X.Cols/4 {
			continue
		}
		nearCount, distinct := 0, map[float32]bool{}
		for _, v := range s.X.Row(row) {
			distance := math.Abs(float64(v-extreme)) / float64(merged.high-merged.low)
			if distance > 0 && distance < 0.01 {
				nearCount++
			}
			if distance < 0.1 && len(distinct) < 10 {
				distinct[v] = true
			}
		}
		if extremeCount > nearCount && len(distinct) == 10 {
			found = append(found, runs...)
		}
	}
	return found
}

// findMarkedSegments finds the segments that the signal's metadata marks as bad.
func (s *TrainingSet) findMarkedSegments() (found []badSegment) {
	columnAt := func(sample int) int {
		return sort.Search(s.X.Cols, func(col int) bool { return s.plan.sampleAt(col) >= sample })
	}
	for _, bad := range s.Info.Bad {
		if from, to := columnAt(bad.From), columnAt(bad.To); from < to {
			found = append(found, badSegment{MarkedBad, -1, from, to})
		}
	}
	return found
}
