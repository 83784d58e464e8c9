package spatial

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/mat"
)

const (
	angleBinCount = 360 // histogram bins over 180 degrees of pan angle
	// impurityScale is the fraction of a neighbourhood's power off its principal axis at which its weight falls to 1/4.
	impurityScale = 0.004
	// minInPhaseFraction lies between the 0.8 of noisy instantaneous mixtures and the 0.6 of closely spaced microphones.
	minInPhaseFraction = 0.7
)

// PanningAnalysis holds statistics of the time-frequency neighbourhoods of a two-channel signal that one source dominates.
type PanningAnalysis struct {
	neighbourhoodCount                float64                // number of neighbourhoods analyzed
	singleSourceWeight, inPhaseWeight float64                // soft counts of single-source neighbourhoods, and of those with a phase difference of 0 or π
	histogram                         [angleBinCount]float64 // of the pan angles of in-phase neighbourhoods
	meanStokes                        [2]float64             // equatorial coordinates of the overall channel covariance in the Poincaré ball
	phaseBiasScores                   []float32              // per speech-band bin: squared z-score of the mean quadrature component
	dewhitening                       *mat.Dense             // maps whitened coordinates back to the channels
}

// IsConvolutive reports whether the sources arrive with delays or reverberation. A panned source is in phase in both channels.
// A small number of single-source neighbourhoods is significant only if the other neighbourhoods also show a phase bias.
func (p *PanningAnalysis) IsConvolutive() bool {
	const falseAlarmRate = 3e-4  // ten times the fraction of neighbourhoods that appear single-source in noise
	const maxPannedPhaseBias = 2 // the median score is below 1 for panned sources, and about 3 for convolutive mixtures in strong noise
	pseudoCount := 1.0
	if kernel.ApproxQuantile(p.phaseBiasScores, 0.5) < maxPannedPhaseBias {
		pseudoCount += falseAlarmRate * p.neighbourhoodCount
	}
	return p.inPhaseWeight+pseudoCount < minInPhaseFraction*(p.singleSourceWeight+pseudoCount)
}

// AnalyzePanning analyzes neighbourhoods of 3 x 3 time-frequency bins in the first two channels of r, which must have about unit power.
func AnalyzePanning(ctx context.Context, r series.Reader) (*PanningAnalysis, error) {
	const maxFrameCount, noiseFloorMargin = 256, 5
	info := r.Info()
	fftSize := min(ChooseFFTSize(2*ShortWindowSeconds, info), max(minFFTSize, stft.NearestFFTSize(float64(info.Frames)/stft.FrameAlignment)))
	frameCount, binCount := min(maxFrameCount, 2*info.Frames/fftSize+1), min(fftSize/2, 2*CountSpeechBins(fftSize, preprocess.SampleRateOrDefault(info)))
	var spectra stft.Spectra
	if err := stft.New(fftSize, max(fftSize/2, info.Frames/frameCount)).Read(ctx, &spectra, series.Select(r, []int{0, 1}), 0, frameCount); err != nil {
		return nil, err
	}
	spectra.Block = spectra.Slice(spectra.FrameCount, (binCount+1)*spectra.FrameCount) // drop the DC bin
	p, whitened := &PanningAnalysis{}, series.NewBlock(4, spectra.FrameCount)
	whitener := p.computeWhitener(spectra.Block)
	outerProducts, covariance, smoother := stft.NewGroups(binCount, 4, spectra.FrameCount), series.NewBlock(4, spectra.FrameCount), fir.NewMovingAverage(1, 1)
	for f := range binCount {
		kernel.MatMul(whitened, whitener, spectra.Bin(f))
		cmat.PackOuter(outerProducts.Group(f), whitened)
	}
	for f := 1; f < binCount; f += 2 {
		outerProducts.SumNeighbors(covariance, f, 1)
		smoother.Apply(covariance, covariance)
		left, right, re, im := covariance.Row(0), covariance.Row(1), covariance.Row(2), covariance.Row(3)
		kernel.SumRows(kernel.RowView(whitened, 0), covariance.SliceRows(0, 2))
		powerThreshold := noiseFloorMargin * statistics.EstimateNoiseFloor(whitened.Row(0)[:frameCount], statistics.AudioLevel)
		var quadratureSum, quadratureSquareSum float64
		for t := 2; t < frameCount-3; t += 2 { // skip the edges of the signal, which resemble onsets
			p.neighbourhoodCount++
			power := float64(left[t]+right[t]) + DitherPower*float64(fftSize)
			quadrature := 2 * float64(im[t]) / power
			p.addNeighbourhood(float64(left[t]-right[t])/power, 2*float64(re[t])/power, quadrature, left[t]+right[t] > powerThreshold)
			quadratureSum, quadratureSquareSum = quadratureSum+quadrature, quadratureSquareSum+quadrature*quadrature
		}
		if f < CountSpeechBins(fftSize, preprocess.SampleRateOrDefault(info)) {
			p.phaseBiasScores = append(p.phaseBiasScores, float32(quadratureSum*quadratureSum/(quadratureSquareSum+kernel.Epsilon)))
		}
	}
	return p, ctx.Err()
}

