package samples_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"

	_ "github.com/bss/bss/internal/rapidseed"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func toFloat64(x []float32) []float64 {
	out := make([]float64, len(x))
	for t, v := range x {
		out[t] = float64(v)
	}
	return out
}

func generateNoise(channels, sampleCount int, seed uint64) series.Signal {
	return series.Signal{Block: must(samples.Generate(slices.Repeat([]string{"gaussian"}, channels), sampleCount, seed))}
}

func TestFamiliesAreStandardizedAndUncorrelated(t *testing.T) {
	names := slices.Concat(samples.Families(), samples.Families())
	s := must(samples.Generate(names, 40000, 1))
	for i, name := range names {
		x := toFloat64(s.Row(i))
		if mean, variance := stat.MeanVariance(x, nil); math.Abs(mean) > 1e-4 || math.Abs(variance-1) > 1e-3 {
			t.Errorf("%s has mean %g and variance %g", name, mean, variance)
		}
		for j := range i {
			if r := stat.Correlation(x, toFloat64(s.Row(j)), nil); math.Abs(r) > 0.1 {
				t.Errorf("%s and %s have correlation %.2f", name, names[j], r)
			}
		}
	}
}

func TestFamiliesHaveTheoreticalKurtosis(t *testing.T) {
	for name, expected := range map[string]float64{
		"uniform": -1.2, "laplace": 3, "exponential": 6, "gaussian": 0, "binary": -2,
		"bimodal": -2 / (1.16 * 1.16), "sine": -1.5, "square": -2, "sawtooth": -1.2,
	} {
		got := stat.ExKurtosis(toFloat64(must(samples.Generate([]string{name}, 200000, 2)).Row(0)), nil)
		if math.Abs(got-expected) > 0.03+0.08*max(expected, 0) {
			t.Errorf("%s has excess kurtosis %.3f, expected %.3f", name, got, expected)
		}
	}
}

func TestRecordingsHaveUnitVarianceAndCredits(t *testing.T) {
	s := samples.Recordings()
	for i, c := range s.Channels {
		if v := stat.Variance(toFloat64(s.Row(i)), nil); math.Abs(v-1) > 1e-3 || !strings.Contains(samples.Credits, c.Name) {
			t.Errorf("%s has variance %g, or no credit", c.Name, v)
		}
	}
}

func TestRandomMixingHasRequestedConditionNumber(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(2, 9)
		expected := rapid.Float64Range(1, 1e4).Draw(t, "condition")
		a := samples.RandomMixing(size.Draw(t, "channels"), size.Draw(t, "sources"), expected, rapid.Uint64().Draw(t, "seed"))
		var svd mat.SVD
		if !svd.Factorize(a, mat.SVDNone) || math.Abs(svd.Cond()/expected-1) > 1e-6 {
			t.Errorf("condition is %g", svd.Cond())
		}
	})
}

func TestMixTransformsSamplesAndOffsets(t *testing.T) {
	s := series.Signal{Block: series.FromRows([]float32{1, 2}, []float32{10, 20}), Channels: []series.Channel{{Offset: 7}, {}}}
	x := must(series.Load(t.Context(), must(samples.Mix(s, mat.NewDense(1, 2, []float64{3, -1})))))
	if !slices.Equal(x.Row(0), []float32{-7, -14}) || x.Channels[0].Offset != 21 {
		t.Errorf("got %v with offset %g", x.Row(0), x.Channels[0].Offset)
	}
}

func TestAddNoiseHasRequestedLevelAndIsIndependentOfReadOrder(t *testing.T) {
	clean := generateNoise(2, 50000, 1)
	noisy := must(samples.AddNoise(t.Context(), clean, -20, 1))
	full := must(series.Load(t.Context(), noisy))
	if r := stat.Correlation(toFloat64(full.Row(1)), toFloat64(clean.Row(1)), nil); math.Abs(10*math.Log10(1/(r*r)-1)+20) > 0.1 {
		t.Errorf("the noise is at %.2f dB", 10*math.Log10(1/(r*r)-1))
	}
	rapid.Check(t, func(t *rapid.T) {
		startSample := rapid.IntRange(0, 45000).Draw(t, "from")
		chunk := series.NewBlock(2, rapid.IntRange(0, 5000).Draw(t, "length"))
		if err := noisy.ReadAt(chunk, startSample); err != nil || !slices.Equal(chunk.Row(1), full.Row(1)[startSample:][:chunk.Cols]) {
			t.Errorf("the partial read differs from the full read (error %v)", err)
		}
	})
}

