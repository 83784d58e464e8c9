package audio_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"pgregory.net/rapid"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/format"
	. "github.com/bss/bss/internal/format/formattest"
	_ "github.com/bss/bss/internal/rapidseed"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

func drawOptions(t *rapid.T) audio.WriteOptions {
	return audio.WriteOptions{Format: rapid.SampledFrom(audio.Formats).Draw(t, "format"), Encoding: rapid.SampledFrom(audio.Encodings).Draw(t, "encoding")}
}

func TestWriteAndOpenRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		opts, maxChannelCount := drawOptions(t), 35
		if opts.Format == audio.FLAC {
			maxChannelCount = 8
		}
		channelCount := rapid.IntRange(1, maxChannelCount).Draw(t, "channels")
		s := GenerateNoise(1, channelCount, rapid.IntRange(maxChannelCount, 20000/channelCount).Draw(t, "samples"), 0.9)
		data, notes := WriteToBytes(t, s, opts)
		AssertContains(t, notes, "")
		f := MustOpen(t, data, audio.Options{})
		if hasRate := opts.Format != audio.CSV && opts.Format != audio.NPY; f.Format != opts.Format || hasRate && !format.IsSameRate(f.Info().Rate, s.Rate) {
			t.Fatalf("read %s at %g Hz", f.Format, f.Info().Rate)
		}
		coarsestChannel := slices.MaxFunc(f.Info().Channels, func(a, b series.Channel) int { return cmp.Compare(a.Step, b.Step) })
		AssertClose(t, ReadValues(t, f), ReadValues(t, s), coarsestChannel.Step/2+3e-7)
		start := rapid.IntRange(0, s.Cols-1).Draw(t, "start")
		section := ReadValues(t, series.Section(f, start, s.Cols))
		AssertClose(t, section[:1], [][]float64{ReadValues(t, f)[0][start:]}, 2e-7)
	})
}

func TestSubtractChangesOnlySelectedChannels(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := GenerateNoise(1, 3, rapid.IntRange(8, 2000).Draw(t, "samples"), 0.5)
		data, _ := WriteToBytes(t, s, drawOptions(t))
		f := MustOpen(t, data, audio.Options{Exclude: []string{"2"}})
		for _, zeroDelta := range []series.Reader{nil, GenerateNoise(2, 2, s.Cols, 0)} {
			if output, _ := SubtractToBytes(t, f, zeroDelta); !bytes.Equal(output, data) {
				t.Fatalf("subtracting a zero delta changed the file")
			}
		}
		delta := GenerateNoise(2, 2, s.Cols, 0.4)
		delta.Row(0)[3] = float32(math.NaN())
		expected := ReadValues(t, MustOpen(t, data, audio.Options{}))
		for k := range s.Cols {
			if expected[2][k] -= float64(delta.Row(1)[k]); k != 3 {
				expected[0][k] -= float64(delta.Row(0)[k])
			}
		}
		cleaned, _ := SubtractToBytes(t, f, delta)
		got := ReadValues(t, MustOpen(t, cleaned, audio.Options{}))
		AssertClose(t, got, expected, 1.0/32768)
		AssertClose(t, got[1:2], expected[1:2], 0)
	})
}

func TestWriteOutputIsIdenticalForFilesAndPipes(t *testing.T) {
	s := GenerateNoise(3, 5, 40001, 0.9)
	for _, format := range []audio.Format{audio.WAV, audio.NPY, audio.BDF} {
		opts := audio.WriteOptions{Format: format, Encoding: audio.PCM24}
		expected, _ := WriteToBytes(t, s, opts)
		for _, mode := range []int{0, os.O_APPEND} {
			path := filepath.Join(t.TempDir(), "x")
			w, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|mode, 0o666)
			Must(t, err)
			_, prefixErr := w.WriteString("<")
			_, err = audio.Write(t.Context(), w, s, opts)
			_, suffixErr := w.WriteString(">")
			Must(t, errors.Join(prefixErr, err, suffixErr, w.Close()))
			if got, _ := os.ReadFile(path); string(got) != "<"+string(expected)+">" {
				t.Errorf("%s differs in a file opened with %#x", format, mode)
			}
		}
	}
}