// addNeighbourhood accumulates a neighbourhood with the normalized Stokes parameters (x, y, z), a point in the Poincaré ball.
// The point lies on the surface if there is a single source, and on the equator (z = 0) if that source is panned.
func (p *PanningAnalysis) addNeighbourhood(x, y, z float64, isTransient bool) {
	// Whitening concentrates sensor noise in one direction, so the neighbourhood must also be single-source before whitening.
	a, b := p.meanStokes[0], p.meanStokes[1]
	impurityGain := max(1, (1-a*a-b*b)/((1+a*x+b*y)*(1+a*x+b*y)))
	computeWeight := func(squaredRadius float64) float64 {
		w := impurityScale / (impurityScale + impurityGain*(1-squaredRadius)/4)
		return w * w
	}
	if planarRadiusSquared := x*x + y*y; planarRadiusSquared+z*z > 1-50*impurityScale {
		if isTransient { // stationary tones of equal frequency keep any phase difference, even under instantaneous mixing
			p.singleSourceWeight, p.inPhaseWeight = p.singleSourceWeight+computeWeight(planarRadiusSquared+z*z), p.inPhaseWeight+computeWeight(planarRadiusSquared)
		}
		p.histogram[int(math.Round((math.Atan2(y, x)/(2*math.Pi)+1)*angleBinCount))%angleBinCount] += computeWeight(planarRadiusSquared)
	}
}

// computeWhitener returns the 4 x 4 matrix that whitens the real and the imaginary parts of spectra.
// It also sets p.meanStokes and p.dewhitening.
func (p *PanningAnalysis) computeWhitener(spectra series.Block) series.Block {
	const diagonalLoading = 1e-5
	gram := series.NewMatrix[float64](4, 4)
	kernel.MatMulAddT(gram, spectra, spectra)
	covariance := dense.FromFunc(2, 2, func(i, j int) float64 { return gram.Row(i)[j] + gram.Row(2 + i)[2+j] })
	covariance.Scale(1/(mat.Trace(covariance)+kernel.Epsilon), covariance)
	p.meanStokes = [2]float64{covariance.At(0, 0) - covariance.At(1, 1), 2 * covariance.At(0, 1)}
	covariance.Add(covariance, mat.NewDiagDense(2, []float64{diagonalLoading, diagonalLoading}))
	inverseRoot, _ := dense.InvSqrt(covariance) // cannot fail: covariance is positive definite
	p.dewhitening = dense.Mul(covariance, inverseRoot)
	var blockDiagonal mat.Dense
	blockDiagonal.Kronecker(dense.Identity(2), inverseRoot)
	return dense.ToFloat32(&blockDiagonal)
}

// FindDirections returns one row per histogram peak, in descending order of prominence: a source's gains in the two channels.
// It returns every prominent peak, and adds less prominent ones, if any, up to a total of minCount.
func (p *PanningAnalysis) FindDirections(minCount int) [][]float64 {
	const minProminence, pseudoCount = 4, 0.3 // prominence is (peak + pseudoCount) / (saddle + pseudoCount)
	const saddleSearchRadius = 12             // histogram bins; peaks caused by noise are wider
	var smoothed, prominence [angleBinCount]float64
	for i := range smoothed {
		for k, weight := range []float64{1, 2, 3, 2, 1} {
			smoothed[i] += weight / 3 * p.histogram[(i+k-2+angleBinCount)%angleBinCount]
		}
	}
	var peaks []int
	for i, height := range smoothed {
		saddle := 0.0
		for _, step := range []int{1, angleBinCount - 1} {
			minimum := height
			for j, k := (i+step)%angleBinCount, 0; smoothed[j] < height && k < saddleSearchRadius; j, k = (j+step)%angleBinCount, k+1 {
				minimum = min(minimum, smoothed[j])
			}
			saddle = max(saddle, minimum)
		}
		if prominence[i] = (height + pseudoCount) / (saddle + pseudoCount); prominence[i] > 1 {
			peaks = append(peaks, i)
		}
	}
	slices.SortFunc(peaks, func(a, b int) int { return cmp.Compare(prominence[b], prominence[a]) })
	var directions [][]float64
	for k, i := range peaks {
		if k < minCount || prominence[i] > minProminence {
			previous, next := smoothed[(i+angleBinCount-1)%angleBinCount], smoothed[(i+1)%angleBinCount]
			sin, cos := math.Sincos(math.Pi / angleBinCount * (float64(i) + (next-previous)/(4*smoothed[i]-2*previous-2*next)))
			directions = append(directions, dense.Mul(mat.NewDense(1, 2, []float64{cos, sin}), p.dewhitening).RawRowView(0))
		}
	}
	return directions
}
