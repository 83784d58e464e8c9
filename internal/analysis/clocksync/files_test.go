package clocksync_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/internal/job/jobtest"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func TestSeparateFilesReportsDropsAndUnsynchronizedIntervals(t *testing.T) {
	const rate = samples.Rate
	dry := series.Signal{Block: must(samples.Generate([]string{"bursty", "bursty"}, 36*rate, 1)), Rate: rate, Audio: true}
	x := must(series.Load(t.Context(), must(samples.Convolve(dry, must(samples.Room{}.Responses())))))
	writeRecording := func(name string, row []float32) string {
		return jobtest.WriteTempSignal(t, name, series.Signal{Block: series.FromRows(row), Rate: rate, Audio: true})
	}
	first := writeRecording("first.wav", slices.Delete(x.Row(0), 6*rate, 6*rate+512))
	second := writeRecording("second.wav", slices.Concat(x.Row(1)[:12*rate], x.Row(1)[12*rate-160:20*rate], x.Row(1)[26*rate:]))
	result := must(bss.SeparateFiles(t.Context(), []string{first, second}, t.TempDir(), bss.FileOptions{}))
	if a := result.Alignments; len(a) != 2 || len(a[0].Drops) != 1 || a[0].Drops[0].Frames != 512 || len(a[1].Drops) != 1 || result.Frames != x.Cols-512 {
		t.Errorf("%d samples, aligned as %+v", result.Frames, a)
	}
	messages := strings.Join(slices.Concat(result.Notes, result.Warnings), "\n")
	for _, expected := range []string{
		"first.wav: slipped by 512 samples (32.0 ms) at ", "second.wav: had 160 samples (10.0 ms) too many at 12.00 s",
		"second.wav: could not be synchronized with the first file from 2",
	} {
		if !strings.Contains(messages, expected) {
			t.Errorf("%q is not among:\n%s", expected, messages)
		}
	}
}
