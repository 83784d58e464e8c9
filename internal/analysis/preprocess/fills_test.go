package preprocess_test

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	_ "github.com/bss/bss/internal/rapidseed"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// findMaskedIndices returns the indices in each row that are NaN after MaskFills, and its notes.
func findMaskedIndices(t rapid.TB, r series.Reader) (missing [][]int, notes string) {
	masked, lines, err := preprocess.MaskFills(context.Background(), r)
	if err != nil {
		t.Fatal(err)
	}
	x, err := series.Load(context.Background(), masked)
	if err != nil {
		t.Fatal(err)
	}
	missing = make([][]int, x.Rows)
	for i := range missing {
		for k, v := range x.Row(i) {
			if v != v {
				missing[i] = append(missing[i], k)
			}
		}
	}
	return missing, strings.Join(lines, "\n")
}

func TestMaskFillsMasksExactlyTheFillValues(t *testing.T) {
	values := map[string]float32{"-9999": -9999, "9999": 9999, "-999": -999, "-99.9": -99.9, "32767": 32767, "1e+20": 1e20, "9.96921e+36": 9.96921e36, "0": 0, "-1234.5": -1234.5}
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom(slices.Sorted(maps.Keys(values))).Draw(t, "value")
		n, seed := rapid.SampledFrom([]int{200, 3000, 100000}).Draw(t, "sampleCount"), rapid.Uint64().Draw(t, "seed")
		fraction, runLength := rapid.Float64Range(0.02, 0.45).Draw(t, "fraction"), rapid.SampledFrom([]int{1, 4, n / 40}).Draw(t, "runLength")
		x, err := samples.Generate([]string{"laplace", "uniform", "sine"}, n, seed)
		if err != nil {
			t.Fatal(err)
		}
		kernel.AddWeighted(x, 1, x, 0, x, 50)
		expected, rng := make([][]int, x.Rows), dense.NewRand(seed)
		for i := range rapid.IntRange(1, 3).Draw(t, "columns") {
			for _, start := range slices.Sorted(slices.Values(rng.Perm(n / runLength)[:max(4, int(fraction*float64(n/runLength)))])) {
				for k := start * runLength; k < (start+1)*runLength; k++ {
					x.Row(i)[k], expected[i] = values[name], append(expected[i], k)
				}
			}
		}
		got, notes := findMaskedIndices(t, series.Signal{Block: x})
		if !slices.EqualFunc(got, expected, slices.Equal) || !strings.Contains(notes, "fill value "+name+" as missing data in ch1") {
			t.Fatalf("%d, %d and %d masked samples, expected %d, %d and %d, with notes %q", len(got[0]), len(got[1]), len(got[2]), len(expected[0]), len(expected[1]), len(expected[2]), notes)
		}
	})
}

func TestMaskFillsMasksSingleSentinelAtAnyLength(t *testing.T) {
	for _, n := range []int{50, 400000} {
		x, err := samples.Generate([]string{"uniform", "uniform", "uniform"}, n, 1)
		if err != nil {
			t.Fatal(err)
		}
		index := n / 47
		x.Row(0)[index], x.Row(1)[index+1], x.Row(2)[index] = -9999, -1e6, 5000.5 // the second is a zero, and the third a spike
		got, _ := findMaskedIndices(t, series.Signal{Block: x, Channels: []series.Channel{{}, {Offset: 1e6}, {}}})
		if expected := [][]int{{index}, {index + 1}, nil}; !slices.EqualFunc(got, expected, slices.Equal) {
			t.Errorf("of %d samples, %v are masked, expected %v", n, got, expected)
		}
	}
}

func TestMaskFillsKeepsSourcesAndClipping(t *testing.T) {
	step := func(k int) float32 { return float32(k / 700 % 4 / 3) }
	for name, transform := range map[string]func(row, k int, v float32) float32{
		"two values":      func(_, k int, _ float32) float32 { return 9999 * step(k) },
		"trigger codes":   func(_, k int, _ float32) float32 { return []float32{0, 1, 2, 3, 0, 1, 2, 255}[k/50%8] },
		"a sparse source": func(_, k int, v float32) float32 { return step(k) * (100 + v) },
		"a step":          func(_, k int, v float32) float32 { return 1000*step(k) + v },
		"a step that clips one channel": func(row, k int, v float32) float32 {
			return min(1000*step(k)/float32(1+9*row)+v, 500)
		},
		"smooth peaks that clip": func(_, k int, v float32) float32 {
			return min(v+200*float32(math.Pow(math.Sin(float64(k)/900), 400)), 100)
		},
		"a held reading": func(_, k int, _ float32) float32 {
			return float32(math.Sin(float64(k/25)) + 40.5*float64(1-min(k/25, 1)))
		},
		"heavy tails that clip": func(_, _ int, v float32) float32 { return max(-60, min(v*v*v*v*v, 60)) },
	} {
		x := generateNoise(2)
		for i := range x.Rows {
			for k, v := range x.Row(i) {
				x.Row(i)[k] = transform(i, k, v)
			}
		}
		if missing, notes := findMaskedIndices(t, series.Signal{Block: x}); len(missing[0])+len(missing[1]) > 0 {
			t.Errorf("%s: %d and %d masked samples, with notes %q", name, len(missing[0]), len(missing[1]), notes)
		}
	}
}

func TestMaskFillsSkipsAudio(t *testing.T) {
	x := generateNoise(1)
	x.Row(0)[5] = -9999
	if missing, _ := findMaskedIndices(t, series.Signal{Block: x, Audio: true}); len(missing[0]) > 0 {
		t.Errorf("masked the samples %v, expected none", missing)
	}
}

func TestBuildTrainingSetDistinguishesFillFromMissing(t *testing.T) {
	x := generateNoise(3)
	x.Row(0)[10], x.Row(0)[11] = -9999, float32(math.NaN())
	copy(x.Row(2), slices.Repeat([]float32{-9999}, sampleCount*3/4))
	s := buildTrainingSet(t, x)
	if expected := []preprocess.Span{{Cause: preprocess.Fill, From: 10, To: 11}, {Cause: preprocess.Missing, From: 11, To: 12}}; !slices.Equal(s.BadSegments, expected) || s.BadChannels[2] != preprocess.Fill {
		t.Errorf("rejected the segments %v and the channels %v", s.BadSegments, s.BadChannels)
	}
}

func BenchmarkMaskFills(b *testing.B) {
	x := series.Signal{Block: generateNoise(16)}
	for b.Loop() {
		if _, _, err := preprocess.MaskFills(b.Context(), x); err != nil {
			b.Fatal(err)
		}
	}
}
