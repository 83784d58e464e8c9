package bleed

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/series"
)

// The filters are the maximum a posteriori demixing matrices of Gaussian sources with time-varying variances, by
// iterative projection (Ono 2011). They start with the sources in the order of their microphones (causal.go), so that no
// permutation can arise. The variances come from a power model of the bleed (Prätzlich, Bittner, Liutkus and Müller 2015).
const (
	// The power model assumes these ratios of bleed to source power: before and after the first pass.
	initialLeakage, residualLeakage = 0.1, 0.03
	// varianceFloor is relative to the microphone's mean power at that frequency. It bounds the weight of one frame.
	varianceFloor = 0.01
	// gatedLevel is the power, relative to that floor, under which a microphone is gated or has a dropout.
	// Such a frame says nothing about the bleed.
	gatedLevel = 0.01
	// priorWeight is the weight, in frames, of the prior that shrinks each coefficient to the level of the binsPerPrior around it.
	priorWeight, binsPerPrior = 2, 64
	// maxPriorCoupling bounds that level, times the fraction of the other microphone's energy that is its own source. A flute's
	// microphone holds only bleed in the band of a bass, and must not be used there to cancel the bass from its own microphone.
	maxPriorCoupling = 0.3
	// minHeldOutGain is the mean contrast (input - output)/(input + output) of the power in held-out frames
	// from which a microphone has bleed. Without bleed, the estimation error of the filters makes it negative.
	minHeldOutGain = 0.005
)

// Cancellation is a matrix of FIR filters that preserves each source at its microphone, and cancels it at the others.
type Cancellation struct {
	// Taps has the form that [auxiva.NewModel] takes, for the array of the Layout.
	Taps series.Block
	// HasBleed is, for each microphone, whether filters improved it on frames that they were not fitted to.
	// If not, its filter is the identity. [Cancellation.FitSuppressor] adds those with bleed that filters cannot cancel.
	HasBleed []bool

	layout   *Layout
	response cmat.FrequencyResponse
}

// canceller is the state of EstimateFilters.
type canceller struct {
	*Cancellation
	transform                 *stft.Transform
	inputPowers, outputPowers groupPowers
	variances                 stft.Groups
	// covariances has a row per bin and output: Σ x xᴴ / variance, packed.
	covariances series.Matrix[float64]
	// heldOutGains is [groups x microphones]: the sums of the contrast of minHeldOutGain.
	heldOutGains series.Matrix[float64]
	heldOutCount int // frames
	// sourceEnergies and inputEnergies are [groups x microphones]: the energy of each microphone's own source, and its total.
	sourceEnergies, inputEnergies series.Matrix[float64]
	workers                       []cancellerScratch
}

type cancellerScratch struct{ weight, outer, model, ratio, sum series.Block }

// EstimateFilters fits the cancellation to r, which holds excerpts of a recording, in two passes. The first omits the
// held-out frames. The second tests its filters on those, and fits again to all frames with the variances of their outputs.
func EstimateFilters(ctx context.Context, r series.Reader, layout *Layout) (*Cancellation, error) {
	n, tapCount := len(layout.Dominance), chooseTapCount(layout.Normalize(r).Info())
	c := &canceller{transform: stft.New(tapCount, chooseHop(r.Info().Frames, tapCount))}
	binCount := c.transform.BinCount()
	c.Cancellation = &Cancellation{HasBleed: slices.Repeat([]bool{true}, n), layout: layout, response: cmat.NewFrequencyResponse(n, binCount)}
	c.covariances, c.heldOutGains = series.NewMatrix[float64](binCount*n, n*n), series.NewMatrix[float64](countGroups(binCount), n)
	c.sourceEnergies, c.inputEnergies = c.heldOutGains.Clone(), c.heldOutGains.Clone()
	c.workers = make([]cancellerScratch, parallel.WorkerCount())
	for f := range binCount {
		c.response.Bin(f).SetIdentity()
	}
	if err := c.initializeByPrediction(ctx, zeroOutliers(layout.Normalize(r))); err != nil {
		return nil, err
	}
	for pass := range 2 {
		c.covariances.Clear()
		err := c.transform.Scan(ctx, zeroOutliers(layout.Normalize(r)), func(x *stft.Spectra, firstFrame int) {
			c.accumulateChunk(ctx, x, firstFrame, r.Info().Frames/c.transform.Hop+1, pass == 0)
		})
		if pass > 0 {
			c.detectBleed(spatial.CountSpeechBins(tapCount, preprocess.SampleRateOrDefault(r.Info())) / binsPerGroup)
		}
		err = cmp.Or(err, parallel.ForChunks(ctx, binCount-1, binsPerPrior, func(_, from, to int) error {
			c.solveBand(from, to, pass == 0)
			return nil
		}))
		if err != nil {
			return nil, err
		}
	}
	c.Taps = c.transform.ImpulseResponse(c.response)
	stft.TaperFilters(c.Taps)
	return c.Cancellation, nil
}

