package biosignal

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/mat"
)

// Four channels have 100 times the median power. Only the electrode whose noise is uncorrelated is a bad channel:
// Fp1 and Fp2 have one source in common, and an EOG channel is expected to have a high amplitude.
func TestFitRejectsOnlyUncorrelatedNoisyElectrodes(t *testing.T) {
	const sampleRate, sampleCount = 128, 20 * 128
	const fp1, fp2, noisyChannel, eog = 0, 1, 5, 11
	names := []string{"Fp1", "Fp2", "F3", "F4", "C3", "C4", "Cz", "P3", "P4", "O1", "O2", "EOG"}
	signal := series.Signal{Block: series.NewBlock(len(names), sampleCount), Rate: sampleRate}
	for _, name := range names {
		signal.Channels = append(signal.Channels, series.Channel{Name: name, Unit: "uV"})
	}
	rng := rand.New(rand.NewPCG(3, 1))
	drawUniform := func() float32 { return 2*rng.Float32() - 1 }
	for i := range sampleCount {
		for c := range names {
			signal.Row(c)[i] = drawUniform()
		}
		frontal := 10 * drawUniform()
		signal.Row(fp1)[i] += frontal
		signal.Row(fp2)[i] += frontal
		signal.Row(noisyChannel)[i] *= 10
		signal.Row(eog)[i] *= 10
	}

	rec, err := detectRecording(t, signal, true)
	if err != nil {
		t.Fatal(err)
	}
	raw, err := instantaneous.Whiten(t.Context(), rec.preprocessed, instantaneous.Method{})
	if err != nil {
		t.Fatal(err)
	}
	training, err := rec.BuildTrainingSet(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	separation, err := rec.Fit(t.Context(), training, raw, instantaneous.Method{}, 0)
	if err != nil {
		t.Fatal(err)
	}

	if expected := []int{noisyChannel}; !slices.Equal(training.NoisyChannels, expected) {
		t.Errorf("got noisy channels %v, expected %v", training.NoisyChannels, expected)
	}
	if got := rec.preprocessed.BadChannels[noisyChannel]; got != preprocess.Noisy {
		t.Errorf("channel %d has the rejection cause %q, expected %q", noisyChannel, got, preprocess.Noisy)
	}
	if norm := mat.Norm(separation.Unmixing.ColView(noisyChannel), 1); norm != 0 {
		t.Errorf("column %d of the unmixing matrix has the norm %g, expected 0", noisyChannel, norm)
	}
}
