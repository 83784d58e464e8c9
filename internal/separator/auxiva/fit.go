// Package auxiva estimates a matrix of long FIR filters that separates a convolutive mixture.
//
// It initializes the unmixing matrix of each STFT bin by auxiliary-function independent vector analysis
// (AuxIVA; Ono 2011) and permutation alignment. It then lengthens the filters in three refinement
// iterations, each of which takes the source variances from a masked copy of the current outputs.
package auxiva

import (
	"cmp"
	"context"

	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
)

// The maximum number of microphones, and the range of Settings.Taps.
const (
	MaxMicrophones = 8
	MinTaps        = 64
	MaxTaps        = 1 << 16
)

// Limits on the memory for spectra, in samples summed over all channels.
const (
	maxInitializationValues = 6 << 20 // a sample counts once per STFT frame that contains it
	maxChunkValues          = 5 << 18
)

// refiner updates the unmixing matrices as the FFT size grows. With a window as long as the room impulse response there
// are too few frames to separate each bin independently, so each iteration takes the source variances from the masker.
type refiner struct {
	solvers          solverPool
	transform        *stft.Transform
	w                cmat.FrequencyResponse
	sources          []int // indices of the source outputs; the other outputs are background
	masker           *masker
	chunks           []series.Block // consecutive parts of the training set
	x, z             stft.Spectra   // of one chunk: the microphones and the masked outputs
	isSpectrumCached bool           // there is a single chunk, and x holds its spectra
	outputs          series.Block
	accumulators     series.Block // per bin: binSolver.statistics summed over the chunks so far
	// Per bin: the energy of the outputs before the final iteration, and of their change in it.
	outputEnergy, changeEnergy []float64
}

// Settings configures [Fit].
type Settings struct {
	SampleRate float64 // Hz
	Sources    int     // 0 means one per microphone
	Taps       int     // filter length; 0 means about one second, or less if the training set is too short
	// Guides, if it has rows, holds a rough estimate of each of the Sources. It replaces the blind initialization.
	Guides series.Block
}

// Filters is the result of [Fit]. Output i is the image, at microphone i, of the source nearest to that microphone.
type Filters struct {
	Taps    series.Block // row i*n+m is the filter from microphone m to output i, with lag zero at its centre
	Sources []int        // indices of the source outputs; the other outputs are background
	// EstimatedSourceCount is the number of nonstationary sources detected. Stationary sources are not counted.
	EstimatedSourceCount int
	// Converged reports whether the final iteration changed the outputs by less than 1% of their energy.
	Converged bool
}

// fftSizes holds the FFT sizes of the masker, the initialization and the final iteration.
type fftSizes struct{ mask, initial, final int }

func (s Settings) chooseFFTSizes(x series.Block) fftSizes {
	const initialWindowSeconds, maxFilterSeconds = 0.256, 1.0
	const minFilterLengthsPerMicrophone = 1.5 // training samples required, in filter lengths
	final := s.Taps
	if final == 0 {
		maxLength := min(float64(x.Cols)/(minFilterLengthsPerMicrophone*float64(x.Rows)), float64(2*MaxTaps/x.Rows))      // the second term bounds memory
		final = max(MinTaps, min(stft.NearestFFTSize(maxFilterSeconds*s.SampleRate), stft.NearestFFTSize(maxLength/1.4))) // dividing by about √2 rounds down to a power of two
	}
	initial := max(MinTaps, min(stft.NearestFFTSize(initialWindowSeconds*s.SampleRate), final/2))
	return fftSizes{mask: max(MinTaps/4, min(stft.NearestFFTSize(spatial.ShortWindowSeconds*s.SampleRate), initial/2)), initial: initial, final: final}
}

