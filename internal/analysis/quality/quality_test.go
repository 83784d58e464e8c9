package quality_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/readfault"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

const second = samples.Rate

// generateSpeech returns one anechoic speaker per row, with sensor noise at -60 dB.
func generateSpeech(speakerCount int, seconds float64, turns []samples.Turn, seed uint64) series.Block {
	room := samples.Room{Sources: speakerCount, Microphones: 1, Reverberation: 0.01, Seed: seed}
	recording := RecordConversation(samples.Conversation{Room: room, Seconds: seconds, Turns: turns})
	y := GenerateNoise(speakerCount, recording.Cols, -60, seed)
	for k, image := range recording.Images {
		kernel.AddScaled(kernel.RowView(y, k), float32(math.Pow(10, -MeasureLevel(image.Row(0))/20)), image)
	}
	return y
}

// addCrosstalk returns a copy of y with row 0 added to row 1 at levelDB, delayed by delay samples, from sample start on.
func addCrosstalk(y series.Block, levelDB float64, delay, start int) series.Block {
	withCrosstalk := y.Clone()
	kernel.AddScaled(kernel.RowView(withCrosstalk, 1).Slice(start+delay, y.Cols), float32(math.Pow(10, levelDB/20)), kernel.RowView(y, 0).Slice(start, y.Cols-delay))
	return withCrosstalk
}

func evaluateAudio(t *testing.T, y series.Block, filtered bool) quality.Report {
	return Must(quality.Case{Outputs: NewAudio(y), Filtered: filtered}.Evaluate(t.Context()))
}

// newFittedCase returns the case of an identity unmixing matrix whose training set is all of y.
func newFittedCase(y series.Signal) quality.Case {
	fit := &quality.Fit{TrainingSet: y.Block, Unmixing: dense.ToFloat32(dense.Identity(y.Rows)), HasSpectrum: y.Audio, Info: y.Info(), SampleAt: func(fraction float64) int { return int(fraction * float64(y.Cols)) }}
	return quality.Case{Outputs: y, Fit: fit}
}

func TestEvaluatePredictsSIROfKnownCrosstalk(t *testing.T) {
	SkipIfShort(t)
	for name, y := range map[string]series.Block{"alternating": generateSpeech(2, 20, nil, 1), "simultaneous": generateSpeech(2, 14, samples.AtOnce(2, 14), 1)} {
		for _, filtered := range []bool{false, true} {
			if report := evaluateAudio(t, y, filtered); report.Status != quality.Separated {
				t.Errorf("%s, filtered %t, without crosstalk: %v", name, filtered, report.Reasons())
			}
			for _, levelDB := range []float64{-8, -22} {
				withCrosstalk := addCrosstalk(y, levelDB, 40, 0)
				report, expectedSIR := evaluateAudio(t, withCrosstalk, filtered), MeasureSNR(y.Row(1), withCrosstalk.Row(1))
				if got := report.Sources[1].PredictedSIR; math.Abs(got-expectedSIR) > 4 || (report.Status == quality.Separated) != (levelDB < -20) || report.HasDiagnostic(quality.TransientCrosstalk) {
					t.Errorf("%s, filtered %t: predicted SIR is %.1f dB, expected %.1f; %v", name, filtered, got, expectedSIR, report.Reasons())
				}
			}
		}
	}
}

// Between continuously active speakers, only phase coherence shows crosstalk.
func TestPhaseCoherenceEstimatesSIRWithLowBias(t *testing.T) {
	SkipIfShort(t)
	y, bias := generateSpeech(2, 14, samples.AtOnce(2, 14), 1), 0.0
	for _, levelDB := range []float64{-8, -10, -12, -14} {
		bias += (evaluateAudio(t, addCrosstalk(y, levelDB, 40, 0), false).Sources[1].PredictedSIR + levelDB) / 4
	}
	if math.Abs(bias) > 2.8 {
		t.Errorf("the bias of the predicted SIR is %.1f dB, expected at most 2.8 in magnitude", bias)
	}
}

