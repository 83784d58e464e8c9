package jobtest

import (
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// Mixture is an instantaneous mixture, with the [channels x sources] matrix that made it from sources of unit variance.
type Mixture struct {
	series.Signal
	Mixing *mat.Dense
}

// MixFamilies mixes generated sources of the space-separated families with a seeded random matrix.
func MixFamilies(t testing.TB, families string, channelCount, sampleCount int) Mixture {
	t.Helper()
	s, err := samples.Generate(strings.Fields(families), sampleCount, 1)
	if err != nil {
		t.Fatal(err)
	}
	n := max(channelCount, s.Rows)
	return MixSources(t, s, mat.DenseCopyOf(samples.RandomMixing(n, s.Rows, 5, 1).Slice(0, channelCount, 0, s.Rows)))
}

// MixSources mixes the sources s with a given matrix.
func MixSources(t testing.TB, s series.Block, mixing *mat.Dense) Mixture {
	t.Helper()
	r, err := samples.Mix(series.Signal{Block: s}, mixing)
	if err != nil {
		t.Fatal(err)
	}
	x, err := series.Load(t.Context(), r)
	if err != nil {
		t.Fatal(err)
	}
	return Mixture{series.Signal{Block: x.Block}, mixing}
}

// Fit fits a model to the mixture, and returns the true SIR of each output, in dB.
func (mixture Mixture) Fit(t testing.TB, o bss.Options) (sir []float64, result *bss.Result) {
	t.Helper()
	model, result, err := bss.Fit(t.Context(), mixture, o)
	if err != nil {
		t.Fatal(err)
	}
	return metrics.SIR(dense.Mul(model.Unmixing, mixture.Mixing)), result
}

// MixSensors returns a mixture of three sources in channels of the given scales, and its mixing matrix.
func MixSensors(scales ...float64) (series.Signal, *mat.Dense) {
	sources, weights := formattest.GenerateNoise(1, 3, 4000, 1), formattest.GenerateNoise(2, len(scales), 3, 1)
	s, mixing := series.Signal{Block: series.NewBlock(len(scales), sources.Cols), Rate: 200}, mat.NewDense(len(scales), 3, nil)
	for c, scale := range scales {
		for k := range 3 {
			mixing.Set(c, k, scale*float64(weights.Row(c)[k]))
			for i, v := range sources.Row(k) {
				s.Row(c)[i] += float32(mixing.At(c, k)) * v
			}
		}
	}
	return s, mixing
}
