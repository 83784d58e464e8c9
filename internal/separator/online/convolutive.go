package online

import (
	"fmt"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/series"
)

const (
	windowSeconds = 0.256 // half this length gave half the improvement
	// The range of FFT sizes, in samples.
	minFFTSize, maxFFTSize = 64, 16384
	hopsPerFrame           = 4
)

// ConvolutiveTracker tracks convolutive mixing, in which sources arrive with delays and reverberation.
type ConvolutiveTracker struct {
	supervisor
	*onlineIVA
	postFilter        wienerFilter
	isLinear          bool
	stream            *stft.Stream
	x                 []complex128              // the latest STFT frame, bin-major
	onHop             func(latest series.Block) // endHop, bound once so that Process allocates nothing
	sampleRate        float64
	admittedRunLength int                    // consecutive hops that the gate has admitted
	checkpointFilters cmat.FrequencyResponse // from before a microphone went flat
}

// NewConvolutiveTracker returns a tracker that starts from settings.Filters, or else from the identity.
func NewConvolutiveTracker(settings Settings) (*ConvolutiveTracker, error) {
	channelCount, sampleRate, timeConstant, initialModel := settings.Channels, settings.SampleRate, settings.TimeConstantSeconds, settings.Filters
	if channelCount < 2 || channelCount > MaxMicrophones {
		return nil, fmt.Errorf("tracking convolutive mixing requires 2 to %d microphones, got %d", MaxMicrophones, channelCount)
	}
	fftSize := max(stft.NearestFFTSize(min(sampleRate*windowSeconds, maxFFTSize)), minFFTSize)
	hopSize, binCount := fftSize/hopsPerFrame, fftSize/2+1
	hopDuration := float64(hopSize) / sampleRate
	t := &ConvolutiveTracker{
		supervisor: newSupervisor(channelCount, hopDuration), onlineIVA: newOnlineIVA(channelCount, binCount, sampleRate, timeConstant/hopDuration),
		postFilter: newWienerFilter(channelCount, binCount), isLinear: settings.Linear, x: make([]complex128, channelCount*binCount),
		stream: stft.NewStream(channelCount, fftSize, hopSize), sampleRate: sampleRate, checkpointFilters: cmat.NewFrequencyResponse(channelCount, binCount),
	}
	t.onHop = t.endHop
	switch {
	case initialModel == nil:
	case initialModel.Rate > 0 && initialModel.Rate != sampleRate:
		return nil, fmt.Errorf("the model is for %g Hz, and the recording is at %g Hz", initialModel.Rate, sampleRate)
	default:
		t.loadModel(initialModel)
	}
	return t, nil
}

// MaxMicrophones is the maximum channel count of a [ConvolutiveTracker].
const MaxMicrophones = 8

// loadModel initializes the tracker with the filters of model, truncated to the FFT size.
func (t *ConvolutiveTracker) loadModel(model *auxiva.Model) {
	n, fftSize := len(model.Microphones), t.Latency()
	trimCount := max(0, model.TapCount-fftSize) / 2
	response := stft.New(fftSize, fftSize).FrequencyResponse(n, model.ImpulseResponses().Slice(trimCount, model.TapCount-trimCount))
	for i, c := range model.Microphones {
		t.Mean[c] = float64(model.Means[i])
	}
	for f := range response.BinCount {
		for k, v := range response.Bin(f).Data {
			t.w.Bin(f).Row(model.Microphones[k/n])[model.Microphones[k%n]] = v
		}
	}
	t.resetStatistics(true)
}

// Latency implements [Tracker].
func (t *ConvolutiveTracker) Latency() int { return t.stream.Latency() }

// Status implements [Tracker].
func (t *ConvolutiveTracker) Status() Status {
	return t.completeStatus(Status{WarmedUp: t.schedule.IsWarmedUp(), RecoveryCount: t.recoveryCount})
}

// Model returns the current filters or, while a microphone is flat, the checkpoint from before that.
func (t *ConvolutiveTracker) Model() (*auxiva.Model, error) {
	filters := t.checkpointFilters
	if !t.hasCheckpoint {
		filters = cmat.NewFrequencyResponse(t.w.N, t.w.BinCount)
		t.projectBack(filters)
	}
	channels, means := series.Indices(t.w.N), make([]float32, t.w.N)
	kernel.ConvertFloat64(means, t.Mean)
	return auxiva.NewModel(t.sampleRate, len(channels), spatial.Array{Microphones: channels, Means: means}, stft.New(t.Latency(), t.Latency()).ImpulseResponse(filters), channels)
}

// Process implements [Tracker].
func (t *ConvolutiveTracker) Process(dst, src series.Block) { t.stream.Process(dst, src, t.onHop) }

func (t *ConvolutiveTracker) saveCheckpoint() { t.projectBack(t.checkpointFilters) }

func (t *ConvolutiveTracker) restoreCheckpoint() { copy(t.w.Data, t.checkpointFilters.Data) }

// projectBack sets dst to the filters that give each source's image at its reference microphone.
func (t *ConvolutiveTracker) projectBack(dst cmat.FrequencyResponse) {
	copy(dst.Data, t.w.Data)
	for f := range dst.BinCount {
		for i := range dst.N {
			cmat.Scale(dst.Bin(f).Row(i), t.a.Bin(f).Row(i)[i])
		}
	}
}

// endHop separates the STFT frame that the hop completes, and trains on it if all its hops were admitted.
func (t *ConvolutiveTracker) endHop(latest series.Block) {
	t.admittedRunLength++
	if !t.admitHop(latest, t.stream.Input, t, t.schedule.IsWarmedUp()) {
		t.Center(latest, t.stream.Input)
		t.admittedRunLength = 0
	}
	t.stream.Analyze()
	re, im := t.stream.Re.Data, t.stream.Im.Data
	for k := range t.x {
		t.x[k] = complex(float64(re[k]), float64(im[k]))
	}
	if t.admittedRunLength >= hopsPerFrame {
		t.updateFilters(t.x)
	}
	crosstalk := assumedCrosstalk * t.schedule.Progress() // ramped, so that the output initially equals the input
	if t.isLinear {
		crosstalk = 0
	}
	t.postFilter.filterFrame(re, im, t.x, t.w, t.a, t.signatures, crosstalk)
	t.stream.Synthesize(preprocess.MaxMagnitude)
}
