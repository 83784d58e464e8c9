package whiten

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

const tileSamples = 512

// Moments are the first and second moments of a signal.
type Moments struct {
	Mean       []float64
	Covariance *mat.SymDense
	// Rank is the numerical rank: the number of principal axes above the quantisation noise.
	Rank int
}

// Measure subtracts each channel's mean from x [channels x samples] in place, and returns its
// moments. x must be finite. quantizationSteps is as Settings.Steps, and may be nil.
func Measure(ctx context.Context, x series.Block, quantizationSteps []float64) (Moments, error) {
	c, err := centreSignal(ctx, x)
	if err != nil {
		return Moments{}, err
	}
	axes, err := c.findSignalAxes(quantizationSteps)
	scaleRows(x, func(i int) float64 { return c.scale[i] })
	return Moments{c.mean, c.unscaledCovariance(), len(axes)}, err
}

// Centre is like [Measure], but returns only the mean and the covariance.
func Centre(ctx context.Context, x series.Block) (mean []float64, covariance *mat.SymDense, err error) {
	m, err := Measure(ctx, x, nil)
	return m.Mean, m.Covariance, err
}

// centredSignal holds x = (signal - mean) / scale, per channel. The scales are powers of two,
// so scaling is exact, and keep float32 products from overflowing or underflowing.
type centredSignal struct {
	x                 series.Block
	mean, scale       []float64
	covariance        *mat.Dense
	inverseStdDev     []float64 // of each row of x; zero for a constant row
	correlation       *mat.Dense
	isWellConditioned bool                            // every eigenvalue of correlation exceeds signalEigenvalue
	eigensystem       func() (*dense.EigenSym, error) // of correlation, computed on first use
}

