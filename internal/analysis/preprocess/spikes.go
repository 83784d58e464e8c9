package preprocess

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"gonum.org/v1/gonum/floats"
)

// valueRange is a closed interval of sample values.
type valueRange struct{ low, high float32 }

func (r valueRange) width() float32    { return r.high - r.low }
func (r valueRange) midpoint() float32 { return r.low + r.width()/2 }

// excludes reports whether v is valid, and lies outside r by more than widths times its width.
func (r valueRange) excludes(v, widths float32) bool {
	return (v < r.low-widths*r.width() || v > r.high+widths*r.width()) && !isMissing(v)
}

// estimateBaselineRange returns the range that holds 90% of a row's non-constant chunks.
// A chunk is the first chunkLength samples of a tile.
func (s *TrainingSet) estimateBaselineRange(row, chunkLength int) valueRange {
	var lows, highs []float32
	tiles := s.tiles[row]
	for k := 0; k < len(tiles); k += subsample.Stride(len(tiles), 128) {
		summary := tiles[k]
		if chunkLength < tileLength {
			summary.low, summary.high, summary.sum = kernel.MinMaxSum(s.X.Row(row)[k*tileLength : min(k*tileLength+chunkLength, s.X.Cols)])
		}
		if summary.low < summary.high && summary.sum-summary.sum == 0 {
			lows, highs = append(lows, summary.low), append(highs, summary.high)
		}
	}
	if len(lows) < 3 {
		return valueRange{-missingThreshold, missingThreshold}
	}
	slices.Sort(lows)
	slices.Sort(highs)
	skip := (len(lows) + 9) / 10
	return valueRange{lows[skip], highs[len(highs)-1-skip]}
}

// findSpikes finds samples far outside their channel's baseline range. Clicks may be so frequent
// that they set the range of every tile, so it also estimates the range from short chunks.
func (s *TrainingSet) findSpikes() []badSegment {
	const shortChunkLength, maxWidthRatio = 16, 4
	wide, narrow := make([]valueRange, s.X.Rows), make([]valueRange, s.X.Rows)
	parallel.For(s.X.Rows, func(_, row int) {
		wide[row] = s.estimateBaselineRange(row, tileLength)
		short := s.estimateBaselineRange(row, shortChunkLength)
		narrow[row] = wide[row]
		if wide[row].width() > maxWidthRatio*short.width() {
			narrow[row] = valueRange{short.low - short.width()/2, short.high + short.width()/2}
		}
	})
	found := s.findExcursions(wide, false)
	if !slices.Equal(wide, narrow) {
		found = append(found, s.findExcursions(narrow, true)...)
	}
	return found
}

// isClick reports whether an excursion lasts at most 3 samples, and its neighbours have low amplitude.
func (s *TrainingSet) isClick(segment badSegment, baselines []valueRange) bool {
	row, _ := slices.BinarySearch(s.Channels, segment.channel)
	x := s.X.Row(row)
	amplitude := func(t int) float64 { return math.Abs(float64(x[t] - baselines[row].midpoint())) }
	isLow := func(t int) bool { return t < 0 || t >= len(x) || amplitude(t) < amplitude(segment.from)/4 }
	flankLength := 1
	if s.Info.Audio { // wideband noise crosses zero between its peaks
		flankLength = 8
	}
	for k := range flankLength {
		if !isLow(segment.from-1-k) || !isLow(segment.to+k) {
			return false
		}
	}
	return segment.to-segment.from <= 3
}

// isLocalOutlier reports whether an excursion is far outside the range of the audio shortly
// before and after it.
func (s *TrainingSet) isLocalOutlier(row int, segment badSegment) bool {
	const distanceTiles, widths = 2, 4 // widths of that range
	tiles := s.tiles[row]
	var neighbours []tileSummary
	for _, k := range []int{segment.from/tileLength - distanceTiles, (segment.to-1)/tileLength + distanceTiles} {
		if k >= 0 && k < len(tiles) {
			neighbours = append(neighbours, tiles[k])
		}
	}
	merged := mergeSummaries(neighbours)
	return valueRange{merged.low, merged.high}.excludes(s.X.Row(row)[segment.from], widths)
}