// chooseTapCount returns the longest filter that the recording can determine, up to the reverberation time of a hall.
func chooseTapCount(info series.Info) int {
	const maxSeconds, minFilterLengths, maxCovarianceValues = 1.0, 30, 1 << 22
	n := len(info.Channels)
	limit := min(maxSeconds*preprocess.SampleRateOrDefault(info), float64(info.Frames)/minFilterLengths, float64(2*maxCovarianceValues/(n*n*n)), auxiva.MaxTaps)
	return max(stft.NearestFFTSize(limit), auxiva.MinTaps)
}

// chooseHop returns half a frame or, if there are so few that more overlap lowers the estimation error, a quarter.
func chooseHop(sampleCount, fftSize int) int {
	const minFrameLengths = 48
	if sampleCount < minFrameLengths*fftSize {
		return fftSize / 4
	}
	return fftSize / 2
}

// isHeldOut selects a quarter of the frames, in runs of two frame lengths, so that few overlap a frame that is fitted.
func (c *canceller) isHeldOut(frame int) bool {
	return frame*c.transform.Hop/(2*c.transform.FFTSize)%4 == 1
}

// accumulateChunk adds the statistics of x, which starts at frame firstFrame of frameCount.
func (c *canceller) accumulateChunk(ctx context.Context, x *stft.Spectra, firstFrame, frameCount int, isFirstPass bool) {
	n, powers, leakage := x.ChannelCount, &c.outputPowers, float32(initialLeakage)
	c.inputPowers.compute(ctx, x, nil)
	powers.compute(ctx, x, &c.response)
	frameWeights := make([]float32, x.FrameCount)
	var heldOutFrames []int
	for t := range min(x.FrameCount, frameCount-firstFrame) {
		isHeldOut := c.isHeldOut(firstFrame + t)
		if !isHeldOut || !isFirstPass {
			frameWeights[t] = 1
		}
		if isHeldOut && !isFirstPass {
			heldOutFrames = append(heldOutFrames, t)
		}
	}
	c.heldOutCount += len(heldOutFrames)
	if !isFirstPass {
		leakage = residualLeakage
	}
	c.variances.Reshape(powers.Count(), n, x.FrameCount)
	stft.ForEachBin(ctx, powers.Count(), func(worker, group int) {
		if isFirstPass {
			limitPowers(powers.Group(group), c.inputPowers.Group(group))
		}
		c.estimateVariances(worker, c.variances.Group(group), powers.Group(group), leakage)
		for i := range n {
			input, output, floor := c.inputPowers.Group(group).Row(i), powers.Group(group).Row(i), c.computeFloor(group, i)
			if isFirstPass {
				c.sourceEnergies.Row(group)[i] += kernel.Sum(c.variances.Group(group).Row(i))
				c.inputEnergies.Row(group)[i] += kernel.Sum(input)
			}
			for _, t := range heldOutFrames {
				c.heldOutGains.Row(group)[i] += float64((input[t] - output[t]) / (input[t] + output[t] + floor))
			}
		}
	})
	c.addCovariances(ctx, x, frameWeights)
}

