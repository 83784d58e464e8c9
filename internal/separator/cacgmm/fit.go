package cacgmm

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/bss/bss/internal/analysis/diarize"
	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/assign"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// powerIterationCount is Model.PowerIterations for simultaneously active sources.
const powerIterationCount = 5

// Trainer holds the inputs that all initialization strategies share.
type Trainer struct {
	Array spatial.Array
	// Excerpts is the training signal, a result of [spatial.Array.Normalize].
	Excerpts series.Reader
}

// newInitialMixture returns a mixture with identity covariances. It has a noise class if noise is not empty.
func (trainer Trainer) newInitialMixture(ctx context.Context, statistics *spatial.Statistics, sourceCount int, noise spatial.Floats, bandRadius int) *mixture {
	const minDimensions = 4
	binCount, d := statistics.FFTSize/2+1, min(len(trainer.Array.Microphones), max(minDimensions, sourceCount+1), maxDimensions)
	m := &Model{
		Array: trainer.Array, Reduction: statistics.ComputeReduction(ctx, d, binCount), FFTSize: statistics.FFTSize, BinCount: binCount,
		ClassCount: sourceCount + min(1, len(noise)), Noise: noise, BandRadius: bandRadius,
	}
	m.Covariances = slices.Repeat(append(slices.Repeat(spatial.Floats{1}, d), make(spatial.Floats, d*d-d)...), binCount*m.ClassCount)
	mix := newMixture(m)
	mix.scatterSums = series.NewMatrix[float64](binCount*m.ClassCount, d*d)
	return mix
}

// updateAllCovariances runs the M-step in every bin.
func (mix *mixture) updateAllCovariances(ctx context.Context) {
	stft.ForEachBin(ctx, mix.BinCount, func(worker, f int) { mix.updateCovariances(&mix.workers[worker], f) })
}

// FitConversation fits one class per speaker (at least one) and a stationary noise class, by EM initialized from the
// diarization in turns. If outputBackground is true, the noise class also gets an output.
func (trainer Trainer) FitConversation(ctx context.Context, statistics *spatial.Statistics, turns diarize.Result, outputBackground bool) (*Model, error) {
	const iterationCount = 4
	const interruptionPrior = 0.02 // prior probability that another speaker is active during a turn
	mix, transform := trainer.newInitialMixture(ctx, statistics, max(1, turns.SpeakerCount), statistics.NoiseFloor, maxBandRadius), stft.New(statistics.FFTSize, statistics.FFTSize/2)
	activity := stft.NewGroups(1, mix.sourceClassCount(), transform.FrameCount(trainer.Excerpts.Info().Frames))
	kernel.AffineInPlace(activity.Block, 0, interruptionPrior)
	for frame := range activity.Cols {
		if turns.SpeakerCount == 0 {
			activity.Row(0)[frame] = 1
		} else if speaker := turns.Labels[min(frame*transform.Hop/turns.BlockLength, len(turns.Labels)-1)]; speaker >= 0 {
			activity.Row(speaker)[frame] = 1
		}
	}
	powers := mix.newClassPowers()
	for iteration := range iterationCount {
		err := transform.Scan(ctx, trainer.Excerpts, func(spectra *stft.Spectra, firstFrame int) {
			chunkActivity := stft.Groups{Block: activity.Slice(firstFrame, firstFrame+spectra.FrameCount), RowsPerGroup: activity.RowsPerGroup}
			mix.runEStep(ctx, spectra, mix.BinCount, chunkActivity, func(w *worker, f int) {
				mix.accumulateScatter(w, f)
				if iteration == iterationCount-1 {
					powers.accumulate(w, f)
				}
			})
		})
		if err != nil {
			return nil, err
		}
		mix.updateAllCovariances(ctx)
	}
	outputCount := mix.sourceClassCount()
	if outputBackground {
		outputCount++
	}
	mix.assignOutputs(powers, outputCount)
	return mix.Model, ctx.Err()
}

