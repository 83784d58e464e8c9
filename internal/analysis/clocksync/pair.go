package clocksync

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/bss/bss/internal/dsp/fft"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// An STFT frame lasts about a quarter of a second at any sample rate, and the same frequency band is
// compared, so one lag is always about 1/16 ms.
const (
	analysisRateHz    = 16000
	frameSeconds      = 0.256
	maxFramesPerBlock = 8    // overlapping by half: about a second, in which the speaker seldom changes
	binCount          = 1024 // up to about 4 kHz
	lagCount          = 4 * binCount
	batchSize         = 32 // blocks per FFT call
)

// recordingPair cross-correlates two recordings block by block. Its times are in seconds.
type recordingPair struct {
	fullRate                 [2]series.Reader // mono, at the original sample rate
	reference, other         series.Reader    // mono, at about analysisRateHz
	sampleRate               float64
	fftSize                  int
	framesPerBlock           int
	blockSeconds, lagSeconds float64 // the durations of a block and of a lag

	window             []float32
	framePlan, lagPlan *fft.Plan[float32]
	audio, power       [2]series.Block
	spectra            [2]spectra
	cross              spectra
	scratch            series.Block
}

func newRecordingPair(reference, other series.Reader) *recordingPair {
	factor := decimationFactor(reference, analysisRateHz)
	p := &recordingPair{fullRate: [2]series.Reader{downmix(reference, 1), downmix(other, 1)}, reference: downmix(reference, factor), other: downmix(other, factor)}
	p.sampleRate = p.reference.Info().Rate
	p.fftSize = max(2*binCount, min(1<<16, stft.NearestFFTSize(frameSeconds*p.sampleRate)))
	// A short clip gets shorter blocks, so that there are enough to compare.
	commonLength := min(p.reference.Info().Frames, p.other.Info().Frames)
	p.framesPerBlock = max(1, min(maxFramesPerBlock, commonLength/(minBlockCount*p.fftSize)-1))
	p.blockSeconds, p.lagSeconds = float64((p.framesPerBlock+1)*p.fftSize/2)/p.sampleRate, float64(p.fftSize)/lagCount/p.sampleRate
	p.window, p.framePlan, p.lagPlan = fft.Hann[float32](p.fftSize), fft.New[float32](p.fftSize), fft.New[float32](lagCount)
	for i := range 2 {
		p.spectra[i], p.power[i] = newSpectra(p.fftSize, batchSize), series.NewBlock(binCount, batchSize)
	}
	p.cross, p.scratch = newSpectra(lagCount, batchSize), series.NewBlock(binCount, batchSize)
	return p
}

// spectra holds complex spectra, [bins x signals].
type spectra struct{ re, im series.Block }

func newSpectra(fftSize, count int) spectra {
	return spectra{series.NewBlock(fftSize/2+1, count), series.NewBlock(fftSize/2+1, count)}
}

func (s spectra) firstBins(count int) spectra {
	return spectra{s.re.SliceRows(0, count), s.im.SliceRows(0, count)}
}

// correlate sets row i of correlations to the generalized cross-correlation of frameCount STFT frames around
// times[i], for up to batchSize times. It is the inverse transform of the coherence, so all shared
// frequencies have equal weight (the SCOT of Knapp and Carter, 1976). Audio that reaches the other
// recording k lags later than models[i] predicts peaks at lagCount/2 + k. It returns the energy of
// each recording at each time.
func (p *recordingPair) correlate(ctx context.Context, correlations series.Block, times []float64, models []clockModel, frameCount int) ([][2]float64, error) {
	if err := p.readBlocks(ctx, times, models, (frameCount+1)*p.fftSize/2); err != nil {
		return nil, err
	}
	x, y, cross := p.spectra[0].firstBins(binCount), p.spectra[1].firstBins(binCount), p.cross.firstBins(binCount)
	accumulate := func(sum, a, b series.Block, weight float32, c, d series.Block) {
		kernel.SumProducts(p.scratch, a, b, weight, c, d)
		kernel.AddScaled(sum, 1, p.scratch)
	}
	for _, sum := range []series.Block{cross.re, cross.im, p.power[0], p.power[1]} {
		clear(sum.Data)
	}
	for from := 0; from < frameCount*p.fftSize/2; from += p.fftSize / 2 {
		for i, s := range p.spectra {
			p.framePlan.Forward(s.re, s.im, p.audio[i].Slice(from, from+p.fftSize), p.window)
			s = s.firstBins(binCount)
			accumulate(p.power[i], s.re, s.re, 1, s.im, s.im)
		}
		accumulate(cross.re, x.re, y.re, 1, x.im, y.im)
		accumulate(cross.im, x.re, y.im, -1, x.im, y.re)
	}
	for i, part := range []series.Block{cross.re, cross.im} {
		kernel.Sqrt(p.power[i], p.power[i])
		for k := range binCount {
			// Negating every other bin centres lag 0. The band edges are tapered, so that peaks do not ring.
			gain := float32(1-2*(k&1)) * min(1, float32(k)/16, float32(binCount-k)/(binCount/4))
			kernel.Affine(part.Row(k), part.Row(k), gain, 0)
		}
	}
	kernel.MulElem(p.scratch, p.power[0], p.power[1])
	kernel.DivElem(cross.re, cross.re, p.scratch, 1e-30)
	kernel.DivElem(cross.im, cross.im, p.scratch, 1e-30)
	p.lagPlan.Inverse(correlations, p.cross.re, p.cross.im, nil)
	energies := make([][2]float64, len(times))
	for i := range energies {
		energies[i] = [2]float64{kernel.Energy(p.audio[0].Row(i)), kernel.Energy(p.audio[1].Row(i))}
		if min(energies[i][0], energies[i][1]) == 0 {
			clear(correlations.Row(i)) // it holds only rounding errors from the other rows
		}
	}
	return energies, nil
}

