// Package moments implements the data pass of batch learning: Y = W X, G = f(Y), and
// the mean of G Y'. It processes tiles that fit in cache.
//
// Tiles are summed in fixed partitions, each a contiguous interval of the data. The result is
// therefore independent of the core count, and the variance between partitions (the method of
// batch means) estimates the sampling error even if the samples are autocorrelated.
package moments

import (
	"context"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/blockpool"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// Dataset is a training set, with the scratch space for passes over it.
type Dataset struct {
	X          series.Block // [channels x samples]
	tileWidth  int          // in samples
	history    int          // see WithHistory
	batch      []int        // the start of each tile of a mini-batch; nil for all the data
	tiles      []Tile       // one per worker
	partitions []partition
	outputs    series.Block
}

// Tile is the argument of the nonlinearity of a pass, which must compute G from Y.
type Tile struct {
	G, Y series.Block
	// Stats has one row of running sums per requested statistic, and one column per output.
	Stats  series.Matrix[float64]
	Worker int
	Start  int // the sample index of the first column

	multiplier kernel.FixedPoint
}

type partition struct {
	products, stats series.Matrix[float64]
	sampleCount     int
}

// New returns a Dataset for x whose tile width is a multiple of alignment.
func New(x series.Block, alignment int) *Dataset {
	if x.Rows > 16 || x.Cols < 1<<14 {
		return newPartitioned(x, alignment, 16)
	}
	return newPartitioned(x, alignment, 32)
}

// newPartitioned is New with a requested partitionCount. More partitions improve the
// estimate of the sampling error, but cost time and memory.
func newPartitioned(x series.Block, alignment, partitionCount int) *Dataset {
	partitionCount = max(4, min(partitionCount, 1<<20/(x.Rows*x.Rows)))
	tileWidth := min(max(512, min(1024, 8192/x.Rows)), x.Cols/partitionCount)
	return &Dataset{X: x, tileWidth: max(alignment, tileWidth/alignment*alignment), tiles: make([]Tile, parallel.WorkerCount()), partitions: make([]partition, partitionCount)}
}

// WithHistory returns a Dataset for a nonlinearity with memory. The first sampleCount columns of each tile
// only provide its history: they repeat the end of the previous tile, and do not count as samples.
func (d *Dataset) WithHistory(sampleCount int) *Dataset {
	extended := *d
	extended.history = sampleCount
	return &extended
}

// Decimate returns a Dataset of every factor-th sample, without an anti-aliasing filter. If adjacent
// samples are strongly correlated, it has nearly as much information as d.
func (d *Dataset) Decimate(factor int) *Dataset {
	if factor == 1 {
		return d
	}
	x := series.NewBlock(d.X.Rows, d.X.Cols/factor&^15)
	parallel.For(x.Rows, func(_, i int) { kernel.Decimate(x.SliceRows(i, i+1), d.X.SliceRows(i, i+1), factor) })
	return newPartitioned(x, 16, 8)
}

// SelectBatch returns a mini-batch of at least minSamples samples, in whole tiles from all over the data. It starts at
// *cursor, which it advances, so that no tile repeats before all are used. It shares the scratch space of d.
func (d *Dataset) SelectBatch(cursor *int, minSamples int) *Dataset {
	const maxPartitionCount = 8
	batch, tileCount := *d, d.X.Cols/d.tileWidth
	batch.partitions = d.partitions[:min(len(d.partitions), maxPartitionCount)]
	step := int(float64(tileCount) / math.Phi) // the golden ratio spreads any number of consecutive tiles evenly
	for !areCoprime(step, tileCount) {
		step++
	}
	for len(batch.batch)*d.tileWidth < minSamples {
		batch.batch, *cursor = append(batch.batch, *cursor*d.tileWidth), (*cursor+step)%tileCount
	}
	return &batch
}

func areCoprime(a, b int) bool {
	for b != 0 {
		a, b = b, a%b
	}
	return a == 1
}

// ChooseStride returns the largest power-of-two stride at which a pass still covers minSamples samples and 16 tiles.
func (d *Dataset) ChooseStride(minSamples int) int {
	stride := 1
	for d.X.Cols/(2*stride) >= max(minSamples, 16*d.tileWidth) {
		stride *= 2
	}
	return stride
}

// Means is the result of a pass.
type Means struct {
	GY          *mat.Dense // element i, j is the mean of g_i y_j
	Stats       *mat.Dense // Tile.Stats divided by SampleCount
	SampleCount int
	partitions  []partition
}

// RunPass calls nonlinearity on every stride-th tile of W X. Tile.Stats has statCount rows.
func (d *Dataset) RunPass(ctx context.Context, w *mat.Dense, stride, statCount int, nonlinearity func(*Tile)) (Means, error) {
	weights := dense.ToFloat32(w)
	starts := d.batch
	for start := 0; d.batch == nil && start < d.X.Cols; start += d.tileWidth * stride {
		starts = append(starts, start)
	}
	n, tileCount := weights.Rows, len(starts)
	partitions := d.partitions[:min(len(d.partitions), tileCount)]
	err := parallel.TryFor(ctx, len(partitions), func(worker, index int) error {
		p, t := &partitions[index], &d.tiles[worker]
		p.products.Resize(n, n)
		p.stats.Resize(max(1, statCount), n)
		clear(p.products.Data)
		clear(p.stats.Data)
		t.Stats, t.Worker, p.sampleCount = p.stats, worker, 0
		t.multiplier.SetWeights(weights)
		for _, start := range starts[index*tileCount/len(partitions) : (index+1)*tileCount/len(partitions)] {
			t.Start = max(0, start-d.history)
			x := d.X.Slice(t.Start, min(start+d.tileWidth, d.X.Cols))
			t.Y.Resize(n, x.Cols)
			t.G.Resize(n, x.Cols)
			t.multiplier.ApplyWeights(t.Y, x)
			nonlinearity(t)
			t.multiplier.MatMulAddT(p.products, t.G, t.Y)
			p.sampleCount += x.Cols - d.history
		}
		return nil
	})
	if err != nil {
		return Means{}, err
	}
	m := Means{GY: mat.NewDense(n, n, nil), Stats: mat.NewDense(max(1, statCount), n, nil), partitions: partitions}
	for _, p := range partitions {
		m.SampleCount += p.sampleCount
	}
	for _, p := range partitions {
		kernel.AddWeighted(dense.View(m.GY), 1, dense.View(m.GY), 1/float64(m.SampleCount), p.products, 0)
		kernel.AddWeighted(dense.View(m.Stats), 1, dense.View(m.Stats), 1/float64(m.SampleCount), p.stats, 0)
	}
	return m, nil
}

// EstimateVariance estimates, for each i != j, the sampling variance of a GY_ij + b GY_ji.
// It must be called before the next pass over the same Dataset.
func (m Means) EstimateVariance(coefficients func(i, j int) (a, b float64)) *mat.Dense {
	n := m.GY.RawMatrix().Rows
	scale := 1 / (float64(m.SampleCount) * float64(m.SampleCount)) * float64(len(m.partitions)) / float64(max(1, len(m.partitions)-1))
	variance := mat.NewDense(n, n, nil)
	// A block of rows covers one cache line of each row of the transpose.
	const blockRows = 8
	type term struct{ a, b, mean, sum float64 }
	scratch := make([][]term, parallel.WorkerCount())
	parallel.For((n+blockRows-1)/blockRows, func(worker, k int) {
		from, rows := k*blockRows, min(blockRows, n-k*blockRows)
		terms := scratch[worker][:0]
		for j := range n {
			for i := from; i < from+rows; i++ {
				a, b := coefficients(i, j)
				terms = append(terms, term{a: a, b: b, mean: a*m.GY.RawRowView(i)[j] + b*m.GY.RawRowView(j)[i]})
			}
		}
		for _, p := range m.partitions {
			rowProducts, stride, sampleCount := p.products.SliceRows(from, n).Data, p.products.Stride, float64(p.sampleCount)
			for j := range n {
				terms := terms[j*rows:][:rows]
				for i, transposed := range p.products.Data[j*stride+from:][:rows] {
					t := &terms[i]
					deviation := t.a*rowProducts[i*stride+j] + t.b*transposed - t.mean*sampleCount
					t.sum += deviation * deviation
				}
			}
		}
		for i := range rows {
			row := variance.RawRowView(from + i)
			for j := range row {
				row[j] = terms[j*rows+i].sum * scale
			}
			row[from+i] = 0
		}
		scratch[worker] = terms
	})
	return variance
}

// PartitionCount returns the number of partitions that EstimateVariance uses.
func (m Means) PartitionCount() int { return len(m.partitions) }

// ComputeOutputs returns W X for evenly spaced tiles that total at least minSamples samples, or for all
// samples if there are no more than that. The tiles are concatenated, and the result is valid until the next call.
func (d *Dataset) ComputeOutputs(w *mat.Dense, minSamples int) series.Block {
	weights, fullTileCount := dense.ToFloat32(w), d.X.Cols/d.tileWidth
	tileCount, cols := (d.X.Cols+d.tileWidth-1)/d.tileWidth, d.X.Cols
	if requestedTiles := (minSamples + d.tileWidth - 1) / d.tileWidth; requestedTiles < fullTileCount {
		tileCount, cols = requestedTiles, requestedTiles*d.tileWidth
	}
	blockpool.Resize(&d.outputs, weights.Rows, cols)
	for worker := range d.tiles {
		d.tiles[worker].multiplier.SetWeights(weights)
	}
	parallel.For(tileCount, func(worker, k int) {
		out, from := d.outputs.Slice(k*d.tileWidth, min((k+1)*d.tileWidth, cols)), max(k, k*fullTileCount/tileCount)*d.tileWidth
		d.tiles[worker].multiplier.ApplyWeights(out, d.X.Slice(from, from+out.Cols))
	})
	return d.outputs
}

// ReleaseOutputs allows the memory of the last result of ComputeOutputs to be reused elsewhere.
func (d *Dataset) ReleaseOutputs() { blockpool.Release(&d.outputs) }
