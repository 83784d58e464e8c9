package clocksync_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/bss/bss/internal/analysis/clocksync"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/readfault"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// generateAlternatingSources returns sources that are active in turn for three seconds each. They are
// low-pass noise, in which a splice is detectable as it is in speech.
func generateAlternatingSources(sourceCount, seconds int, seed uint64) series.Block {
	s := must(samples.Generate(slices.Repeat([]string{"laplace"}, sourceCount), seconds*sampleRate, seed))
	for i := range sourceCount {
		var a, b float32
		for t, v := range s.Row(i) {
			if t/(3*sampleRate)%sourceCount != i {
				v = 0
			}
			a = 0.95*a + v
			b = 0.8*b + a
			s.Row(i)[t] = b / 100
		}
	}
	return s
}

// dropSpec is a loss of length samples at a position in the faulty file or, if length is negative, a repeat.
type dropSpec struct{ position, length int }

func injectDrops(s series.Signal, drops ...dropSpec) series.Signal {
	x := slices.Clone(s.Row(0))
	for _, f := range drops {
		if f.length > 0 {
			x = slices.Delete(x, f.position, f.position+f.length)
		} else {
			x = slices.Insert(x, f.position, slices.Clone(x[f.position+f.length:f.position])...)
		}
	}
	return newAudio(series.FromRows(x))
}

func assertDrops(t rapid.TB, c clocksync.Correction, tolerance int, expected ...dropSpec) {
	t.Helper()
	matches := func(d clocksync.Drop, f dropSpec) bool {
		return d.Frames == f.length && d.Exact && math.Abs(float64(d.Frame-f.position)) <= float64(tolerance) && d.Time == float64(d.Frame)/sampleRate
	}
	if !slices.EqualFunc(c.Drops, expected, matches) || len(c.Mismatches) > 0 {
		t.Errorf("got %+v, expected the drops %v", c, expected)
	}
}

func TestAlignRepairsDropsAndRepeatsExactly(t *testing.T) {
	x := simulateRoom(generateAlternatingSources(2, 40, 1), samples.Room{Reverberation: 0.3})
	injected := [][]dropSpec{{{7 * sampleRate, 48}, {25 * sampleRate, -700}}, {{13 * sampleRate, sampleRate}, {18 * sampleRate, -4096}, {31 * sampleRate, 512}}}
	aligned, corrections, err := clocksync.Align(t.Context(), []series.Reader{injectDrops(selectChannel(x, 0), injected[0]...), injectDrops(selectChannel(x, 1), injected[1]...)})
	if err != nil {
		t.Fatal(err)
	}
	for i, drops := range injected {
		assertDrops(t, corrections[i], 0, drops...)
		expected, shift := slices.Clone(x.Row(i)), 0
		for _, f := range drops {
			clear(expected[f.position+shift:][:max(0, f.length)])
			shift += f.length
		}
		if !slices.Equal(loadSignal(aligned).Row(i), expected) {
			t.Errorf("recorder %d: expected the original samples, with zeros for the lost ones", i)
		}
	}
}

func TestAlignDetectsDropWithDriftAndNoise(t *testing.T) {
	x := loadSignal(must(samples.AddNoise(t.Context(), simulateRoom(generateAlternatingSources(2, 24, 2), samples.Room{Radius: 1, Reverberation: 0.4}), -15, 1)))
	others := map[float64]series.Signal{}
	for _, ppm := range []float64{-1000, 40} {
		others[ppm] = simulateRecorder(selectChannel(x, 1), 0.8, ppm)
	}
	rng := dense.NewRand(3)
	for trial := range 8 {
		ppm, side := []float64{-1000, 40}[trial%2], trial/2%2
		f := dropSpec{8*sampleRate + rng.IntN(8*sampleRate), int(40*math.Pow(400, rng.Float64())) * (1 - trial/4*2)}
		files := []series.Signal{selectChannel(x, 0), others[ppm]}
		files[side] = injectDrops(files[side], f)
		corrections := estimateCorrections(t, files[0], files[1])
		assertDrops(t, corrections[side], sampleRate/4, f)
		assertDrops(t, corrections[1-side], 0)
		if c := corrections[1]; math.Abs(c.Drift-ppm) > 0.3 || math.Abs(c.Offset-0.8) > 0.01 {
			t.Errorf("got %+v, expected 0.8 s and %g ppm", c, ppm)
		}
	}
}

func TestAlignDetectsDropInAnechoicAudio(t *testing.T) {
	x := loadSignal(must(samples.Mix(newAudio(generateAlternatingSources(2, 24, 3)), mat.NewDense(2, 2, []float64{1, 0.5, 0.4, 1}))))
	f := dropSpec{13 * sampleRate, 256}
	assertDrops(t, estimateCorrections(t, selectChannel(x, 0), injectDrops(selectChannel(x, 1), f))[1], 0, f)
}

