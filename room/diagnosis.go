package room

import (
	"context"
	"slices"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/series"
)

// Diagnosis is a blind estimate of the quality of a fit.
type Diagnosis struct {
	Sources []Quality // one for each source
	Unused  []int     // channels, from 0, that were silent or duplicates
	Frame   int       // the filter length in taps
	Seconds float64   // the duration of the training set; zero if the sample rate is unknown
	// Converged is whether the last iteration changed the outputs by under 1% of their power.
	Converged bool
}

// Quality describes one source. Its estimates are accurate to a few dB.
type Quality struct {
	Microphone int     // the reference channel, from 0
	Share      float64 // the source's fraction of that channel's power
	Gain       float64 // the SIR improvement over that channel, in dB
	SIR        float64 // the signal-to-interference ratio, in dB
	Dependence float64 // the maximum phase coherence with another output, from 0 to 1
}

// diagnoseModel evaluates the outputs of m on r.
func diagnoseModel(ctx context.Context, m *auxiva.Model, r series.Reader) (Diagnosis, error) {
	d := Diagnosis{Frame: m.TapCount, Unused: slices.DeleteFunc(series.Indices(m.Channels), func(c int) bool { return slices.Contains(m.Microphones, c) })}
	references := m.ReferenceChannels()
	report, err := quality.Case{Outputs: m.Separate(r), Microphones: series.Select(r, references), Filtered: true}.Evaluate(ctx)
	for k, s := range report.Sources {
		d.Sources = append(d.Sources, Quality{references[k], 1 / (1 + s.InterferenceRatio), s.SIRImprovement, s.PredictedSIR, s.Dependence})
	}
	return d, err
}
