package preprocess

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/fft"
	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

const (
	// A training set of excerpts has at most maxExcerptValues samples over all channels, and lasts at most maxTotalSeconds.
	maxExcerptValues, maxTotalSeconds = 6 << 20, 120

	excerptSeconds                    = 4
	minExcerptCount                   = 8
	fadeSeconds                       = 0.25
	signatureWorkers                  = 4 // each needs megabytes of scratch space
	maxCandidates                     = 4096
	signatureBands, signatureChannels = 32, 8
)

// newExcerptPlan takes all of a short recording, and of a long one the excerpts whose spatial
// signatures differ most.
func newExcerptPlan(ctx context.Context, r series.Reader) (p samplingPlan, err error) {
	info := r.Info()
	budget := max(1<<16, min(maxExcerptValues/len(info.Channels), int(maxTotalSeconds*SampleRateOrDefault(info))))
	p = newWholeSignalPlan(info)
	if info.Frames > budget {
		count := max(minExcerptCount, int(float64(budget)/max(excerptSeconds*SampleRateOrDefault(info), blockLength)))
		p.Length = max(blockLength, budget/count/blockLength*blockLength)
		p.Starts, err = chooseExcerpts(ctx, r, count, p.Length)
	}
	return p, err
}

// SelectExcerpts returns about two minutes of excerpts, chosen as for a [TrainingSet].
// Their Starts are nil if r is no longer than that.
func SelectExcerpts(ctx context.Context, r series.Reader) (excerpts subsample.Blocks, err error) {
	info := r.Info()
	excerpts.Length = max(blockLength, int(excerptSeconds*SampleRateOrDefault(info)))
	if count := maxTotalSeconds / excerptSeconds; info.Frames > (count+1)*excerpts.Length {
		excerpts.Starts, err = chooseExcerpts(ctx, r, count, excerpts.Length)
	}
	return excerpts, err
}

// SampleRateOrDefault returns the sample rate in Hz, capped at 1 MHz, or 16 kHz if it is unknown.
func SampleRateOrDefault(info series.Info) float64 { return min(cmp.Or(info.Rate, 16000), 1e6) }

// fadeBoundaries fades out and in between non-adjacent excerpts, since a discontinuity would look like a click.
func (s *TrainingSet) fadeBoundaries(sampleRate float64) {
	p := s.plan
	fadeLength := min(int(fadeSeconds*sampleRate), p.Length/4)
	gain := fft.Hann[float32](2 * fadeLength)
	kernel.Affine(gain, gain, -1, 1)
	for k := 1; k < len(p.Starts); k++ {
		if p.Starts[k] != p.Starts[k-1]+p.Length {
			x := s.X.Slice(k*p.Length-fadeLength, k*p.Length+fadeLength)
			kernel.MulElem(x, x, kernel.RepeatRow(gain, x.Rows))
		}
	}
}

// spatialSignature describes a candidate excerpt.
type spatialSignature struct {
	covariances []float32 // the spatial covariance in each band, normalized to trace 1
	power       float64
}

// chooseExcerpts returns the sorted start samples of count excerpts, by greedy farthest-point sampling of their
// signatures, so that a rarely active speaker is represented like a continuously active one.
func chooseExcerpts(ctx context.Context, r series.Reader, count, length int) ([]int, error) {
	positionCount, channelCount := r.Info().Frames/length, len(r.Info().Channels)
	if channelCount > signatureChannels {
		r = series.Select(r, subsample.Indices(channelCount, signatureChannels))
	}
	candidates := make([]spatialSignature, min(positionCount, maxCandidates))
	startOf := func(k int) int { return subsample.Index(k, len(candidates), positionCount) * length }
	err := parallel.TryFor(ctx, signatureWorkers, func(_, first int) (err error) {
		var extractor signatureExtractor
		for k := first; k < len(candidates) && err == nil; k += signatureWorkers {
			candidates[k], err = extractor.extractSignature(r, startOf(k), length)
			err = cmp.Or(err, ctx.Err())
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	weights, distance := computeActivityWeights(candidates), slices.Repeat([]float64{signatureBands}, len(candidates))
	var starts []int
	for range count {
		best := 0
		for k := range candidates {
			if weights[k]*distance[k] > weights[best]*distance[best] {
				best = k
			}
		}
		starts = append(starts, startOf(best))
		difference := make([]float32, len(candidates[best].covariances))
		for k, c := range candidates {
			kernel.AddWeighted(kernel.RowVector(difference), 1, kernel.RowVector(c.covariances), -1, kernel.RowVector(candidates[best].covariances), 0)
			distance[k] = min(distance[k], kernel.Energy(difference))
		}
		weights[best], distance[best] = 1, -1
	}
	slices.Sort(starts)
	return starts, nil
}

// computeActivityWeights returns a weight near 1 for each active candidate, and near 0 for each silent one,
// which is more than 25 dB below the peakQuantile of the powers.
func computeActivityWeights(candidates []spatialSignature) []float64 {
	powers := make([]float64, len(candidates))
	for k, c := range candidates {
		powers[k] = c.power
	}
	silencePower := 0.003*statistics.LowerQuantile(powers, peakQuantile) + 1e-300
	for k, p := range powers {
		powers[k] = p / (p + silencePower)
	}
	return powers
}

// signatureExtractor holds one worker's scratch space.
type signatureExtractor struct {
	transform *stft.Transform
	samples   series.Block
	spectra   stft.Spectra
}

// extractSignature computes the signature of the middle of an excerpt, below 4 kHz.
func (e *signatureExtractor) extractSignature(r series.Reader, start, length int) (spatialSignature, error) {
	const frameCount, binsPerBand = 32, 4
	info := r.Info()
	n, fftSize := len(info.Channels), max(2*signatureBands*binsPerBand, stft.NearestFFTSize(0.032*SampleRateOrDefault(info)))
	if e.transform == nil {
		e.transform = stft.New(fftSize, fftSize)
		e.samples.Resize(n, (frameCount-1)*fftSize)
	}
	if err := fir.ReadFinite(r, e.samples, start+(length-e.samples.Cols)/2); err != nil {
		return spatialSignature{}, err
	}
	e.transform.Analyze(&e.spectra, e.samples)
	var s spatialSignature
	sums := series.NewMatrix[float64](2*n, 2*n)
	for band := range signatureBands {
		z := e.spectra.Slice(max(2, band*binsPerBand)*frameCount, (band+1)*binsPerBand*frameCount)
		sums.Clear()
		kernel.MatMulAddT(sums, z, z)
		trace := 1e-300
		for i := range sums.Rows {
			trace += sums.Row(i)[i]
		}
		if math.IsInf(trace, 0) {
			sums.Clear()
			trace = 1e-300
		}
		s.power += trace
		for i := range n {
			re, im := sums.Row(i), sums.Row(n+i)
			for j := range n { // the real part is symmetric and the imaginary part antisymmetric, so their sum holds both
				s.covariances = append(s.covariances, float32((re[j]+im[n+j]+im[j]-re[n+j])/trace))
			}
		}
	}
	return s, nil
}