// FitUnderdetermined fits sourceCount simultaneously active sources, from STFT frames spaced evenly over the excerpts.
// It fits each bin from a random initialization, and then alternates permutation alignment with joint EM iterations.
func (trainer Trainer) FitUnderdetermined(ctx context.Context, sourceCount int, seed uint64) (*Model, error) {
	const windowSeconds = 0.256 // the window must cover most of the room impulse response
	const alignmentCount, perBinIterationCount, jointIterationCount = 2, 15, 6
	mix, spectra, err := trainer.newOverlapMixture(ctx, sourceCount, windowSeconds)
	if err != nil {
		return nil, err
	}
	posteriors := stft.NewGroups(mix.BinCount, sourceCount, spectra.FrameCount)
	mix.forEachBin(ctx, spectra, mix.BinCount, func(w *worker, f int) { mix.fitBin(w, f, posteriors.Group(f), perBinIterationCount, seed) })
	var activity stft.Groups
	for range alignmentCount {
		mix.alignPermutations(ctx, spectra, posteriors)
		activity = mix.fitJointly(ctx, spectra, jointIterationCount)
	}
	return mix.finishOverlapModel(ctx, spectra, activity)
}

// FitDirections fits a simultaneously active source for each direction of arrival. Each class starts from
// its direct path in every bin. That leaves permutations only in the bins where the paths are alike, which alignment corrects.
func (trainer Trainer) FitDirections(ctx context.Context, directions []spatial.Direction) (*Model, error) {
	const windowSeconds = 0.128 // in longer windows, reverberation hides the direct path
	const iterationCount = 5
	mix, spectra, err := trainer.newOverlapMixture(ctx, len(directions), windowSeconds)
	if err != nil {
		return nil, err
	}
	binHz := preprocess.SampleRateOrDefault(trainer.Excerpts.Info()) / float64(mix.FFTSize)
	// Alignment sees each class's index as a feature too, weighted by how well the paths differ in that bin.
	const indexWeight = 0.5
	features := stft.NewGroups(mix.BinCount, len(directions), spectra.FrameCount+stft.FrameAlignment)
	mix.forEachBin(ctx, spectra, mix.BinCount, func(w *worker, f int) {
		mix.steerBin(w, f, directions, float64(f)*binHz)
		for k := range directions {
			features.Group(f).Row(k)[spectra.FrameCount+k] = indexWeight * float32(spatial.MeasureContrast(directions, k, float64(f)*binHz))
		}
	})
	mix.fitJointly(ctx, spectra, iterationCount)
	mix.alignPermutations(ctx, spectra, features)
	return mix.finishOverlapModel(ctx, spectra, mix.fitJointly(ctx, spectra, iterationCount))
}

// newOverlapMixture returns an initial mixture with no noise class, and the spectra to fit it to.
func (trainer Trainer) newOverlapMixture(ctx context.Context, sourceCount int, windowSeconds float64) (*mixture, *stft.Spectra, error) {
	const maxSpectrumValues, bandRadius = 8 << 20, 2
	info := trainer.Excerpts.Info()
	fftSize := spatial.ChooseFFTSize(windowSeconds, info)
	statistics, err := spatial.ComputeStatistics(ctx, trainer.Excerpts, fftSize)
	if err != nil {
		return nil, nil, err
	}
	mix, spectra := trainer.newInitialMixture(ctx, statistics, sourceCount, nil, bandRadius), new(stft.Spectra)
	mix.PowerIterations = powerIterationCount
	frameCount := min(maxSpectrumValues/fftSize/max(sourceCount, len(info.Channels)), info.Frames/(fftSize/stft.OverlapFactor)+1)
	return mix, spectra, stft.New(fftSize, max(1, info.Frames/frameCount)).Read(ctx, spectra, trainer.Excerpts, 0, frameCount)
}