func TestWriteChannelsAvoidsClippingAndUnderflow(t *testing.T) {
	for _, format := range []audio.Format{audio.WAV, audio.FLAC} {
		for _, amplitude := range []float64{40, 1e-6} {
			s := series.Signal{Block: series.FromRows([]float64{amplitude, math.NaN(), 0}, []float64{-amplitude / 2, 0, amplitude / 4}), Rate: 8000}
			var a, b bytes.Buffer
			notes, err := audio.WriteChannels(t.Context(), []io.Writer{&a, &b}, s, audio.WriteOptions{Format: format, Encoding: audio.PCM16})
			Must(t, err)
			AssertContains(t, notes, "applied a gain of")
			both := series.Stack(MustOpen(t, a.Bytes(), audio.Options{}), MustOpen(t, b.Bytes(), audio.Options{}))
			AssertClose(t, ReadValues(t, both), [][]float64{{1, 0, 0}, {-0.5, 0, 0.25}}, 1e-4)
		}
	}
}

func TestCSVAndNPYPreserveOffsetsAndMissingSamples(t *testing.T) {
	s := GenerateNoise(4, 2, 400, 1)
	s.Channels = []series.Channel{{Name: "far", Offset: 3e9}, {Name: "near"}}
	s.Row(1)[7] = float32(math.NaN())
	for _, format := range []audio.Format{audio.CSV, audio.NPY} {
		data, _ := WriteToBytes(t, s, audio.WriteOptions{Format: format})
		AssertClose(t, ReadValues(t, MustOpen(t, data, audio.Options{})), ReadValues(t, s), 1e-6)
	}
}

func TestWriteRejectsInvalidInput(t *testing.T) {
	withoutRate := GenerateNoise(1, 2, 9, 1)
	withoutRate.Rate = 0
	for expected, c := range map[string]struct {
		series.Signal
		audio.WriteOptions
	}{
		"a sample rate":    {withoutRate, audio.WriteOptions{Format: audio.EDF}},
		"at most 8":        {GenerateNoise(1, 9, 9, 1), audio.WriteOptions{Format: audio.FLAC}},
		"unknown format":   {withoutRate, audio.WriteOptions{Format: "mp3"}},
		"unknown encoding": {withoutRate, audio.WriteOptions{Encoding: "pcm8"}},
		"no samples":       {GenerateNoise(1, 2, 0, 1), audio.WriteOptions{}},
	} {
		if _, err := audio.Write(t.Context(), io.Discard, c.Signal, c.WriteOptions); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q in it", err, expected)
		}
	}
}

type fullDisk struct{ freeBytes int }

var errFull = errors.New("no space left")

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.freeBytes -= len(p); d.freeBytes < 0 {
		return 0, errFull
	}
	return len(p), nil
}

func TestWriteErrorsAndCancellationArePropagated(t *testing.T) {
	s := GenerateNoise(5, 2, 3000, 0.5)
	cancelledCtx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, format := range audio.Formats {
		opts := audio.WriteOptions{Format: format}
		data, _ := WriteToBytes(t, s, opts)
		f := MustOpen(t, data, audio.Options{})
		_, writeFullErr := audio.Write(t.Context(), &fullDisk{len(data) - 1}, s, opts)
		_, subtractFullErr := f.Subtract(t.Context(), &fullDisk{50}, s)
		_, writeCancelErr := audio.Write(cancelledCtx, io.Discard, s, opts)
		_, subtractCancelErr := f.Subtract(cancelledCtx, io.Discard, s)
		if !errors.Is(writeFullErr, errFull) || !errors.Is(subtractFullErr, errFull) || !errors.Is(writeCancelErr, context.Canceled) || !errors.Is(subtractCancelErr, context.Canceled) {
			t.Errorf("%s: %v; %v; %v; %v", format, writeFullErr, subtractFullErr, writeCancelErr, subtractCancelErr)
		}
	}
}

func TestOpenReadsTruncatedFiles(t *testing.T) {
	s := GenerateNoise(6, 2, 10000, 0.5)
	for _, format := range audio.Formats {
		if format == audio.EEGLAB { // its metadata fields follow the samples
			continue
		}
		data, _ := WriteToBytes(t, s, audio.WriteOptions{Format: format})
		truncatedSize := len(data) * 2 / 3
		if format == audio.CSV {
			truncatedSize = bytes.LastIndexByte(data[:truncatedSize], ',') - 1
		}
		f := MustOpen(t, data[:truncatedSize], audio.Options{})
		AssertContains(t, f.Warnings, "truncated")
		if sampleCount := f.Info().Frames; sampleCount < 4096 || sampleCount > 6700 {
			t.Fatalf("%s: read %d samples, expected 4096 to 6700", format, sampleCount)
		}
		AssertClose(t, ReadValues(t, f), ReadValues(t, series.Section(s, 0, f.Info().Frames)), 1e-4)
	}
}

