package audio

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/series"
)

// pairsFormat is a read-only format: a signature byte, then a level byte and a marker byte for each sample.
var pairsFormat = format.Format{
	Name: "pairs", DisplayName: "PAIRS", Extensions: []string{".pairs"},
	Detect: func(f *format.File) bool { return f.Head[0] == 0x01 },
	Parse: func(_ context.Context, f *format.File, _ format.Options) error {
		f.Signals = []format.Signal{{Name: "level"}, {Name: "marker", ExclusionReason: "events"}}
		f.Info.Frames = int(f.Source.Size() / 2)
		f.Content = &pairsContent{Data: f.Source, Start: 1, Type: format.SampleType{Size: 1}, Scale: 1, ChannelCount: 2, SampleCount: f.Info.Frames}
		return nil
	},
}

type pairsContent struct{ format.Array }

func (*pairsContent) Prepare(context.Context, *format.File) error { return nil }

func (*pairsContent) Subtract(context.Context, io.Writer, *format.File, series.Reader) ([]string, error) {
	return nil, errors.ErrUnsupported
}

func TestFormatTableEntryAddsFormat(t *testing.T) {
	originalTable := formatTable
	t.Cleanup(func() { formatTable = originalTable })
	formatTable = append(slices.Clone(originalTable), &pairsFormat)
	path := filepath.Join(t.TempDir(), "x")
	if err := os.WriteFile(path, []byte{0x01, 5, 0, 7, 1}, 0o666); err != nil {
		t.Fatal(err)
	}
	f, err := Open(t.Context(), path, Options{})
	if err != nil {
		t.Fatal(err)
	}
	s, err := series.Load(t.Context(), f)
	if err := errors.Join(err, f.Close()); err != nil || f.Format != "pairs" || s.Rows != 1 || !slices.Equal(s.Row(0), []float32{5, 7}) {
		t.Errorf("read %v as %s: %v", s.Data, f.Format, err)
	}
	if unambiguous, _ := Extensions(); !slices.Contains(unambiguous, ".pairs") || !strings.Contains(ErrUnknownFormat.Error(), "media or PAIRS file") {
		t.Errorf("the format is missing from %q or %q", unambiguous, ErrUnknownFormat)
	}
	if opts, err := (WriteOptions{Like: f}).Resolve(f.Info()); err != nil || opts.Format != NPY || slices.Contains(listWritableFormats(), "pairs") {
		t.Errorf("output would be %s, from %v: %v", opts.Format, listWritableFormats(), err)
	}
}

// Open passes these options to the format packages as strings, so both sets of constants must agree.
func TestOptionValuesMatchInternalConstants(t *testing.T) {
	got := []string{string(Columns), string(Rows), string(Point), string(Comma)}
	if expected := []string{format.Columns, format.Rows, format.Point, format.Comma}; !slices.Equal(got, expected) {
		t.Errorf("got %q, expected %q", got, expected)
	}
}