// fitJointly runs EM iterations in which neighbouring bands share the source activities, and returns those.
func (mix *mixture) fitJointly(ctx context.Context, spectra *stft.Spectra, iterationCount int) stft.Groups {
	activity := mix.newActivity(mix.BinCount, spectra.FrameCount)
	mix.runEStep(ctx, spectra, mix.BinCount, activity, nil)
	for range iterationCount {
		mix.runEStep(ctx, spectra, mix.BinCount, activity, mix.accumulateScatter)
		mix.updateAllCovariances(ctx)
	}
	return activity
}

// finishOverlapModel gives every class an output.
func (mix *mixture) finishOverlapModel(ctx context.Context, spectra *stft.Spectra, activity stft.Groups) (*Model, error) {
	powers := mix.newClassPowers()
	mix.runEStep(ctx, spectra, mix.BinCount, activity, powers.accumulate)
	mix.assignOutputs(powers, mix.ClassCount)
	return mix.Model, ctx.Err()
}

// NewIdentityModel returns a model of one source, whose image is all of every microphone. Its output is the reference channel.
func (trainer Trainer) NewIdentityModel(referenceChannel int) *Model {
	n := len(trainer.Array.Microphones)
	axes := make(spatial.Floats, 2*2*n)
	axes[0], axes[2*(n+1)] = 1, 1
	return &Model{
		Array: trainer.Array, Dimensions: 2, Axes: axes, BinCount: 1, ClassCount: 1, Covariances: spatial.Floats{1, 1, 0, 0},
		FFTSize: spatial.ChooseFFTSize(spatial.ShortWindowSeconds, trainer.Excerpts.Info()),
		Outputs: []Output{{Microphone: slices.Index(trainer.Array.Microphones, referenceChannel)}},
	}
}

// steerBin sets the covariance of each class in bin f to that of its direct path, plus as much isotropic power.
func (mix *mixture) steerBin(w *worker, f int, directions []spatial.Direction, frequencyHz float64) {
	d, n := mix.Dimensions, len(mix.Microphones)
	steering, reduced := make([]complex128, n), make([]complex128, d)
	for k, direction := range directions {
		direction.SteeringVector(steering, frequencyHz)
		clear(reduced)
		for i, weight := range w.Axes {
			reduced[i/n] += weight * steering[i%n]
		}
		for i := range d {
			for j := range d {
				w.covariance.Row(i)[j] = reduced[i] * cmat.Conj(reduced[j])
			}
		}
		w.covariance.LoadDiagonal(1 / float64(d))
		cmat.Pack(mix.scatterSums.Row(f*mix.ClassCount+k), w.covariance, 1)
	}
	mix.updateCovariances(w, f)
}

// NewPannedModel returns the model of a two-channel instantaneous mixture. directions[k] holds the two gains of source k.
func (trainer Trainer) NewPannedModel(directions [][]float64) *Model {
	const diffuseFraction = 1e-3 // fraction of a source's power that is isotropic
	m := &Model{
		Array: trainer.Array, Dimensions: 2, Axes: spatial.Floats{1, 0, 0, 0, 0, 0, 1, 0},
		BinCount: 1, ClassCount: len(directions), PowerIterations: powerIterationCount, FFTSize: spatial.ChooseFFTSize(2*spatial.ShortWindowSeconds, trainer.Excerpts.Info()),
	}
	powers := mat.NewDense(len(directions), 2, nil)
	for k, gains := range directions {
		norm, rootDeterminant := math.Hypot(gains[0], gains[1]), math.Sqrt(diffuseFraction*(1+diffuseFraction))
		left, right := gains[0]/norm, gains[1]/norm
		m.Covariances = append(m.Covariances, float32((left*left+diffuseFraction)/rootDeterminant), float32((right*right+diffuseFraction)/rootDeterminant), float32(left*right/rootDeterminant), 0)
		powers.SetRow(k, []float64{left * left, right * right})
	}
	m.assignReferenceChannels(powers)
	return m
}