// Slow modulation of its sign makes the crosstalk incoherent, as long reverberation does.
func TestEvaluateDetectsIncoherentCrosstalk(t *testing.T) {
	y := generateSpeech(2, 12, nil, 1)
	for k, v := range y.Row(0) {
		y.Row(1)[k] += v * float32(math.Sqrt(2*0.1)*math.Cos(2*math.Pi*1.95*float64(k)/second))
	}
	if got := evaluateAudio(t, y, true).Sources[1].PredictedSIR; math.Abs(got-10) > 3 {
		t.Errorf("predicted SIR is %.1f dB, expected 10", got)
	}
}

func TestEvaluateIgnoresCommonNoiseAndOverlappingSpeech(t *testing.T) {
	SkipIfShort(t)
	noisy := generateSpeech(2, 14, nil, 1)
	kernel.AddScaled(noisy, 1, kernel.Broadcast(GenerateNoise(1, noisy.Cols, -10, 7), noisy))
	continuous := generateSpeech(2, 30, nil, 1) // for 6 s, output 1 is continuously active at a low level
	for k, v := range GenerateNoise(1, 6*second, -6, 3).Row(0) {
		continuous.Row(1)[12*second+k], continuous.Row(0)[12*second+k] = v, continuous.Row(0)[second+k%(2*second)]
	}
	for name, y := range map[string]series.Block{"common noise": noisy, "continuous activity": continuous, "four simultaneous speakers": generateSpeech(4, 20, samples.AtOnce(4, 20), 1)} {
		if report := evaluateAudio(t, y, true); report.HasDiagnostic(quality.TransientCrosstalk) || report.HasDiagnostic(quality.Dependent) {
			t.Errorf("%s: %v", name, report.Reasons())
		}
	}
}

func TestLineNoiseInSilenceIsNotTransientCrosstalk(t *testing.T) {
	y := series.Signal{Block: Must(samples.Generate([]string{"laplace", "uniform"}, 1<<15, 1))}
	silence := y.Slice(20000, 26000)
	kernel.Scale(silence, 0.01)
	kernel.AddScaled(y.Block, 0.05, kernel.Broadcast(Must(samples.Generate([]string{"sine"}, y.Cols, 1)), y.Block))
	if report := Must(newFittedCase(y).Evaluate(t.Context())); report.HasDiagnostic(quality.TransientCrosstalk) {
		t.Error(report.Reasons())
	}
}

func TestEvaluateDoesNotOverestimateCrosstalkInSensorData(t *testing.T) {
	for _, families := range [][]string{{"gaussian", "exponential"}, {"exponential", "exponential"}} {
		y := series.Signal{Block: series.NewBlock(2, 1<<16)}
		kernel.MatMul(y.Block, series.FromRows([]float64{1, 0.25}, []float64{-0.25, 1}), Must(samples.Generate(families, y.Cols, 1)))
		c := newFittedCase(y)
		c.Fit.SamplingCrosstalk, c.Fit.Contrast = []float64{1e-4, 1e-4}, []float64{1, 1}
		got := Must(c.Evaluate(t.Context())).Sources[1].PredictedSIR
		if math.Abs(got-12) > 5.5 {
			t.Errorf("%v: predicted SIR is %.1f dB, expected 12", families, got)
		}
	}
}

func TestEvaluateEstimatesSIRImprovement(t *testing.T) {
	y := generateSpeech(2, 10, nil, 1)
	report := Must(quality.Case{Outputs: NewAudio(addCrosstalk(y, -26, 40, 0)), Microphones: NewAudio(addCrosstalk(y, -6, 40, 0)), Filtered: true}.Evaluate(t.Context()))
	if improvement := report.Sources[1].SIRImprovement; math.Abs(improvement-20) > 4 {
		t.Errorf("SIR improvement is %.1f dB, expected 20", improvement)
	}
}

