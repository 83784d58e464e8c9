package bleed

import (
	"context"

	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// countGroups returns the number of groups of binsPerGroup bins that cover binCount bins.
func countGroups(binCount int) int { return (binCount + binsPerGroup - 1) / binsPerGroup }

// groupPowers holds a [channels x frames] block of mean powers for each group of binsPerGroup bins.
type groupPowers struct {
	stft.Groups
	scratch []powerScratch // for each worker
}

type powerScratch struct{ matrix, y, power series.Block }

// compute sets p to the powers of x or, unless filters is nil, of x after those filters.
func (p *groupPowers) compute(ctx context.Context, x *stft.Spectra, filters *cmat.FrequencyResponse) {
	n := x.ChannelCount
	p.Reshape(countGroups(x.BinCount), n, x.FrameCount)
	p.Clear()
	if p.scratch == nil {
		p.scratch = make([]powerScratch, parallel.WorkerCount())
	}
	stft.ForEachBin(ctx, x.BinCount, func(worker, f int) {
		s, y := &p.scratch[worker], x.Bin(f)
		if filters != nil {
			s.matrix.Resize(2*n, 2*n)
			s.y.Resize(2*n, x.FrameCount)
			cmat.ExpandToReal(s.matrix, filters.Bin(f).Data)
			kernel.MatMul(s.y, s.matrix, y)
			y = s.y
		}
		s.power.Resize(n, x.FrameCount)
		stft.Power(s.power, y)
		kernel.AddScaled(p.Group(f/binsPerGroup), 1.0/binsPerGroup, s.power)
	})
}

// readGroupPowers returns the group powers of all of r, in frames that do not overlap, averaged over three frames.
func readGroupPowers(ctx context.Context, r series.Reader, fftSize int) (stft.Groups, error) {
	transform, smoother := stft.New(fftSize, fftSize), fir.NewMovingAverage(1, 1)
	powers := stft.NewGroups(countGroups(transform.BinCount()), len(r.Info().Channels), r.Info().Frames/fftSize+1)
	var chunk groupPowers
	err := transform.Scan(ctx, r, func(x *stft.Spectra, firstFrame int) {
		chunk.compute(ctx, x, nil)
		powers.Slice(min(firstFrame, powers.Cols), min(firstFrame+x.FrameCount, powers.Cols)).Copy(chunk.Block)
	})
	smoother.Apply(powers.Block, powers.Block)
	return powers, err
}