func TestAlignRemovesInsertedSilence(t *testing.T) {
	x := simulateRoom(generateAlternatingSources(2, 16, 4), samples.Room{})
	padded := newAudio(series.FromRows(slices.Insert(slices.Clone(x.Row(1)), 8*sampleRate, make([]float32, 1000)...)))
	corrections := estimateCorrections(t, selectChannel(x, 0), padded)
	assertDrops(t, corrections[0], 0)
	assertDrops(t, corrections[1], 0, dropSpec{8 * sampleRate, -1000})
}

func TestAlignCombinesReferenceDropsAcrossThreeRecorders(t *testing.T) {
	x := simulateRoom(generateAlternatingSources(3, 45, 5), samples.Room{Sources: 3})
	first, third := []dropSpec{{11 * sampleRate, 3000}, {34 * sampleRate, 200}}, dropSpec{28 * sampleRate, 640}
	// Only the third recorder covers the first drop.
	aligned, corrections, err := clocksync.Align(t.Context(), []series.Reader{injectDrops(selectChannel(x, 0), first...), series.Section(selectChannel(x, 1), 19*sampleRate, x.Cols), injectDrops(selectChannel(x, 2), third)})
	if err != nil {
		t.Fatal(err)
	}
	assertDrops(t, corrections[0], 0, first...)
	assertDrops(t, corrections[1], 0)
	assertDrops(t, corrections[2], 0, third)
	if got := aligned.Info().Frames; got != x.Cols || math.Abs(corrections[1].Offset-19) > 0.003 {
		t.Errorf("got %d samples, expected %d; recorder 1 starts at %g s, expected 19", got, x.Cols, corrections[1].Offset)
	}
}

func TestSpeakerChangesAreNotDrops(t *testing.T) {
	s := generateAlternatingSources(2, 24, 6)
	sum := slices.Clone(s.Row(0))
	kernel.AddScaled(kernel.RowVector(sum), 1, s.SliceRows(1, 2))
	// One speaker, who moves from one position to another.
	moving := series.FromRows(sum, sum)
	clear(moving.Row(0)[12*sampleRate:])
	clear(moving.Row(1)[:12*sampleRate])
	mixWithDelays := func(s series.Block, delay int, gain float32) series.Signal {
		responses := []series.Block{series.NewBlock(2, 2*delay+1), series.NewBlock(2, 2*delay+1)}
		responses[0].Row(0)[delay], responses[0].Row(1)[0], responses[1].Row(0)[delay], responses[1].Row(1)[2*delay] = 1, 1, 1, gain
		return loadSignal(must(samples.Convolve(newAudio(s), responses)))
	}
	for name, x := range map[string]series.Signal{
		"alternating, delay of 3 samples": mixWithDelays(s, 3, 1),
		"alternating, 30 ms apart":        mixWithDelays(s, 240, 1),
		"anechoic movement":               mixWithDelays(moving, 100, 0.5),
		"movement in a room":              simulateRoom(moving, samples.Room{Radius: 1.2, Distance: 0.2, Reverberation: 0.3}),
		"movement near an array":          simulateRoom(moving, samples.Room{Radius: 0.05, Distance: 1}),
	} {
		if corrections := estimateCorrections(t, selectChannel(x, 0), selectChannel(x, 1)); slices.ContainsFunc(corrections, isCorrectedOrMismatched) {
			t.Errorf("%s: %+v", name, corrections)
		}
	}
	// Without reverberation or a change of level, this is indistinguishable from a drop.
	x := mixWithDelays(moving, 100, 1)
	if c := estimateCorrections(t, selectChannel(x, 0), selectChannel(x, 1))[1]; c.IsNeeded() || len(c.Mismatches) != 1 || math.Abs(c.Mismatches[0].From-12) > 1.5 {
		t.Errorf("ambiguous movement: got %+v, expected one mismatch near 12 s", c)
	}
}

func TestRepetitiveMusicIsNotDrops(t *testing.T) {
	bars := samples.Recordings().SliceRows(2, 4).Slice(sampleRate, 3*sampleRate)
	x := simulateRoom(series.FromRows(slices.Repeat(bars.Row(0), 15), slices.Repeat(bars.Row(1), 15)), samples.Room{})
	assertOffsetAndDrift(t, selectChannel(x, 0), simulateRecorder(selectChannel(x, 1), 0, 60), 0, 60, 0.5)
}

