package artifact

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/spatial/r3"

	"github.com/bss/bss/internal/eeg/biosignal"
	"github.com/bss/bss/internal/eeg/headmodel"
	"github.com/bss/bss/internal/eeg/headtest"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// simulateWaveforms returns the features of 60 s of each waveform at 200 Hz, added to low-pass background noise.
func simulateWaveforms() map[string]waveformFeatures {
	const sampleRate, sampleCount = 200, 60 * 200
	rng := rand.New(rand.NewPCG(1, 1))
	pulse := func(t, period, delay int, width float64) float64 {
		return math.Exp(-0.5 * math.Pow(float64(t%period-period/3-delay)/width, 2))
	}
	sine := func(t int, frequencyHz float64) float64 {
		return math.Sin(2 * math.Pi * frequencyHz * float64(t) / sampleRate)
	}
	features := map[string]waveformFeatures{}
	for _, waveform := range []struct {
		name   string
		signal func(t int) float64
	}{
		{"blinks", func(t int) float64 { return 40 * pulse(t, 770, 0, 14) }},
		{"saccades", func(t int) float64 { return 8 * math.Sin(float64(t/430*(t/430))) }},
		{"QRS", func(t int) float64 { return 20 * pulse(t, 170, 0, 2) }},
		{"EMG", func(t int) float64 { return 10 * pulse(t, 900, 0, 80) * rng.NormFloat64() }},
		{"pops", func(t int) float64 { return 60 * math.Exp(-float64(t%1500)/20) }},
		{"spike-waves", func(t int) float64 {
			return 30*pulse(t, 500, 0, 3) - 10*pulse(t, 500, 10, 5) + 12*pulse(t, 500, 40, 16)
		}},
		{"periodic discharges", func(t int) float64 { return 20*pulse(t, 200, 0, 6) - 8*pulse(t, 200, 25, 15) }},
		{"seizure", func(t int) float64 { return 10 * pulse(t, 6000, 0, 800) * sine(t, 3) }},
		{"beta bursts", func(t int) float64 { return 10 * pulse(t, 400, 0, 20) * sine(t, 24) }},
		{"gamma", func(t int) float64 { return 4 * sine(t, 40) }},
		{"alpha", func(t int) float64 { return 4 * sine(t, 10) }},
	} {
		x, background := series.NewBlock(1, sampleCount), 0.0
		for t := range sampleCount {
			background = 0.9*background + 0.4*rng.NormFloat64()
			x.Row(0)[t] = float32(background + waveform.signal(t))
		}
		kernel.AffineInPlace(x, 1, float32(-kernel.Sum(x.Row(0))/sampleCount))
		features[waveform.name] = computeWaveformFeatures(x.Row(0), biosignal.ComputeWelchPSD(x, sampleRate, 256, 256), 0, &octaveFilterBank{sampleRate: sampleRate})
	}
	return features
}

// newClassifier returns a function that labels a perfectly separated component with the given pattern.
func newClassifier(channels []series.Channel) func(pattern []float64) func(waveformFeatures) Label {
	indices := series.Indices(len(channels))
	layout := &sensorLayout{channels: channels, scalp: indices, head: headmodel.New(channels, indices), variances: slices.Repeat([]float64{1}, len(channels))}
	return func(pattern []float64) func(waveformFeatures) Label {
		topography := layout.computeTopographyFeatures(pattern, eventTrain{}, eventTrain{}, series.Signal{})
		return func(waveform waveformFeatures) Label {
			topography.blinkField, topography.beatField = eventField{Fit: topography.fit}, eventField{topography.fit, waveform.beats.highFrequencyFraction}
			return (&componentFeatures{waveform, topography}).classify()
		}
	}
}

func forEachCap(t *testing.T, test func(t *testing.T, eegCap *headtest.Cap, rng *rand.Rand)) {
	t.Helper()
	for _, count := range []int{8, 16, 19, 32, 64, 128} {
		for _, reference := range []string{"M1", "Cz", "bipolar"} {
			t.Run(fmt.Sprintf("%d against %s", count, reference), func(t *testing.T) {
				rng := rand.New(rand.NewPCG(uint64(count), uint64(len(reference))))
				test(t, headtest.NewCap(headtest.ListSites(count), reference, rng), rng)
			})
		}
	}
}

