// Package series defines the multichannel sample container used throughout bss, and the
// [Reader] interface for block-wise random access to long signals.
//
// A sample index is a time index, common to all channels. Names that contain "Frames"
// count samples per channel.
package series

import "math"

// Matrix is a strided row-major matrix. Views returned by its methods alias its Data.
type Matrix[T float32 | float64] struct {
	Rows, Cols int
	Stride     int // offset in Data between consecutive rows
	Data       []T
}

// Block is a [channels x samples] matrix. NaN marks a missing sample.
type Block = Matrix[float32]

// NewBlock returns a block of zeros.
func NewBlock(channelCount, sampleCount int) Block {
	return NewMatrix[float32](channelCount, sampleCount)
}

// NewMatrix returns a matrix of zeros whose rows are padded for the SIMD kernels.
func NewMatrix[T float32 | float64](rows, cols int) Matrix[T] {
	var m Matrix[T]
	m.Resize(rows, cols)
	return m
}

// FromRows copies channels into a new block with the length of the longest. Shorter
// channels are padded with missing samples (NaN), which a fit excludes and reports.
func FromRows[T float32 | float64](channels ...[]T) Block {
	sampleCount := 0
	for _, channel := range channels {
		sampleCount = max(sampleCount, len(channel))
	}
	block := NewBlock(len(channels), sampleCount)
	for i, channel := range channels {
		row := block.Row(i)
		for t, v := range channel {
			row[t] = float32(v)
		}
		for t := len(channel); t < sampleCount; t++ {
			row[t] = float32(math.NaN())
		}
	}
	return block
}

// Resize gives m a new shape, reusing its storage if that is large enough. The
// contents are then unspecified.
func (m *Matrix[T]) Resize(rows, cols int) {
	// A stride of an odd number of cache lines avoids cache-set conflicts between rows.
	stride := ((cols+15)/16 | 1) * 16
	if cap(m.Data) < rows*stride {
		m.Data = make([]T, rows*stride)
	}
	*m = Matrix[T]{Rows: rows, Cols: cols, Stride: stride, Data: m.Data[:rows*stride]}
}

// Row returns a view of row i, not a copy.
func (m Matrix[T]) Row(i int) []T { return m.Data[i*m.Stride:][:m.Cols] }

// Slice returns a view of the columns [from, to).
func (m Matrix[T]) Slice(from, to int) Matrix[T] {
	return Matrix[T]{Rows: m.Rows, Cols: to - from, Stride: m.Stride, Data: m.Data[min(from, len(m.Data)):]}
}

// SliceRows returns a view of the rows [from, to).
func (m Matrix[T]) SliceRows(from, to int) Matrix[T] {
	return Matrix[T]{Rows: to - from, Cols: m.Cols, Stride: m.Stride, Data: m.Data[min(from*m.Stride, len(m.Data)):]}
}

// Copy fills m from src, which must be at least as large.
func (m Matrix[T]) Copy(src Matrix[T]) {
	for i := range m.Rows {
		copy(m.Row(i), src.Row(i))
	}
}

// Clone returns a deep copy of m.
func (m Matrix[T]) Clone() Matrix[T] {
	clone := NewMatrix[T](m.Rows, m.Cols)
	clone.Copy(m)
	return clone
}

// Clear sets every element to zero.
func (m Matrix[T]) Clear() {
	for i := range m.Rows {
		clear(m.Row(i))
	}
}
