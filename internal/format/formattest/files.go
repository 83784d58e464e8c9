package formattest

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/series"
)

// GenerateTones returns the samples of the fixtures written by other programs: sample t of
// channel c (1-based) is 10 c sin(c t / 10).
func GenerateTones(sampleCount int, channels ...int) (rows [][]float64) {
	for _, c := range channels {
		row := make([]float64, sampleCount)
		for t := range row {
			row[t] = 10 * float64(c) * math.Sin(float64(c*t)/10)
		}
		rows = append(rows, row)
	}
	return rows
}

// ReadFile returns the contents of the file at path, or fails the test.
func ReadFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	Must(t, err)
	return data
}

// Files maps relative paths to file contents.
type Files map[string][]byte

// Open writes files to a temporary directory and opens name. The file is closed when the test ends.
func (files Files) Open(t testing.TB, name string, opts audio.Options) (*audio.File, error) {
	directory := t.TempDir()
	for name, data := range files {
		path := filepath.Join(directory, name)
		Must(t, os.MkdirAll(filepath.Dir(path), 0o777))
		Must(t, os.WriteFile(path, data, 0o666))
	}
	f, err := audio.Open(t.Context(), filepath.Join(directory, name), opts)
	if err == nil {
		t.Cleanup(func() { Must(t, f.Close()) })
	}
	return f, err
}

// MustOpen is Open that fails the test on error.
func (files Files) MustOpen(t testing.TB, name string, opts audio.Options) *audio.File {
	t.Helper()
	f, err := files.Open(t, name, opts)
	Must(t, err)
	return f
}

// AssertOpenFails checks that opening name fails with an error that contains expected.
func (files Files) AssertOpenFails(t testing.TB, name, expected string) {
	t.Helper()
	if _, err := files.Open(t, name, audio.Options{}); err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("got error %v, expected %q in it", err, expected)
	}
}

// SubtractToFiles returns the output files and the notes of f.SubtractAll.
func SubtractToFiles(t T, f *audio.File, name string, delta series.Reader) (Files, []string) {
	t.Helper()
	names := f.Names(name)
	buffers, writers := make([]bytes.Buffer, len(names)), make([]io.Writer, len(names))
	for i := range writers {
		writers[i] = &buffers[i]
	}
	notes, err := f.SubtractAll(t.Context(), name, writers, delta)
	Must(t, err)
	files := Files{}
	for i, name := range names {
		files[name] = buffers[i].Bytes()
	}
	return files, notes
}

// SubtractSignal returns x minus delta.
func SubtractSignal(x [][]float64, delta series.Signal) (rows [][]float64) {
	for i, row := range x {
		rows = append(rows, slices.Clone(row))
		for t, d := range delta.Row(i) {
			rows[i][t] -= float64(d)
		}
	}
	return rows
}

// AssertPrintsAs checks that fmt.Sprint(got) equals expected.
func AssertPrintsAs(t testing.TB, got any, expected string) {
	t.Helper()
	if text := fmt.Sprint(got); text != expected {
		t.Errorf("got %s, expected %s", text, expected)
	}
}

// FormatChannels lists each channel's name, kind, unit and electrode position (to two decimals).
func FormatChannels(info series.Info) string {
	var lines []string
	for _, c := range info.Channels {
		for i, v := range c.Place {
			c.Place[i] = math.Round(100*v)/100 + 0 // adding 0 removes negative zero
		}
		lines = append(lines, fmt.Sprintf("%s %s %s %v", c.Name, c.Kind, c.Unit, c.Place))
	}
	return strings.Join(lines, "; ")
}
