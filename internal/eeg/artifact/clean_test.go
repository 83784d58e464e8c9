package artifact_test

import (
	"cmp"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/eeg/eegtest"
	"github.com/bss/bss/internal/linalg/kernel"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

func isEqual(a, b series.Block) bool {
	return !slices.ContainsFunc(series.Indices(a.Rows), func(c int) bool { return !slices.Equal(a.Row(c), b.Row(c)) })
}

func mustClean(t *testing.T, r series.Reader, removal bss.Removal) (series.Signal, *bss.Cleaned) {
	t.Helper()
	signal, result, err := bss.Clean(t.Context(), r, removal, bss.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return signal, result
}

func listDetectedKinds(result *bss.Cleaned) (kinds []bss.Label) {
	for _, f := range result.Artifacts.Found {
		kinds = append(kinds, f.Kind)
	}
	return kinds
}

func TestCleanDetectsAndRemovesEachArtifactClass(t *testing.T) {
	SkipIfShort(t)
	all := []bss.Label{bss.Eyes, bss.Heart, bss.Muscle, bss.Mains, bss.OneChannel}
	for i, kinds := range append(slices.Collect(slices.Chunk(all, 1)), all) {
		eeg := eegtest.Simulate(eegtest.TenTwenty, []float64{128, 250, 500}[i%3], 60, uint64(i)).AddArtifacts(kinds...).AddDrift()
		after, result := mustClean(t, eeg, bss.Removal{})
		if reductionDB := eeg.MeasureErrorDB(eeg.Block) - eeg.MeasureErrorDB(after.Block); reductionDB < 7 || result.Verdict != bss.WasCleaned || !slices.Equal(listDetectedKinds(result), kinds) {
			t.Errorf("%v: the error fell by %.1f dB; %s: %v", kinds, reductionDB, result.Verdict, result.Reasons)
		}
	}
}

func TestCleanLeavesArtifactFreeEEGUnchanged(t *testing.T) {
	eeg := eegtest.Simulate("Fp1 Fp2 C3 C4 P7 P8 O1 O2", 128, 40, 1)
	for _, removal := range []bss.Removal{{}, {Like: []string{"Fp1", "Fp2"}}} {
		after, result := mustClean(t, eeg, removal)
		if !isEqual(after.Block, eeg.Block) || result.Verdict != bss.WasClean || len(result.Warnings) != len(removal.Like) {
			t.Errorf("%+v: %s, removed %v, %v", removal, result.Verdict, result.Removed, result.Warnings)
		}
	}
	if _, result := mustClean(t, eeg, bss.Removal{Like: []string{"Fp1"}, Threshold: 0.3}); len(result.Removed) == 0 {
		t.Error("with a threshold, labels must be ignored")
	}
}

func TestCleanRemovesOnlyRequestedArtifactsAndReportsResidual(t *testing.T) {
	SkipIfShort(t)
	eeg := eegtest.Simulate(eegtest.TenTwenty, 128, 60, 2).AddArtifacts(bss.Eyes)
	withBlinks := eeg.Clone()
	eeg.AddArtifacts(bss.Mains)
	after, result := mustClean(t, eeg, bss.Removal{Kinds: []bss.Label{bss.Mains}})
	if residual := eegtest.MeasureDifferenceStdDev(after.Row(0), withBlinks.Row(0)); residual > 2 || result.Verdict != bss.Noisy || len(result.Removed) > 0 {
		t.Errorf("only line noise should be removed: the residual is %.1f uV; %s", residual, result.Verdict)
	}
	var lineNoisePower, ocularPower, totalPower float64
	for c := range eeg.Rows {
		lineNoisePower, ocularPower = lineNoisePower+math.Pow(eegtest.MeasureDifferenceStdDev(eeg.Row(c), withBlinks.Row(c)), 2), ocularPower+math.Pow(eegtest.MeasureDifferenceStdDev(withBlinks.Row(c), eeg.Brain.Row(c)), 2)
		totalPower += math.Pow(eegtest.MeasureDifferenceStdDev(eeg.Row(c), make([]float32, eeg.Cols)), 2)
	}
	if a := result.Artifacts; math.Abs(a.RemovedVariance-lineNoisePower/totalPower) > 0.06 || math.Abs(a.LeftVariance-ocularPower/(totalPower-lineNoisePower)) > 0.15 {
		t.Errorf("%+v, expected %.2f removed and %.2f remaining", a, lineNoisePower/totalPower, ocularPower/(totalPower-lineNoisePower))
	}
	after, result = mustClean(t, eeg, bss.Removal{Like: []string{"fp1"}})
	if len(result.Removed) != 1 || result.Labels[result.Removed[0]-1].Kind != bss.Eyes || math.Abs(eeg.MeasureErrorDB(after.Block)-10*math.Log10(lineNoisePower/19)) > 0.1 {
		t.Errorf("blinks should be removed, and line noise kept: %v", result.Reasons)
	}
	if after, _ = mustClean(t, eeg, bss.Removal{Like: []string{"Fp1"}, Keep: result.Removed}); !isEqual(after.Block, eeg.Block) {
		t.Error("a source in Keep was removed")
	}
	if _, result = mustClean(t, eeg, bss.Removal{Sources: []int{2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}}); !strings.Contains(strings.Join(result.Warnings, ""), "much of the signal was removed") {
		t.Errorf("removing the brain gave the warnings %q", result.Warnings)
	}
}

func TestCleanDetectsBlinksWithNoisyReference(t *testing.T) {
	SkipIfShort(t)
	eeg := eegtest.Simulate(eegtest.TenTwenty, 250, 40, 15).AddArtifacts(bss.Eyes)
	for t := range eeg.Cols {
		eeg.Row(eeg.ChannelIndex("F8"))[t] += float32(25 * eeg.Rand.NormFloat64())
	}
	if after, result := mustClean(t, eeg, bss.Removal{Like: []string{"F8"}}); eegtest.MeasureDifferenceStdDev(after.Row(0), eeg.Brain.Row(0)) > 8 {
		t.Errorf("%v; %v", result.Reasons, result.Matches)
	}
}

func TestBadChannelDoesNotContaminateOtherChannels(t *testing.T) {
	SkipIfShort(t)
	glitch, noisy := eegtest.Simulate(eegtest.TenTwenty, 128, 40, 16).AddArtifacts(bss.Eyes, bss.Mains), eegtest.Simulate(eegtest.TenTwenty, 128, 40, 16).AddArtifacts(bss.Eyes, bss.Mains)
	glitch.Row(3)[3000], glitch.Brain.Row(3)[3000] = 1e7, 1e7
	for t := range noisy.Cols {
		noisy.Row(3)[t] += float32(300 * noisy.Rand.NormFloat64())
	}
	copy(noisy.Brain.Row(3), noisy.Row(3))
	for eeg, expected := range map[*eegtest.Recording]bss.Verdict{glitch: bss.WasCleaned, noisy: bss.Noisy} {
		after, result := mustClean(t, eeg, bss.Removal{})
		if reductionDB := eeg.MeasureErrorDB(eeg.Block) - eeg.MeasureErrorDB(after.Block); reductionDB < 20 || result.Verdict != expected {
			t.Errorf("the error fell by %.1f dB: %v", reductionDB, result.Reasons)
		}
	}
}

func TestFitExcludesMovementAndMarkedSegments(t *testing.T) {
	SkipIfShort(t)
	for _, cause := range []string{"movement", "marked bad"} {
		eeg := eegtest.Simulate(eegtest.TenTwenty, 128, 80, 3).AddArtifacts(bss.Eyes)
		from, to := 50*128, 65*128
		for c := range eeg.Rows {
			phase, frequencyHz := 7*eeg.Rand.Float64(), 1+5*eeg.Rand.Float64()
			for t := from; t < to; t++ {
				eeg.Row(c)[t] += float32(300 * math.Sin(phase+2*math.Pi*frequencyHz*float64(t)/eeg.Rate))
			}
		}
		if cause == "marked bad" {
			eeg.Bad = []series.Span{{From: from - 128, To: to + 128}}
		}
		after, result := mustClean(t, eeg, bss.Removal{})
		if reductionDB := eeg.MeasureErrorDB(eeg.Slice(0, from-256)) - eeg.MeasureErrorDB(after.Slice(0, from-256)); reductionDB < 15 || result.Verdict != bss.Noisy || math.Abs(result.Artifacts.BadTime-17.0/80) > 0.03 {
			t.Errorf("%s: the error fell by %.1f dB; %s: %v", cause, reductionDB, result.Verdict, result.Reasons)
		}
		if !slices.ContainsFunc(result.Separation.LeftOut, func(l bss.LeftOut) bool {
			return l.Cause == cause && l.From <= from && l.To >= to && l.To-l.From < 20*128
		}) {
			t.Errorf("%s: excluded %v", cause, result.Separation.LeftOut)
		}
	}
}

func TestCleanNeverIncreasesChannelVariance(t *testing.T) {
	SkipIfShort(t)
	dir := t.TempDir()
	first := eegtest.Simulate(eegtest.TenTwenty, 128, 60, 4).AddArtifacts(bss.Eyes)
	model, _, err := bss.Fit(t.Context(), first, bss.Options{})
	if err != nil {
		t.Fatal(err)
	}
	stored, err := model.MarshalJSON()
	if err = cmp.Or(err, os.WriteFile(filepath.Join(dir, "model.json"), stored, 0o666)); err != nil {
		t.Fatal(err)
	}
	flat := eegtest.Simulate(eegtest.TenTwenty, 128, 60, 4).AddArtifacts(bss.Eyes)
	clear(flat.Row(flat.ChannelIndex("F3")))
	clear(flat.Brain.Row(flat.ChannelIndex("F3")))
	changed := eegtest.Simulate(eegtest.TenTwenty, 128, 60, 4).AddArtifacts(bss.Eyes)
	copy(changed.Row(changed.ChannelIndex("F4")), changed.Brain.Row(changed.ChannelIndex("F4")))
	for name, c := range map[string]struct {
		*eegtest.Recording
		removal bss.Removal
	}{
		"a flat channel":                 {flat, bss.Removal{Model: dir}},
		"a flat channel by number":       {flat, bss.Removal{Model: dir, Sources: []int{1}}},
		"a topography that changed":      {changed, bss.Removal{Model: dir, Sources: []int{1}}},
		"drift and line noise by number": {eegtest.Simulate(eegtest.TenTwenty, 128, 60, 4).AddArtifacts(bss.Eyes, bss.Mains).AddDrift(), bss.Removal{Sources: []int{1, 19}}},
	} {
		after, _ := mustClean(t, c.Recording, c.removal)
		zeros := make([]float32, after.Cols)
		for row, channel := range c.Channels {
			if stdDevBefore, stdDevAfter := eegtest.MeasureDifferenceStdDev(c.Row(row), zeros), eegtest.MeasureDifferenceStdDev(after.Row(row), zeros); stdDevAfter > 1.05*stdDevBefore {
				t.Errorf("%s: %s grew from %.1f to %.1f", name, channel.Name, stdDevBefore, stdDevAfter)
			}
		}
		if reductionDB := c.MeasureErrorDB(c.Block) - c.MeasureErrorDB(after.Block); c.Recording == flat && reductionDB < 12 {
			t.Errorf("%s: the error fell by %.1f dB", name, reductionDB)
		}
	}
}

func TestCleanPreservesEventRelatedPotentialAmplitude(t *testing.T) {
	SkipIfShort(t)
	var cleaned [2]series.Signal
	var eeg *eegtest.Recording
	for i := range cleaned {
		eeg = eegtest.Simulate(eegtest.TenTwenty, 128, 90, 5).AddArtifacts(bss.Eyes, bss.Heart, bss.Muscle, bss.Mains)
		eeg.AddSource(eeg.NewTopography(0, 0.5, 0.6, 8*float64(i)), func(t int) float64 { return eegtest.NewGaussianPulse(0.3, 0.06)(float64(t%128) / 128) })
		cleaned[i], _ = mustClean(t, eeg, bss.Removal{})
	}
	mean, fz := 0.0, eeg.ChannelIndex("Fz")
	for t := 38; t < eeg.Cols; t += 128 {
		mean += float64(cleaned[1].Row(fz)[t]-cleaned[0].Row(fz)[t]) / 90
	}
	if expected := eeg.NewTopography(0, 0.5, 0.6, 8)(fz); math.Abs(mean/expected-1) > 0.05 {
		t.Errorf("a peak of %.2f uV became %.2f", expected, mean)
	}
}

func TestCleanWorksWithoutElectrodeNamesAndPreservesEOG(t *testing.T) {
	SkipIfShort(t)
	eeg := eegtest.Simulate(eegtest.TenTwenty, 128, 60, 6).AddArtifacts(bss.Eyes, bss.Muscle)
	eeg.Channels = series.Numbered("A", eeg.Rows)
	eeg.Channels[0].Name = "VEOG"
	_, fitted, err := bss.Fit(t.Context(), eeg, bss.Options{})
	if err != nil || fitted.Sources[0].Label != bss.Eyes || fitted.Sources[0].Evidence == "" {
		t.Fatalf("%+v, %v", fitted, err)
	}
	after, result := mustClean(t, eeg, bss.Removal{})
	if !slices.Equal(after.Row(0), eeg.Row(0)) || eegtest.MeasureDifferenceStdDev(after.Row(1), eeg.Brain.Row(1)) > 0.25*eegtest.MeasureDifferenceStdDev(eeg.Row(1), eeg.Brain.Row(1)) {
		t.Errorf("VEOG should be unchanged, and the adjacent channel cleaned: %v", result.Reasons)
	}
}

func TestCleanPreservesMuscleActivityInEMG(t *testing.T) {
	SkipIfShort(t)
	eeg := eegtest.Simulate("T7 T8 F7 P8", 500, 30, 7)
	eeg.Clear()
	for c := range eeg.Rows - 1 {
		envelope := eeg.NewEventTrain(1, 3, eegtest.NewGaussianPulse(0.5, 0.2))
		eeg.AddSource(eeg.NewTopography(eeg.Positions[c].X, eeg.Positions[c].Y, 0.5, 20), func(t int) float64 { return (0.1 + envelope(t)) * eeg.Rand.NormFloat64() })
	}
	eeg.Brain = eeg.Clone()
	eeg.AddArtifacts(bss.Heart, bss.Mains).Channels = series.Numbered("EMG", eeg.Rows)
	after, result := mustClean(t, eeg, bss.Removal{})
	if slices.Contains(listDetectedKinds(result), bss.Muscle) || eeg.MeasureErrorDB(after.Block) > 6 {
		t.Errorf("the error is %.1f dB; %v", eeg.MeasureErrorDB(after.Block), result.Reasons)
	}
}

// A mixture of line noise and a low-frequency sinusoid has a 1/f-like spectrum, as EEG does, but must not be filtered.
func TestNoiselessMixtureKeepsLineNoiseAndLowFrequencySources(t *testing.T) {
	eeg := eegtest.Simulate("Cz Pz Fz", 250, 20, 8)
	eeg.Clear()
	sources := []func(t int) float64{
		func(t int) float64 { return math.Sin(2 * math.Pi * 50 * float64(t) / 250) },
		func(t int) float64 { return math.Sin(2 * math.Pi * 0.3 * float64(t) / 250) },
		func(t int) float64 { return float64(t%71)/20 - 1.75 },
	}
	for _, source := range sources {
		eeg.AddSource(func(int) float64 { return eeg.Rand.NormFloat64() }, source)
	}
	_, result, err := bss.Fit(t.Context(), eeg, bss.Options{})
	if err != nil || len(result.Sources) != 3 || result.Verdict != bss.Separated || !slices.ContainsFunc(result.Sources, func(s bss.Source) bool { return s.Label == bss.Mains }) {
		t.Errorf("%+v, %v", result, err)
	}
}

func TestLowFrequencySourcesAreSeparatedDespiteElectrodeNames(t *testing.T) {
	for seed := range uint64(8) {
		eeg := eegtest.Simulate("Fp1 Fp2 Cz", 250, 8, seed)
		eeg.Clear()
		sine := make([]float32, eeg.Cols)
		for k, shape := range []func(float64) float64{
			func(t float64) float64 { return math.Copysign(1, math.Sin(3*t)) },
			func(t float64) float64 { return 2*math.Mod(t, 1) - 1 },
			func(t float64) float64 { return math.Sin(2 * t) },
		} {
			eeg.AddSource(func(c int) float64 { return []float64{1, 0.5, -0.4}[(c+k)%3] }, func(t int) float64 {
				sine[t] = float32(shape(float64(t)/250) + 0.2*eeg.Rand.NormFloat64())
				return float64(sine[t])
			})
		}
		sources, _, err := bss.Separate(t.Context(), eeg, bss.Options{})
		if err != nil || !slices.ContainsFunc(series.Indices(sources.Rows), func(k int) bool {
			return math.Pow(kernel.Dot(sine, sources.Row(k)), 2) > 0.85*kernel.Energy(sine)*kernel.Energy(sources.Row(k))
		}) {
			t.Errorf("seed %d: the sine was lost; %v", seed, err)
		}
	}
}

func TestCleanReportsUnclassifiableRecordings(t *testing.T) {
	short := eegtest.Simulate("Fp1 Fp2 T7 O2", 250, 5, 9).AddArtifacts(bss.Muscle)
	if after, result := mustClean(t, short, bss.Removal{}); result.Verdict != bss.Noisy || !isEqual(after.Block, short.Block) {
		t.Errorf("five seconds: %s, %v", result.Verdict, result.Reasons)
	}
	whiteNoise := eegtest.Simulate("Fp1 Fp2 T7 O2", 128, 10, 9)
	for i := range whiteNoise.Data {
		whiteNoise.Data[i] = float32(whiteNoise.Rand.NormFloat64())
	}
	if _, result := mustClean(t, whiteNoise, bss.Removal{}); result.Verdict != bss.Noisy {
		t.Errorf("white noise: %s, %v", result.Verdict, result.Reasons)
	}
	short.Bad = []series.Span{{To: short.Cols}}
	if _, _, err := bss.Clean(t.Context(), short, bss.Removal{}, bss.Options{}); err == nil {
		t.Error("a recording that is all bad was cleaned")
	}
	short.Rate = 0
	_, _, err := bss.Clean(t.Context(), short, bss.Removal{}, bss.Options{})
	if optionError, ok := errors.AsType[*option.Error](err); !ok || optionError.Name != "rate" {
		t.Errorf("no rate: %v", err)
	}
}
