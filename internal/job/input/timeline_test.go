package input_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/input"
	"github.com/bss/bss/internal/job/jobtest"
	"github.com/bss/bss/internal/job/output"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/series"
)

func TestRecordingLastsUntilTheLastFileEnds(t *testing.T) {
	mixture := jobtest.MixFamilies(t, "speech speech", 2, 100000)
	mixture.Audio, mixture.Rate = true, 16000
	paths := []string{
		jobtest.WriteTempSignal(t, "first.wav", series.Section(series.Select(mixture, []int{0}), 0, 80000)),
		jobtest.WriteTempSignal(t, "late.wav", series.Section(series.Select(mixture, []int{1}), 8000, 100000)),
	}
	for timeline, expected := range map[input.Timeline]int{{}: 100000, {NoAlign: true}: 92000} {
		in := Must(timeline.Open(t.Context(), new(output.InputGuard), paths, audio.Options{}))
		defer in.Close()
		if late := LoadSignal(in).Row(1); len(late) != expected || !slices.Equal(late[expected-92000:], mixture.Row(1)[8000:]) {
			t.Errorf("%+v: got %d samples, expected %d that end with all of the second file", timeline, len(late), expected)
		}
	}
}

func TestExclusionsUseTimelineOfFirstFile(t *testing.T) {
	mixture := jobtest.MixFamilies(t, "speech speech", 2, 100000)
	mixture.Audio, mixture.Rate, mixture.Row(0)[50000] = true, 16000, 1000
	var paths []string
	for i, start := range []int{0, 8000} {
		var stored bytes.Buffer
		Must(audio.Write(t.Context(), &stored, series.Section(series.Select(mixture, []int{i}), start, mixture.Cols), audio.WriteOptions{}))
		paths = append(paths, filepath.Join(t.TempDir(), []string{"first.wav", "late.wav"}[i]))
		if err := os.WriteFile(paths[i], stored.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	result := Must(bss.SeparateFiles(t.Context(), paths, t.TempDir(), bss.FileOptions{}))
	isListed := slices.Contains(result.LeftOut, bss.LeftOut{Cause: "spike", Channel: "first.wav", From: 50000, To: 50001})
	if notes := strings.Join(result.Notes, "\n"); !isListed || len(result.Alignments) != 1 || !strings.Contains(notes, "spike at samples 50000 to 50000") {
		t.Errorf("excluded %v, with notes:\n%s", result.LeftOut, notes)
	}
}