// limitPowers lowers outputs to inputs wherever it is higher. A prediction that cannot tell whose a sustained note is
// gives it to several outputs, amplified and in opposite phase. The levels at the microphones then decide.
func limitPowers(outputs, inputs series.Block) {
	kernel.AddWeighted(outputs, -1, outputs, 1, inputs, 0)
	kernel.ClampMin(outputs, 0)
	kernel.AddWeighted(outputs, -1, outputs, 1, inputs, 0)
}

// addCovariances adds x xᴴ to c.covariances, weighted for each output by frameWeights over its variance.
func (c *canceller) addCovariances(ctx context.Context, x *stft.Spectra, frameWeights []float32) {
	n := x.ChannelCount
	stft.ForEachBin(ctx, x.BinCount, func(worker, f int) {
		w, group := &c.workers[worker], f/binsPerGroup
		if f%binsPerGroup == 0 {
			w.weight.Resize(n, x.FrameCount)
			w.outer.Resize(n*n, x.FrameCount)
			w.ratio.Resize(n, x.FrameCount)
			c.variances.SumNeighbors(w.weight, group, 1)
			for i := range n {
				weight, isOpen, power := kernel.RowView(w.weight, i), kernel.RowView(w.ratio, i), kernel.RowView(c.inputPowers.Group(group), i)
				kernel.AffineInPlace(weight, 1.0/3, c.computeFloor(group, i))
				kernel.DivElem(isOpen, power, power, gatedLevel*c.computeFloor(group, i))
				kernel.DivElem(weight, isOpen, weight, 0)
			}
			kernel.MulElem(w.weight, w.weight, kernel.RepeatRow(frameWeights, n))
		}
		cmat.PackOuter(w.outer, x.Bin(f))
		kernel.MatMulAddT(c.covariances.SliceRows(f*n, (f+1)*n), w.weight, w.outer)
	})
}

// computeFloor returns the floor of the variance of microphone i in a group of bins.
func (c *canceller) computeFloor(group, i int) float32 {
	spectra := c.layout.spectra
	return varianceFloor*float32(c.transform.FFTSize)*spectra.Row(group * (spectra.Rows - 1) / (c.heldOutGains.Rows - 1))[i] + spatial.PowerFloor
}

// estimateVariances sets v to the power of each microphone's own source, from its total power p. Both are
// [microphones x frames]. The model is p = L v, where L has ones on its diagonal and leakage elsewhere. Two
// multiplicative updates lower the Itakura-Saito divergence, and the result is p times the squared Wiener gain v/(L v).
func (c *canceller) estimateVariances(worker int, v, p series.Block, leakage float32) {
	w := &c.workers[worker]
	w.model.Resize(p.Rows, p.Cols)
	w.ratio.Resize(p.Rows, p.Cols)
	w.sum.Resize(1, p.Cols)
	applyLeakage := func(dst, x series.Block) {
		kernel.SumRows(w.sum, x)
		kernel.AddWeighted(dst, 1-leakage, x, leakage, kernel.Broadcast(w.sum, x), 0)
	}
	v.Copy(p)
	for range 2 {
		applyLeakage(w.model, v)
		kernel.Reciprocal(w.model, w.model, spatial.PowerFloor)
		kernel.MulElem(w.ratio, p, w.model)
		kernel.MulElem(w.ratio, w.ratio, w.model)
		applyLeakage(w.ratio, w.ratio)
		applyLeakage(w.model, w.model)
		kernel.DivElem(w.ratio, w.ratio, w.model, 0)
		kernel.MulElem(v, v, w.ratio)
	}
	applyLeakage(w.model, v)
	kernel.DivElem(w.ratio, v, w.model, spatial.PowerFloor)
	kernel.MulElem(v, p, w.ratio)
	kernel.MulElem(v, v, w.ratio)
}

