package auxiva

import (
	"context"
	"math"

	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/assign"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// alignPermutations solves the permutation problem: it orders the sources consistently across bins. A source's
// power fraction is correlated over time between bins, and its spatial signature is similar in all bins.
func (ini *initializer) alignPermutations(ctx context.Context) {
	n := ini.x.ChannelCount
	ini.scratch.Resize(ini.x.BinCount*n, ini.x.FrameCount+stft.FrameAlignment)
	features := stft.Groups{Block: *ini.scratch, RowsPerGroup: n}
	ini.solvers.forEachBin(ctx, ini.x, func(s *binSolver, f int) { ini.computeAlignmentFeatures(s, f, features.Group(f)) })
	ini.scaleSignatures(features.Slice(ini.x.FrameCount, features.Cols))
	assign.AlignPermutations(ctx, features, func(f, p, q int) { kernel.SwapSlices(ini.w.Bin(f).Row(p), ini.w.Bin(f).Row(q)) })
}

// computeAlignmentFeatures sets one row of features per output of bin f: the output's power fraction in each STFT frame,
// centred and normalized, followed by its spatial signature, the distribution of its power over the microphones.
func (ini *initializer) computeAlignmentFeatures(s *binSolver, f int, features series.Block) {
	s.unmix(ini.w.Bin(f), ini.x.Bin(f))
	mixing := s.computeMixing(ini.w.Bin(f))
	fractions, signatures := features.Slice(0, ini.x.FrameCount), features.Slice(ini.x.FrameCount, features.Cols)
	signatures.Clear()
	for i := range features.Rows {
		imagePower := kernel.Epsilon
		for m := range s.n {
			imagePower += cmat.Abs2(mixing.Row(m)[i])
		}
		for m := range s.n {
			signatures.Row(i)[m] = ini.presence[f] * float32(cmat.Abs2(mixing.Row(m)[i])/imagePower-1/float64(s.n))
		}
		kernel.Affine(fractions.Row(i), s.power.Row(i), float32(imagePower), 0)
	}
	activeMask := kernel.RowView(s.weight, 0)
	kernel.NormalizeColumnSums(fractions, activeMask)
	kernel.SumRows(activeMask, fractions) // 1 in frames with signal, 0 in the padding
	activeFrameCount := kernel.Sum(activeMask.Row(0)) + kernel.Epsilon
	for i := range features.Rows {
		kernel.AddScaled(kernel.RowView(fractions, i), -float32(kernel.Sum(fractions.Row(i))/activeFrameCount), activeMask)
	}
	kernel.SetRowNorms(fractions, ini.presence[f])
}

// scaleSignatures scales the spatial signatures by their consistency across bins. For close microphones they determine
// the permutation, even in bins with a single source. For distant microphones they are only noise.
func (ini *initializer) scaleSignatures(signatures series.Block) {
	n := ini.x.ChannelCount
	mean, contrast := series.NewBlock(n, stft.FrameAlignment), 0.0
	kernel.SumRows(mean, signatures)
	for i := range n {
		contrast += kernel.Energy(mean.Row(i)) / float64(n-1)
	}
	kernel.Scale(signatures, float32(math.Sqrt(contrast)/(kernel.Sum(ini.presence)+kernel.Epsilon)))
}