func TestAlignReportsMismatches(t *testing.T) {
	x := simulateRoom(generateAlternatingSources(2, 40, 7), samples.Room{})
	changeDriftTo := func(ppm float64) series.Signal {
		late := simulateRecorder(selectChannel(x, 1), 26, ppm)
		return newAudio(series.FromRows(slices.Concat(simulateRecorder(selectChannel(x, 1), 1, 0).Row(0)[:25*sampleRate], late.Row(0))))
	}
	for name, c := range map[string]struct {
		other series.Signal
		from  float64
	}{
		"a drop of 5 s":            {injectDrops(selectChannel(x, 1), dropSpec{26 * sampleRate, 5 * sampleRate}), 26},
		"drift changes by 900 ppm": {changeDriftTo(900), 26},
		"drift changes by 150 ppm": {changeDriftTo(150), 29},
		"drift of 9000 ppm":        {simulateRecorder(selectChannel(x, 1), 0, 9000), 0},
	} {
		got := estimateCorrections(t, selectChannel(x, 0), c.other)
		if m := got[1].Mismatches; len(m) != 1 || math.Abs(m[0].From-c.from) > 2.5 || got[1].Drift != 0 || len(got[0].Drops)+len(got[1].Drops) > 0 {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestApplyRepairsAnyInterval(t *testing.T) {
	ramp := make([]float32, 300)
	for i := range ramp {
		ramp[i] = float32(i + 1)
	}
	rapid.Check(t, func(t *rapid.T) {
		var c clocksync.Correction
		var expected []float32
		next := 0
		for range rapid.IntRange(1, 4).Draw(t, "drops") {
			d := clocksync.Drop{Frame: next + rapid.IntRange(0, 40).Draw(t, "gap"), Frames: rapid.IntRange(-30, 30).Draw(t, "length")}
			c.Drops, expected = append(c.Drops, d), slices.Concat(expected, ramp[next:d.Frame], make([]float32, max(0, d.Frames)))
			next = d.Frame + max(0, -d.Frames)
		}
		expected = append(expected, ramp[next:]...)
		c.To = len(expected)
		from := rapid.IntRange(0, c.To-1).Draw(t, "from")
		to := rapid.IntRange(from+1, c.To).Draw(t, "to")
		if got := loadSignal(series.Section(c.Apply(newAudio(series.FromRows(ramp)), c.To), from, to)).Row(0); !slices.Equal(got, expected[from:to]) {
			t.Fatalf("got %v, expected %v", got, expected[from:to])
		}
	})
}

func TestAlignDetectsDropWithWeakReverberation(t *testing.T) {
	room := samples.Room{Sources: 1, Microphones: 2, Radius: 0.02, Distance: 0.2, Reverberation: 0.1}
	x := loadSignal(must(samples.AddNoise(t.Context(), simulateRoom(generateAlternatingSources(1, 12, 8), room), -50, 1)))
	f := dropSpec{6 * sampleRate, 333}
	assertDrops(t, estimateCorrections(t, selectChannel(x, 0), injectDrops(selectChannel(x, 1), f))[1], sampleRate/4, f)
}

func TestAlignHandlesUnusualRatesAndInvalidSamples(t *testing.T) {
	x := simulateRoom(generateAlternatingSources(2, 8, 9), samples.Room{})
	rng := dense.NewRand(4)
	for _, fileRate := range []float64{0.5, 300, 8000, 22050, 44100, 192000} {
		var files []series.Reader
		for i := range 2 {
			s := newAudio(selectChannel(x, i).Slice(rng.IntN(20000), x.Cols-rng.IntN(40000)).Clone())
			s.Rate, s.Row(0)[rng.IntN(s.Cols)], s.Row(0)[rng.IntN(s.Cols)] = fileRate, float32(math.NaN()), 1e38
			files = append(files, s)
		}
		aligned, c, err := clocksync.Align(t.Context(), files)
		if err != nil || len(c[0].Drops)+len(c[1].Drops) > 0 || loadSignal(aligned).Cols != max(files[0].Info().Frames, c[1].To) {
			t.Errorf("at %g Hz: %+v, error %v", fileRate, c, err)
		}
	}
}

func TestAlignReturnsReadErrors(t *testing.T) {
	x := simulateRoom(generateAlternatingSources(2, 12, 4), samples.Room{})
	other := injectDrops(selectChannel(x, 1), dropSpec{7 * sampleRate, 1000})
	readfault.AssertReturnsErrors(t, 6, func(wrap func(series.Reader) series.Reader) error {
		aligned, _, err := clocksync.Align(t.Context(), []series.Reader{wrap(selectChannel(x, 0)), wrap(other)})
		if err == nil {
			_, err = series.Load(t.Context(), aligned)
		}
		return err
	})
}
