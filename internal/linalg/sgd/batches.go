package sgd

import (
	"math/rand/v2"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// Batch is a mini-batch.
type Batch struct {
	X         series.Block // [channels x samples]
	MaxEnergy float64      // the maximum of |x|² over the samples
}

// SplitBatches copies the samples of x, in random order, into x.Cols / size batches of nearly equal
// size. Large batches start at multiples of the SIMD width. size must lie between 1 and x.Cols.
func SplitBatches(x series.Block, size int, rng *rand.Rand) []Batch {
	const simdWidth = 16
	alignment := 1
	if size >= 4*simdWidth {
		alignment = simdWidth
	}
	order, shuffled := rng.Perm(x.Cols), series.NewBlock(x.Rows, x.Cols)
	parallel.For(x.Rows, func(_, i int) {
		dst, src := shuffled.Row(i), x.Row(i)
		for t, sampleIndex := range order {
			dst[t] = src[sampleIndex]
		}
	})
	energies := make([]float32, x.Cols)
	kernel.SumSquares(energies, shuffled)
	batches := make([]Batch, x.Cols/size)
	for k, to := len(batches)-1, x.Cols; k >= 0; k-- {
		from := int(int64(k)*int64(x.Cols)/int64(len(batches))) / alignment * alignment
		_, maxEnergy, _ := kernel.MinMaxSum(energies[from:to])
		batches[k], to = Batch{shuffled.Slice(from, to), float64(maxEnergy)}, from
	}
	return batches
}
