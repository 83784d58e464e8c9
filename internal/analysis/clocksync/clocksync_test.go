package clocksync_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/bss/bss/internal/analysis/clocksync"
	_ "github.com/bss/bss/internal/rapidseed"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

const sampleRate = samples.Rate

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newAudio(b series.Block) series.Signal {
	return series.Signal{Block: b, Rate: sampleRate, Audio: true}
}

func loadSignal(r series.Reader) series.Signal { return must(series.Load(context.Background(), r)) }

func selectChannel(s series.Signal, i int) series.Signal { return newAudio(s.SliceRows(i, i+1)) }

func simulateRoom(sources series.Block, room samples.Room) series.Signal {
	return loadSignal(must(samples.Convolve(newAudio(sources), must(room.Responses()))))
}

func loadSpeech() series.Block { return samples.Recordings().SliceRows(0, 2) }

// simulateRecorder returns s as recorded with a start offset in seconds and a clock drift in ppm. It
// has its own interpolator, so as not to depend on the code under test.
func simulateRecorder(s series.Signal, offset, ppm float64) series.Signal {
	const radius = 12
	x, speed := s.Row(0), 1+ppm*1e-6
	out := make([]float32, int((float64(len(x))-offset*sampleRate)*speed))
	for t := range out {
		position := offset*sampleRate + float64(t)/speed + 1e-9
		whole := int(math.Floor(position))
		sine := math.Sin(math.Pi*(position-float64(whole))) / math.Pi
		for k := max(whole-radius+1, 0); k < min(whole+radius+1, len(x)); k++ {
			d := position - float64(k)
			taper := 1 - d*d/(radius*radius)
			out[t] += x[k] * float32(float64(1-2*((whole-k)&1))*sine/d*taper*taper)
		}
	}
	return newAudio(series.FromRows(out))
}

func estimateCorrections(t testing.TB, readers ...series.Reader) []clocksync.Correction {
	t.Helper()
	_, corrections, err := clocksync.Align(t.Context(), readers)
	if err != nil {
		t.Fatal(err)
	}
	return corrections
}

func assertOffsetAndDrift(t *testing.T, reference, other series.Reader, offset, ppm, ppmTolerance float64) {
	t.Helper()
	c := estimateCorrections(t, reference, other)[1]
	if math.Abs(c.Offset-offset) > 0.003 || math.Abs(c.Drift-ppm) > ppmTolerance || len(c.Drops)+len(c.Mismatches) > 0 {
		t.Errorf("got %+v, expected an offset of %g s and a drift of %g ppm", c, offset, ppm)
	}
}

func TestAlignEstimatesOffsetAndDrift(t *testing.T) {
	for seed, c := range []struct{ offset, ppm float64 }{{0.7, 0}, {0, 100}, {-2.5, -200}, {3, 200}, {0.1, 30}, {-0.06, 0}, {0.5, 700}, {1, -1000}, {-1, 1000}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			x := simulateRoom(loadSpeech(), samples.Room{Reverberation: 0.3, Seed: uint64(seed)})
			assertOffsetAndDrift(t, selectChannel(x, 0), simulateRecorder(selectChannel(x, 1), c.offset, c.ppm), c.offset, c.ppm, math.Min(4, math.Abs(c.ppm)))
		})
	}
}

func TestAlignHandlesAlternatingSpeakersInLongRecording(t *testing.T) {
	if testing.Short() {
		t.Skip("three minutes of audio")
	}
	s := must(samples.Generate([]string{"bursty", "bursty"}, 180*sampleRate, 1))
	clear(s.Row(0)[80*sampleRate:])
	clear(s.Row(1)[:110*sampleRate])
	x := loadSignal(must(samples.AddNoise(t.Context(), simulateRoom(s, samples.Room{}), -30, 1)))
	assertOffsetAndDrift(t, selectChannel(x, 0), selectChannel(x, 1), 0, 0, 0)
	assertOffsetAndDrift(t, selectChannel(x, 0), simulateRecorder(selectChannel(x, 1), 65, -170), 65, -170, 1)
}

func isCorrectedOrMismatched(c clocksync.Correction) bool {
	return c.IsNeeded() || len(c.Mismatches) > 0
}