func BenchmarkFormats(b *testing.B) {
	s := GenerateNoise(1, 16, 1<<17, 0.9)
	for _, opts := range []audio.WriteOptions{{Format: audio.WAV, Encoding: audio.PCM16}, {Format: audio.WAV, Encoding: audio.PCM24}, {Format: audio.WAV}, {Format: audio.NPY}, {Format: audio.EDF}, {Format: audio.BDF}, {Format: audio.CSV}, {Format: audio.FLAC}} {
		s, path := s, filepath.Join(b.TempDir(), "x")
		if opts.Format == audio.FLAC {
			s.Block = s.SliceRows(0, 2)
		}
		writeFile := func() {
			w, err := os.Create(path)
			Must(b, err)
			_, err = audio.Write(b.Context(), w, s, opts)
			Must(b, errors.Join(err, w.Close()))
		}
		writeFile()
		for name, operation := range map[string]func(){"write": func() { Must(b, os.Remove(path)); writeFile() }, "read": func() {
			f, err := audio.Open(b.Context(), path, audio.Options{})
			Must(b, err)
			Must(b, errors.Join(format.VisitUnordered(b.Context(), f, f.Info().BlockFrames(), nil), f.Close()))
		}} {
			b.Run(name+"/"+string(opts.Format)+string(opts.Encoding), func(b *testing.B) {
				for b.Loop() {
					operation()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*s.Rows*s.Cols), "ns/sample")
			})
		}
	}
}

func BenchmarkWriteChannels(b *testing.B) {
	s := GenerateNoise(1, 8, 1<<19, 0.9)
	b.SetBytes(int64(4 * s.Rows * s.Cols))
	for dir := b.TempDir(); b.Loop(); {
		writers := make([]io.Writer, s.Rows)
		for i := range writers {
			w, err := os.CreateTemp(dir, "")
			Must(b, err)
			writers[i] = w
		}
		_, err := audio.WriteChannels(b.Context(), writers, s, audio.WriteOptions{})
		for _, w := range writers {
			Must(b, errors.Join(err, w.(*os.File).Close(), os.Remove(w.(*os.File).Name())))
		}
	}
}

func TestOptionsAreValidated(t *testing.T) {
	Must(t, errors.Join(audio.Options{}.Validate(), audio.WriteOptions{}.Validate()))
	_, openErr := audio.Open(t.Context(), "absent.wav", audio.Options{Rate: math.NaN()})
	_, writeChannelsErr := audio.WriteChannels(t.Context(), []io.Writer{io.Discard}, GenerateNoise(1, 1, 9, 1), audio.WriteOptions{Format: audio.NPY})
	_, encoderErr := audio.NewEncoder(io.Discard, audio.Stream{Raw: "u8", Channels: 1, Rate: 8000})
	for name, errs := range map[string][]error{
		"rate":        {audio.Options{Rate: -1}.Validate(), openErr},
		"orientation": {audio.Options{Orientation: "diagonal"}.Validate()},
		"decimal":     {audio.Options{Decimal: "dot"}.Validate()},
		"format":      {audio.WriteOptions{Format: "mp3"}.Validate(), writeChannelsErr},
		"encoding":    {audio.WriteOptions{Encoding: "pcm8"}.Validate()},
		"raw":         {encoderErr},
	} {
		for _, err := range errs {
			if e, ok := errors.AsType[*option.Error](err); !ok || e.Name != name || !e.Invalid {
				t.Errorf("got %v, expected an invalid %s", err, name)
			}
		}
	}
}

func TestErrorsNameTheRequiredOption(t *testing.T) {
	data, _ := WriteToBytes(t, GenerateNoise(1, 2, 9, 1), audio.WriteOptions{Format: audio.NPY})
	unknownChannelErr := RequireOpenError(t, data, audio.Options{Include: []string{"Cz"}}, `no channel is called "Cz"; there are ch1, ch2`)
	AssertNeedsOption(t, unknownChannelErr, "include")
	if strings.Contains(unknownChannelErr.Error(), "include") {
		t.Errorf("%q names an option, but other options that list channels use the same message", unknownChannelErr)
	}
	AssertNeedsOption(t, RequireOpenError(t, data, audio.Options{Exclude: []string{"Cz"}}, "no channel is called"), "exclude")
	AssertNeedsOption(t, RequireOpenError(t, data, audio.Options{Exclude: []string{"*"}}, "no channel remains"), "exclude")
	for _, rate := range []float64{0, 0.4, 1 << 20} {
		_, err := audio.WriteOptions{Format: audio.FLAC}.Resolve(MustOpen(t, data, audio.Options{Rate: rate}).Info())
		AssertNeedsOption(t, err, "rate")
	}
}

