package artifact_test

import (
	"math"
	"slices"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/eeg/eegtest"
	"github.com/bss/bss/internal/linalg/kernel"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/series"
)

// measureRetained returns the fraction of the amplitude of the signal before - background, which
// was added to channel c, that is in after - background. It ignores the mean of each second.
func measureRetained(background, before, after series.Block, c, sampleRate int) float64 {
	var product, energy float64
	for start := 0; start+sampleRate <= before.Cols; start += sampleRate {
		var addedSum, retainedSum float64
		for t := start; t < start+sampleRate; t++ {
			added, retained := float64(before.Row(c)[t]-background.Row(c)[t]), float64(after.Row(c)[t]-background.Row(c)[t])
			product, energy, addedSum, retainedSum = product+added*retained, energy+added*added, addedSum+added, retainedSum+retained
		}
		product, energy = product-addedSum*retainedSum/float64(sampleRate), energy-addedSum*addedSum/float64(sampleRate)
	}
	return product / energy
}

// addFrequentBlinks adds 43 blinks a minute, whose later part has another topography, as the eyelid's has.
func addFrequentBlinks(eeg *eegtest.Recording) *eegtest.Recording {
	elapsed := eeg.NewEventTrain(0.8, 2, func(seconds float64) float64 { return seconds })
	times := make([]float64, eeg.Cols)
	for t := range times {
		times[t] = elapsed(t)
	}
	eeg.AddSource(eeg.NewTopography(0, 1.2, 0.35, 500), func(t int) float64 { return eegtest.NewGaussianPulse(0.3, 0.07)(times[t]) })
	eeg.AddSource(eeg.NewTopography(0, 1.1, 0.6, 80), func(t int) float64 { return eegtest.NewGaussianPulse(0.42, 0.08)(times[t]) })
	return eeg
}

func TestFrequentBlinksAreRemovedFully(t *testing.T) {
	SkipIfShort(t)
	eeg := addFrequentBlinks(eegtest.Simulate(eegtest.TenTwenty, 128, 60, 21))
	after, result := mustClean(t, eeg, bss.Removal{})
	if retained := measureRetained(eeg.Brain, eeg.Block, after.Block, 0, 128); math.Abs(retained) > 0.03 {
		t.Errorf("%.1f%% of the blinks is left: %v", 100*retained, result.Reasons)
	}
}

func TestCleanIsStableUnderRoundingErrors(t *testing.T) {
	SkipIfShort(t)
	eeg := addFrequentBlinks(eegtest.Simulate(eegtest.TenTwenty, 128, 60, 22)).AddArtifacts(bss.Heart, bss.Muscle)
	first, _ := mustClean(t, eeg, bss.Removal{})
	for i := range eeg.Data {
		eeg.Data[i] *= 1 + 2e-7*float32(eeg.Rand.NormFloat64())
	}
	second, _ := mustClean(t, eeg, bss.Removal{})
	kernel.AddScaled(second.Block, -1, first.Block)
	if changeDB := 10 * math.Log10(kernel.Energy(second.Data)/kernel.Energy(first.Data)); changeDB > -30 {
		t.Errorf("the output changed by %.1f dB", changeDB)
	}
}

func TestReferenceSelectsBlinksInUnnamedChannelsWithLineNoise(t *testing.T) {
	SkipIfShort(t)
	eeg := eegtest.Simulate("Fp1 Fp2 C3 C4 P7 P8 O1 O2", 250, 60, 23)
	for i := range eeg.Data { // a white spectrum, so that nothing but the blinks identifies EEG
		eeg.Data[i] = 10 * float32(eeg.Rand.NormFloat64())
	}
	eeg.AddSource(func(int) float64 { return 300 }, func(t int) float64 { return math.Sin(2 * math.Pi * 60 * float64(t) / 250) })
	background := eeg.Clone()
	eeg.AddArtifacts(bss.Eyes).Channels = series.Numbered("E", eeg.Rows)
	after, result := mustClean(t, eeg, bss.Removal{Like: []string{eeg.Channels[0].Name}})
	if retained := measureRetained(background, eeg.Block, after.Block, 0, 250); math.Abs(retained) > 0.1 {
		t.Errorf("%.0f%% of the blinks is left: %v", 100*retained, result.Reasons)
	}
	if _, result = mustClean(t, eeg, bss.Removal{}); len(result.Removed) > 0 {
		t.Errorf("without positions or a reference, components %v were removed", result.Removed)
	}
}

// A headband's reference is on the forehead, so blinks nearly cancel in AF7, and are largest behind the ears.
func TestForeheadReferenceSelectsBlinksOnHeadband(t *testing.T) {
	SkipIfShort(t)
	eeg := eegtest.Simulate("TP9 AF7 AF8 TP10", 256, 60, 24)
	eeg.AddSource(func(c int) float64 { return []float64{-150, 2, -3, -150}[c] }, eeg.NewEventTrain(2, 5, eegtest.NewGaussianPulse(0.3, 0.07)))
	after, result := mustClean(t, eeg, bss.Removal{Like: []string{"AF7"}})
	if retained := measureRetained(eeg.Brain, eeg.Block, after.Block, 0, 256); math.Abs(retained) > 0.1 {
		t.Errorf("%.0f%% of the blinks is left: %v", 100*retained, result.Warnings)
	}
}

