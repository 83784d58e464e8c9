package bleed

import (
	"context"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/dsp/fft"
	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/prediction"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/mat"
)

// A room mode can make a note louder at another microphone than at its own, but it always reaches its own first. So what
// cannot be predicted at a microphone from the past of all is its own source, and the error filter of multichannel linear
// prediction is a demixing matrix with the sources in the order of their microphones. It initializes the filters.
const (
	// subbandHz is about the width of the bands that are predicted separately. Their sample period of 2 ms
	// is the tolerance for recorders that are not quite aligned.
	subbandHz = 250
	// predictionSeconds is the length of the predictor: a longer one also predicts an instrument from another that plays in time.
	predictionSeconds = 0.064
	// predictionNoise is the white noise that regularizes the predictor, relative to the power in its band.
	predictionNoise = 1e-3
	// maxPredictionHz bounds the bands. Above it so many modes overlap that levels tell the sources apart.
	maxPredictionHz = 2000
	// A recorder that is 20 ms late has its own source last. The levels contradict a prediction that gives a source maxImageRatio
	// times its own microphone's power at another, and minImageFraction of the total there, in the mean within levelRadiusHz.
	maxImageRatio, minImageFraction, levelRadiusHz = 3, 0.3, 16
	// maxModalFraction is the fraction of the bins in which room modes explain that. If there are more,
	// or the microphones are clearly dominant, the levels win.
	maxModalFraction = 0.02
)

// initializeByPrediction sets the low frequencies of c.response from the normalized microphones r.
func (c *canceller) initializeByPrediction(ctx context.Context, r series.Reader) error {
	binHz := preprocess.SampleRateOrDefault(r.Info()) / float64(c.transform.FFTSize)
	bandBins := min(max(4, stft.NearestFFTSize(subbandHz/binHz)), c.transform.FFTSize/2)
	bandCount := min(int(maxPredictionHz/binHz/float64(bandBins)+0.5), c.transform.FFTSize/2/bandBins)
	subbands, err := splitSubbands(ctx, r, c.transform, bandCount, bandBins)
	if err != nil {
		return err
	}
	order := min(int(predictionSeconds*2*float64(bandBins)*binHz), bandBins)
	contradictedBins := make([][]int, bandCount)
	err = parallel.TryFor(ctx, bandCount, func(_, band int) error {
		filter, errorProducts, err := prediction.FitErrorFilter(subbands.Group(band), order, predictionNoise)
		if err == nil {
			contradictedBins[band] = c.setBand(band*bandBins, bandBins, filter, errorProducts, int(levelRadiusHz/binHz))
		}
		return err
	})
	bins := slices.Concat(contradictedBins...)
	if c.layout.MeanDominance() >= minClearDominance || float64(len(bins)) > maxModalFraction*float64(bandCount*bandBins) {
		for _, f := range bins {
			c.response.Bin(f).SetIdentity()
		}
	}
	return err
}

// setBand sets binCount bins of c.response, from firstBin on, to the response of the error filter of their subband.
// It returns the bins in which the levels, averaged within binRadius, contradict that filter.
func (c *canceller) setBand(firstBin, binCount int, filter, errorProducts *mat.Dense, binRadius int) (contradictedBins []int) {
	n, coefficients := c.response.N, dense.View(filter)
	taps := series.NewMatrix[float64](n*n, 2*binCount)
	for k := range taps.Rows {
		for lag := range coefficients.Cols / n {
			taps.Row(k)[lag] = coefficients.Row(k / n)[lag*n+k%n]
		}
	}
	re, im := series.NewMatrix[float64](binCount+1, n*n), series.NewMatrix[float64](binCount+1, n*n)
	fft.New[float64](2*binCount).Forward(re, im, taps, nil)
	mixing, images := cmat.New(n), stft.NewGroups(n, n, binCount) // for each source, its power at each microphone
	for f := range binCount {
		w := c.response.Bin(firstBin + f)
		for k := range w.Data {
			w.Data[k] = complex(re.Row(f)[k], im.Row(f)[k])
		}
		cmat.ProjectBack(w, mixing)
		for k, gain := range mixing.Data {
			microphone, source := k/n, k%n
			images.Group(source).Row(microphone)[f] = float32(cmat.Abs2(gain) * errorProducts.At(source, source))
		}
	}
	smoother, totals := fir.NewMovingAverage(binRadius, binRadius), series.NewBlock(n, binCount)
	smoother.Apply(images.Block, images.Block)
	kernel.SumRows(totals, images.Block)
	for k := range images.Rows {
		for f, power := range images.Row(k) {
			if source, microphone := k/n, k%n; power > maxImageRatio*images.Group(source).Row(source)[f] && power > minImageFraction*totals.Row(microphone)[f] {
				contradictedBins = append(contradictedBins, firstBin+f)
			}
		}
	}
	return contradictedBins
}

// splitSubbands returns the lowest bandCount bands of bandBins bins of r, each shifted to 0 Hz and critically
// sampled, as [channels x samples]. bandBins is a multiple of transform.FFTSize/transform.Hop, which keeps the phase continuous.
func splitSubbands(ctx context.Context, r series.Reader, transform *stft.Transform, bandCount, bandBins int) (stft.Groups, error) {
	n, frameLength := len(r.Info().Channels), 2*bandBins
	hop := frameLength * transform.Hop / transform.FFTSize
	subbands := stft.NewGroups(bandCount, n, transform.FrameCount(r.Info().Frames)*hop+frameLength)
	plans, frames := make([]*fft.Plan[float32], parallel.WorkerCount()), make([]series.Block, parallel.WorkerCount())
	for worker := range plans {
		plans[worker] = fft.New[float32](frameLength)
	}
	return subbands, transform.Scan(ctx, r, func(x *stft.Spectra, firstFrame int) {
		parallel.For(subbands.Rows, func(worker, row int) {
			re, im := x.Channel(row % n)
			firstBin := row / n * bandBins
			frames[worker].Resize(x.FrameCount, frameLength)
			plans[worker].Inverse(frames[worker], re.SliceRows(firstBin, firstBin+bandBins+1), im.SliceRows(firstBin, firstBin+bandBins+1), nil)
			for t := range x.FrameCount {
				kernel.AddScaled(kernel.RowVector(subbands.Row(row)[(firstFrame+t)*hop:][:frameLength]), 1, kernel.RowView(frames[worker], t))
			}
		})
	})
}
