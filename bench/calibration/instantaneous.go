package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/bss/bss"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
	"github.com/bss/bss/whiten"
	"gonum.org/v1/gonum/mat"
)

// instantaneousScenario is a random instantaneous mixture.
type instantaneousScenario struct {
	sourceNames               []string
	recordings                [][]float32
	channelCount, sampleCount int
	noiseDB                   float64 // relative to the signal; 0 for no noise
	seed                      uint64
}

// drawInstantaneousScenario uses recordings with probability 1/2, and otherwise generated sources.
// One scenario in ten is underdetermined by one source.
func drawInstantaneousScenario(rng *rand.Rand, recordings [][]float32) instantaneousScenario {
	families := []string{"uniform", "laplace", "exponential", "bimodal", "student", "gaussian", "bursty", "sine"}
	s := instantaneousScenario{channelCount: 2 + rng.IntN(7), noiseDB: []float64{0, 0, -50, -30, -20, -10}[rng.IntN(6)], seed: rng.Uint64()}
	extraSources := rng.IntN(10) / 9
	if rng.IntN(2) == 0 {
		s.channelCount, s.sampleCount = min(s.channelCount, len(recordings)-extraSources), []int{16000, 48000, 112000}[rng.IntN(3)]
		for _, k := range rng.Perm(len(recordings))[:s.channelCount+extraSources] {
			s.sourceNames, s.recordings = append(s.sourceNames, fmt.Sprint(k)), append(s.recordings, recordings[k][:min(s.sampleCount, len(recordings[k]))])
		}
		return s
	}
	s.sampleCount = []int{300, 2000, 20000, 100000}[rng.IntN(4)]
	for range s.channelCount + extraSources {
		s.sourceNames = append(s.sourceNames, families[rng.IntN(len(families))])
	}
	return s
}

func (s instantaneousScenario) String() string {
	return fmt.Sprintf("%v, %d channels, %d samples, noise %g dB", s.sourceNames, s.channelCount, s.sampleCount, s.noiseDB)
}

func (s instantaneousScenario) separate(ctx context.Context) (outcome, error) {
	sources := series.FromRows(s.recordings...)
	if s.recordings == nil {
		var err error
		if sources, err = samples.Generate(s.sourceNames, s.sampleCount, s.seed); err != nil {
			return outcome{}, err
		}
	}
	_, covariance, err := whiten.Centre(ctx, sources)
	if err != nil {
		return outcome{}, err
	}
	n := sources.Rows
	unitMixing := mat.DenseCopyOf(samples.RandomMixing(n, n, 5, s.seed).Slice(0, s.channelCount, 0, n)) // for sources of unit variance
	var mixing, global mat.Dense
	mixing.Apply(func(_, j int, v float64) float64 { return v / math.Sqrt(covariance.At(j, j)) }, unitMixing)
	x, err := samples.Mix(series.Signal{Block: sources, Rate: 16000, Audio: s.recordings != nil || s.seed%2 == 0}, &mixing)
	if err == nil && s.noiseDB != 0 {
		x, err = samples.AddNoise(ctx, x, s.noiseDB, s.seed)
	}
	if err != nil {
		return outcome{}, err
	}
	model, result, err := bss.Fit(ctx, x, bss.Options{})
	if err != nil {
		return outcome{}, err
	}
	o := outcome{Result: result, sir: make([]float64, len(result.Sources)), hasCountError: len(result.Sources) < s.channelCount-s.countNoiseSources(x.Info())}
	if model.Unmixing == nil {
		outputs, err := model.Apply(x)
		if err == nil {
			err = o.measureSIR(ctx, series.Signal{Block: sources}, outputs, func(int) bool { return true })
		}
		return o, err
	}
	global.Mul(model.Unmixing, unitMixing)
	sourceSIR := metrics.SIR(&global)
	for source, output := range metrics.Match(&global) {
		if output >= 0 {
			o.sir[output] = sourceSIR[source]
		}
	}
	return o, nil
}

// countNoiseSources returns the number of sources that need no output: in audio, the Gaussian ones.
func (s instantaneousScenario) countNoiseSources(info series.Info) (count int) {
	for _, name := range s.sourceNames {
		if info.Audio && name == "gaussian" {
			count++
		}
	}
	return count
}