func TestEvaluateDetectsDelayedCrosstalk(t *testing.T) {
	SkipIfShort(t)
	y := generateSpeech(2, 20, nil, 2)
	for _, delay := range []int{second / 8, second / 2} {
		if report := evaluateAudio(t, addCrosstalk(y, -10, delay, 0), false); !report.HasDelayedCrosstalk() || !report.HasCrosstalk() || report.Status == quality.Separated {
			t.Errorf("delay of %d samples: HasDelayedCrosstalk is %t, %v", delay, report.HasDelayedCrosstalk(), report.Reasons())
		}
	}
	if report := evaluateAudio(t, y, false); report.HasDelayedCrosstalk() || report.HasCrosstalk() {
		t.Errorf("without crosstalk: HasDelayedCrosstalk is %t and HasCrosstalk is %t, expected false", report.HasDelayedCrosstalk(), report.HasCrosstalk())
	}
}

func TestEvaluateLocatesTransientCrosstalkAtEnd(t *testing.T) {
	SkipIfShort(t)
	const origin, start = 100 * second, 34 * second
	y := NewAudio(addCrosstalk(generateSpeech(2, 40, samples.AtOnce(2, 40), 3), -5, 0, start))
	for name, c := range map[string]quality.Case{"fixed matrix": newFittedCase(y), "adaptive matrix": {Outputs: y}, "filters": {Outputs: y, Filtered: true}} {
		c.Origin = origin
		report := Must(c.Evaluate(t.Context()))
		if !report.HasDiagnostic(quality.TransientCrosstalk) {
			t.Errorf("%s: %v", name, report.Reasons())
		} else if d := report.Diagnostics[0]; math.Abs(float64(d.From-origin-start)) > 3*second || d.To < origin+37*second || !slices.Contains(d.Sources, 2) || !strings.Contains(d.Reason, "2:1") {
			t.Errorf("%s: got %+v, expected transient crosstalk from 2:14 to 2:20", name, d)
		}
	}
}

// Crosstalk well below a rarely active speaker's active power is not reported, although it is large relative to their mean power.
func TestCrosstalkOfRareSpeakerIsRelativeToActivePower(t *testing.T) {
	SkipIfShort(t)
	y := generateSpeech(2, 60, []samples.Turn{{To: 28}, {Talker: 1, From: 28, To: 34}, {From: 30, To: 32}, {From: 34, To: 60}}, 4)
	kernel.AddScaled(kernel.RowView(y, 1).Slice(30*second, 32*second), 1.2, kernel.RowView(y, 0).Slice(30*second, 32*second))
	if report := evaluateAudio(t, y, true); slices.ContainsFunc(report.Diagnostics, func(d quality.Diagnostic) bool {
		return d.Cause == quality.TransientCrosstalk && slices.Contains(d.Sources, 2)
	}) {
		t.Error(report.Reasons())
	}
}

func TestHintSamplesRevealRarelyActiveSource(t *testing.T) {
	SkipIfShort(t)
	const onset = 146 * second // between two of the evenly spaced excerpts
	y, speech := GenerateNoise(2, 300*second, -60, 1), generateSpeech(2, 6, samples.AtOnce(2, 6), 1)
	for start := 0; start < y.Cols; start += speech.Cols {
		copy(y.Row(0)[start:], speech.Row(0))
	}
	copy(y.Row(1)[onset+second/2:], speech.Row(1)[:3*second])
	for _, hints := range [][]int{nil, {onset + second}} {
		if report := Must(quality.Case{Outputs: NewAudio(y), Filtered: true, HintSamples: hints}.Evaluate(t.Context())); report.Sources[1].NoiseOnly != (hints == nil) {
			t.Errorf("with hint samples %v: %v", hints, report.Reasons())
		}
	}
}