func TestSettingsListsNonzeroOptions(t *testing.T) {
	opts := audio.Options{Rate: 250.5, Include: []string{"EEG*", "3"}, Exclude: []string{"a,b"}, Orientation: audio.Rows, Decimal: audio.Comma}
	const expected = "[{rate 250.5} {include EEG*} {include 3} {exclude a,b} {orientation rows} {decimal comma}] []"
	if got := fmt.Sprint(opts.Settings(), audio.Options{}.Settings()); got != expected {
		t.Errorf("got %s, expected %s", got, expected)
	}
}

func TestErrorsNameTheFileOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "x.wav")
	_, notExistErr := audio.Open(t.Context(), path, audio.Options{})
	data, _ := WriteToBytes(t, GenerateNoise(1, 2, 100, 1), audio.WriteOptions{Format: audio.WAV})
	Must(t, os.WriteFile(path, data, 0o666))
	f, err := audio.Open(t.Context(), path, audio.Options{})
	Must(t, err)
	Must(t, os.Truncate(path, 100))
	truncatedErr, outOfRangeErr := f.ReadAt(series.NewBlock(2, 100), 0), f.ReadAt(series.NewBlock(2, 100), 1)
	Must(t, f.Close())
	for _, err := range []error{notExistErr, truncatedErr, outOfRangeErr} {
		if e, ok := errors.AsType[*audio.FileError](err); !ok || e.Path != path || err.Error() != path+": "+e.Err.Error() || strings.Count(err.Error(), path) != 1 {
			t.Errorf("got %v", err)
		}
	}
	if !errors.Is(notExistErr, fs.ErrNotExist) {
		t.Errorf("%v does not wrap fs.ErrNotExist", notExistErr)
	}
}

func TestOpenRejectsUnknownFormat(t *testing.T) {
	const message = "not a WAV, FLAC, NPY, NPZ, EDF, BDF, BrainVision, MATLAB, EEGLAB, FIF or media file, or a text table"
	for data, expected := range map[string]string{"\x00\x01\x02\x03": message, "Dear reader,\n": message + ": no line is a row of numbers"} {
		if err := RequireOpenError(t, []byte(data), audio.Options{}, expected); err.Error() != expected || !errors.Is(err, audio.ErrUnknownFormat) {
			t.Errorf("got %v, expected %s", err, expected)
		}
	}
}

func TestExtensionsAndFormatOf(t *testing.T) {
	unambiguous, ambiguous := audio.Extensions()
	for extension, expected := range map[string]bool{".wav": true, ".csv": true, ".bdf": true, ".mp3": true, ".txt": false, ".mp4": false} {
		if slices.Contains(unambiguous, extension) != expected || slices.Contains(ambiguous, extension) == expected {
			t.Errorf("%s is misclassified in %q and %q", extension, unambiguous, ambiguous)
		}
	}
	for path, expected := range map[string]audio.Format{"a.b/x.FLAC": audio.FLAC, "-": audio.WAV, "x.tsv": "", "wav": ""} {
		if got, err := audio.FormatOf(path); got != expected || (err != nil) != (expected == "") {
			t.Errorf("%s: got %q, %v", path, got, err)
		}
	}
}

// Subtracting from a planar layout goes through the channel block cache.
func TestSubtractFromLongRows(t *testing.T) {
	const sampleCount = 70001
	delta := GenerateNoise(1, 2, sampleCount, 1)
	rows := strings.Repeat(strings.Repeat("0,", sampleCount-1)+"0\n", 3)
	cleaned, _ := SubtractToBytes(t, MustOpen(t, []byte(rows), audio.Options{Exclude: []string{"2"}}), delta)
	expected := ReadValues(t, delta)
	floats.Scale(-1, expected[0])
	floats.Scale(-1, expected[1])
	AssertClose(t, ReadValues(t, MustOpen(t, cleaned, audio.Options{})), slices.Insert(expected, 1, make([]float64, sampleCount)), 1e-7)
}
