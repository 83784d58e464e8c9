package online

import (
	"math"
	"slices"
	"testing"

	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/kernel"
)

func TestOnlyNewSourceDisplacesEstablishedSource(t *testing.T) {
	for _, test := range []struct {
		directGain   float64 // each source's gain in its output's channel; its gain in the other channel is 1
		activeHops   []float64
		expectedSwap bool
	}{
		{0.3, []float64{minActiveHops, minActiveHops}, false},
		{0.3, []float64{minActiveHops, 0}, true},
		{0.8, []float64{minActiveHops, 0}, false},
		{0.8, []float64{0, 0}, true},
	} {
		order := newPermutation(2)
		copy(order.activeHops, test.activeHops)
		order.updateAssignment(kernel.View([]float64{test.directGain, 1, 1, test.directGain}, 2, 2, 2), forgettingSchedule{TimeConstant: 100, Age: 1000})
		if swapped := order.sources[0] == 1; swapped != test.expectedSwap {
			t.Errorf("%+v: source order = %d", test, order.sources)
		}
	}
}

// Each speaker's first turn resembles a change of the mixing.
func TestInactiveSourcesStayNulledWhenNewSourcesStart(t *testing.T) {
	sim := newConversation(t, Settings{Channels: 4}, false)
	for speaker := range 4 {
		sim.simulateTurn(6, speaker)
	}
	sim.assertMinImprovement("overlapping speech", 15, 0.25, 0, 1, 2)
}

func TestProximityWeightsPreserveOverlappingSpeakers(t *testing.T) {
	const halfLogRatio, microphoneGain = 10 * math.Ln10 / 20, 2.0 // each speaker is 10 dB stronger at their microphone; microphoneGain is that of the second
	offset := math.Log(microphoneGain)
	signatures := kernel.View([]float64{halfLogRatio - offset, offset - halfLogRatio, -halfLogRatio - offset, halfLogRatio + offset}, 2, 2, 2)
	for attenuationDB, expectedDB := range map[float64]float64{0: 0, 4: 0, 10: -25} {
		weights := computeProximityWeights([]complex128{1, complex(microphoneGain*math.Pow(10, -attenuationDB/20), 0)}, signatures)
		if got := 10 * math.Log10(weights[1]); weights[0] != 1 || math.Abs(got-expectedDB) > 1e-6 {
			t.Errorf("second microphone attenuated by %g dB: weight = %g dB, expected %g", attenuationDB, got, expectedDB)
		}
	}
}

func TestHighBandSensorNoiseDoesNotSwapOutputs(t *testing.T) {
	iva := newOnlineIVA(2, 1025, 48000, 60)
	iva.schedule.skipWarmUp()
	for band := range iva.bandPowers {
		if iva.bandPowers[band] = 1; band >= iva.firstHighBand {
			iva.bandPowers[band] = 0.01
			copy(iva.viewBandSignatures(band).Row(0), []float64{-2 * stft.BinsPerBand, 2 * stft.BinsPerBand})
			copy(iva.viewBandSignatures(band).Row(1), []float64{2 * stft.BinsPerBand, -2 * stft.BinsPerBand})
		}
	}
	iva.storeFrame(slices.Repeat([]complex128{1}, 2*iva.w.BinCount))
	iva.aggregateBands()
	if iva.assignReferenceChannels(); iva.w.Data[0] != 1 {
		t.Errorf("sources were swapped, expected no swap; signatures = %.2f", iva.signatures.Data)
	}
}