// Fit estimates filters that separate x, the [microphones x samples] block of a [spatial.TrainingSet].
func Fit(ctx context.Context, x series.Block, settings Settings) (Filters, error) {
	const convergenceTolerance = 0.01
	sourceCount, sizes := cmp.Or(settings.Sources, x.Rows), settings.chooseFFTSizes(x)
	hop := sizes.initial / 4
	for hop < sizes.initial && x.Rows*x.Cols*(sizes.initial/hop) > maxInitializationValues {
		hop *= 2
	}
	r := &refiner{solvers: newSolverPool(x.Rows), transform: stft.New(sizes.initial, hop), chunks: make([]series.Block, 1+x.Rows*x.Cols/maxChunkValues)}
	for k := range r.chunks {
		r.chunks[k] = x.Slice(k*x.Cols/len(r.chunks), (k+1)*x.Cols/len(r.chunks))
	}
	r.allocateSpectra(x, sizes)
	r.transform.Analyze(&r.x, x)
	ini := initializer{solvers: r.solvers, x: &r.x, scratch: &r.z.Block}
	if settings.Guides.Rows > 0 {
		var guides stft.Spectra
		r.transform.Analyze(&guides, settings.Guides)
		ini.followGuides(ctx, &guides)
	} else if ini.estimateUnmixing(ctx); sourceCount < x.Rows {
		ini.reassignBackgroundBins(ctx, computeImagePowers(ini.w).selectStrongest(sourceCount))
	}
	if err := ctx.Err(); err != nil {
		return Filters{}, err
	}
	sources := series.Indices(sourceCount)
	if settings.Guides.Rows == 0 {
		sources = computeImagePowers(ini.w).selectStrongest(sourceCount)
	}
	images, sources := assignReferenceChannels(ini.w, sources)
	r.w, r.sources, r.masker = ini.w, sources, newMasker(sizes.mask, images)
	r.setFFTSize(max(sizes.initial, sizes.final/2))
	r.runIteration(ctx, false)
	r.setFFTSize(sizes.final)
	r.runIteration(ctx, false)
	r.outputEnergy, r.changeEnergy = make([]float64, r.w.BinCount), make([]float64, r.w.BinCount)
	r.masker.counter = &sourceCounter{spatial.CountSpeechBins(sizes.mask, settings.SampleRate), series.NewMatrix[float64](stft.CountBands(r.masker.transform.BinCount()), x.Rows)}
	r.runIteration(ctx, true)
	taps := r.transform.ImpulseResponse(r.w)
	stft.TaperFilters(taps)
	return Filters{taps, r.sources, r.masker.counter.estimateCount(), floats.Sum(r.changeEnergy) < convergenceTolerance*floats.Sum(r.outputEnergy)}, ctx.Err()
}

// allocateSpectra allocates r.x and r.z once, at the maximum size that any stage needs.
func (r *refiner) allocateSpectra(x series.Block, sizes fftSizes) {
	initialValues, refinementValues := r.transform.BinCount()*(r.transform.FrameCount(x.Cols)+stft.FrameAlignment), 0
	for fftSize := sizes.mask; fftSize <= sizes.final; fftSize *= 2 {
		transform := stft.New(fftSize, fftSize/stft.MinOverlapFactor)
		refinementValues = max(refinementValues, transform.BinCount()*transform.FrameCount(r.chunks[0].Cols+1))
	}
	r.x.Resize(2*x.Rows, max(initialValues, refinementValues))
	r.z.Resize(2*x.Rows, max(initialValues*5/8, refinementValues)) // during initialization it holds one row of alignment features per bin and channel
}

// setFFTSize zero-pads the filters to fftSize taps, and switches to an STFT of that size.
func (r *refiner) setFFTSize(fftSize int) {
	taps := r.transform.ImpulseResponse(r.w)
	r.transform = stft.New(fftSize, fftSize/stft.MinOverlapFactor)
	r.w, r.isSpectrumCached = cmat.FrequencyResponse{}, false
	r.w = r.transform.FrequencyResponse(r.x.ChannelCount, taps)
}
