package format

import (
	"sync"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// ChunkBytes is the number of bytes converted at a time: large enough to amortize the
// system call, and small enough to stay in the CPU cache.
const ChunkBytes = 1 << 17

// Scratch holds reusable buffers for converting between a file's layout and a block.
type Scratch struct {
	raw    []float64 // float64 aligns it for every sample type
	floats []float32
	Block  series.Block
	Text   []byte
}

var scratchPool = sync.Pool{New: func() any { return new(Scratch) }}

// GetScratch returns a pooled Scratch, which the caller owns until Release.
func GetScratch() *Scratch { return scratchPool.Get().(*Scratch) }

// Release returns s to the pool.
func (s *Scratch) Release() { scratchPool.Put(s) }

// Bytes returns a buffer of n bytes, aligned for any sample type and valid until the next call.
func (s *Scratch) Bytes(n int) []byte {
	s.raw = Resize(s.raw, n/8+1)
	return AsBytes(s.raw)[:n]
}

// Floats returns a buffer of n floats, valid until the next call.
func (s *Scratch) Floats(n int) []float32 {
	s.floats = Resize(s.floats, n)
	return s.floats
}

// Resize returns a slice of length n and unspecified content, reusing x if its capacity suffices.
func Resize[T any](x []T, n int) []T {
	if cap(x) < n {
		return make([]T, n)
	}
	return x[:n]
}

// Deinterleave decodes the interleaved samples in src into dst, [channels x samples].
func (s *Scratch) Deinterleave(dst series.Block, src []byte, sampleType SampleType, scale float32) {
	n := dst.Rows * dst.Cols
	if dst.Rows == 1 {
		sampleType.Decode(dst.Row(0), src, scale)
		return
	}
	var interleaved []float32
	if sampleType == nativeFloat32 {
		interleaved = asFloats[float32](src)
	} else {
		interleaved = s.Floats(n + 3) // the padding lets the SIMD kernel process the last samples too
		sampleType.Decode(interleaved[:n], src, scale)
	}
	kernel.Transpose(dst, kernel.View(interleaved, dst.Cols, dst.Rows, dst.Rows))
}

// Interleave encodes src, [channels x samples], as interleaved samples. The result may alias s or src.
func (s *Scratch) Interleave(src series.Block, sampleType SampleType, scale float64) []byte {
	interleaved := src.Row(0)
	if src.Rows > 1 {
		interleaved = s.Floats(src.Rows * src.Cols)
		chunkSamples := max(16, ChunkBytes/16/src.Rows&^15)
		for start := 0; start < src.Cols; start += chunkSamples {
			interleaveRows(interleaved[start*src.Rows:], src.Slice(start, min(start+chunkSamples, src.Cols)))
		}
	}
	if sampleType == nativeFloat32 {
		return AsBytes(interleaved)
	}
	encoded := s.Bytes(len(interleaved) * sampleType.Size)
	sampleType.Encode(encoded, interleaved, scale)
	return encoded
}

// interleaveRows transposes src into dst. The SIMD kernel processes 16 rows at a time; for the
// remaining rows, a loop along each row is faster than the kernel's pure Go fallback.
func interleaveRows(dst []float32, src series.Block) {
	channelCount := src.Rows
	kernel.Transpose(kernel.View(dst, src.Cols, channelCount&^15, channelCount), src.SliceRows(0, channelCount&^15))
	for i := channelCount &^ 15; i < channelCount; i++ {
		for t, v := range src.Row(i) {
			dst[t*channelCount+i] = v
		}
	}
}
