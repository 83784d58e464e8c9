package mix_test

import (
	"math"
	"path/filepath"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss"
	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// writeOverRangeSources writes two recordings that exceed full scale, the first truncated. It
// returns their directory, and their samples after zero padding.
func writeOverRangeSources(t *testing.T) (string, series.Block) {
	t.Helper()
	dir, s := t.TempDir(), samples.Recordings()
	out, err := output.OpenDir(dir, new(output.InputGuard), output.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for i, name := range []string{"a.wav", "b.wav"} {
		w, _ := out.Create(name)
		if err == nil {
			_, err = audio.Write(t.Context(), w, series.Section(series.Select(s, []int{i}), 0, 8000*(i+1)), audio.WriteOptions{})
		}
	}
	if err != nil || out.Commit() != nil {
		t.Fatal("cannot write the sources:", err)
	}
	clear(s.Row(0)[8000:])
	return dir, s.SliceRows(0, 2).Slice(0, 16000)
}

func TestMixFilesReportsEffectiveMixingMatrix(t *testing.T) {
	dir, s := writeOverRangeSources(t)
	matrix := mat.NewDense(2, 2, []float64{1, 0.5, -0.3, 1})
	for name, c := range map[string]struct {
		bss.MixOptions
		isAttenuated bool
	}{
		"random":            {bss.MixOptions{Channels: 3}, true},
		"explicit":          {bss.MixOptions{Matrix: matrix}, false},
		"explicit, 16 bits": {bss.MixOptions{Matrix: matrix, Encoding: audio.PCM16}, true},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "mix.wav")
			m, err := bss.MixFiles(t.Context(), []string{dir}, path, c.MixOptions)
			if err != nil || m.Gain < 1 != c.isAttenuated {
				t.Fatalf("got %+v, error %v", m, err)
			}
			f, err := audio.Open(t.Context(), path, audio.Options{})
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = f.Close() }()
			x, err := series.Load(t.Context(), f)
			if err != nil || x.Rows != len(m.Matrix) || x.Cols != s.Cols {
				t.Fatalf("read %d x %d samples, error %v", x.Rows, x.Cols, err)
			}
			for i, row := range m.Matrix {
				for sample, got := range x.Row(i) {
					expected := row[0]*float64(s.Row(0)[sample]) + row[1]*float64(s.Row(1)[sample])
					if math.Abs(float64(got)-expected) > 1e-4 || c.isAttenuated && math.Abs(expected) > 1 {
						t.Fatalf("channel %d, sample %d: %g, expected %g", i, sample, got, expected)
					}
				}
			}
		})
	}
}
