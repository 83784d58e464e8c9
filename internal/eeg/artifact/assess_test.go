package artifact_test

import (
	"math"
	"slices"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/eeg/eegtest"
)

func TestBadChannelsAreNamedWithTheirCause(t *testing.T) {
	eeg := eegtest.Simulate(eegtest.TenTwenty+" FC1 FC2 FC5 FC6 CP1 CP2 CP5 CP6 AF3 AF4 PO3 PO4 Oz", 128, 60, 3).AddArtifacts(bss.Eyes)
	lineNoiseOnly := bss.Removal{Kinds: []bss.Label{bss.Mains}}
	if _, result := mustClean(t, eeg, lineNoiseOnly); len(result.Artifacts.BadChannels) > 0 {
		t.Errorf("intact electrodes gave the bad channels %v", result.Artifacts.BadChannels)
	}
	noisy, drifting, shifted := eeg.Row(eeg.ChannelIndex("C3")), eeg.Row(eeg.ChannelIndex("FC6")), eeg.Row(eeg.ChannelIndex("O1"))
	clear(eeg.Row(eeg.ChannelIndex("P4")))
	copy(shifted, slices.Concat(shifted[3000:], shifted[:3000]))
	var randomWalk float64
	for i := range noisy {
		randomWalk += 4 * eeg.Rand.NormFloat64()
		noisy[i], drifting[i] = noisy[i]+float32(50*eeg.Rand.NormFloat64()), drifting[i]+float32(randomWalk)
	}
	_, result := mustClean(t, eeg, lineNoiseOnly)
	expected := []bss.BadChannel{{Name: "C3", Cause: "noisy"}, {Name: "P4", Cause: "flat"}, {Name: "O1", Cause: "uncorrelated"}, {Name: "FC6", Cause: "drifting"}}
	if !slices.Equal(result.Artifacts.BadChannels, expected) || result.Verdict != bss.Noisy {
		t.Errorf("got %v with status %s, expected %v", result.Artifacts.BadChannels, result.Verdict, expected)
	}
}

// With nothing but line noise removed, the blinks are what is left, whatever the labels say.
func TestResidualIsMeasuredOnTheOutput(t *testing.T) {
	eeg := eegtest.Simulate("Fp1 Fp2", 128, 60, 4).AddArtifacts(bss.Eyes)
	after, result := mustClean(t, eeg, bss.Removal{Kinds: []bss.Label{bss.Mains}})
	if !isEqual(after.Block, eeg.Block) || result.Artifacts.LeftVariance < 0.7 || result.Verdict != bss.Noisy {
		t.Errorf("blinks: %.2f is left, with status %s", result.Artifacts.LeftVariance, result.Verdict)
	}
	eeg = eegtest.Simulate(eegtest.TenTwenty, 128, 60, 4)
	for i := range 40 { // a step in one channel at a time
		row := eeg.Row(i % eeg.Rows)
		for k := 100 + 180*i; k < len(row); k++ {
			row[k] += float32(300 * math.Pow(-1, float64(i/eeg.Rows)))
		}
	}
	if _, result = mustClean(t, eeg, bss.Removal{Kinds: []bss.Label{bss.Mains}}); result.Verdict != bss.Noisy {
		t.Errorf("steps: the status is %s: %v", result.Verdict, result.Reasons)
	}
}

func TestBandLossExcludesLineNoise(t *testing.T) {
	eeg := eegtest.Simulate(eegtest.TenTwenty, 128, 60, 5).AddArtifacts(bss.Eyes, bss.Mains)
	_, result := mustClean(t, eeg, bss.Removal{})
	loss := result.Artifacts.BandLoss
	if loss.Delta.Overall < 0.4 || loss.Delta.Worst < 0.9 || !slices.Contains([]string{"Fp1", "Fp2"}, loss.Delta.WorstChannel) {
		t.Errorf("removing blinks gave the delta loss %+v", *loss.Delta)
	}
	if math.Abs(loss.Gamma.Overall) > 0.1 || loss.Gamma.HighHz != 64 {
		t.Errorf("removing line noise gave the gamma loss %+v", *loss.Gamma)
	}
}
