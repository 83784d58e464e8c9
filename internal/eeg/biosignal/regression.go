package biosignal

import (
	"cmp"
	"math"
	"slices"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/mat"
)

const (
	// windowSeconds gives the trend a cutoff of about 0.8 Hz, and each line noise frequency a bandwidth of ±0.5 Hz.
	windowSeconds  = 2.5
	trendTermCount = 4 // a cubic polynomial
)

// localRegression fits, in windows that overlap by 50%, a polynomial trend plus sinusoids with linearly varying complex
// amplitude, by weighted least squares. No window crosses a signal or epoch boundary, so there are no edge transients.
type localRegression struct {
	source series.Reader
	// Both are [basis functions x window samples]. analysis maps a window to its coefficients; synthesis is the tapered basis.
	analysis, synthesis series.Block
	taper               []float32
}

func newLocalRegression(r series.Reader, lineFrequenciesHz []float64) *localRegression {
	info := r.Info()
	windowLength := min(int(windowSeconds*info.Rate), cmp.Or(info.Epoch, info.Frames))
	l := &localRegression{source: r, taper: make([]float32, windowLength)}
	for t := range l.taper {
		l.taper[t] = float32(1e-3 + math.Pow(math.Sin(math.Pi*(float64(t)+0.5)/float64(windowLength)), 2))
	}
	basis := dense.FromFunc(trendTermCount+4*len(lineFrequenciesHz), windowLength, func(term, t int) float64 {
		u := (2*float64(t)+1)/float64(windowLength) - 1
		if term < trendTermCount {
			return math.Pow(u, float64(term))
		}
		term -= trendTermCount
		return math.Pow(u, float64(term%2)) * math.Cos(2*math.Pi*(lineFrequenciesHz[term/4]*float64(t)/info.Rate+float64(term/2%2)/4))
	})
	tapered := mat.DenseCopyOf(basis)
	tapered.Apply(func(_, t int, v float64) float64 { return v * float64(l.taper[t]) }, basis)
	gram := dense.MulT(tapered, basis)
	for i := range gram.RawMatrix().Rows { // regularization: at the Nyquist frequency the sine term is zero
		gram.Set(i, i, gram.At(i, i)+1e-10*float64(windowLength))
	}
	inverse, _ := dense.Inverse(gram) // gram is positive definite
	l.analysis, l.synthesis = dense.ToFloat32(dense.Mul(inverse, tapered)), dense.ToFloat32(tapered)
	return l
}

// newReader returns the residual of the fit if returnResidual, and otherwise the fitted line noise.
func (l *localRegression) newReader(returnResidual bool) series.Reader {
	const windowsPerChunk = 8
	info := l.source.Info()
	info.Channels = slices.Clone(info.Channels)
	for c := range info.Channels {
		info.Channels[c].Offset = 0
	}
	read := func(dst series.Block, startSample int) error { return l.readAt(dst, startSample, returnResidual) }
	return spool.NewCachedReader(series.Lazy{Description: info, Read: read}, cmp.Or(info.Epoch, windowsPerChunk*len(l.taper)), (2+parallel.WorkerCount())*windowsPerChunk*len(l.taper)*len(info.Channels))
}

// findWindowStarts returns the start indices of the windows that overlap [fromSample, toSample), which lies within one epoch.
func (l *localRegression) findWindowStarts(fromSample, toSample int) (findWindowStarts []int) {
	info, windowLength := l.source.Info(), len(l.taper)
	epochLength, hop := cmp.Or(info.Epoch, info.Frames), max(1, windowLength/2)
	epochStart := fromSample / epochLength * epochLength
	lastStart := min(epochStart+epochLength, info.Frames) - windowLength
	for start := epochStart + max(0, (fromSample-epochStart-windowLength)/hop+1)*hop; start < toSample && start < lastStart; start += hop {
		findWindowStarts = append(findWindowStarts, start)
	}
	if lastStart < toSample {
		findWindowStarts = append(findWindowStarts, lastStart)
	}
	return findWindowStarts
}

// readAt writes the residual or the line noise from startSample on to dst, by weighted overlap-add.
func (l *localRegression) readAt(dst series.Block, startSample int, returnResidual bool) error {
	windowLength, starts := len(l.taper), l.findWindowStarts(startSample, startSample+dst.Cols)
	x := series.NewBlock(dst.Rows, starts[len(starts)-1]+windowLength-starts[0])
	if err := series.ReadPadded(l.source, x, starts[0]); err != nil {
		return err
	}
	window, fitted, taperSum := series.NewBlock(dst.Rows, windowLength), series.NewBlock(dst.Rows, windowLength), make([]float32, dst.Cols)
	coefficients := mat.NewDense(dst.Rows, l.analysis.Rows, nil)
	dst.Clear()
	for _, start := range starts {
		window.Copy(x.Slice(start-starts[0], x.Cols))
		for c := range window.Rows {
			FillAndRemoveOffset(window.Row(c))
		}
		coefficients.Zero()
		kernel.MatMulAddT(dense.View(coefficients), window, l.analysis)
		if returnResidual {
			kernel.MatMul(fitted, dense.ToFloat32(coefficients), l.synthesis)
			kernel.MulElem(window, window, kernel.RepeatRow(l.taper, window.Rows))
			kernel.AddWeighted(fitted, 1, window, -1, fitted, 0)
		} else {
			kernel.MatMul(fitted, dense.ToFloat32(coefficients).Slice(trendTermCount, l.analysis.Rows), l.synthesis.SliceRows(trendTermCount, l.analysis.Rows))
		}
		from, to := max(start, startSample), min(start+windowLength, startSample+dst.Cols)
		kernel.AddScaled(dst.Slice(from-startSample, to-startSample), 1, fitted.Slice(from-start, to-start))
		kernel.AddScaled(kernel.RowVector(taperSum[from-startSample:to-startSample]), 1, kernel.RowVector(l.taper[from-start:to-start]))
	}
	kernel.DivElem(dst, dst, kernel.RepeatRow(taperSum, dst.Rows), 0)
	if returnResidual {
		kernel.AddScaled(dst, 0, x.Slice(startSample-starts[0], startSample-starts[0]+dst.Cols)) // 0*NaN restores the missing samples
	}
	return nil
}
