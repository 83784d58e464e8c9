package metrics

import (
	"math"
	"math/bits"
	"slices"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
)

// spectrum is a matrix polynomial evaluated at each frequency bin. Rows 2k and 2k+1 hold the real and
// imaginary parts of the matrix of bin k.
type spectrum struct {
	matrix
	height    int // rows of each bin's matrix
	rowStride int // of each bin's matrix
}

// resize sizes s for size/2 bins of [height x width] matrices. Padding columns avoid cache-set conflicts between rows.
func (s *spectrum) resize(size, height, width int) {
	s.height, s.rowStride = height, width+vectorWidth/2
	s.Resize(size, height*s.rowStride)
}

// sliceAcrossBins returns a view of the given row of every bin's matrix.
func (s *spectrum) sliceAcrossBins(row, cols int) matrix {
	return s.Slice(row*s.rowStride, row*s.rowStride+cols)
}

func (s *spectrum) sliceBin(k, cols int) complexMatrix {
	return complexMatrix{kernel.View(s.Row(2*k), s.height, cols, s.rowStride), kernel.View(s.Row(2*k+1), s.height, cols, s.rowStride)}
}

type complexMatrix struct{ re, im matrix }

func (m *complexMatrix) resize(rows, cols int) {
	m.re.Resize(rows, cols)
	m.im.Resize(rows, cols)
}

// negacyclicFFT is a Fourier transform for products modulo z^size + 1, of polynomials whose tap
// width is a multiple of vectorWidth. Each worker may use it for one row at a time.
//
// A real polynomial is determined by its remainder modulo z^(size/2) - i, whose real and imaginary
// parts are its lower and upper halves. That remainder is reduced recursively modulo the factors of
// the modulus, down to degree 0. A butterfly is the same small matrix for all columns, so unlike
// package fft, whose input is one frame per row, this needs no transposition.
type negacyclicFFT struct {
	size    int
	stages  [][]butterfly // each stage has a butterfly for each remainder
	buffers [][2][]float64
}

// butterfly maps a remainder, divided into radix parts, to radix shorter remainders, and back.
type butterfly struct{ forward, inverse matrix }

// newNegacyclicFFT plans a transform. size must be a power of two, and at least 8.
func newNegacyclicFFT(size int) *negacyclicFFT {
	t := &negacyclicFFT{size: size, buffers: make([][2][]float64, parallel.WorkerCount())}
	for angles := []float64{math.Pi / 2}; len(angles) < size/2; { // phases of the constant terms of the moduli
		radix := 4
		if bits.TrailingZeros(uint(size/2/len(angles)))%2 == 1 {
			radix = 8
		}
		var stage []butterfly
		var roots []float64
		for _, angle := range angles {
			for k := range radix {
				roots = append(roots, (angle+2*math.Pi*float64(k))/float64(radix))
			}
			stage = append(stage, newButterfly(roots[len(roots)-radix:]))
		}
		t.stages, angles = append(t.stages, stage), roots
	}
	return t
}

// newButterfly returns the matrices that evaluate, at exp(i angle) for each angle, the polynomial whose coefficients are the parts.
func newButterfly(angles []float64) butterfly {
	radix := len(angles)
	s := butterfly{newUnpaddedMatrix(2*radix, 2*radix), newUnpaddedMatrix(2*radix, 2*radix)}
	for k, angle := range angles {
		re, im := s.forward.Row(2*k), s.forward.Row(2*k+1)
		for q := range radix {
			sin, cos := math.Sincos(angle * float64(q))
			re[q], re[radix+q], im[q], im[radix+q] = cos, -sin, sin, cos
		}
	}
	kernel.Transpose(s.inverse, s.forward)
	kernel.Scale(s.inverse, 1/float64(radix))
	return s
}

func (t *negacyclicFFT) scratchBuffers(worker, width int) (x, y []float64) {
	b, n := &t.buffers[worker], t.size*width
	if len(b[0]) < n {
		b[0], b[1] = make([]float64, n), make([]float64, n)
	}
	return b[0][:n], b[1][:n]
}

// viewRemainder returns a view of remainder k of a stage, shaped as the input or output of its butterfly.
func viewRemainder(x []float64, stage []butterfly, k int) matrix {
	rows, size := stage[k].forward.Rows, len(x)/len(stage)
	return kernel.View(x[k*size:], rows, size/rows, size/rows)
}

// forward computes one row of a spectrum from size/2 to size taps. The first butterfly reads
// taps without a copy, and skips the zero padding.
func (t *negacyclicFFT) forward(worker int, bins matrix, taps []float64) {
	x, y := t.scratchBuffers(worker, bins.Cols)
	first, out := t.stages[0][0].forward, viewRemainder(x, t.stages[0], 0)
	fullRows, remainingCols := len(taps)/out.Cols, len(taps)%out.Cols
	kernel.MatMul(out, first.Slice(0, fullRows), kernel.View(taps, fullRows, out.Cols, out.Cols))
	if remainingCols > 0 {
		kernel.MatMulAdd(out.Slice(0, remainingCols), first.Slice(fullRows, fullRows+1), kernel.RowVector(taps[fullRows*out.Cols:]))
	}
	for _, stage := range t.stages[1:] {
		for k, s := range stage {
			kernel.MatMul(viewRemainder(y, stage, k), s.forward, viewRemainder(x, stage, k))
		}
		x, y = y, x
	}
	bins.Copy(kernel.View(x, bins.Rows, bins.Cols, bins.Cols))
}

// inverse returns the taps of one row of a spectrum. The slice is valid until the worker's next call.
func (t *negacyclicFFT) inverse(worker int, bins matrix) []float64 {
	x, y := t.scratchBuffers(worker, bins.Cols)
	kernel.View(x, bins.Rows, bins.Cols, bins.Cols).Copy(bins)
	for _, stage := range slices.Backward(t.stages) {
		for k, s := range stage {
			kernel.MatMul(viewRemainder(y, stage, k), s.inverse, viewRemainder(x, stage, k))
		}
		x, y = y, x
	}
	return x
}
