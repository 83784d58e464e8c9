// Package blockpool recycles the scratch blocks of the stages of a fit. A recycled block is still in the
// processor's cache and needs no zeroing, which matters when many short signals are fitted in turn.
package blockpool

import (
	"sync"

	"github.com/bss/bss/series"
)

// maxPooledValues bounds the size of a pooled block, so that the pool adds little to the peak memory.
const maxPooledValues = 1 << 20

var pool sync.Pool

// Get returns a rows x cols block with unspecified content.
func Get(rows, cols int) (block series.Block) {
	Resize(&block, rows, cols)
	return block
}

// Resize is [series.Matrix.Resize], but an empty block gets its memory from the pool.
func Resize(block *series.Block, rows, cols int) {
	if block.Data == nil && rows*cols <= maxPooledValues {
		if data, ok := pool.Get().(*[]float32); ok {
			block.Data = *data
		}
	}
	block.Resize(rows, cols)
}

// Release moves the memory of a small block to the pool, and empties the block. No view of it may be used afterward.
// A large block is left unchanged.
func Release(block *series.Block) {
	if data := block.Data; data != nil && cap(data) <= maxPooledValues {
		*block = series.Block{}
		pool.Put(&data)
	}
}