// readBlocks reads sampleCount samples around each of times from the reference, and the samples
// that the corresponding model maps them to from the other recording.
func (p *recordingPair) readBlocks(ctx context.Context, times []float64, models []clockModel, sampleCount int) error {
	for i := range p.audio {
		p.audio[i].Resize(len(times), sampleCount)
	}
	return parallel.TryFor(ctx, len(times), func(_, i int) error {
		from := int(math.Round(times[i]*p.sampleRate)) - sampleCount/2
		if err := series.ReadPadded(p.reference, p.audio[0].SliceRows(i, i+1), from); err != nil {
			return err
		}
		return clockModel{models[i].delay * p.sampleRate, models[i].drift}.read(p.other, p.audio[1].SliceRows(i, i+1), from)
	})
}

func durationSeconds(r series.Reader) float64 { return float64(r.Info().Frames) / r.Info().Rate }

// decimationFactor returns the integer factor that brings r closest to targetRate.
func decimationFactor(r series.Reader, targetRate float64) int {
	return int(max(1, min(256, math.Round(r.Info().Rate/targetRate))))
}

// downmix sums the channels of r, and decimates by summing each run of factor samples. Missing
// samples count as zeros.
func downmix(r series.Reader, factor int) series.Reader {
	const maxMagnitude = 1e6 // times full scale: a larger value is not audio, and would overflow
	in := r.Info()
	out := series.Info{Channels: make([]series.Channel, 1), Frames: in.Frames / factor, Rate: in.Rate / float64(factor)}
	chunkLength := max(1, in.BlockFrames()/factor)
	pool := sync.Pool{New: func() any { return new([2]series.Block) }}
	return series.Lazy{Description: out, Read: func(dst series.Block, startSample int) error {
		scratch := pool.Get().(*[2]series.Block)
		defer pool.Put(scratch)
		block, polyphase, ones := &scratch[0], &scratch[1], kernel.RowVector(slices.Repeat([]float32{1}, factor*len(in.Channels)))
		for from := 0; from < dst.Cols; from += chunkLength {
			n := min(chunkLength, dst.Cols-from)
			block.Resize(len(in.Channels), n*factor)
			polyphase.Resize(ones.Cols, n)
			if err := r.ReadAt(*block, (startSample+from)*factor); err != nil {
				return err
			}
			kernel.ZeroOutOfRange(*block, maxMagnitude)
			for i := range block.Rows {
				kernel.Transpose(polyphase.SliceRows(i*factor, (i+1)*factor), kernel.View(block.Row(i), n, factor, factor))
			}
			kernel.MatMul(dst.Slice(from, from+n), ones, *polyphase)
		}
		return nil
	}}
}

// findPeak returns the fractional index of the element of x with the largest magnitude, and
// its crest factor: that magnitude divided by the RMS of x.
func findPeak(x []float32) (position, crest float64) {
	low, high, _ := kernel.MinMaxSum(x)
	if -low > high {
		high = low
	}
	i := max(0, slices.Index(x, high))
	return interpolatePeak(x, i), math.Abs(float64(high)) / math.Sqrt(kernel.Energy(x)/float64(len(x))+1e-300)
}

// interpolatePeak refines the index of the extremum y[i] by parabolic interpolation.
func interpolatePeak(y []float32, i int) float64 {
	if i == 0 || i == len(y)-1 || 2*y[i] == y[i-1]+y[i+1] {
		return float64(i)
	}
	return float64(i) + float64((y[i+1]-y[i-1])/(2*(2*y[i]-y[i-1]-y[i+1])))
}