func TestAddOutliersAffectsRequestedFraction(t *testing.T) {
	x := must(series.Load(t.Context(), must(samples.AddOutliers(t.Context(), generateNoise(1, 100000, 1), 0.01, 30, 1))))
	outliers := slices.DeleteFunc(toFloat64(x.Row(0)), func(v float64) bool { return math.Abs(math.Abs(v)-30) > 6 })
	if len(outliers) < 900 || len(outliers) > 1100 {
		t.Errorf("%d outliers, expected about 1000", len(outliers))
	}
}

func TestConvolveMatchesDirectConvolution(t *testing.T) {
	s, responses := generateNoise(2, 40000, 1), []series.Block{generateNoise(3, 2500, 2).Block, generateNoise(3, 7, 3).Block}
	convolved := must(samples.Convolve(s, responses))
	for _, span := range [][2]int{{0, 3000}, {1023, 1025}, {777, 40000}} {
		x := series.NewBlock(3, span[1]-span[0])
		if err := convolved.ReadAt(x, span[0]); err != nil {
			t.Fatal(err)
		}
		for sample := span[1] - 1; sample >= span[0]; sample -= 97 {
			m, expected := sample%3, 0.0
			for i, h := range responses {
				for lag, v := range h.Row(m)[:min(h.Cols, sample+1)] {
					expected += float64(v) * float64(s.Row(i)[sample-lag])
				}
			}
			if got := float64(x.Row(m)[sample-span[0]]); math.Abs(got-expected) > 1e-3 {
				t.Fatalf("microphone %d, sample %d: %g, expected %g", m, sample, got, expected)
			}
		}
	}
}

func TestResponsesHaveExpectedDelayAndDecay(t *testing.T) {
	responses := must(samples.Room{Reverberation: 0.3}.Responses())
	for s, h := range responses {
		response := toFloat64(h.Row(s))
		const directDelay = 0.5 / 343 * samples.Rate
		if firstTap := slices.IndexFunc(response, func(v float64) bool { return v != 0 }); math.Abs(float64(firstTap)-directDelay) > 3 || math.Abs(response[firstTap]-1) > 0.1 {
			t.Errorf("source %d has its direct path at tap %d, with gain %g", s, firstTap, response[firstTap])
		}
		const samplesPer100ms = samples.Rate / 10
		early, late := stat.Variance(response[400:800], nil), stat.Variance(response[400+samplesPer100ms:800+samplesPer100ms], nil)
		if decayDB := 10 * math.Log10(early/late); decayDB < 12 || decayDB > 24 {
			t.Errorf("source %d decays by %.1f dB in 0.1 s, expected about 20", s, decayDB)
		}
	}
}

func TestErrorsNameInvalidArguments(t *testing.T) {
	s := generateNoise(2, 10, 1)
	getError := func(_ any, err error) error { return err }
	for expected, err := range map[string]error{
		"choose from uniform": getError(samples.Generate([]string{"unifrom"}, 10, 1)),
		"sample count":        getError(samples.Generate([]string{"sine"}, math.MaxInt, 1)),
		"3 columns":           getError(samples.Mix(s, mat.NewDense(2, 3, nil))),
		"row 1":               getError(samples.Mix(s, mat.NewDense(1, 2, []float64{1, 1e300}))),
		"noise level":         getError(samples.AddNoise(t.Context(), s, math.NaN(), 1)),
		"fraction":            getError(samples.AddOutliers(t.Context(), s, 2, 10, 1)),
		"as many":             getError(samples.Convolve(s, []series.Block{s.Block})),
		"response 2 has 1":    getError(samples.Convolve(s, []series.Block{s.Block, s.SliceRows(0, 1)})),
		"reverberation":       getError(samples.Room{Reverberation: 60}.Responses()),
	} {
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
	}
}
