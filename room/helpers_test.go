package room

import (
	"context"
	"math"
	"slices"

	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func mustLoad(r series.Reader, err error) series.Signal {
	return Must(series.Load(context.Background(), Must(r, err)))
}

// measureMinGain returns the minimum SNR improvement of an output over its reference channel, in dB.
func measureMinGain(s samples.Take, m *Model, outputs series.Block) float64 {
	var gains []float64
	for i := range outputs.Rows {
		mic, best := m.Microphone(i), math.Inf(-1)
		for _, image := range s.Images {
			if after := MeasureSNR(image.Row(mic), outputs.Row(i)); after > 0 {
				best = after - MeasureSNR(image.Row(mic), s.Row(mic))
			}
		}
		gains = append(gains, best)
	}
	return slices.Min(gains)
}

func fitAndSeparate(r series.Reader, settings Settings) (*Model, Diagnosis, series.Block) {
	model, diagnosis, err := Fit(context.Background(), r, settings)
	return model, diagnosis, mustLoad(Must(model, err).Separate(r)).Block
}