// findExcursions finds the runs far outside the baseline ranges, except those of a sparse source,
// which recur, on several channels simultaneously, with the same amplitude ratios.
func (s *TrainingSet) findExcursions(baselines []valueRange, onlyClicks bool) []badSegment {
	const minDistanceWidths, minSourceTiles, minRunCount = 2, 6, 20
	isClick := func(segment badSegment) bool { return s.isClick(segment, baselines) }
	var found, multichannel []badSegment
	for row, baseline := range baselines {
		isOutlier := func(v float32) bool { return baseline.excludes(v, minDistanceWidths) }
		runs := s.findRuns(Spike, row, func(summary tileSummary) bool { return isOutlier(summary.low) || isOutlier(summary.high) }, isOutlier)
		if onlyClicks {
			runs, _ = partition(runs, isClick)
		} else if s.Info.Audio { // a high-power syllable is far outside the baseline range too
			runs, _ = partition(runs, func(segment badSegment) bool { return isClick(segment) || s.isLocalOutlier(row, segment) })
		}
		coincident, singleChannel := partition(runs, func(segment badSegment) bool { return s.countOutlierChannels(baselines, segment.from) > 1 })
		switch {
		case len(singleChannel) < minRunCount:
		case s.appearsInOtherChannel(row, singleChannel):
			coincident, singleChannel = runs, nil
		case len(singleChannel) > 4*len(coincident): // the coincidences are due to chance
			coincident, singleChannel = nil, runs
		}
		found, multichannel = append(found, singleChannel...), append(multichannel, coincident...)
	}
	if clicks, rest := partition(multichannel, isClick); s.haveRandomDirections(clicks, baselines) {
		found, multichannel = append(found, clicks...), rest
	}
	sourceTiles := map[int]bool{}
	for _, segment := range multichannel {
		sourceTiles[segment.from/tileLength] = true
	}
	if len(sourceTiles) >= minSourceTiles {
		// While a sparse source is active, it may exceed the range in one channel only.
		return slices.DeleteFunc(found, func(segment badSegment) bool {
			k := segment.from / tileLength
			return (sourceTiles[k-1] || sourceTiles[k] || sourceTiles[k+1]) && !isClick(segment)
		})
	}
	return append(found, multichannel...)
}

func partition(segments []badSegment, predicate func(badSegment) bool) (matching, rest []badSegment) {
	for _, segment := range segments {
		if predicate(segment) {
			matching = append(matching, segment)
		} else {
			rest = append(rest, segment)
		}
	}
	return matching, rest
}

func (s *TrainingSet) countOutlierChannels(baselines []valueRange, col int) (count int) {
	for row, baseline := range baselines {
		if baseline.excludes(s.X.Row(row)[col], 0) {
			count++
		}
	}
	return count
}

// appearsInOtherChannel reports whether the excursions of row, averaged, are significant in some other row.
func (s *TrainingSet) appearsInOtherChannel(row int, runs []badSegment) bool {
	const minZScore = 4.5 // standard errors
	firstDifference := func(row, t int) float64 { return float64(s.X.Row(row)[t] - s.X.Row(row)[max(t-1, 0)]) }
	for other := range s.X.Rows {
		sum, squares := 0.0, 0.0
		for _, segment := range runs {
			if v := firstDifference(other, segment.from) * math.Copysign(1, firstDifference(row, segment.from)); !isMissing(float32(v)) {
				sum, squares = sum+v, squares+v*v
			}
		}
		if other != row && math.Abs(sum) > minZScore*math.Sqrt(squares) {
			return true
		}
	}
	return false
}

// haveRandomDirections reports whether most clicks have distinct directions in channel space, as corrupt samples do.
// The clicks of sources have at most one direction per channel.
func (s *TrainingSet) haveRandomDirections(found []badSegment, baselines []valueRange) bool {
	const maxClickCount, minCosine = 128, 0.97
	var clicks []int
	for _, segment := range found {
		clicks = append(clicks, segment.from)
	}
	slices.Sort(clicks)
	clicks = slices.Compact(clicks)
	var directions [][]float64
	for k := 0; k < len(clicks); k += subsample.Stride(len(clicks), maxClickCount) {
		direction := make([]float64, len(baselines))
		for row, baseline := range baselines {
			direction[row] = float64((s.X.Row(row)[clicks[k]] - baseline.midpoint()) / baseline.width())
		}
		floats.Scale(1/floats.Norm(direction, 2), direction)
		directions = append(directions, direction)
	}
	isolatedCount := 0
	for _, direction := range directions {
		parallelCount := -1 // not counting itself
		for _, other := range directions {
			if math.Abs(floats.Dot(direction, other)) > minCosine {
				parallelCount++
			}
		}
		if 2*parallelCount*len(baselines) < len(directions) {
			isolatedCount++
		}
	}
	return len(directions) > 2 && 4*isolatedCount > 3*len(directions)
}