func TestAlignLeavesSynchronousOrUnrelatedFilesUnchanged(t *testing.T) {
	recordings := samples.Recordings()
	tones := newAudio(must(samples.Generate([]string{"sine", "square"}, 3*sampleRate, 1)))
	for name, x := range map[string]series.Signal{
		"room":          simulateRoom(loadSpeech(), samples.Room{Radius: 1.2, Reverberation: 0.5}),
		"instantaneous": loadSignal(must(samples.Mix(recordings, samples.RandomMixing(3, 4, 5, 1)))),
		"unrelated":     recordings,
		"tones":         tones,
		"silence":       newAudio(series.NewBlock(2, 2*sampleRate)),
		"short":         newAudio(recordings.Slice(0, 100)),
		"empty":         newAudio(series.NewBlock(2, 0)),
	} {
		var readers []series.Reader
		for i := range x.Rows {
			readers = append(readers, selectChannel(x, i))
		}
		aligned, corrections, err := clocksync.Align(t.Context(), readers)
		if err != nil || slices.ContainsFunc(corrections, isCorrectedOrMismatched) || !slices.Equal(loadSignal(aligned).Row(1), x.Row(1)) {
			t.Errorf("%s: %+v, error %v", name, corrections, err)
		}
	}
}

func TestAlignBoundsReadsOfSynchronousFiles(t *testing.T) {
	x := simulateRoom(loadSpeech(), samples.Room{})
	var samplesRead atomic.Int64
	loopForHour := func(i int) series.Reader {
		info := selectChannel(x, i).Info()
		info.Frames = 3600 * sampleRate
		return series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
			samplesRead.Add(int64(dst.Cols))
			return series.ReadPadded(selectChannel(x, i), dst, startSample%x.Cols)
		}}
	}
	assertOffsetAndDrift(t, loopForHour(0), loopForHour(1), 0, 0, 0)
	if seconds := samplesRead.Load() / sampleRate; seconds > 150 {
		t.Errorf("read %d s of audio, expected at most 150", seconds)
	}
}

func TestAlignRestoresTrimmedMixtureExactly(t *testing.T) {
	const trimmedCount = 12345
	for seed := range uint64(3) {
		x := loadSignal(must(samples.Mix(newAudio(loadSpeech()), samples.RandomMixing(2, 2, 3, seed))))
		aligned, corrections, err := clocksync.Align(t.Context(), []series.Reader{selectChannel(x, 0), series.Section(selectChannel(x, 1), trimmedCount, x.Cols-50)})
		if expected := (clocksync.Correction{Offset: trimmedCount / float64(sampleRate), From: trimmedCount, To: x.Cols - 50}); err != nil || !reflect.DeepEqual(corrections[1], expected) {
			t.Fatalf("got %+v and error %v, expected %+v", corrections, err, expected)
		}
		if expected := slices.Concat(make([]float32, trimmedCount), x.Row(1)[trimmedCount:x.Cols-50], make([]float32, 50)); !slices.Equal(loadSignal(aligned).Row(1), expected) {
			t.Error("the samples changed")
		}
	}
}

func TestApplyInterpolatesTones(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := clocksync.Correction{Offset: rapid.Float64Range(-0.01, 0.01).Draw(t, "offset"), Drift: rapid.Float64Range(1, 2000).Draw(t, "ppm"), From: 300, To: 5000}
		if rapid.Bool().Draw(t, "slow") {
			c.Drift = -c.Drift
		}
		omega := math.Pi * rapid.Float64Range(0, 0.85).Draw(t, "frequency")
		tone := make([]float64, 6000)
		for i := range tone {
			tone[i] = math.Cos(omega * float64(i))
		}
		from := rapid.IntRange(0, 5500).Draw(t, "from")
		for i, got := range loadSignal(series.Section(c.Apply(newAudio(series.FromRows(tone)), 5500), from, 5500)).Row(0) {
			expected := 0.0
			if i += from; i >= c.From && i < c.To {
				expected = math.Cos(omega * (float64(i) - c.Offset*sampleRate) * (1 + c.Drift*1e-6))
			}
			if math.Abs(float64(got)-expected) > 1e-4 {
				t.Fatalf("sample %d is %g, expected %g", i, got, expected)
			}
		}
	})
}

func TestAlignReturnsErrors(t *testing.T) {
	x, errRead := newAudio(loadSpeech()), errors.New("unreadable")
	if _, _, err := clocksync.Align(t.Context(), []series.Reader{x, series.Lazy{Description: x.Info(), Read: func(series.Block, int) error { return errRead }}}); !errors.Is(err, errRead) {
		t.Errorf("got error %v, expected the read error", err)
	}
	if _, _, err := clocksync.Align(t.Context(), []series.Reader{x, series.Signal{Block: x.Block, Rate: 8000}}); err == nil {
		t.Error("got no error for different sample rates")
	}
}

func BenchmarkAlign(b *testing.B) {
	x := simulateRoom(loadSpeech(), samples.Room{})
	for name, other := range map[string]series.Signal{"synchronous": selectChannel(x, 1), "drifting": simulateRecorder(selectChannel(x, 1), 1, 100)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				estimateCorrections(b, selectChannel(x, 0), other)
			}
		})
	}
}
