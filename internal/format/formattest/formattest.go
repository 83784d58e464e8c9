// Package formattest provides test helpers for the file format packages.
package formattest

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// T is the subset of methods common to testing.TB and rapid.T.
type T interface {
	Helper()
	Fatalf(string, ...any)
	Cleanup(func())
	Context() context.Context
}

// Must fails the test if err is not nil.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// OpenBytes writes data to a temporary file and opens it. The file is closed and removed when the test ends.
func OpenBytes(t T, data []byte, opts audio.Options) (*audio.File, error) {
	w, err := os.CreateTemp("", "bss-test-")
	Must(t, err)
	t.Cleanup(func() { Must(t, os.Remove(w.Name())) })
	_, err = w.Write(data)
	Must(t, errors.Join(err, w.Close()))
	f, err := audio.Open(t.Context(), w.Name(), opts)
	if err == nil {
		t.Cleanup(func() { Must(t, f.Close()) })
	}
	return f, err
}

// MustOpen is OpenBytes that fails the test on error.
func MustOpen(t T, data []byte, opts audio.Options) *audio.File {
	t.Helper()
	f, err := OpenBytes(t, data, opts)
	Must(t, err)
	return f
}

// AssertOpenFails checks that opening data fails with a FileError whose cause contains expected.
func AssertOpenFails(t T, data []byte, opts audio.Options, expected string) {
	t.Helper()
	_ = RequireOpenError(t, data, opts, expected) // already checked
}

// RequireOpenError is AssertOpenFails that also returns the cause.
func RequireOpenError(t T, data []byte, opts audio.Options, expected string) error {
	t.Helper()
	_, err := OpenBytes(t, data, opts)
	fileErr, ok := errors.AsType[*audio.FileError](err)
	if !ok || !strings.Contains(fileErr.Err.Error(), expected) {
		t.Fatalf("got error %v, expected a FileError with %q in it", err, expected)
	}
	return fileErr.Err
}

// AssertNeedsOption checks that err requests the option name because of the data, not because an option is invalid.
func AssertNeedsOption(t T, err error, name string) {
	t.Helper()
	if e, ok := errors.AsType[*option.Error](err); !ok || e.Name != name || e.Invalid || strings.Contains(err.Error(), "--") {
		t.Fatalf("got error %v, expected one that requires the option %s and names no flag", err, name)
	}
}

// ReadValues returns the samples of r, [channels x samples], with the offsets added.
func ReadValues(t T, r series.Reader) [][]float64 {
	t.Helper()
	s, err := series.Load(t.Context(), r)
	Must(t, err)
	out := make([][]float64, s.Rows)
	for i := range out {
		for _, v := range s.Row(i) {
			out[i] = append(out[i], float64(v)+r.Info().Channels[i].Offset)
		}
	}
	return out
}

// AssertClose checks that got has the shape and NaN positions of expected, and its values within tolerance.
func AssertClose(t T, got, expected [][]float64, tolerance float64) {
	t.Helper()
	if len(got) != len(expected) || len(got[0]) != len(expected[0]) {
		t.Fatalf("got %d x %d samples, expected %d x %d", len(got), len(got[0]), len(expected), len(expected[0]))
	}
	for i := range expected {
		for k, expectedValue := range expected[i] {
			if gotValue := got[i][k]; math.Abs(gotValue-expectedValue) > tolerance || math.IsNaN(gotValue) != math.IsNaN(expectedValue) {
				t.Fatalf("channel %d, sample %d: got %v, expected %v", i, k, gotValue, expectedValue)
			}
		}
	}
}

// AssertContains checks that lines contain expected or, if expected is empty, that they are empty.
func AssertContains(t T, lines []string, expected string) {
	t.Helper()
	if joined := strings.Join(lines, "\n"); !strings.Contains(joined, expected) || expected == "" && joined != "" {
		t.Fatalf("got %q, expected %q in it", joined, expected)
	}
}

// GenerateNoise returns seeded uniform noise in [-amplitude, amplitude) at a sample rate of 200 Hz.
func GenerateNoise(seed uint64, channelCount, sampleCount int, amplitude float32) series.Signal {
	rng := rand.New(rand.NewPCG(seed, 1))
	s := series.Signal{Block: series.NewBlock(channelCount, sampleCount), Rate: 200}
	for i := range s.Data {
		s.Data[i] = amplitude * (2*rng.Float32() - 1)
	}
	return s
}

// WriteToBytes returns the output and the notes of audio.Write.
func WriteToBytes(t T, r series.Reader, opts audio.WriteOptions) ([]byte, []string) {
	t.Helper()
	var b bytes.Buffer
	notes, err := audio.Write(t.Context(), &b, r, opts)
	Must(t, err)
	return b.Bytes(), notes
}

// SubtractToBytes returns the output and the notes of f.Subtract.
func SubtractToBytes(t T, f *audio.File, delta series.Reader) ([]byte, []string) {
	t.Helper()
	var b bytes.Buffer
	notes, err := f.Subtract(t.Context(), &b, delta)
	Must(t, err)
	return b.Bytes(), notes
}

// PackFields concatenates the binary encodings of numbers and strings.
func PackFields(order binary.ByteOrder, fields ...any) (out []byte) {
	for _, field := range fields {
		if text, ok := field.(string); ok {
			field = []byte(text)
		}
		var err error
		if out, err = binary.Append(out, order, field); err != nil {
			panic(err)
		}
	}
	return out
}

// FuzzOpen checks that any input that opens can be read, summarized and written.
func FuzzOpen(f *testing.F, seeds ...[]byte) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := OpenBytes(t, data, audio.Options{})
		if err != nil {
			if strings.Contains(err.Error(), "\n") {
				t.Fatalf("the error message has multiple lines: %q", err)
			}
			return
		}
		_, err = file.Summarize(t.Context())
		Must(t, err)
		WriteToBytes(t, file, audio.WriteOptions{Format: audio.CSV, Like: file})
		info := file.Info()
		_, _ = file.Subtract(t.Context(), io.Discard, GenerateNoise(1, len(info.Channels), info.Frames, 1)) // it may fail, but must not panic
	})
}

// The byte orders, for PackFields.
var LE, BE = binary.LittleEndian, binary.BigEndian