func TestCorticalDipolesAreNotLabelledAsArtifacts(t *testing.T) {
	const dipoleCount = 100
	waveforms := simulateWaveforms()
	forEachCap(t, func(t *testing.T, eegCap *headtest.Cap, rng *rand.Rand) {
		classify, errorCounts := newClassifier(eegCap.Channels), map[string]int{}
		for range dipoleCount {
			label := classify(eegCap.RecordCorticalDipole(headtest.NewCorticalPosition(rng), headtest.NewRandomVector(rng)))
			for name, waveform := range waveforms {
				if slices.Contains(Kinds(), label(waveform).Kind) {
					errorCounts[name]++
				}
			}
		}
		// No waveform of the brain may ever be mislabelled. If the cortex had the
		// very waveform of an artifact, only the topography would protect it.
		maxErrorRates := map[string]float64{"QRS": 0.3, "EMG": 0.55}
		if electrodeCount := len(eegCap.Channels); electrodeCount < minDenseElectrodeCount {
			maxErrorRates = map[string]float64{"blinks": 0.15, "pops": 0.15}
		} else if electrodeCount >= 32 {
			maxErrorRates = map[string]float64{"QRS": 0.2, "EMG": 0.1}
		}
		for name, errorCount := range errorCounts {
			if float64(errorCount) > maxErrorRates[name]*dipoleCount {
				t.Errorf("%s: %d of %d dipoles were labelled as artifacts", name, errorCount, dipoleCount)
			}
		}
	})
}

func TestArtifactSourcesAreLabelled(t *testing.T) {
	waveforms := simulateWaveforms()
	forEachCap(t, func(t *testing.T, eegCap *headtest.Cap, _ *rand.Rand) {
		classify, singleChannel := newClassifier(eegCap.Channels), make([]float64, len(eegCap.Channels))
		singleChannel[2] = 1
		muscle := r3.Unit(r3.Vec{X: -0.85, Y: -0.5, Z: -0.1})
		for _, c := range []struct {
			waveform string
			pattern  []float64
			expected Kind
		}{
			{"blinks", eegCap.RecordEyes(r3.Vec{Y: 0.5, Z: 1}), Eyes},
			{"saccades", eegCap.RecordEyes(r3.Vec{X: 1}), Eyes},
			{"QRS", eegCap.Record(func(electrode r3.Vec) float64 { return electrode.X + 0.5*electrode.Y }), Heart},
			{"EMG", eegCap.Record(func(electrode r3.Vec) float64 { return math.Exp(-r3.Norm(r3.Sub(electrode, muscle)) / 0.15) }), Muscle},
			{"pops", singleChannel, ChannelNoise},
		} {
			if len(eegCap.Channels) < minDenseElectrodeCount && c.waveform != "blinks" {
				continue
			}
			if label := classify(c.pattern)(waveforms[c.waveform]); label.Kind != c.expected || label.Confidence <= minConfidence || label.Confidence > 1 {
				t.Errorf("%s: got %+v, expected %s", c.waveform, label, c.expected)
			}
		}
	})
}

func TestNoArtifactIsLabelledWithoutPositions(t *testing.T) {
	pattern := make([]float64, 16)
	pattern[0] = 1
	label := newClassifier(series.Numbered("LH", len(pattern)))(pattern)
	for name, waveform := range simulateWaveforms() {
		if l := label(waveform); slices.Contains(Kinds(), l.Kind) || name == "blinks" && l.waveformKind != Eyes {
			t.Errorf("%s: got %+v", name, l)
		}
	}
}

func TestEvidenceNamesTheMaximumOfTheSpectrum(t *testing.T) {
	label := newClassifier(series.Numbered("E", 2))([]float64{1, 0})(simulateWaveforms()["alpha"])
	if label.Kind != Brain || !strings.Contains(label.Evidence, "10.2 Hz") { // the bin nearest to 10 Hz
		t.Errorf("got %+v", label)
	}
}
