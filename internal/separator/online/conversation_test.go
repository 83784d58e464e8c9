package online

import (
	"math"
	"testing"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// conversation simulates speakers at close microphones. Each reaches the other microphones attenuated and, if isConvolutive, delayed.
type conversation struct {
	t             *testing.T
	tracker       Tracker
	channelCount  int
	isConvolutive bool
	seed          uint64
}

const conversationSampleRate = 2000

func newConversation(t *testing.T, settings Settings, isConvolutive bool) *conversation {
	settings.SampleRate, settings.TimeConstantSeconds = conversationSampleRate, DefaultTimeConstant(isConvolutive, settings.Channels, conversationSampleRate)
	sim := &conversation{t: t, channelCount: settings.Channels, isConvolutive: isConvolutive}
	var err error
	if isConvolutive {
		sim.tracker, err = NewConvolutiveTracker(settings)
	} else {
		sim.tracker, err = NewInstantaneousTracker(settings)
	}
	if err != nil {
		t.Fatal(err)
	}
	return sim
}

// simulateTurn processes an interval in which the given speakers are active. It returns the SNR improvement of the outputs over the microphones, in dB.
func (sim *conversation) simulateTurn(seconds float64, speakers ...int) float64 {
	sim.seed++
	rng, sampleCount, lag := dense.NewRand(sim.seed), int(seconds*conversationSampleRate), sim.tracker.Latency()
	sources, x := series.NewBlock(sim.channelCount, sampleCount), series.NewBlock(sim.channelCount, sampleCount)
	fillBlock(x, func(int) float32 { return float32(0.01 * rng.NormFloat64()) })
	for _, i := range speakers {
		level := 0.0
		for k := range sampleCount {
			if k%(500+70*i) == 0 {
				level = 0.1 + math.Pow(rng.Float64(), 2)
			}
			sources.Row(i)[k] = float32(level * rng.NormFloat64())
		}
		pathRNG := dense.NewRand(uint64(100 + i))
		for m := range sim.channelCount {
			gain, delay, echoDelay := float32(0.2+0.2*pathRNG.Float64()), 1+pathRNG.IntN(8), 20+pathRNG.IntN(100)
			addPath := func(gain float32, delay int) {
				kernel.AddScaled(kernel.RowVector(x.Row(m)[delay:]), gain, kernel.RowVector(sources.Row(i)[:sampleCount-delay]))
			}
			switch {
			case m == i:
				addPath(1, 0)
			case sim.isConvolutive:
				addPath(gain, delay)
				addPath(gain/2, echoDelay)
			default:
				addPath(gain, 0)
			}
		}
	}
	y := x.Clone()
	sim.tracker.Process(y, y)
	var inputError, outputError float64
	for m := range sim.channelCount {
		for k, v := range sources.Row(m)[:sampleCount-lag] {
			inputError += math.Pow(float64(x.Row(m)[k]-v), 2)
			outputError += math.Pow(float64(y.Row(m)[k+lag]-v), 2)
		}
	}
	return 10 * math.Log10(inputError/outputError)
}

func (sim *conversation) assertMinImprovement(label string, expected, seconds float64, speakers ...int) {
	sim.t.Helper()
	got := sim.simulateTurn(seconds, speakers...)
	if !(got >= expected) {
		sim.t.Errorf("convolutive = %t, %s, speakers %d: SNR improvement = %.1f dB, expected at least %g", sim.isConvolutive, label, speakers, got, expected)
	}
}

// A speaker on the wrong output scores -5 dB or less.
func TestSpeakersKeepReferenceChannelsFromFirstTurn(t *testing.T) {
	for _, isConvolutive := range []bool{false, true} {
		if isConvolutive && testing.Short() {
			return
		}
		sim := newConversation(t, Settings{Channels: 4}, isConvolutive)
		sim.simulateTurn(10, 1)
		for _, speaker := range []int{3, 0, 2} {
			sim.assertMinImprovement("the first turn", 2, 4, speaker)
		}
		sim.simulateTurn(60, 2)
		for _, speaker := range []int{0, 3, 1} {
			sim.assertMinImprovement("after 60 s of inactivity", 6, 2, speaker)
		}
	}
}

func TestFiltersRetainInactiveSpeakers(t *testing.T) {
	if testing.Short() {
		t.Skip("trains two convolutive trackers")
	}
	settings := Settings{Channels: 3, Linear: true}
	sim := newConversation(t, settings, true)
	for speaker := range 3 {
		sim.simulateTurn(5, speaker)
	}
	sim.simulateTurn(30, 0)
	model, err := sim.tracker.(*ConvolutiveTracker).Model()
	if err != nil {
		t.Fatal(err)
	}
	sim.assertMinImprovement("after 30 s of inactivity", 12, 1, 1, 2)

	settings.Filters = model
	sim = newConversation(t, settings, true)
	sim.simulateTurn(30, 0)
	sim.assertMinImprovement("speakers present only in the initial model", 12, 1, 1, 2)
}

func TestConvolutiveTrackerCorrectsPermutations(t *testing.T) {
	for name, permute := range map[string]func(iva *onlineIVA){
		"all bins": func(iva *onlineIVA) { iva.swapSources(0, iva.fractions.Count(), 0, 1) },
		"some bins": func(iva *onlineIVA) {
			for f := 0; f < iva.w.BinCount; f += 3 {
				iva.swapSourcesInBin(f, 0, 1)
			}
		},
	} {
		sim := newConversation(t, Settings{Channels: 2}, true)
		sim.simulateTurn(10, 0, 1)
		permute(sim.tracker.(*ConvolutiveTracker).onlineIVA)
		sim.simulateTurn(0.5, 0, 1)
		sim.assertMinImprovement(name, 5, 1, 0, 1)
	}
}

// Each source has equal power at both microphones, so only the power fractions determine the order.
func TestConvolutiveTrackerCorrectsBlockPermutation(t *testing.T) {
	const sampleRate = 4 * lowSampleRate
	tracker, err := NewConvolutiveTracker(Settings{Channels: 2, SampleRate: sampleRate, TimeConstantSeconds: 5})
	if err != nil {
		t.Fatal(err)
	}
	s, x := simulateDelayedMixture(4*14, 1)
	x.Copy(s)
	kernel.AddScaled(kernel.RowView(x, 0), 1, kernel.RowView(s, 1))
	kernel.AddScaled(kernel.RowView(x, 1), -1, kernel.RowView(s, 0))
	tracker.Process(x, x)
	// The sign of the ratio of output 0's mixing coefficients identifies its source.
	isPositive := func(f int) bool { return real(tracker.a.Bin(f).Row(0)[0]/tracker.a.Bin(f).Row(0)[1]) > 0 }
	expected, bandCount := isPositive(200), tracker.fractions.Count()
	tracker.swapSources(0, 3, 0, 1)
	tracker.fixBlockPermutation(0, 1)
	for f := 10; f < tracker.w.BinCount-10; f += 10 {
		if isPositive(f) != expected {
			t.Fatalf("bin %d is still permuted (%d bands)", f, bandCount)
		}
	}
}

func TestSignalBufferAlignsInputAndOutput(t *testing.T) {
	const latency, decimation = 1000, 6
	buffer, rng, sample := newSignalBuffer(Settings{Channels: 2, SampleRate: 8000 * decimation, TimeConstantSeconds: 1}, latency), dense.NewRand(1), 0
	for sample < 3*buffer.length*decimation {
		x := series.NewBlock(2, rng.IntN(4096))
		fillBlock(x, func(k int) float32 { return float32(sample + k) })
		y := x.Clone()
		kernel.AffineInPlace(y, 1, -latency)
		buffer.writeRing(buffer.input, x, int64(sample))
		buffer.writeRing(buffer.output, y, int64(sample-latency))
		sample += x.Cols
	}
	outputSampleCount := sample - latency
	for _, ring := range []series.Block{buffer.input, buffer.output} {
		row := buffer.readRing(ring, int64(outputSampleCount)).Row(1)
		for k, v := range row {
			if expected := ((outputSampleCount-1)/decimation - (buffer.length - 1) + k) * decimation; int(v) != expected || len(row) != buffer.length {
				t.Fatalf("column %d of %d holds sample %g, expected %d", k, len(row), v, expected)
			}
		}
	}
}
