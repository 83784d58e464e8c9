package bss

import (
	"math"
	"strings"
	"testing"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/analysis/quality"
	"github.com/bss/bss/internal/eeg/artifact"
	"github.com/bss/bss/internal/job/batch"
	"github.com/bss/bss/internal/job/compare"
	"github.com/bss/bss/internal/job/input"
	"github.com/bss/bss/internal/job/pca"
	"github.com/bss/bss/internal/mirror"
	"github.com/bss/bss/internal/pipeline"
	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/internal/separator/instantaneous"
	"github.com/bss/bss/internal/separator/online"
	"github.com/bss/bss/room"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func TestPublicTypesMirrorInternalOnes(t *testing.T) {
	for _, err := range []error{
		mirror.Check[Doubt, quality.Diagnostic](),
		mirror.Check[Candidate, pipeline.Score](),
		mirror.Check[LeftOut, preprocess.Exclusion](),
		mirror.Check[Run, input.Run](),
		mirror.Check[Alignment, input.Alignment](),
		mirror.Check[Match, artifact.Match](),
		mirror.Check[Labelled, artifact.Label](),
		mirror.Check[ArtifactSummary, artifact.Summary](),
		mirror.Check[BatchResult, batch.Result](),
		mirror.Check[CompareOptions, compare.Options](),
		mirror.Check[Comparison, compare.Result](),
		mirror.Check[PCAResult, pca.Result](),
	} {
		if err != nil {
			t.Error(err)
		}
	}
}

func TestPublicConstantsEqualInternalOnes(t *testing.T) {
	for _, pair := range [][2]any{
		{Separated, Verdict(quality.Separated)}, {Doubtful, Verdict(quality.Doubtful)}, {Failed, Verdict(quality.Failed)},
		{WasClean, Verdict(artifact.Clean)}, {WasCleaned, Verdict(artifact.Cleaned)}, {Noisy, Verdict(artifact.Noisy)},
		{Errored, Verdict(batch.StatusError)}, {Unjudged, Verdict(batch.StatusNotEvaluated)},
		{Brain, Label(artifact.Brain)}, {Eyes, Label(artifact.Eyes)}, {Heart, Label(artifact.Heart)}, {Muscle, Label(artifact.Muscle)},
		{Mains, Label(artifact.LineNoise)}, {OneChannel, Label(artifact.ChannelNoise)}, {Other, Label(artifact.Other)}, {Artifacts, Label(artifact.Artifacts)},
		{string(AutoAlgorithm), instantaneous.Auto}, {MaxStreamChannels, online.MaxChannels}, {room.MaxMicrophones, auxiva.MaxMicrophones},
	} {
		if pair[0] != pair[1] {
			t.Errorf("the public constant is %v, and the internal one %v", pair[0], pair[1])
		}
	}
}

func TestInvalidSignalDescriptionsAreErrors(t *testing.T) {
	x, err := samples.Generate([]string{"laplace", "uniform"}, 4000, 1)
	if err != nil {
		t.Fatal(err)
	}
	model, _, err := Fit(t.Context(), series.Signal{Block: x}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	jobs := map[string]func(r series.Reader) error{
		"Separate": func(r series.Reader) error { _, _, err := Separate(t.Context(), r, Options{}); return err },
		"Clean":    func(r series.Reader) error { _, _, err := Clean(t.Context(), r, Removal{}, Options{}); return err },
		"PCA":      func(r series.Reader) error { _, err := PCA(t.Context(), r, PCAOptions{}); return err },
		"Compare":  func(r series.Reader) error { _, err := Compare(t.Context(), r, nil, CompareOptions{}); return err },
		"Apply":    func(r series.Reader) error { _, err := model.Apply(r); return err },
		"room.Fit": func(r series.Reader) error { _, _, err := room.Fit(t.Context(), r, room.Settings{}); return err },
	}
	for _, c := range []struct {
		field  string
		signal series.Signal
	}{
		{"Rate", series.Signal{Rate: -250}}, {"Rate", series.Signal{Rate: -8000, Audio: true}}, {"Rate", series.Signal{Rate: math.NaN()}}, {"Rate", series.Signal{Rate: math.Inf(1)}},
		{"Epoch", series.Signal{Rate: 250, Epoch: -5}}, {"Epoch", series.Signal{Rate: 250, Epoch: math.MaxInt/2 + 1}},
		{"Bad", series.Signal{Rate: 250, Bad: []series.Span{{From: 9, To: 3}}}},
	} {
		c.signal.Block = x
		for name, run := range jobs {
			if err := run(c.signal); err == nil || !strings.Contains(err.Error(), c.field) {
				t.Errorf("%s: got error %v, expected one that names %s", name, err, c.field)
			}
		}
	}
}

func TestBadSpansMayExtendBeyondTheSignal(t *testing.T) {
	x, err := samples.Generate([]string{"laplace", "uniform"}, 4000, 1)
	if err != nil {
		t.Fatal(err)
	}
	signal := series.Signal{Block: x, Rate: 250, Bad: []series.Span{{From: -50, To: 100}, {From: 3900, To: math.MaxInt}}}
	if _, result, err := Fit(t.Context(), signal, Options{}); err != nil || result.Verdict != Separated {
		t.Errorf("got %+v and error %v, expected a separation", result, err)
	}
}
