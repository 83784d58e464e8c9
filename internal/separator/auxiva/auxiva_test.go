package auxiva_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
)

// The tests mix and filter by direct convolution in float64, so that the expected signals
// do not depend on the STFT, FIR or SIMD code that the package uses.

const (
	sampleRate = 2000 // Hz
	tapCount   = 512
)

// tap is one nonzero coefficient of an impulse response.
type tap struct {
	delay int // samples
	gain  float64
}

// mixture is a simulated convolutive mixture with its ground truth.
type mixture struct {
	x      series.Block  // [microphones x samples]
	images [][][]float64 // indexed by source, microphone and sample
}

// generateSource returns white Gaussian noise whose level changes every 0.1 to 0.4 s.
func generateSource(rng *rand.Rand, sampleCount int) []float64 {
	source := make([]float64, sampleCount)
	level, nextChange := 0.0, 0
	for t := range source {
		if t == nextChange {
			level, nextChange = 2.6*math.Pow(rng.Float64(), 3), t+sampleRate/10+rng.IntN(3*sampleRate/10)
		}
		source[t] = level * rng.NormFloat64()
	}
	return source
}

// simulateMixture convolves independent sources with responses, which is indexed by source and
// microphone, and adds sensor noise at -50 dB.
func simulateMixture(responses [][][]tap, seconds int, seed uint64) mixture {
	rng, sampleCount := rand.New(rand.NewPCG(seed, 0)), seconds*sampleRate
	mix := mixture{x: series.NewBlock(len(responses[0]), sampleCount), images: make([][][]float64, len(responses))}
	for i := range responses {
		source := generateSource(rng, sampleCount)
		for m, response := range responses[i] {
			image := make([]float64, sampleCount)
			for _, path := range response {
				for t := path.delay; t < sampleCount; t++ {
					image[t] += path.gain * source[t-path.delay]
				}
			}
			for t, v := range image {
				mix.x.Row(m)[t] += float32(v)
			}
			mix.images[i] = append(mix.images[i], image)
		}
	}
	for m := range mix.x.Rows {
		for t := range sampleCount {
			mix.x.Row(m)[t] += float32(0.003 * rng.NormFloat64())
		}
	}
	return mix
}

// generateCloseResponses returns impulse responses in which source i reaches microphone nearest[i] with
// unit gain, and every other microphone by an attenuated direct path and one reflection.
func generateCloseResponses(microphoneCount int, nearest ...int) [][][]tap {
	rng, responses := rand.New(rand.NewPCG(1, 1)), make([][][]tap, len(nearest))
	for i := range responses {
		for m := range microphoneCount {
			response := []tap{{0, 1}}
			if m != nearest[i] {
				response = []tap{{1 + rng.IntN(8), 0.3 + 0.2*rng.Float64()}, {10 + rng.IntN(20), 0.15}}
			}
			responses[i] = append(responses[i], response)
		}
	}
	return responses
}

// applyBandPass convolves each of responses with a Hann-windowed sinc filter that has the given gain
// between the frequencies low and high, which are fractions of the Nyquist frequency.
func applyBandPass(responses [][]tap, low, high, gain float64) [][]tap {
	const radius = 24 // samples
	filtered := make([][]tap, len(responses))
	for lag := -radius; lag <= radius; lag++ {
		coefficient, angle := high-low, math.Pi*float64(lag)
		if lag != 0 {
			coefficient = (math.Sin(high*angle) - math.Sin(low*angle)) / angle
		}
		coefficient *= gain * (0.5 + 0.5*math.Cos(angle/(radius+1)))
		for m, response := range responses {
			for _, path := range response {
				filtered[m] = append(filtered[m], tap{path.delay + radius + lag, path.gain * coefficient})
			}
		}
	}
	return filtered
}

func mustFit(t *testing.T, x series.Block, sourceCount int) auxiva.Filters {
	t.Helper()
	filters, err := auxiva.Fit(t.Context(), x, auxiva.Settings{SampleRate: sampleRate, Sources: sourceCount, Taps: tapCount})
	if err != nil {
		t.Fatal(err)
	}
	return filters
}

// measureSNR returns the SNR, in dB, of one output of filters against expected, with no
// compensation for gain or delay. It excludes the samples within half a filter length of either end.
func measureSNR(filters auxiva.Filters, x series.Block, output int, expected []float64) float64 {
	centre := filters.Taps.Cols / 2
	var signalEnergy, errorEnergy float64
	for t := centre; t < x.Cols-centre; t++ {
		got := 0.0
		for m := range x.Rows {
			input := x.Row(m)
			for k, coefficient := range filters.Taps.Row(output*x.Rows + m) {
				got += float64(coefficient) * float64(input[t+centre-k])
			}
		}
		signalEnergy += expected[t] * expected[t]
		errorEnergy += (got - expected[t]) * (got - expected[t])
	}
	return 10 * math.Log10(signalEnergy/errorEnergy)
}

