package metrics

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

type matrix = series.Matrix[float64]

// newUnpaddedMatrix returns a matrix of zeros without row padding, which would double the size of a narrow matrix.
func newUnpaddedMatrix(rows, cols int) matrix {
	return kernel.View(make([]float64, rows*cols), rows, cols, cols)
}

// segmentsPerBatch is the number of segments of Taps samples that are transformed together.
const segmentsPerBatch = 64

// correlator accumulates the sufficient statistics of the metrics for a set of signals, of which
// the first referenceCount are the references. Each segment of a signal is correlated with the
// same and the preceding segment of every reference, by summing cross-spectra (overlap-save).
type correlator struct {
	referenceCount int
	sum, energy    []float64 // of each signal
	missingSamples int       // count of samples excluded because some signal is not finite

	*negacyclicFFT
	segmentSpectra  spectrum       // per bin: [signals x segmentsPerBatch]
	previousSegment [][]complex128 // [bins][references]: the last segment of the previous batch
	crossSpectra    spectrum       // per bin: [signals x references]
	scratch         []correlatorScratch
}

type correlatorScratch struct {
	transposed32 series.Block
	transposed64 []float64
	conjugate    complexMatrix
}

// computeCrossSpectra reads all of r. A sample that is missing in any signal is zeroed in all signals.
func computeCrossSpectra(ctx context.Context, r series.Reader, referenceCount int, progress func(fraction float64)) (*correlator, error) {
	signalCount, sampleCount := len(r.Info().Channels), r.Info().Frames
	c := &correlator{
		referenceCount: referenceCount, sum: make([]float64, signalCount), energy: make([]float64, signalCount),
		negacyclicFFT: newNegacyclicFFT(2 * Taps), scratch: make([]correlatorScratch, parallel.WorkerCount()),
	}
	c.segmentSpectra.resize(c.size, signalCount, segmentsPerBatch)
	c.crossSpectra.resize(c.size, signalCount, padToVectorWidth(referenceCount))
	for range Taps {
		c.previousSegment = append(c.previousSegment, make([]complex128, referenceCount))
	}
	block := series.NewBlock(signalCount, segmentsPerBatch*Taps)
	for startSample := 0; startSample < sampleCount; startSample += block.Cols {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := series.ReadPadded(r, block, startSample); err != nil {
			return nil, err
		}
		c.zeroMissingSamples(block)
		parallel.For(signalCount, func(worker, j int) { c.transformBatch(worker, j, block.Row(j)) })
		parallel.For(Taps, c.accumulateBin)
		progress(float64(startSample) / float64(sampleCount))
	}
	c.segmentSpectra = spectrum{}
	return c, nil
}

func (c *correlator) zeroMissingSamples(block series.Block) {
	for j := range block.Rows {
		if kernel.IsFinite(block.Row(j)) {
			continue
		}
		for t, v := range block.Row(j) {
			if v-v != 0 {
				block.Slice(t, t+1).Clear()
				c.missingSamples++
			}
		}
	}
}

// transformBatch transforms the segments x of signal j, and updates its sum and energy.
func (c *correlator) transformBatch(worker, j int, x []float32) {
	s := &c.scratch[worker]
	if s.transposed64 == nil {
		s.transposed32, s.transposed64 = kernel.View(make([]float32, len(x)), Taps, segmentsPerBatch, segmentsPerBatch), make([]float64, len(x))
	}
	kernel.Transpose(s.transposed32, kernel.View(x, segmentsPerBatch, Taps, Taps))
	for t, v := range s.transposed32.Data {
		s.transposed64[t] = float64(v)
	}
	c.sum[j] += floats.Sum(s.transposed64)
	c.energy[j] += floats.Dot(s.transposed64, s.transposed64)
	c.forward(worker, c.segmentSpectra.sliceAcrossBins(j, segmentsPerBatch), s.transposed64)
}

// accumulateBin adds the current batch to bin k of the cross-spectra.
func (c *correlator) accumulateBin(worker, k int) {
	z, x, crossSpectra := c.segmentSpectra.sliceBin(k, segmentsPerBatch), &c.scratch[worker].conjugate, c.crossSpectra.sliceBin(k, padToVectorWidth(c.referenceCount))
	x.resize(segmentsPerBatch, crossSpectra.re.Cols)
	for i, previous := range c.previousSegment[k] {
		im := z.im.Row(i)
		for t, re := range z.re.Row(i) {
			// In every bin, a shift of Taps samples into the past is a multiplication by -i.
			x.re.Data[t*x.re.Stride+i], x.im.Data[t*x.im.Stride+i] = re+imag(previous), real(previous)-im[t]
			previous = complex(re, im[t])
		}
		c.previousSegment[k][i] = previous
	}
	kernel.MatMulAdd(crossSpectra.re, z.re, x.re)
	kernel.MatMulAdd(crossSpectra.im, z.im, x.re)
	kernel.MatMulAdd(crossSpectra.im, z.re, x.im)
	kernel.Scale(x.im, -1)
	kernel.MatMulAdd(crossSpectra.re, z.im, x.im)
}

// computeCorrelations returns normalised cross-correlations, with a row for each z in signals. Column i
// of tap l is the sum of z(t) x(t-l) for x = references[i], with z and x scaled to unit energy.
func (c *correlator) computeCorrelations(signals, references []int) (out polynomial) {
	out.resize(len(signals), Taps, computeTapWidth(len(references)))
	width := padToVectorWidth(c.referenceCount)
	parallel.For(len(signals), func(worker, row int) {
		correlations, scales := c.inverse(worker, c.crossSpectra.sliceAcrossBins(signals[row], width)), make([]float64, len(references))
		for i, x := range references {
			scales[i] = 1 / math.Sqrt(c.energy[x]) / math.Sqrt(c.energy[signals[row]])
		}
		for l := range Taps {
			dst, src := out.Row(row)[l*out.width:], correlations[l*width:]
			for i, x := range references {
				dst[i] = scales[i] * src[x]
			}
		}
	})
	return out
}
