package online_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/bss/bss"
	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// simulateRoom returns the microphone signals, with sensor noise at -40 dB, and the image of each source i at microphone i.
func simulateRoom(t *testing.T, room samples.Room, sources series.Signal) (x, targets series.Signal) {
	room.Sources, room.Rate = sources.Rows, sources.Rate
	responses := Must(room.Responses())
	x = Must(series.Load(t.Context(), Must(samples.Convolve(sources, responses))))
	targets = sources
	targets.Block = series.NewBlock(x.Rows, x.Cols)
	for i, response := range responses {
		Must(0, Must(samples.Convolve(series.Select(sources, []int{i}), []series.Block{kernel.RowView(response, i)})).ReadAt(kernel.RowView(targets.Block, i), 0))
	}
	return Must(series.Load(t.Context(), Must(samples.AddNoise(t.Context(), x, -40, 1)))), targets
}

// measureErrorReduction returns the ratio in dB of the squared error of x to that of y, over rows and the samples [from, to).
func measureErrorReduction(targets, x, y series.Signal, rows []int, from, to int) float64 {
	var before, after float64
	for _, i := range rows {
		for k := from; k < to; k++ {
			expected := targets.Row(i)[k]
			before, after = before+math.Pow(float64(x.Row(i)[k]-expected), 2), after+math.Pow(float64(y.Row(i)[k]-expected), 2)
		}
	}
	return 10 * math.Log10(before/after)
}

func TestAlternatingSpeakersStayOnTheirOutputs(t *testing.T) {
	SkipIfShort(t)
	const speakerCount, rate, turnLength = 4, 8000, 3 * 8000
	order, speech := []int{2, 2, 0, 3, 1, 0, 2, 1, 3}, samples.Recordings()
	dry := series.Signal{Block: series.NewBlock(speakerCount, len(order)*turnLength), Rate: rate, Audio: true}
	for k, speaker := range order {
		for j := range turnLength {
			dry.Row(speaker)[k*turnLength+j] = speech.Row(speaker % 2)[(2*j+k*turnLength)%speech.Cols]
		}
	}
	x, targets := simulateRoom(t, samples.Room{Radius: 0.6, Distance: 0.2, Reverberation: 0.3}, dry)
	tracked, result := separateWithTracking(t, x, audio.WAV)
	if result.Verdict != bss.Separated || result.Mixing != bss.Room {
		t.Errorf("%+v", result)
	}
	streamed := processStream(Must(bss.NewStream(speakerCount, rate, listStreamOptions()["room"])), x)
	for k, speaker := range order {
		fileGain, streamGain := measureErrorReduction(targets, x, tracked, series.Indices(speakerCount), k*turnLength, (k+1)*turnLength), measureErrorReduction(targets, x, streamed, series.Indices(speakerCount), k*turnLength, (k+1)*turnLength)
		powers := make([]float64, speakerCount)
		for i := range powers {
			powers[i] = kernel.Energy(streamed.Row(i)[k*turnLength:][:turnLength])
		}
		hasSpoken := slices.Contains(order[:k], speaker) // a stream adapts during each speaker's first turn
		if fileGain < 18 || hasSpoken && streamGain < 15 || floats.MaxIdx(powers) != speaker {
			t.Errorf("turn %d of speaker %d: %.1f dB in a file, and %.1f in a stream whose outputs have the energies %.2g", k, speaker, fileGain, streamGain, powers)
		}
	}
}

// generateImpulsiveNoise fills dst with stationary noise plus decaying high-frequency tones, like the impacts of dishes.
func generateImpulsiveNoise(dst []float32, seed uint64) {
	rng, amplitude, angularFrequency := dense.NewRand(seed), 0.0, 0.0
	for k := range dst {
		if amplitude *= 0.997; rng.IntN(5000) == 0 {
			amplitude, angularFrequency = 12*rng.Float64(), 0.8+2*rng.Float64()
		}
		dst[k] = float32((0.4+amplitude/4)*rng.NormFloat64() + amplitude*math.Sin(angularFrequency*float64(k)))
	}
}

func TestStreamSeparatesSpeechFromImpulsiveNoise(t *testing.T) {
	SkipIfShort(t)
	for seed := range uint64(3) {
		sources := generateAudioSources(14, "speech", "speech")
		copy(sources.Row(0), sources.Row(int(seed%2)))
		generateImpulsiveNoise(sources.Row(1), seed)
		x, targets := simulateRoom(t, samples.Room{Radius: 0.08, Distance: 1, Seed: seed}, sources)
		s := Must(bss.NewStream(2, x.Rate, listStreamOptions()["room"]))
		y, h := processStream(s, x), s.Health()
		got := measureErrorReduction(targets, x, y, []int{0}, x.Cols/2, x.Cols)
		if got < 10 || !h.Settled || h.OthersFell[0] < got {
			t.Errorf("room %d: the error, which includes the interference, fell by %.1f dB: %+v", seed, got, h)
		}
	}
}

func TestStreamWithoutSIRImprovementIsNotConverged(t *testing.T) {
	SkipIfShort(t)
	const seconds = 9
	speech, noises := generateAudioSources(seconds, "speech", "speech"), generateAudioSources(seconds, "gaussian", "gaussian")
	colocated := Must(series.Load(t.Context(), Must(samples.AddNoise(t.Context(), mixInstantaneous(speech, 1, 1, 0.8, 0.8), -30, 1))))
	for _, c := range []struct {
		name, kind string
		x          series.Signal
	}{
		{"two colocated speakers", "room", colocated},
		{"two colocated speakers", "auto", colocated},
		{"stationary noise sources", "room", mixConvolutive(noises)},
		{"stationary noise sources", "auto", mixInstantaneous(noises, 1, 0.6, 0.5, 1)},
		{"instantaneous unmixing of a convolutive mixture", "auto", mixConvolutive(speech)},
	} {
		s := Must(bss.NewStream(2, c.x.Rate, listStreamOptions()[c.kind]))
		processStream(s, c.x)
		if h := s.Health(); h.Settled || len(h.OthersFell) != 2 {
			t.Errorf("%s, %s: %+v", c.name, c.kind, h)
		}
	}
}
