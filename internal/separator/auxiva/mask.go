package auxiva

import (
	"context"

	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

const (
	oversubtraction = 2    // factor on the power of the interfering sources at an output's reference microphone
	reverbDecay     = 0.74 // decay of that power per STFT frame
	binRadius       = 2    // image powers are averaged over this many bins on either side
	maxCoupling     = 1e3  // bounds the power ratio for a source that is almost absent at its reference microphone
)

// masker estimates the source variances by applying an aggressive time-frequency mask to the outputs. Sources
// rarely overlap in short STFT frames, so the masked outputs show when each is active. They only weight the filter
// estimation: the final outputs are linear.
type masker struct {
	transform *stft.Transform
	coupling  series.Block // per bin: an n x n matrix from the power of each output to its power at the other microphones
	// [bins x outputs]: the mean power before masking, and the mean power that the mask removed.
	power, removedPower series.Matrix[float64]
	counter             *sourceCounter // if not nil, it accumulates every bin before masking
}

func newMasker(fftSize int, images imagePowers) *masker {
	mk := &masker{transform: stft.New(fftSize, fftSize/stft.MinOverlapFactor)}
	binCount, n := mk.transform.BinCount(), images.n
	mk.coupling, mk.power, mk.removedPower = series.NewBlock(binCount, n*n), series.NewMatrix[float64](binCount, n), series.NewMatrix[float64](binCount, n)
	binStep := (images.Rows - 1) / (binCount - 1)
	for f := range binCount {
		sum := images.sumBins((f-binRadius)*binStep, (f+binRadius)*binStep+1)
		for k, imagePower := range sum.Data {
			if m, i := k/n, k%n; m != i {
				mk.coupling.Row(f)[k] = float32(min(imagePower/(sum.Row(i)[i]+kernel.Epsilon), maxCoupling))
			}
		}
	}
	return mk
}

// applyMask masks the time-domain outputs y in place. It overwrites z.
func (mk *masker) applyMask(ctx context.Context, pool solverPool, y series.Block, z *stft.Spectra) {
	mk.transform.Analyze(z, y)
	frameCount := float64(y.Cols) / float64(mk.transform.Hop)
	pool.forEachBin(ctx, z, func(s *binSolver, f int) {
		stft.Power(s.power, z.Bin(f))
		if mk.counter != nil {
			mk.counter.accumulateBin(s, f)
		}
		gain := mk.predictInterference(s, f)
		kernel.AddWeighted(gain, oversubtraction, gain, 1, s.power, 0)
		kernel.DivElem(gain, s.power, gain, kernel.Epsilon)
		re, im := stft.SplitComplex(z.Bin(f))
		kernel.MulElem(re, re, gain)
		kernel.MulElem(im, im, gain)
		kernel.AddWeighted(gain, -1, gain, 0, gain, 1)
		kernel.MulElem(gain, gain, gain)
		for i := range s.n {
			mk.power.Row(f)[i], mk.removedPower.Row(f)[i] = kernel.Sum(s.power.Row(i))/frameCount, kernel.Dot(gain.Row(i), s.power.Row(i))/frameCount
		}
	})
	mk.transform.Synthesize(y, z)
}

// predictInterference returns the power of the other sources, including reverberation, at each output's reference microphone.
func (mk *masker) predictInterference(s *binSolver, f int) series.Block {
	kernel.MatMul(s.weight, kernel.View(mk.coupling.Row(f), s.n, s.n, s.n), s.power)
	s.reverbSmoother.Apply(s.weight, s.weight)
	return s.weight
}

// computeVarianceFloors returns [bins x outputs] floors for the power of the masked outputs, scaled for frames of
// fftSize samples. Lower powers are unreliable. A floor grows with the fraction of the power that the mask removed.
func (mk *masker) computeVarianceFloors(fftSize int) series.Block {
	// Relative to the mean power, a floor is removedWeight * removedFraction² + minRelativeFloor.
	const removedWeight, minRelativeFloor = 0.3, 3e-5
	floors := series.NewBlock(mk.power.Rows, mk.power.Cols)
	for f := range floors.Rows {
		for i := range floors.Cols {
			power, removedPower := kernel.Epsilon, 0.0
			for neighbour := max(f-binRadius, 0); neighbour < min(f+binRadius+1, floors.Rows); neighbour++ {
				power, removedPower = power+mk.power.Row(neighbour)[i], removedPower+mk.removedPower.Row(neighbour)[i]
			}
			removedFraction := removedPower / power
			floors.Row(f)[i] = float32((removedWeight*removedFraction*removedFraction+minRelativeFloor)*power/(2*binRadius+1)*float64(fftSize/mk.transform.FFTSize) + kernel.Epsilon)
		}
	}
	return floors
}
