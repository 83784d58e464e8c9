package bss

import (
	"context"
	"math"
	"strings"
	"testing"

	"github.com/bss/bss/internal/job/input"
	"github.com/bss/bss/internal/readfault"
	"github.com/bss/bss/metrics"
	"github.com/bss/bss/room"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func simulateConversation(t *testing.T, c samples.Conversation) series.Signal {
	t.Helper()
	recording, err := c.Record(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return recording.Signal
}

// simulateMixture returns a mixture of generated sources. addTerm, unless nil, gives a term to add to each sample.
func simulateMixture(t *testing.T, families string, sampleCount int, addTerm func(x series.Block, channel, sample int) float32) series.Signal {
	t.Helper()
	sources, err := samples.Generate(strings.Fields(families), sampleCount, 1)
	if err != nil {
		t.Fatal(err)
	}
	mixture, err := samples.Mix(series.Signal{Block: sources}, samples.RandomMixing(sources.Rows, sources.Rows, 5, 1))
	if err != nil {
		t.Fatal(err)
	}
	x, err := series.Load(t.Context(), mixture)
	if err != nil {
		t.Fatal(err)
	}
	for c := 0; c < x.Rows && addTerm != nil; c++ {
		for i := range x.Cols {
			x.Row(c)[i] += addTerm(sources, c, i)
		}
	}
	return series.Signal{Block: x.Block}
}

// separateInMemory runs the fit of a file job, with or without tracking, on a signal that is not in a file.
func separateInMemory(ctx context.Context, r series.Reader, o FileOptions) error {
	in, err := input.NewInMemory(ctx, r)
	if err != nil {
		return err
	}
	j := &fileJob{FileOptions: o, in: in}
	defer j.closeInput()
	_, err = j.fitInput(ctx)
	return err
}

func TestEveryJobReturnsAFailedRead(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs every job many times")
	}
	ctx := t.Context()
	podcast := simulateConversation(t, samples.Conversation{Room: samples.Podcast(2), Seconds: 8, SNR: 35, Sway: 0.05})
	meeting := simulateConversation(t, samples.Conversation{Room: samples.Table(2, 3), Seconds: 6, SNR: 45})
	overlap := simulateConversation(t, samples.Conversation{Room: samples.Table(2, 3), Seconds: 3, SNR: 40, Turns: samples.AtOnce(2, 3)})
	table := series.Signal{Block: overlap.Block, Rate: overlap.Rate}
	drifting := simulateMixture(t, "laplace uniform laplace", 20000, func(_ series.Block, c, i int) float32 {
		return 3 * float32(math.Sin(float64((c+1)*i)/3000))
	})
	moving := simulateMixture(t, "speech speech", 160000, func(sources series.Block, c, i int) float32 {
		return float32(c*(i/110000)) * sources.Row(0)[i]
	})
	moving.Rate, moving.Audio = 16000, true
	eeg := simulateMixture(t, strings.Repeat("laplace ", 9), 10000, nil)
	for name := range strings.FieldsSeq("Fp1 Fp2 F3 F4 C3 C4 P3 P4 Oz") {
		eeg.Rate, eeg.Channels = 250, append(eeg.Channels, series.Channel{Name: name})
	}

	separate := func(r series.Reader) error { _, _, err := Separate(ctx, r, Options{}); return err }
	clean := func(removal Removal) func(series.Reader) error {
		return func(r series.Reader) error { _, _, err := Clean(ctx, r, removal, Options{}); return err }
	}
	for name, job := range map[string]struct {
		signal series.Signal
		run    func(r series.Reader) error
	}{
		"podcast":            {podcast, separate},
		"meeting":            {meeting, separate},
		"overlapping speech": {overlap, separate},
		"audio in a table":   {table, separate},
		"drift":              {drifting, separate},
		"EEG":                {eeg, separate},
		"tracking advice":    {moving, func(r series.Reader) error { return separateInMemory(ctx, r, FileOptions{}) }},
		"tracking":           {moving, func(r series.Reader) error { return separateInMemory(ctx, r, FileOptions{Track: true}) }},
		"clean artifacts":    {eeg, clean(Removal{})},
		"clean by reference": {eeg, clean(Removal{Like: []string{"Fp1"}, Threshold: 0.1})},
		"PCA":                {drifting, func(r series.Reader) error { _, err := PCA(ctx, r, PCAOptions{}); return err }},
		"room.Fit":           {overlap, func(r series.Reader) error { _, _, err := room.Fit(ctx, r, room.Settings{}); return err }},
		"score":              {drifting, func(r series.Reader) error { _, err := metrics.Evaluate(ctx, r, r, metrics.Options{}); return err }},
		"compare": {drifting, func(r series.Reader) error {
			_, err := Compare(ctx, r, r, CompareOptions{Nonlinearities: []string{"tanh"}, Trials: 1})
			return err
		}},
	} {
		t.Run(name, func(t *testing.T) {
			readfault.AssertReturnsErrors(t, 16, func(wrap func(series.Reader) series.Reader) error { return job.run(wrap(job.signal)) })
		})
	}
}