// fitBin fits bin f by EM from a random initialization, independently of the other bins. It overwrites prior.
func (mix *mixture) fitBin(w *worker, f int, prior series.Block, iterationCount int, seed uint64) {
	rng := rand.New(rand.NewPCG(seed, uint64(f)))
	for k := range prior.Rows {
		for t := range prior.Cols {
			prior.Row(k)[t] = float32(rng.ExpFloat64())
		}
	}
	for range iterationCount {
		mix.computePosteriors(w, f, prior)
		mix.accumulateScatter(w, f)
		mix.updateCovariances(w, f)
		for k := range prior.Rows {
			kernel.AffineInPlace(kernel.RowView(prior, k), 0, float32(kernel.Sum(w.posterior.Row(k)))/float32(prior.Cols)+minActivity)
		}
	}
}

// alignPermutations orders the classes consistently across bins, by correlating their posteriors over time. It overwrites
// a column of features for each frame. Any further columns are features too.
func (mix *mixture) alignPermutations(ctx context.Context, spectra *stft.Spectra, features stft.Groups) {
	mix.forEachBin(ctx, spectra, mix.BinCount, func(w *worker, f int) {
		binFeatures := features.Group(f).Slice(0, spectra.FrameCount)
		kernel.AffineInPlace(binFeatures, 0, 1)
		mix.computePosteriors(w, f, binFeatures)
		for k := range binFeatures.Rows {
			kernel.Affine(binFeatures.Row(k), w.posterior.Row(k), 1, -float32(kernel.Sum(w.posterior.Row(k)))/float32(binFeatures.Cols))
		}
		kernel.SetRowNorms(binFeatures, 1)
	})
	assign.AlignPermutations(ctx, features, func(f, p, q int) {
		for _, table := range []series.Block{mix.covariances(f), mix.viewByClass(mix.precisions.Row(f))} {
			kernel.SwapSlices(table.Row(p), table.Row(q))
		}
	})
}

// classPowers has one row per band and class: the posterior-weighted power at each microphone.
type classPowers struct {
	series.Matrix[float64]
	classCount int
}

func (m *Model) newClassPowers() classPowers {
	return classPowers{series.NewMatrix[float64](stft.CountBands(m.BinCount)*m.ClassCount, len(m.Microphones)), m.ClassCount}
}

func (powers classPowers) accumulate(w *worker, f int) {
	band := f / stft.BinsPerBand
	kernel.MatMulAddT(powers.SliceRows(band*powers.classCount, (band+1)*powers.classCount), w.posterior, w.Power)
}

// assignOutputs creates outputs for the first outputCount classes.
func (m *Model) assignOutputs(powers classPowers, outputCount int) {
	total := mat.NewDense(outputCount, powers.Cols, nil)
	for i := range powers.Rows {
		if k := i % powers.classCount; k < outputCount {
			floats.Add(total.RawRowView(k), powers.Row(i))
		}
	}
	m.assignReferenceChannels(total)
}

// assignReferenceChannels sets m.Outputs from powers, which is [outputs x microphones]. Each class gets the microphone
// where its power is highest, and a distinct one if there are enough. Outputs are sorted by microphone, and then by
// the centroid of their power over the microphone indices.
func (m *Model) assignReferenceChannels(powers *mat.Dense) {
	outputCount, n := powers.Dims()
	references := assign.MaximizeScore(dense.FromFunc(outputCount, n, func(k, i int) float64 { return math.Log(powers.At(k, i) + kernel.Epsilon) }))
	centroids := make([]float64, outputCount)
	for k := range outputCount {
		row := powers.RawRowView(k)
		if outputCount > n {
			references[k] = floats.MaxIdx(row)
		}
		for i, power := range row {
			centroids[k] += float64(i) * power / (floats.Sum(row) + kernel.Epsilon)
		}
		m.Outputs = append(m.Outputs, Output{k, references[k]})
	}
	slices.SortFunc(m.Outputs, func(a, b Output) int {
		return cmp.Or(a.Microphone-b.Microphone, cmp.Compare(centroids[a.Class], centroids[b.Class]))
	})
}
