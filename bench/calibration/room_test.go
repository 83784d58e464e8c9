package main

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/samples"
)

func TestBandInReverberantRoomKeepsEveryTrack(t *testing.T) {
	scenariotest.SkipIfShort(t)
	recordings := scenariotest.Must(loadRecordings(t.Context(), "", samples.Recordings().Block))
	for name, c := range map[string]struct {
		seed, index uint64
		minSIR      float64
	}{
		"the bleed at two of four microphones exceeds their instruments": {11, 5, 5},
		"blind filters give a guitar's lowest string to the singer":      {11, 9, 20},
		"no microphone is dominant":                                      {11, 21, 10},
		"blind filters swap a tabla and a guitar":                        {11, 38, 15},
		"three of four microphones are dominant, and seem separated":     {12, 39, 15},
		"the prediction amplifies a note":                                {5, 31, 14.5},
	} {
		scenario := drawRoomScenario(rand.New(rand.NewPCG(c.seed, c.index)), bands, recordings)
		if o := scenariotest.Must(scenario.separate(t.Context())); o.hasCountError || slices.Min(o.sir) < c.minSIR {
			t.Errorf("%s (%v): SIR %.0f dB by %s", name, scenario, o.sir, o.Method)
		}
	}
}

// On eight microphones a matrix can split the spectrum into outputs that are independent.
func TestMatrixIsNotAcceptedAtAnArray(t *testing.T) {
	scenariotest.SkipIfShort(t)
	voices := scenariotest.Must(loadRecordings(t.Context(), "", samples.Recordings().SliceRows(0, 2)))
	scenario := drawRoomScenario(rand.New(rand.NewPCG(5, 19)), overlappingSpeech, voices)
	if o := scenariotest.Must(scenario.separate(t.Context())); o.hasCountError || slices.Min(o.sir) < poorSIR {
		t.Errorf("%v: SIR %.0f dB by %s", scenario, o.sir, o.Method)
	}
}

func TestDecayOfADrumIsNotTakenForCrosstalk(t *testing.T) {
	scenariotest.SkipIfShort(t)
	recordings := scenariotest.Must(loadRecordings(t.Context(), "", samples.Recordings().Block))
	scenario := drawRoomScenario(rand.New(rand.NewPCG(13, 45)), bands, recordings)
	if o := scenariotest.Must(scenario.separate(t.Context())); o.Verdict != bss.Separated {
		t.Errorf("%v: SIR %.0f dB, and %v", scenario, o.sir, o.Reasons)
	}
}
