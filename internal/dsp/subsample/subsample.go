// Package subsample selects a subset of bounded size from a signal: evenly spaced indices,
// evenly spaced blocks, given spans, or every nth sample. It applies no anti-aliasing filter.
package subsample

import (
	"context"

	"github.com/bss/bss/series"
)

// Index returns the first index of the kth of count intervals that partition [0, n), and whose
// lengths differ by at most 1. For k = count it returns n.
func Index(k, count, n int) int { return int(int64(k) * int64(n) / int64(count)) }

// Indices returns min(n, maxCount) evenly spaced indices in [0, n), starting at 0.
func Indices(n, maxCount int) []int {
	indices := make([]int, min(n, maxCount))
	for k := range indices {
		indices[k] = Index(k, len(indices), n)
	}
	return indices
}

// Stride returns a step with which a loop over [0, n) visits at most maxCount indices.
func Stride(n, maxCount int) int { return n/maxCount + 1 }

// BlockStart returns the start of the kth of count evenly spaced blocks of length samples, of
// which the first starts at 0 and the last ends at n. A single block starts at 0, and so do all if length >= n.
func BlockStart(k, count, length, n int) int { return Index(k, max(1, count-1), max(0, n-length)) }

// MaxHop returns the largest constant distance between the starts of count blocks of length
// samples in [0, n). Unlike with [BlockStart], the last block may end up to count-2 samples before n.
func MaxHop(count, length, n int) int { return BlockStart(1, count, length, n) }

// Blocks is a subset of a signal: the concatenation of blocks of equal length. Without Starts,
// [Blocks.SourceIndex] treats it as the whole signal.
type Blocks struct {
	Starts     []int // the signal's sample index at the start of each block
	Length     int   // samples per block, after decimation
	Decimation int   // signal samples per block sample; 0 means 1
}

// NewSpanningBlocks returns count blocks of length samples in [0, n), positioned by [BlockStart].
func NewSpanningBlocks(count, length, n int) Blocks {
	b := Blocks{Starts: make([]int, count), Length: length}
	for k := range b.Starts {
		b.Starts[k] = BlockStart(k, count, length, n)
	}
	return b
}

// NewPeriodicBlocks returns count blocks of length samples that start at the multiples of hop.
func NewPeriodicBlocks(count, length, hop int) Blocks {
	b := Blocks{Starts: make([]int, count), Length: length}
	for k := range b.Starts {
		b.Starts[k] = k * hop
	}
	return b
}

// NewLeadingBlocks divides [0, n) into count intervals of n/count samples, and returns the first
// maxLength samples of each, or all of it if it is shorter.
func NewLeadingBlocks(count, maxLength, n int) Blocks {
	hop := n / max(1, count)
	return NewPeriodicBlocks(count, min(maxLength, hop), hop)
}

// SampleCount returns the number of samples in all blocks.
func (b Blocks) SampleCount() int { return len(b.Starts) * b.Length }

// SourceLength returns the number of signal samples that one block covers.
func (b Blocks) SourceLength() int { return b.Length * max(1, b.Decimation) }

// SourceIndex maps an index in the concatenated blocks to its index in the signal. An index
// past the end extends the last block.
func (b Blocks) SourceIndex(index int) int {
	if len(b.Starts) == 0 {
		return index
	}
	k := min(index/b.Length, len(b.Starts)-1)
	return b.Starts[k] + (index-k*b.Length)*max(1, b.Decimation)
}

// Spans returns the interval of the signal that each block covers.
func (b Blocks) Spans() []series.Span {
	spans := make([]series.Span, len(b.Starts))
	for k, start := range b.Starts {
		spans[k] = series.Span{From: start, To: start + b.SourceLength()}
	}
	return spans
}

// Load returns the concatenated blocks of r, which must lie within it.
func (b Blocks) Load(ctx context.Context, r series.Reader) (series.Signal, error) {
	blocks := ConcatSpans(r, b.Spans(), 0)
	if b.Decimation > 1 {
		blocks = Decimate(blocks, b.Decimation)
	}
	return series.Load(ctx, blocks)
}
