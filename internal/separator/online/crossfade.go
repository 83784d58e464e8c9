package online

import (
	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// crossfade buffers one hop and unmixes its samples as they arrive. Over each hop it interpolates linearly from
// the previous unmixing matrix to the updated one, so that updates cause no discontinuities.
type crossfade struct {
	currentWeights           matrix // the latest unmixing matrix, with rows in output order and scale
	startWeights, endWeights series.Block
	// fadeOut and fadeIn are the gains of startWeights and endWeights at each sample of the hop.
	fadeOut, fadeIn []float32

	raw, centred, output, endOutput series.Block
	bufferedCount                   int // number of valid samples in raw
}

func newCrossfade(n, hopSize int) crossfade {
	cf := crossfade{
		currentWeights: newMatrix(n), startWeights: series.NewBlock(n, n), endWeights: series.NewBlock(n, n),
		fadeOut: make([]float32, hopSize), fadeIn: make([]float32, hopSize), endOutput: series.NewBlock(n, hopSize),
		raw: series.NewBlock(n, hopSize), centred: series.NewBlock(n, hopSize), output: series.NewBlock(n, hopSize),
	}
	for t := range hopSize {
		cf.fadeIn[t] = float32(t) / float32(hopSize)
		cf.fadeOut[t] = 1 - cf.fadeIn[t]
	}
	setIdentity(cf.currentWeights)
	cf.beginHop()
	cf.beginHop()
	return cf
}

// beginHop starts a hop that fades to currentWeights.
func (cf *crossfade) beginHop() {
	cf.startWeights, cf.endWeights, cf.bufferedCount = cf.endWeights, cf.startWeights, 0
	convertPrecision(cf.endWeights, cf.currentWeights)
}

// unmixSamples unmixes src into dst. src must fit in the remainder of the current hop.
func (cf *crossfade) unmixSamples(dst, src series.Block, gate *preprocess.Gate) {
	start, end := cf.bufferedCount, cf.bufferedCount+src.Cols
	cf.raw.Slice(start, end).Copy(src)
	cf.bufferedCount = end
	// The SIMD kernels round differently in a partial vector. Processing whole vectors makes
	// the output independent of how the input is split into blocks.
	alignedStart, alignedEnd := start/simdLanes*simdLanes, (end+simdLanes-1)/simdLanes*simdLanes
	x, output, endOutput := cf.centred.Slice(alignedStart, alignedEnd), cf.output.Slice(alignedStart, alignedEnd), cf.endOutput.Slice(alignedStart, alignedEnd)
	gate.Center(x, cf.raw.Slice(alignedStart, alignedEnd))
	kernel.MatMul(output, cf.startWeights, x)
	kernel.MatMul(endOutput, cf.endWeights, x)
	kernel.SumProducts(output, output, kernel.RepeatRow(cf.fadeOut[alignedStart:alignedEnd], x.Rows), 1, endOutput, kernel.RepeatRow(cf.fadeIn[alignedStart:alignedEnd], x.Rows))
	kernel.ZeroOutOfRange(output, preprocess.MaxMagnitude)
	dst.Copy(cf.output.Slice(start, end))
}