// detectBleed sets c.HasBleed from the held-out gains of the lowest groupCount groups of bins. It takes the root mean square
// of the bands' positive gains, so that the bleed of a few partials is not outweighed by the bands that have none.
func (c *canceller) detectBleed(groupCount int) {
	const groupsPerBand = binsPerPrior / binsPerGroup
	gains := make([]float64, (groupCount+groupsPerBand-1)/groupsPerBand)
	for i := range c.HasBleed {
		clear(gains)
		for group := range groupCount {
			gains[group/groupsPerBand] += c.heldOutGains.Row(group)[i] / groupsPerBand
		}
		sumOfSquares := 0.0
		for _, gain := range gains {
			sumOfSquares += max(0, gain) * gain
		}
		c.HasBleed[i] = math.Sqrt(sumOfSquares/float64(len(gains))) > minHeldOutGain*float64(c.heldOutCount)
	}
}

// solveBand updates the filters of the bins [from, to), which share a prior. After the first pass they have a unit
// diagonal, so that only cancellation can lower an output's power. After the second they are projected back to the microphones.
func (c *canceller) solveBand(from, to int, isFirstPass bool) {
	const iterationCount = 3
	const diagonalLoading = 1e-5 // covers the rounding error of float32
	n := c.response.N
	mixing, covariance, precisions := cmat.New(n), cmat.New(n), make([]float64, n*n)
	for range iterationCount {
		c.computePrecisions(precisions, from, to)
		for f := from; f < to; f++ {
			w := c.response.Bin(f)
			invertTransposed(mixing, w)
			for i := range n {
				cmat.Unpack(covariance, c.covariances.Row(f*n+i))
				for j := range n {
					covariance.Row(j)[j] = complex(real(covariance.Row(j)[j])*(1+diagonalLoading)+precisions[i*n+j], 0)
				}
				cmat.ProjectRow(w, mixing, covariance, i, 1)
			}
			for i := range n {
				cmat.Scale(w.Row(i), cmat.Reciprocal(w.Row(i)[i]))
			}
		}
	}
	for f := from; f < to && !isFirstPass; f++ {
		cmat.ProjectBack(c.response.Bin(f), mixing)
	}
}

// computePrecisions sets the precision of a zero-mean Gaussian prior on each filter coefficient in the bins [from, to).
// It is inversely proportional to the coefficient's mean squared magnitude there, and forces it to zero if there is no bleed.
func (c *canceller) computePrecisions(precisions []float64, from, to int) {
	const minVariance, minPrecision, maxPrecision = 1e-6, 1e-6, 1e18
	n := c.response.N
	for j := range n {
		sourceEnergy, inputEnergy := 0.0, kernel.Epsilon
		for group := from / binsPerGroup; group < countGroups(to); group++ {
			sourceEnergy, inputEnergy = sourceEnergy+c.sourceEnergies.Row(group)[j], inputEnergy+c.inputEnergies.Row(group)[j]
		}
		maxVariance := maxPriorCoupling * sourceEnergy / inputEnergy
		for i := range n {
			switch {
			case i == j:
				precisions[i*n+j] = minPrecision
			case c.HasBleed[i] && c.layout.canBleed(j, i):
				variance := cmp.Or(c.measureCoupling(i, j, from, to), maxVariance) // zero is the initial value, and no estimate
				precisions[i*n+j] = priorWeight / (min(variance, maxVariance) + minVariance)
			default:
				precisions[i*n+j] = maxPrecision
			}
		}
	}
}

// measureCoupling returns the mean squared magnitude of the filter from microphone j to output i over the bins [from, to).
func (c *Cancellation) measureCoupling(i, j, from, to int) (power float64) {
	for f := from; f < to; f++ {
		power += cmat.Abs2(c.response.Bin(f).Row(i)[j]) / float64(to-from)
	}
	return power
}

// invertTransposed sets row k of dst to column k of the inverse of w.
func invertTransposed(dst, w cmat.Matrix) {
	for k := range dst.Data {
		dst.Data[k] = w.Row(k % w.N)[k/w.N]
	}
	dst.Invert()
}
