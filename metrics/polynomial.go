package metrics

import (
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
)

// vectorWidth is the number of columns that the SIMD kernels process at a time.
const vectorWidth = 16

func padToVectorWidth(cols int) int { return (cols + vectorWidth - 1) / vectorWidth * vectorWidth }

// polynomial is a matrix polynomial (a matrix of FIR filters). Tap l occupies columns [l width, (l+1) width).
type polynomial struct {
	matrix
	width int
}

func (p *polynomial) resize(rowCount, tapCount, width int) {
	p.Resize(rowCount, tapCount*width)
	p.width = width
}

func (p polynomial) tapCount() int { return p.Cols / p.width }

func (p polynomial) sliceRows(from, to int) polynomial {
	return polynomial{p.SliceRows(from, to), p.width}
}

func (p polynomial) sliceTaps(from, to int) polynomial {
	return polynomial{p.Slice(from*p.width, to*p.width), p.width}
}

// sliceTap returns a view of the first cols columns of tap l.
func (p polynomial) sliceTap(l, cols int) matrix { return p.Slice(l*p.width, l*p.width+cols) }

// convolver multiplies polynomials modulo z^size + 1 (negacyclic convolution). Their widths
// must be multiples of vectorWidth.
type convolver struct {
	transforms map[int]*negacyclicFFT
	*negacyclicFFT
	right, left spectrum
	width       int // of the right factor
	scratch     []binScratch
}

// binScratch is one worker's scratch memory for multiplyBin.
type binScratch struct {
	left               complexMatrix
	sum, commonProduct matrix
}

// rowsPerBatch is the number of rows of a left factor that are transformed at a time.
const rowsPerBatch = 64

// reserve preallocates the spectra for the largest factors, to avoid reallocating as the factors grow.
func (c *convolver) reserve(transformSize, rowCount, width int) {
	c.transforms, c.scratch = map[int]*negacyclicFFT{}, make([]binScratch, parallel.WorkerCount())
	c.right.resize(transformSize, rowCount, width)
	c.left.resize(transformSize, min(rowCount, rowsPerBatch), 2*width)
}

// setRightFactor sets p as the right factor of subsequent products, which have transformSize taps.
func (c *convolver) setRightFactor(p polynomial, transformSize int) {
	if c.transforms[transformSize] == nil {
		c.transforms[transformSize] = newNegacyclicFFT(transformSize)
	}
	c.negacyclicFFT, c.width = c.transforms[transformSize], p.width
	c.computeSpectrum(&c.right, p)
}

func (c *convolver) computeSpectrum(dst *spectrum, p polynomial) {
	dst.resize(c.size, p.Rows, max(p.width, c.width))
	parallel.For(p.Rows, func(worker, i int) { c.forward(worker, dst.sliceAcrossBins(i, p.width), p.Row(i)) })
}

// multiply sets dst to addend plus the taps of left times the right factor, starting at firstTap.
// addend may be shorter than dst, and may alias the start of dst.
func (c *convolver) multiply(dst, left polynomial, firstTap int, addend polynomial) {
	for firstRow := 0; firstRow < left.Rows; firstRow += rowsPerBatch {
		c.computeSpectrum(&c.left, left.sliceRows(firstRow, min(firstRow+rowsPerBatch, left.Rows)))
		parallel.For(c.size/2, c.multiplyBin)
		parallel.For(c.left.height, func(worker, i int) {
			taps := c.inverse(worker, c.left.sliceAcrossBins(i, c.width))[firstTap*c.width:]
			if addend.Rows > 0 {
				kernel.AddScaled(kernel.RowVector(taps[:addend.Cols]), 1, kernel.RowVector(addend.Row(firstRow+i)))
			}
			copy(dst.Row(firstRow+i), taps)
		})
	}
}

// multiplyBin overwrites bin k of the left factor with the product. It uses Gauss's three-multiplication complex product.
func (c *convolver) multiplyBin(worker, k int) {
	a, x, scratch := c.left.sliceBin(k, c.right.height), c.right.sliceBin(k, c.width), &c.scratch[worker]
	scratch.left.resize(a.re.Rows, a.re.Cols)
	scratch.sum.Resize(x.re.Rows, x.re.Cols)
	scratch.commonProduct.Resize(a.re.Rows, x.re.Cols)
	kernel.AddWeighted(scratch.sum, 1, x.re, 1, x.im, 0)
	kernel.MatMul(scratch.commonProduct, a.re, scratch.sum)
	kernel.AddWeighted(scratch.left.re, -1, a.re, -1, a.im, 0)
	kernel.AddWeighted(scratch.left.im, -1, a.re, 1, a.im, 0)
	product := c.left.sliceBin(k, c.width)
	product.re.Copy(scratch.commonProduct)
	product.im.Copy(scratch.commonProduct)
	kernel.MatMulAdd(product.re, scratch.left.re, x.im)
	kernel.MatMulAdd(product.im, scratch.left.im, x.re)
}
