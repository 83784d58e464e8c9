package format

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Range is the range of the finite values that were added to it.
type Range struct{ Min, Max float64 }

// EmptyRange returns a Range that holds no value.
func EmptyRange() Range { return Range{math.Inf(1), math.Inf(-1)} }

func makeEmptyRanges(n int) []Range { return slices.Repeat([]Range{EmptyRange()}, n) }

// Add extends r to include v, if v is finite.
func (r *Range) Add(v float64) {
	if IsFinite(v) {
		r.Min, r.Max = min(r.Min, v), max(r.Max, v)
	}
}

// Merge extends r to include other.
func (r *Range) Merge(other Range) {
	r.Add(other.Min)
	r.Add(other.Max)
}

// Union returns the smallest Range that contains all of ranges.
func Union(ranges []Range) Range {
	union := EmptyRange()
	for _, r := range ranges {
		union.Merge(r)
	}
	return union
}

// Peak returns the maximum absolute value in r.
func (r Range) Peak() float64 { return max(0, -r.Min, r.Max) }

// chooseOffset returns a DC offset to subtract if float32 would otherwise keep fewer than
// 14 bits of the variation within r, or else zero.
func (r Range) chooseOffset() float64 {
	if r.Min < r.Max && r.Peak() > 1024*(r.Max-r.Min) {
		return r.Min
	}
	return 0
}

// ComputeRange returns the range of x plus offset, and whether x has a missing (non-finite) sample.
func ComputeRange(x []float32, offset float64) (valueRange Range, hasMissing bool) {
	if minValue, maxValue, sum := kernel.MinMaxSum(x); IsFinite(sum) {
		return Range{float64(minValue) + offset, float64(maxValue) + offset}, false
	}
	valueRange = EmptyRange()
	for _, v := range x {
		valueRange.Add(float64(v) + offset)
		hasMissing = hasMissing || !IsFinite(v)
	}
	return valueRange, hasMissing
}

// MeasureRanges returns the range of each channel of r, offset included, and whether any sample is missing.
func MeasureRanges(ctx context.Context, r series.Reader) (ranges []Range, hasMissing bool, err error) {
	info := r.Info()
	ranges = makeEmptyRanges(len(info.Channels))
	var mu sync.Mutex
	err = VisitUnordered(ctx, r, info.BlockFrames(), func(s *Scratch, _ int) error {
		for i, c := range info.Channels {
			blockRange, blockHasMissing := ComputeRange(s.Block.Row(i), c.Offset)
			mu.Lock()
			ranges[i].Merge(blockRange)
			hasMissing = hasMissing || blockHasMissing
			mu.Unlock()
		}
		return nil
	})
	return ranges, hasMissing, err
}