// The filters are evaluated on new source signals, so they must invert the mixing and not only fit the training set.
func TestFitRecoversSourceImagesAtNearestMicrophones(t *testing.T) {
	const minSNR = 15 // dB
	nearest := []int{2, 0, 1}
	responses := generateCloseResponses(3, nearest...)
	filters, heldOut := mustFit(t, simulateMixture(responses, 30, 1).x, 0), simulateMixture(responses, 4, 2)
	for source, output := range nearest {
		if got := measureSNR(filters, heldOut.x, output, heldOut.images[source][output]); !(got > minSNR) {
			t.Errorf("output %d: SNR against source %d = %.1f dB, expected over %d", output, source, got, minSNR)
		}
	}
	if !filters.Converged || !slices.Equal(filters.Sources, []int{0, 1, 2}) {
		t.Errorf("converged = %t and sources = %v, expected true and [0 1 2]", filters.Converged, filters.Sources)
	}
}

func TestFitReturnsIdentityForUnmixedSources(t *testing.T) {
	const tolerance = 0.03
	filters := mustFit(t, simulateMixture([][][]tap{{{{0, 1}}, nil}, {nil, {{0, 1}}}}, 20, 1).x, 0)
	if filters.Taps.Rows != 4 || filters.Taps.Cols != tapCount {
		t.Fatalf("taps are %d x %d, expected 4 x %d", filters.Taps.Rows, filters.Taps.Cols, tapCount)
	}
	for row := range filters.Taps.Rows {
		for k, got := range filters.Taps.Row(row) {
			expected := 0.0
			if row/2 == row%2 && k == tapCount/2 {
				expected = 1
			}
			if !(math.Abs(float64(got)-expected) < tolerance) {
				t.Fatalf("output %d, microphone %d: tap %d = %g, expected %g ± %g", row/2, row%2, k, got, expected, tolerance)
			}
		}
	}
}

// Each source is the sum of a low-band and a high-band component with independent envelopes, so IVA cannot
// link the two bands. Each source is also 20 dB stronger than the other in one band, which makes IVA order the bands
// differently. Only permutation alignment, by spatial signature, corrects that: without it the SNR is below 1 dB.
func TestFitAlignsPermutationsAcrossBins(t *testing.T) {
	const minSNR = 15     // dB
	const crossover = 0.7 // fraction of the Nyquist frequency
	closeResponses := generateCloseResponses(2, 0, 1)
	componentResponses := [][][]tap{
		applyBandPass(closeResponses[0], 0, crossover, 1), applyBandPass(closeResponses[0], crossover, 1, 0.1),
		applyBandPass(closeResponses[1], 0, crossover, 0.1), applyBandPass(closeResponses[1], crossover, 1, 1),
	}
	heldOut := simulateMixture(componentResponses, 4, 100)
	for seed := range uint64(3) {
		filters := mustFit(t, simulateMixture(componentResponses, 20, seed).x, 0)
		for output := range 2 {
			expected := floats.AddTo(make([]float64, heldOut.x.Cols), heldOut.images[2*output][output], heldOut.images[2*output+1][output])
			if got := measureSNR(filters, heldOut.x, output, expected); !(got > minSNR) {
				t.Errorf("seed %d, output %d: SNR = %.1f dB, expected over %d", seed, output, got, minSNR)
			}
		}
	}
}

func TestFitAssignsSurplusMicrophonesToBackground(t *testing.T) {
	const minSNR = 18 // dB
	nearest := []int{1, 3}
	responses := generateCloseResponses(4, nearest...)
	filters, heldOut := mustFit(t, simulateMixture(responses, 20, 1).x, len(nearest)), simulateMixture(responses, 4, 2)
	if !slices.Equal(filters.Sources, nearest) {
		t.Fatalf("sources = %v, expected %v", filters.Sources, nearest)
	}
	for source, output := range nearest {
		if got := measureSNR(filters, heldOut.x, output, heldOut.images[source][output]); !(got > minSNR) {
			t.Errorf("output %d: SNR against source %d = %.1f dB, expected over %d", output, source, got, minSNR)
		}
	}
}

func TestFitEstimatesSourceCount(t *testing.T) {
	const microphoneCount = 3
	for expected := 1; expected <= microphoneCount; expected++ {
		responses := generateCloseResponses(microphoneCount, series.Indices(expected)...)
		if got := mustFit(t, simulateMixture(responses, 20, 1).x, 0).EstimatedSourceCount; got != expected {
			t.Errorf("estimated source count = %d, expected %d", got, expected)
		}
	}
}

func TestFitReturnsContextError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	x := simulateMixture(generateCloseResponses(2, 0, 1), 2, 1).x
	if _, err := auxiva.Fit(ctx, x, auxiva.Settings{SampleRate: sampleRate}); !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, expected %v", err, context.Canceled)
	}
}
