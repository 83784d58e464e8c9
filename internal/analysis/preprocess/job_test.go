package preprocess_test

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss"
	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/jobtest"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/series"
)

// generateMixtureWithFills returns a mixture with -9999 in every seventh sample of its second channel.
func generateMixtureWithFills(t *testing.T) jobtest.Mixture {
	mixture := jobtest.MixFamilies(t, "laplace laplace uniform", 3, 20000)
	for i := 3; i < mixture.Cols; i += 7 {
		mixture.Row(1)[i] = -9999
	}
	return mixture
}

func assertFillsReported(t *testing.T, r *bss.Result) {
	t.Helper()
	notes := strings.Join(r.Notes, "\n")
	if strings.Count(notes, "fill value -9999 as missing data in ch2") != 1 || !slices.Contains(r.LeftOut, bss.LeftOut{Cause: "fill value", Channel: "ch2", From: 3, To: 4}) {
		t.Errorf("excluded %v, with notes:\n%s", r.LeftOut[:min(3, len(r.LeftOut))], notes)
	}
}

func TestFitExcludesFillValues(t *testing.T) {
	sir, result := generateMixtureWithFills(t).Fit(t, bss.Options{})
	if assertFillsReported(t, result); slices.Min(sir) < 25 {
		t.Errorf("the sources are at %.0f dB", sir)
	}
}

func TestFillValuesAreMissingSamplesInEveryJob(t *testing.T) {
	read := func(path string) series.Signal {
		f := Must(audio.Open(t.Context(), path, audio.Options{}))
		defer func() { _ = f.Close() }()
		return Must(series.Load(t.Context(), f))
	}
	for _, extension := range []string{".csv", ".npy"} {
		path := jobtest.WriteTempSignal(t, "table"+extension, generateMixtureWithFills(t))
		separated, applied, cleaned := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "clean"+extension)
		assertFillsReported(t, Must(bss.SeparateFiles(t.Context(), []string{path}, separated, bss.FileOptions{})))
		Must(bss.ApplyFiles(t.Context(), separated, []string{path}, applied, bss.FileOptions{}))
		Must(bss.CleanFile(t.Context(), path, cleaned, bss.CleanOptions{Remove: bss.Removal{Sources: []int{1}}}))
		before, after := read(path), read(cleaned)
		sources := []series.Signal{read(filepath.Join(separated, "sources"+extension)), read(filepath.Join(applied, "sources"+extension))}
		changedCount := 0
		for i := range before.Rows {
			for k, v := range before.Row(i) {
				isFill, isUnchanged := k%7 == 3, after.Row(i)[k] == v
				if isFill && !isUnchanged || slices.ContainsFunc(sources, func(s series.Signal) bool { return math.IsNaN(float64(s.Row(i)[k])) != isFill }) {
					t.Fatalf("%s: at sample %d, %g is cleaned to %g, and the sources have %g and %g", extension, k, v, after.Row(i)[k], sources[0].Row(i)[k], sources[1].Row(i)[k])
				}
				if !isUnchanged {
					changedCount++
				}
			}
		}
		if changedCount < 2*before.Cols {
			t.Errorf("%s: cleaning changed only %d samples", extension, changedCount)
		}
	}
}
