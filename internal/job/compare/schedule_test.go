package compare

import (
	"slices"
	"testing"

	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func TestAnUnreliableRankingOfManySourcesHasOneTrial(t *testing.T) {
	x, err := samples.Generate(slices.Repeat([]string{"gaussian"}, maxSourcesWithoutScreening+1), 2000, 1)
	if err != nil {
		t.Fatal(err)
	}
	result, err := RankOnRecording(t.Context(), series.Signal{Block: x}, nil, Options{Nonlinearities: []string{"auto", "tanh"}})
	if err != nil {
		t.Fatal(err)
	}
	if !result.Unreliable || result.NeedsFlags() || len(result.Rows) != 4 || slices.ContainsFunc(result.Rows, func(r Row) bool { return r.Trials != 1 }) {
		t.Errorf("got %q, with the rows %+v", result.Answer, result.Rows)
	}
}

func TestScreeningTruncatesOnlyInferiorMethods(t *testing.T) {
	if testing.Short() {
		t.Skip("runs every rule on nine sources")
	}
	x, err := samples.Generate(slices.Repeat([]string{"student"}, maxSourcesWithoutScreening+1), 2000, 1)
	if err != nil {
		t.Fatal(err)
	}
	// A tiny tolerance makes every rule need more passes than screening allows.
	signal, o := series.Signal{Block: x}, Options{Nonlinearities: []string{"tanh", "skew"}, Tolerance: 1e-9}
	screened, err := RankOnRecording(t.Context(), signal, signal, o)
	if err != nil {
		t.Fatal(err)
	}
	o.Trials, o.Nonlinearities = defaultRecordingTrials, o.Nonlinearities[:1]
	complete, err := RankOnRecording(t.Context(), signal, signal, o)
	if err != nil {
		t.Fatal(err)
	}
	best, worst := screened.Rows[0], screened.Rows[len(screened.Rows)-1]
	expected := complete.Rows[slices.IndexFunc(complete.Rows, func(r Row) bool { return r.Name() == best.Name() })]
	if best.SIR != expected.SIR || best.Passes != expected.Passes || best.Passes <= screeningPassCount {
		t.Errorf("%s has %v dB after %g passes, expected %v after %g", best.Name(), best.SIR, best.Passes, expected.SIR, expected.Passes)
	}
	if worst.Passes > screeningPassCount || len(screened.Notes) != 1 {
		t.Errorf("%s took %g passes, with the notes %q", worst.Name(), worst.Passes, screened.Notes)
	}
}
