package stft

import (
	"context"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// BinsPerBand is the number of frequency bins in a band, the unit of parallel work.
const BinsPerBand = 32

// CountBands returns the number of bands that cover binCount bins.
func CountBands(binCount int) int { return (binCount + BinsPerBand - 1) / BinsPerBand }

// ForEachBin runs job on every bin. The bins of one band run in order, on one worker. Once ctx is
// done it skips the remaining bands, so callers must check ctx.Err before they use a result.
func ForEachBin(ctx context.Context, binCount int, job func(worker, f int)) {
	_ = parallel.ForChunks(ctx, binCount, BinsPerBand, func(worker, from, to int) error {
		for f := from; f < to; f++ {
			job(worker, f)
		}
		return nil
	})
}

// Groups is a vertical stack of blocks of equal shape, such as one per bin or per band.
type Groups struct {
	series.Block
	RowsPerGroup int
}

// NewGroups returns groupCount zero blocks of size rows x cols.
func NewGroups(groupCount, rows, cols int) Groups {
	return Groups{series.NewBlock(groupCount*rows, cols), rows}
}

// Reshape resizes g to groupCount blocks of size rows x cols. The contents are undefined.
func (g *Groups) Reshape(groupCount, rows, cols int) {
	g.Resize(groupCount*rows, cols)
	g.RowsPerGroup = rows
}

// Count returns the number of groups.
func (g Groups) Count() int { return g.Rows / g.RowsPerGroup }

// Group returns a view of block k.
func (g Groups) Group(k int) series.Block { return g.SliceRows(k*g.RowsPerGroup, (k+1)*g.RowsPerGroup) }

// SumNeighbors sets dst to the sum of the groups from index k-radius to k+radius.
func (g Groups) SumNeighbors(dst series.Block, k, radius int) {
	kernel.SumRows(dst, g.SliceRows(max(k-radius, 0)*g.RowsPerGroup, min(k+radius+1, g.Count())*g.RowsPerGroup))
}

// PoolNeighbors sets each group k to the sum of the groups of src within radius of k, and applies postprocess to it.
func (g Groups) PoolNeighbors(src Groups, radius int, postprocess func(group series.Block)) {
	for k := range g.Count() {
		if k > 0 && radius >= g.Count() {
			g.Group(k).Copy(g.Group(0))
			continue
		}
		src.SumNeighbors(g.Group(k), k, radius)
		postprocess(g.Group(k))
	}
}