func TestEvaluateDistinguishesNoiseFloorFromStationarySource(t *testing.T) {
	speech := generateSpeech(2, 7, []samples.Turn{{To: 2.5}, {Talker: 1, From: 4, To: 7}}, 1)
	for name, c := range map[string]struct {
		levels      [2]float64 // of the noise in each output, in dB
		isNoiseOnly bool
	}{"unconnected input": {[2]float64{-80, -40}, true}, "diffuse noise": {[2]float64{-15, -15}, true}, "noise at speech level": {[2]float64{-3, -3}, false}, "stationary source in one output": {[2]float64{-60, -15}, false}} {
		y := series.FromRows(GenerateNoise(1, speech.Cols, c.levels[0], 8).Row(0), GenerateNoise(1, speech.Cols, c.levels[1], 9).Row(0))
		for k := range speech.Rows { // two speakers in one output
			kernel.AddScaled(kernel.RowView(y, 0), 1, kernel.RowView(speech, k))
		}
		for method, input := range map[string]quality.Case{"fixed matrix": newFittedCase(NewAudio(y)), "filters": {Outputs: NewAudio(y), Filtered: true}} {
			if report := Must(input.Evaluate(t.Context())); report.Sources[0].NoiseOnly || report.Sources[1].NoiseOnly != c.isNoiseOnly || c.isNoiseOnly && report.Status == quality.Separated {
				t.Errorf("%s, by %s: %v", name, method, report.Reasons())
			}
		}
	}
}

func TestEchoOfAnotherOutputIsNoiseOnly(t *testing.T) {
	recording := RecordConversation(samples.Conversation{Room: samples.Room{Sources: 1, Microphones: 2, Radius: 0.7, Distance: 0.1, Reverberation: 0.4}, Seconds: 7, SNR: 60})
	kernel.Scale(kernel.RowView(recording.Block, 1), 0.5)
	delayed := recording.Clone()
	kernel.Affine(delayed.Row(1)[second/16:], recording.Row(0)[:recording.Cols-second/16], 0.25, 0)
	for name, y := range map[string]series.Block{"distant microphone": recording.Block, "late reflection": delayed} {
		if report := evaluateAudio(t, y, true); report.Sources[0].NoiseOnly || !report.Sources[1].NoiseOnly {
			t.Errorf("%s: %v", name, report.Reasons())
		}
	}
}

func TestEvaluateFlagsGaussianNoise(t *testing.T) {
	for _, channels := range []int{1, 3} {
		y := NewAudio(GenerateNoise(channels, 3*second, -70, 5))
		for name, c := range map[string]quality.Case{"fixed matrix": newFittedCase(y), "adaptive matrix": {Outputs: y}, "filters": {Outputs: y, Filtered: true}} {
			if report := Must(c.Evaluate(t.Context())); !report.HasDiagnostic(quality.Gaussian) {
				t.Errorf("%s, %d channels: %v", name, channels, report.Reasons())
			}
		}
	}
}

// A rotation leaves outputs uncorrelated, as whitening does.
func TestUncorrelatedMixturesAreDependent(t *testing.T) {
	for _, family := range []string{"uniform", "laplace", "bimodal", "exponential", "speech"} {
		s := Must(samples.Generate([]string{family, family}, 30000, 1))
		for _, sir := range []float64{3, 10} {
			sin, cos := math.Sincos(math.Atan(math.Pow(10, -sir/20)))
			y := series.Signal{Block: series.NewBlock(2, s.Cols), Rate: 250}
			kernel.MatMul(y.Block, series.FromRows([]float64{cos, sin}, []float64{-sin, cos}), s)
			if family == "speech" {
				y = NewAudio(y.Block)
			}
			report := Must(newFittedCase(y).Evaluate(t.Context()))
			if got := report.Sources[0].PredictedSIR; report.Status == quality.Separated || got > sir+6 {
				t.Errorf("%s at %g dB: %s at %.1f dB, %v", family, sir, report.Status, got, report.Reasons())
			}
		}
	}
}