func TestElectrodePopsDoNotCostSlowWaves(t *testing.T) {
	SkipIfShort(t)
	eeg := eegtest.Simulate(eegtest.TenTwenty, 128, 90, 25)
	background, c := eeg.Clone(), eeg.Rows/2
	eeg.AddSource(eeg.NewTopography(eeg.Positions[c].X, eeg.Positions[c].Y, 0.3, 30), func(t int) float64 {
		return math.Sin(2*math.Pi*float64(t)/128) * max(0, float64(t)/float64(eeg.Cols)*2-1)
	})
	eeg.Brain = eeg.Clone()
	eeg.AddSource(eeg.NewTopography(eeg.Positions[c].X, eeg.Positions[c].Y, 0.01, 600), func(t int) float64 {
		if t < 640 || t > 4000 {
			return 0
		}
		return math.Exp(-float64(t%640) / 25)
	})
	after, result := mustClean(t, eeg, bss.Removal{})
	half := eeg.Cols / 2
	slowWaves := measureRetained(background.Slice(half, eeg.Cols), eeg.Brain.Slice(half, eeg.Cols), after.Slice(half, eeg.Cols), c, 128)
	if pops := measureRetained(eeg.Brain, eeg.Block, after.Block, c, 128); pops > 0.3 || slowWaves < 0.98 {
		t.Errorf("%.0f%% of the pops and %.0f%% of the slow waves are left: %v", 100*pops, 100*slowWaves, result.Reasons)
	}
}

func TestCleanAddsNoSignalToFlatOrStillChannels(t *testing.T) {
	SkipIfShort(t)
	eeg := eegtest.Simulate(eegtest.TenTwenty, 128, 80, 26).AddArtifacts(bss.Eyes)
	flatFrom, movementFrom, movementTo := 68*128, 20*128, 26*128
	clear(eeg.Row(0)[flatFrom:])
	for c := 2; c < eeg.Rows; c++ { // all electrodes move but Fp1 and Fp2
		amplitude, frequencyHz := 100*eeg.Rand.NormFloat64(), 1+4*eeg.Rand.Float64()
		for t := movementFrom; t < movementTo; t++ {
			eeg.Row(c)[t] += float32(amplitude * math.Sin(2*math.Pi*frequencyHz*float64(t)/128))
		}
	}
	after, result := mustClean(t, eeg, bss.Removal{})
	if tail := after.Row(0)[flatFrom+128:]; len(result.Removed) == 0 || max(slices.Max(tail), -slices.Min(tail)) > 0.1 {
		t.Errorf("the flat channel has %.1f to %.1f uV; removed %v", slices.Min(tail), slices.Max(tail), result.Removed)
	}
	if powerBefore, powerAfter := kernel.Energy(eeg.Row(1)[movementFrom:movementTo]), kernel.Energy(after.Row(1)[movementFrom:movementTo]); powerAfter > powerBefore {
		t.Errorf("during movement, the power of Fp2 grew %.1f times", powerAfter/powerBefore)
	}
}

func TestHeartbeatEvokedPotentialIsKept(t *testing.T) {
	SkipIfShort(t)
	var inputs, outputs [2]series.Block
	var eeg *eegtest.Recording
	for i := range inputs {
		eeg = eegtest.Simulate(eegtest.TenTwenty, 128, 90, 27)
		eeg.AddSource(func(c int) float64 { return 80 * (eeg.Positions[c].X + 0.4*eeg.Positions[c].Y) }, func(t int) float64 { return eegtest.NewGaussianPulse(0.2, 0.012)(float64(t%107) / 128) })
		eeg.AddSource(eeg.NewTopography(0, 0.4, 0.5, 3*float64(i)), func(t int) float64 { return eegtest.NewGaussianPulse(0.55, 0.04)(float64(t%107) / 128) })
		after, _ := mustClean(t, eeg, bss.Removal{})
		inputs[i], outputs[i] = eeg.Block, after.Block
	}
	field := measureRetained(eeg.Brain, inputs[0], outputs[0], eeg.ChannelIndex("T8"), 128)
	kernel.AddScaled(outputs[1], -1, outputs[0])
	kernel.AddScaled(outputs[1], 1, inputs[0])
	if response := measureRetained(inputs[0], inputs[1], outputs[1], eeg.ChannelIndex("Fz"), 128); field > 0.15 || response < 0.85 {
		t.Errorf("%.0f%% of the cardiac field and %.0f%% of the evoked potential are left", 100*field, 100*response)
	}
}

func TestSlowWavesThatReachTheEOGAreKept(t *testing.T) {
	SkipIfShort(t)
	eeg := eegtest.Simulate("F3 F4 C3 C4 O1 O2 F9 F10", 100, 90, 28)
	eeg.AddSource(eeg.NewTopography(0, 0.7, 0.8, -250), eeg.NewEventTrain(2, 6, eegtest.NewGaussianPulse(0.6, 0.15)))
	eeg.Channels[6].Name, eeg.Channels[7].Name = "EOG1", "EOG2"
	if after, result := mustClean(t, eeg, bss.Removal{}); !isEqual(after.Block, eeg.Block) {
		t.Errorf("%+v", result.Labels)
	}
}
