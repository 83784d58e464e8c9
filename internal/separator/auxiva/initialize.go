package auxiva

import (
	"context"
	"math"

	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// ivaStage configures a sequence of IVA iterations, in which bins share each source's variance envelope.
type ivaStage struct {
	iterationCount int
	binStep        int     // only every binStep-th bin is updated
	bandRadius     int     // number of bands on either side that share an envelope
	isLaplacian    bool    // Laplacian source model instead of time-varying Gaussian: converges more slowly, but more reliably
	varianceFloor  float32 // added to the envelopes, which have mean 1
}

const (
	allBands              = MaxTaps // a bandRadius that spans the whole spectrum
	laplaceIterationCount = 15
	gaussIterationCount   = 15
	coarseBinStep         = 4
	icaIterationCount     = 6
	icaVarianceFloor      = 0.005
)

// initializer estimates the initial unmixing matrix of each bin, with no prior information.
type initializer struct {
	solvers solverPool
	x       *stft.Spectra
	w       cmat.FrequencyResponse
	// presence is near 1 in bins that contain signal, and near 0 in bins that contain only dither.
	presence []float32
	scratch  *series.Block
}

// estimateUnmixing sets ini.w, with outputs of unit power. It starts with IVA, whose shared envelopes keep
// the source order consistent across bins. Independent component analysis (ICA) of each bin then
// separates better, but requires permutation alignment.
func (ini *initializer) estimateUnmixing(ctx context.Context) {
	ini.w, ini.presence = cmat.NewFrequencyResponse(ini.x.ChannelCount, ini.x.BinCount), make([]float32, ini.x.BinCount)
	ini.solvers.forEachBin(ctx, ini.x, ini.initializeBin)
	ini.runIVA(ctx, ivaStage{iterationCount: laplaceIterationCount, binStep: coarseBinStep, bandRadius: allBands, isLaplacian: true, varianceFloor: 1e-4})
	ini.runIVA(ctx, ivaStage{iterationCount: gaussIterationCount, binStep: coarseBinStep, bandRadius: allBands, varianceFloor: 1e-4})
	ini.fillSkippedBins()
	for range 2 {
		ini.runIVA(ctx, ivaStage{iterationCount: 3, binStep: 1, bandRadius: 2, varianceFloor: 0.01})
		ini.solvers.forEachBin(ctx, ini.x, ini.runBinICA)
		ini.alignPermutations(ctx)
	}
}

// followGuides sets ini.w, with outputs of unit power, for Gaussian sources whose variances are the powers of guides. They
// are the first outputs, in every bin, so there is no permutation problem. The other outputs are stationary background.
func (ini *initializer) followGuides(ctx context.Context, guides *stft.Spectra) {
	const iterationCount, varianceFloor = 4, 0.01 // relative to the guide's mean power
	ini.w, ini.presence = cmat.NewFrequencyResponse(ini.x.ChannelCount, ini.x.BinCount), make([]float32, ini.x.BinCount)
	ini.solvers.forEachBin(ctx, ini.x, func(s *binSolver, f int) {
		ini.initializeBin(s, f)
		s.weight.Clear()
		stft.Power(s.weight.SliceRows(0, guides.ChannelCount), guides.Bin(f))
		for i := range s.n {
			weight := kernel.RowView(s.weight, i)
			kernel.Scale(weight, float32(float64(weight.Cols)/(kernel.Sum(weight.Row(0))+kernel.Epsilon)))
			kernel.Reciprocal(weight, weight, varianceFloor)
		}
		for range iterationCount {
			s.unmix(ini.w.Bin(f), ini.x.Bin(f))
			s.computeWeightedCovariances(s.weight)
			s.updateUnmixing(ini.w.Bin(f), ini.x.FrameCount)
		}
		ini.normalizeOutputs(s, f)
	})
}

// initializeBin sets the presence of bin f, and a diagonal unmixing matrix that equalizes the microphone powers.
func (ini *initializer) initializeBin(s *binSolver, f int) {
	ini.w.Bin(f).SetIdentity()
	relativePower := ini.normalizeOutputs(s, f) / (spatial.DitherPower * 0.75 * float64(ini.x.BinCount)) / 10
	ini.presence[f] = float32(relativePower * relativePower / (relativePower*relativePower + 1))
}

// normalizeOutputs scales the outputs of bin f to unit power, and returns their mean power before scaling.
func (ini *initializer) normalizeOutputs(s *binSolver, f int) (meanPower float64) {
	s.unmix(ini.w.Bin(f), ini.x.Bin(f))
	for i := range s.n {
		power := kernel.Sum(s.power.Row(i))/float64(ini.x.FrameCount) + kernel.Epsilon
		cmat.Scale(ini.w.Bin(f).Row(i), complex(1/math.Sqrt(power), 0))
		meanPower += power / float64(s.n)
	}
	return meanPower
}

// runIVA runs the iterations of stage. Iteration 0 only computes the envelopes.
func (ini *initializer) runIVA(ctx context.Context, stage ivaStage) {
	n, frameCount := ini.x.ChannelCount, ini.x.FrameCount
	envelopes, weights := stft.NewGroups(stft.CountBands(ini.x.BinCount), n, frameCount), stft.NewGroups(stft.CountBands(ini.x.BinCount), n, frameCount)
	for iteration := range 1 + stage.iterationCount {
		envelopes.Clear()
		ini.solvers.forEachBin(ctx, ini.x, func(s *binSolver, f int) {
			w, x := ini.w.Bin(f), ini.x.Bin(f)
			if f%stage.binStep != 0 {
				return
			}
			if iteration > 0 {
				s.unmix(w, x)
				s.computeWeightedCovariances(weights.Group(f / stft.BinsPerBand))
				s.updateUnmixing(w, frameCount)
			}
			if iteration < stage.iterationCount {
				s.unmix(w, x)
				kernel.AddScaled(envelopes.Group(f/stft.BinsPerBand), ini.presence[f], s.power)
			}
		})
		weights.PoolNeighbors(envelopes, stage.bandRadius, func(envelope series.Block) {
			for i := range n {
				kernel.AffineInPlace(kernel.RowView(envelope, i), float32(float64(frameCount)/(kernel.Sum(envelope.Row(i))+kernel.Epsilon)), stage.varianceFloor)
			}
			if stage.isLaplacian {
				kernel.Sqrt(envelope, envelope)
			}
			kernel.Reciprocal(envelope, envelope, 0)
		})
	}
}

// fillSkippedBins copies to each bin that the coarse stages skipped the matrix of the nearest updated bin.
func (ini *initializer) fillSkippedBins() {
	for f := range ini.x.BinCount {
		copy(ini.w.Bin(f).Data, ini.w.Bin((f+coarseBinStep/2-1)/coarseBinStep*coarseBinStep).Data)
	}
}

// runBinICA runs ICA with a Laplacian source model on bin f, independently of the other bins.
func (ini *initializer) runBinICA(s *binSolver, f int) {
	for range icaIterationCount {
		s.unmix(ini.w.Bin(f), ini.x.Bin(f))
		kernel.AddWeighted(s.weight, 1, s.power, 0, s.power, icaVarianceFloor)
		kernel.Sqrt(s.weight, s.weight)
		kernel.Reciprocal(s.weight, s.weight, 0)
		s.computeWeightedCovariances(s.weight)
		s.updateUnmixing(ini.w.Bin(f), ini.x.FrameCount)
	}
	ini.normalizeOutputs(s, f)
}