// Each of about five tests has a false alarm rate of 1 in 200.
func TestFalseAlarmRateOnIndependentOutputs(t *testing.T) {
	SkipIfShort(t)
	const trialCount = 80
	families, falseAlarmCount := []string{"uniform", "laplace", "bursty", "bimodal", "exponential"}, 0
	for seed := range uint64(trialCount) {
		y := series.Signal{Block: Must(samples.Generate(families[seed%3:], 1<<14, seed)), Rate: samples.Rate, Audio: seed%2 == 0}
		if report := Must(newFittedCase(y).Evaluate(t.Context())); slices.ContainsFunc(report.Sources, func(s quality.Source) bool { return s.Dependence > 0 }) {
			falseAlarmCount++
		}
	}
	if falseAlarmCount > trialCount/20 {
		t.Errorf("%d false alarms in %d trials, expected at most 5%%", falseAlarmCount, trialCount)
	}
}

func TestEvaluateFlagsSamplingErrorAndNonconvergence(t *testing.T) {
	y := series.Signal{Block: Must(samples.Generate([]string{"uniform", "uniform"}, 20000, 1))}
	c := newFittedCase(y)
	c.Fit.SamplingCrosstalk, c.Fit.Contrast = []float64{1e-4, 0.02}, []float64{1, 1}
	if report := Must(c.Evaluate(t.Context())); len(report.Diagnostics) != 2 || !report.HasDiagnostic(quality.Uncertain) || !report.HasDiagnostic(quality.Unconverged) || report.SelectOutputs([]int{0}).HasDiagnostic(quality.Uncertain) {
		t.Error(report.Reasons())
	}
	y.Block = Must(samples.Generate([]string{"binary", "binary"}, 100, 1))
	if report := Must(newFittedCase(y).Evaluate(t.Context())); report.Status == quality.Separated {
		t.Errorf("the status is separated with only 100 samples: %+v", report.Sources)
	}
}

// These outputs are independent, but the default subsample gives a marginal false alarm.
func TestEvaluateRetestsMarginalCrosstalkOnMoreSamples(t *testing.T) {
	y := series.Signal{Block: Must(samples.Generate([]string{"laplace", "laplace", "laplace", "uniform"}, 1<<17, 1)), Rate: samples.Rate, Audio: true}
	for i := range y.Rows {
		shift := 44865 * i % y.Cols
		copy(y.Row(i), slices.Concat(y.Row(i)[shift:], y.Row(i)[:shift]))
	}
	c := newFittedCase(y)
	c.Outputs = nil
	if report := Must(c.Evaluate(t.Context())); report.HasDiagnostic(quality.Dependent) {
		t.Error(report.Reasons())
	}
}

func TestFindDuplicateOutputsDetectsCorrelatedEnvelopes(t *testing.T) {
	SkipIfShort(t)
	y := generateSpeech(3, 12, samples.AtOnce(3, 12), 1)
	if duplicates := evaluateAudio(t, y, true).FindDuplicateOutputs(); duplicates != nil {
		t.Errorf("three distinct speakers gave the duplicates %v, expected none", duplicates)
	}
	noise := GenerateNoise(1, y.Cols, 0, 2)
	kernel.MulElem(kernel.RowView(y, 2), kernel.RowView(y, 0), noise) // the same envelope, with incoherent phase
	report := evaluateAudio(t, y, true)
	if !slices.Equal(report.FindDuplicateOutputs(), []int{1, 3}) || !slices.Equal(report.SelectOutputs([]int{0, 2}).FindDuplicateOutputs(), []int{1, 2}) || report.SelectOutputs([]int{1, 2}).FindDuplicateOutputs() != nil {
		t.Errorf("duplicates are %v, expected [1 3]", report.FindDuplicateOutputs())
	}
}

func TestEvaluateReturnsReadErrors(t *testing.T) {
	// The transient crosstalk makes Evaluate read its interval too.
	y := NewAudio(addCrosstalk(generateSpeech(2, 8, samples.AtOnce(2, 8), 3), -5, 0, 6*second))
	readfault.AssertReturnsErrors(t, 32, func(wrap func(series.Reader) series.Reader) error {
		c := newFittedCase(y)
		c.Outputs, c.Microphones = wrap(y), wrap(y)
		_, err := c.Evaluate(t.Context())
		return err
	})
}
