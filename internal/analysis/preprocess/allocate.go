package preprocess

import (
	"strings"
	"unsafe"

	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// allocateBlock is [series.NewBlock] with the memory cleared on all cores. The page faults of
// a large block take longer than a pass over it, and make would take them all on one core.
func allocateBlock(rows, cols int) series.Block {
	const chunkLength = 1 << 20 // elements: two huge pages
	const maxRowPadding = 32    // elements that Resize adds
	length := rows * (cols + maxRowPadding)
	if length < 2*chunkLength {
		return series.NewBlock(rows, cols)
	}
	var storage strings.Builder // Grow is the standard library's only allocation that is not cleared
	storage.Grow(4 * length)
	storage.WriteByte(0)
	x := series.Block{Data: unsafe.Slice((*float32)(unsafe.Pointer(unsafe.StringData(storage.String()))), length)}
	parallel.For((length+chunkLength-1)/chunkLength, func(_, k int) { clear(x.Data[k*chunkLength : min(length, (k+1)*chunkLength)]) })
	x.Resize(rows, cols)
	return x
}
