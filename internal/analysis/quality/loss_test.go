package quality_test

import (
	"math"
	"testing"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// evaluateImages evaluates outputs that are weighted sums of the speakers' images: gains[k][i] is the gain of
// speaker i in output k, at microphone k.
func evaluateImages(t *testing.T, recording samples.Take, gains ...[]float32) quality.Report {
	outputs := series.NewBlock(len(gains), recording.Cols)
	for k, row := range gains {
		for i, gain := range row {
			kernel.AddScaled(kernel.RowView(outputs, k), gain, kernel.RowView(recording.Images[i], k))
		}
	}
	input := quality.Case{Outputs: scenariotest.NewAudio(outputs), Input: recording, References: series.Indices(len(gains)), Filtered: true}
	return scenariotest.Must(input.Evaluate(t.Context()))
}

func TestLossIsMeasuredAgainstTheInput(t *testing.T) {
	recording := scenariotest.RecordConversation(samples.Conversation{Room: samples.Table(3, 3), Seconds: 18, SNR: 50})
	exact := evaluateImages(t, recording, []float32{1, 0, 0}, []float32{0, 1, 0}, []float32{0, 0, 1})
	if exact.Status != quality.Separated || quality.ToLevelDB(exact.Residual) > -20 || quality.ToLevelDB(exact.Sources[0].Distortion) > -20 {
		t.Errorf("exact outputs: %v, residual %g, distortion %g", exact.Reasons(), exact.Residual, exact.Sources[0].Distortion)
	}
	dropped := evaluateImages(t, recording, []float32{1, 0, 0}, []float32{0, 1, 0})
	if !dropped.HasDiagnostic(quality.Residual) || dropped.Residual < 0.1 || dropped.Residual > 0.4 {
		t.Errorf("one of three speakers dropped: %v, residual %g, expected up to its 1/3 of the power", dropped.Reasons(), dropped.Residual)
	}
	attenuated := evaluateImages(t, recording, []float32{0.4, 0, 0}, []float32{0, 1, 0}, []float32{0, 0, 1})
	if got := attenuated.Sources[0].Distortion; !attenuated.HasDiagnostic(quality.Distorted) || math.Abs(got-0.6*0.6) > 0.03 {
		t.Errorf("a gain of 0.4: %v, distortion %g, expected 0.36", attenuated.Reasons(), got)
	}
	leaky := evaluateImages(t, recording, []float32{1, 0.1, 0.1}, []float32{0.1, 1, 0.1}, []float32{0.1, 0.1, 1})
	if got := leaky.Sources[0].SIRImprovement; math.Abs(got-20) > 2 {
		t.Errorf("the other speakers fell by %.1f dB, expected 20", got)
	}
}

func TestUnchangedMicrophonesHaveNoSIRImprovement(t *testing.T) {
	recording := scenariotest.RecordConversation(samples.Conversation{Room: samples.Podcast(2), Seconds: 10})
	for k, source := range evaluateImages(t, recording, []float32{1, 1}, []float32{1, 1}).Sources {
		if source.SIRImprovement > 0.01 {
			t.Errorf("output %d: %.2f dB, expected 0", k, source.SIRImprovement)
		}
	}
}

func TestOutputFarBelowTheOtherIsNoEvidenceOfSeparation(t *testing.T) {
	outputs := scenariotest.LoadRecordings(2, 7).Clone()
	kernel.Scale(kernel.RowView(outputs, 1), 0.02)
	mixed := outputs.Clone()
	kernel.AddScaled(kernel.RowView(mixed, 1), 1, kernel.RowView(outputs, 0))
	for name, c := range map[string]struct {
		microphones series.Block
		expected    bool
	}{"the difference of two channels": {mixed, true}, "a low-level channel": {outputs, false}} {
		input := quality.Case{Outputs: scenariotest.NewAudio(outputs), Microphones: scenariotest.NewAudio(c.microphones)}
		if report := scenariotest.Must(input.Evaluate(t.Context())); report.HasDiagnostic(quality.SourceCount) != c.expected {
			t.Errorf("%s: %v, expected a diagnostic of the count: %v", name, report.Reasons(), c.expected)
		}
	}
}
