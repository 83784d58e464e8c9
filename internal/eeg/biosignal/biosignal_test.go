package biosignal

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/series"
)

// makeSignal returns three channels of generate(channel, time in seconds).
func makeSignal(sampleRate, seconds float64, generate func(c int, t float64) float64) series.Signal {
	s := series.Signal{Block: series.NewBlock(3, int(sampleRate*seconds)), Rate: sampleRate}
	for c := range s.Rows {
		for t := range s.Cols {
			s.Row(c)[t] = float32(generate(c, float64(t)/sampleRate))
		}
	}
	return s
}

func detectRecording(t *testing.T, r series.Reader, force bool) (*Recording, error) {
	preprocessed, err := preprocess.BuildTrainingSet(t.Context(), r, preprocess.Options{})
	if err != nil {
		return nil, err
	}
	return Detect(t.Context(), r, preprocessed, force)
}

// computeRMSError returns the root mean square of r minus expected.
func computeRMSError(t *testing.T, r series.Reader, expected func(c int, t float64) float64) float64 {
	t.Helper()
	x, err := series.Load(t.Context(), r)
	if err != nil {
		t.Fatal(err)
	}
	sum := 0.0
	for c := range x.Rows {
		for i, v := range x.Row(c) {
			sum += math.Pow(float64(v)-expected(c, float64(i)/x.Rate), 2)
		}
	}
	return math.Sqrt(sum / float64(x.Rows*x.Cols))
}

func TestEstimateLineNoiseTracksHarmonicsAndAliases(t *testing.T) {
	for _, tc := range []struct{ sampleRate, fundamentalHz, thirdHarmonicHz float64 }{{1000, 50.1, 150.3}, {128, 50, 22}, {256, 59.9, 76.3}, {100, 60, 20}} {
		rng := rand.New(rand.NewPCG(1, 1))
		lineNoise := func(channel int, t float64) float64 {
			phase := 2*math.Pi*tc.fundamentalHz*t + 0.5*math.Sin(t/2)
			return (50 + 10*math.Sin(t/3)) * (math.Sin(phase+float64(channel)) + 0.3*math.Sin(3*phase))
		}
		rec, err := detectRecording(t, makeSignal(tc.sampleRate, 20, func(channel int, t float64) float64 { return 5000 + lineNoise(channel, t) + rng.NormFloat64() }), true)
		if err != nil || len(rec.LineFrequenciesHz) != 2 || math.Abs(rec.LineFrequenciesHz[1]-tc.thirdHarmonicHz) > 0.3 {
			t.Fatalf("%+v: got line frequencies %v, error %v", tc, rec.LineFrequenciesHz, err)
		}
		if rmsError := computeRMSError(t, rec.EstimateLineNoise(rec), lineNoise); rmsError > 1 {
			t.Errorf("%+v: RMS error is %.2f, expected at most 1 for line noise of RMS 37", tc, rmsError)
		}
	}
}

func TestHighPassPreservesOscillationsAtEpochBoundaries(t *testing.T) {
	oscillation := func(c int, t float64) float64 { return math.Sin(2 * math.Pi * float64(5+4*c) * t) }
	s := makeSignal(200, 30, func(c int, t float64) float64 { return oscillation(c, t) + 100*math.Floor(t/3+1e-9) + 40*math.Sin(t/4) })
	s.Epoch = 600
	if rmsError := computeRMSError(t, (&Recording{}).HighPass(s), oscillation); rmsError > 0.05 {
		t.Errorf("RMS error is %.3f, expected at most 0.05", rmsError)
	}
}

func TestDetectRequiresMoreThanLowPassSpectrum(t *testing.T) {
	for name, tc := range map[string]struct {
		arCoefficient, toneHz float64
		channels              []series.Channel
		expected              bool
	}{
		"a random walk":   {0.99, 0, nil, false},
		"with alpha":      {0.99, 10, nil, true},
		"with line noise": {0.99, 60, nil, false},
		"in microvolts":   {0.99, 0, []series.Channel{{Unit: "uV"}, {Unit: "uV"}, {Unit: "uV"}}, true},
		"white":           {0, 60, nil, false},
		"named":           {0, 0, []series.Channel{{Name: "Fz"}, {Name: "Cz"}, {Name: "P3"}}, true},
		"pressures":       {0.99, 0, series.Numbered("P", 3), false},
	} {
		rng, state := rand.New(rand.NewPCG(2, 1)), 0.0
		s := makeSignal(250, 60, func(_ int, t float64) float64 {
			state = tc.arCoefficient*state + rng.NormFloat64()
			return state + 2*math.Sin(2*math.Pi*tc.toneHz*t)
		})
		s.Channels = tc.channels
		if rec, err := detectRecording(t, s, false); err != nil || (rec != nil) != tc.expected {
			t.Errorf("%s: detected a biosignal: %v, expected %v; error %v", name, rec != nil, tc.expected, err)
		}
	}
}

func TestDetectAcceptsLineNoiseOnlyInElectrodeArrays(t *testing.T) {
	for offset, expected := range map[float32]bool{0: true, 1000: false} { // an intensity is never negative
		s, rng := series.Signal{Block: series.NewBlock(4, 15_000), Rate: 250}, rand.New(rand.NewPCG(2, 1))
		for c := range s.Rows {
			state := 0.0
			for i := range s.Cols {
				state = 0.99*state + rng.NormFloat64()
				s.Row(c)[i] = offset + float32(state+2*math.Sin(2*math.Pi*60*float64(i)/s.Rate))
			}
		}
		if rec, err := detectRecording(t, s, false); err != nil || (rec != nil) != expected {
			t.Errorf("offset %g: detected a biosignal: %v, expected %v; error %v", offset, rec != nil, expected, err)
		}
	}
}