// centreSignal centres and scales x in place, and computes its covariance.
func centreSignal(ctx context.Context, x series.Block) (*centredSignal, error) {
	// If an eigenvalue of the correlation is below this, float32 products are too imprecise for it.
	const minFloat32Eigenvalue = 4e-4
	c := &centredSignal{x: x, mean: make([]float64, x.Rows), scale: make([]float64, x.Rows)}
	err := parallel.TryFor(ctx, x.Rows, func(_, i int) (err error) {
		if c.mean[i], c.scale[i], err = centreRow(x.Row(i)); err != nil {
			return fmt.Errorf("channel %d: %w", i+1, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	covariance, err := computeGram(ctx, x, compactTile)
	if err != nil {
		return nil, err
	}
	c.setCovariance(covariance)
	if !c.isWellConditioned && !dense.EigenvaluesExceed(c.correlation, minFloat32Eigenvalue) {
		if covariance, err = computeGram(ctx, x, convertToFloat64); err != nil {
			return nil, err
		}
		c.setCovariance(covariance)
	}
	return c, ctx.Err()
}

func (c *centredSignal) setCovariance(covariance *mat.Dense) {
	c.covariance, c.inverseStdDev = covariance, make([]float64, c.x.Rows)
	for i := range c.inverseStdDev {
		if variance := covariance.At(i, i); variance > 0 {
			c.inverseStdDev[i] = 1 / math.Sqrt(variance)
		}
	}
	c.correlation = scaleBothSides(covariance, c.inverseStdDev)
	c.isWellConditioned = dense.EigenvaluesExceed(c.correlation, signalEigenvalue)
	c.eigensystem = sync.OnceValues(func() (*dense.EigenSym, error) { return dense.NewEigenSym(c.correlation) })
}

// unscaledCovariance returns the covariance in the units of the original signal.
func (c *centredSignal) unscaledCovariance() *mat.SymDense {
	return dense.SymView(scaleBothSides(c.covariance, c.scale))
}

func scaleBothSides(m *mat.Dense, factors []float64) *mat.Dense {
	raw := m.RawMatrix()
	return dense.FromPureFunc(raw.Rows, raw.Cols, func(i, j int) float64 { return factors[i] * raw.Data[i*raw.Stride+j] * factors[j] })
}

// centreRow replaces row with (row - mean) / scale, where scale is a power of two near its range.
func centreRow(row []float32) (mean, scale float64, err error) {
	minValue, maxValue, sum := computeRangeAndSum(row)
	if sum-sum != 0 {
		index := slices.IndexFunc(row, func(v float32) bool { return !(math.Abs(float64(v)) < 1e34) })
		return 0, 0, fmt.Errorf("sample %d is %v", index, row[index])
	}
	if minValue == maxValue {
		clear(row)
		return minValue, 1, nil
	}
	_, exponent := math.Frexp(max(maxValue-minValue, 1e-36))
	scale, mean = math.Ldexp(1, exponent), float64(float32(sum/float64(len(row))))
	kernel.Affine(row, row, float32(1/scale), float32(-mean/scale))
	if math.Abs(mean) > scale/16 { // the float32 sum is imprecise for a large mean, so a second pass removes the residual
		_, _, sum = computeRangeAndSum(row)
		residualMean := sum / float64(len(row))
		kernel.Affine(row, row, 1, float32(-residualMean))
		mean += residualMean * scale
	}
	return mean, scale, nil
}

func computeRangeAndSum(row []float32) (minValue, maxValue, sum float64) {
	minValue, maxValue = math.Inf(1), math.Inf(-1)
	for chunk := range slices.Chunk(row, 2*tileSamples) {
		chunkMin, chunkMax, chunkSum := kernel.MinMaxSum(chunk)
		minValue, maxValue, sum = min(minValue, float64(chunkMin)), max(maxValue, float64(chunkMax)), sum+chunkSum
	}
	return minValue, maxValue, sum
}

// computeGram returns the mean of x x'. convert converts each chunk of x to the precision T of the products.
func computeGram[T kernel.Float](ctx context.Context, x series.Block, convert func(scratch *series.Matrix[T], chunk series.Block) series.Matrix[T]) (*mat.Dense, error) {
	const maxPartitions, maxAccumulators = 8, 1 << 19 // maxAccumulators bounds the matrix elements of all partitions together
	n := x.Rows
	partitionSamples := (x.Cols/(min(maxPartitions, maxAccumulators/(n*n)+1)*tileSamples) + 1) * tileSamples
	partialSums, scratch := make([]*mat.Dense, (x.Cols+partitionSamples-1)/partitionSamples), make([]series.Matrix[T], parallel.WorkerCount())
	err := parallel.ForChunks(ctx, x.Cols, partitionSamples, func(worker, from, to int) error {
		partialSums[from/partitionSamples] = mat.NewDense(n, n, nil)
		for t := from; t < to && ctx.Err() == nil; t += tileSamples {
			dense.AddGram(partialSums[from/partitionSamples], convert(&scratch[worker], x.Slice(t, min(t+tileSamples, to))))
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	sum := dense.View(partialSums[0])
	for _, partial := range partialSums[1:] {
		kernel.AddScaled(sum, 1, dense.View(partial))
	}
	kernel.Scale(sum, 1/float64(x.Cols))
	kernel.MirrorLower(sum)
	return partialSums[0], nil
}

// compactTile returns x or, if it has many rows, a contiguous copy in dst, whose rows do not evict each other from the cache.
func compactTile(dst *series.Block, x series.Block) series.Block {
	const blockRows = 128
	if x.Rows <= blockRows {
		return x
	}
	dst.Resize(x.Rows, x.Cols)
	parallel.ForShort((x.Rows+blockRows-1)/blockRows, func(_, k int) {
		from, to := k*blockRows, min(x.Rows, (k+1)*blockRows)
		dst.SliceRows(from, to).Copy(x.SliceRows(from, to))
	})
	return *dst
}

// convertToFloat64 resizes dst and copies x into it.
func convertToFloat64(dst *series.Matrix[float64], x series.Block) series.Matrix[float64] {
	dst.Resize(x.Rows, x.Cols)
	for i := range x.Rows {
		row := dst.Row(i)[:x.Cols]
		for t, v := range x.Row(i) {
			row[t] = float64(v)
		}
	}
	return *dst
}

// transformInPlace overwrites the first rows of x with w x, and returns a view of them.
func transformInPlace(ctx context.Context, w *mat.Dense, x series.Block) (series.Block, error) {
	weights, scratch := dense.ToFloat32(w), make([]series.Block, parallel.WorkerCount())
	z := x.SliceRows(0, weights.Rows)
	return z, parallel.ForChunks(ctx, x.Cols, 16*tileSamples, func(worker, from, to int) error {
		for t := from; t < to; t += tileSamples {
			end := min(t+tileSamples, to)
			scratch[worker].Resize(z.Rows, end-t)
			kernel.MatMul(scratch[worker], weights, x.Slice(t, end))
			z.Slice(t, end).Copy(scratch[worker])
		}
		return nil
	})
}
