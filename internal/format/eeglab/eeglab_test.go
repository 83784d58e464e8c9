package eeglab_test

import (
	"bytes"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/audio"
	. "github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/internal/format/matfile"
	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/series"
)

func loadFixtures(t testing.TB) Files {
	files := Files{}
	for _, name := range []string{"flat.set", "compressed.set", "epochs.set", "epochs.fdt"} {
		files[name] = ReadFile(t, filepath.Join("testdata", name))
	}
	return files
}

// readFields returns the variables of a MAT-file, and the fields of its dataset.
func readFields(t *testing.T, data []byte) (variables, dataset matfile.Fields) {
	file, err := matfile.Open(t.Context(), io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), new(spool.Bytes))
	Must(t, err)
	if file.Variables.Has("EEG") {
		return file.Variables, file.Variables.Get("EEG").Fields()
	}
	return file.Variables, file.Variables
}

func TestReadAndSubtractSciPyFixtures(t *testing.T) {
	for name, expectedTiming := range map[string]string{"flat.set": "[100 0 [{10 15}]]", "compressed.set": "[100 0 [{10 15}]]", "epochs.set": "[100 20 [{40 60}]]"} {
		f, delta := loadFixtures(t).MustOpen(t, name, audio.Options{}), GenerateNoise(1, 3, 60, 5)
		AssertClose(t, ReadValues(t, f), GenerateTones(60, 1, 2, 3), 1e-5)
		files, notes := SubtractToFiles(t, f, "y.set", delta)
		AssertContains(t, notes, "ICA weights")
		cleaned := files.MustOpen(t, "y.set", audio.Options{})
		AssertClose(t, ReadValues(t, cleaned), SubtractSignal(GenerateTones(60, 1, 2, 3), delta), 1e-5)
		AssertClose(t, ReadValues(t, files.MustOpen(t, "y.set", audio.Options{Include: []string{"Pz", "belt"}})), GenerateTones(60, 4, 5), 1e-5)
		for _, info := range []series.Info{f.Info(), cleaned.Info()} {
			AssertPrintsAs(t, FormatChannels(info), "Fp1 eeg µV [-26 80 -4]; Tö  µV [1 0 0]; eye eog µV [0 0 0]")
			AssertPrintsAs(t, []any{info.Rate, info.Epoch, info.Bad}, expectedTiming)
		}
		variables, d := readFields(t, files["y.set"])
		etc := d.Get("etc").Fields()
		AssertPrintsAs(t, []any{d.Get("setname").Text(), etc.Has("mine"), variables.Has("other")}, fmt.Sprint([]any{"Grüße", true, name == "compressed.set"}))
		AssertPrintsAs(t, []any{d.Get("icaweights").Len(), d.Get("icawinv").Len(), d.Get("reject").Fields().Get("gcompreject").Len(), etc.Has("ic_classification")}, "[0 0 0 false]")
	}
}

func TestCopyPreservesWeightsAndRenamesDataFile(t *testing.T) {
	files, _ := SubtractToFiles(t, loadFixtures(t).MustOpen(t, "epochs.set", audio.Options{}), "y.set", nil)
	_, d := readFields(t, files["y.set"])
	AssertPrintsAs(t, []any{d.Get("data").Text(), d.Get("icaweights").Len(), bytes.Equal(files["y.fdt"], loadFixtures(t)["epochs.fdt"])}, "[y.fdt 25 true]")
	// The data file is also found by the name stored in the dataset.
	renamed := Files{"z.set": files["y.set"], "y.fdt": files["y.fdt"]}
	AssertClose(t, ReadValues(t, renamed.MustOpen(t, "z.set", audio.Options{})), GenerateTones(60, 1, 2, 3), 1e-5)
}

func writeDecomposition(t *testing.T, d audio.Decomposition) ([]byte, matfile.Fields) {
	var b bytes.Buffer
	Must(t, d.Write(t.Context(), "d.set", func(string) (io.Writer, error) { return &b, nil }))
	_, dataset := readFields(t, b.Bytes())
	return b.Bytes(), dataset
}

func TestDecompositionUsesMicrovoltsAndOneBasedIndices(t *testing.T) {
	s := GenerateNoise(1, 3, 50, 1)
	s.Channels, s.Bad = []series.Channel{{Name: "T7", Unit: "mV"}, {Name: "Cz"}, {Name: "Fpz", Unit: "uV"}}, []series.Span{{From: 5, To: 9}}
	data, d := writeDecomposition(t, audio.Decomposition{
		Recording: s, Unmixing: mat.NewDense(2, 3, []float64{1, 0, 2, 0, 0, 4}), Patterns: mat.NewDense(2, 3, []float64{1, 0, 0, -0.5, 0, 0.25}),
	})
	AssertPrintsAs(t, [][]float64{d.Get("icachansind").Numbers(), d.Get("icaweights").Numbers(), d.Get("icawinv").Numbers()}, "[[1 3] [0.001 0 2 4] [1000 0 -500 0.25]]")
	f, expected := MustOpen(t, data, audio.Options{}), ReadValues(t, s)
	floats.Scale(1000, expected[0])
	AssertClose(t, ReadValues(t, f), expected, 1e-4)
	AssertPrintsAs(t, FormatChannels(f.Info()), "T7 eeg µV [-84.53 0 -8.88]; Cz eeg µV [0 0 85]; Fpz eeg µV [0 84.98 -1.78]")
	AssertPrintsAs(t, f.Info().Bad, "[{5 9}]")
}

func TestDecompositionPreservesChannelsAndEpochs(t *testing.T) {
	f := loadFixtures(t).MustOpen(t, "epochs.set", audio.Options{Exclude: []string{"Fp1"}})
	// Both channels contain the same source, so the unmixing matrix is not unique.
	data, d := writeDecomposition(t, audio.Decomposition{
		Recording: f, Like: f, Unmixing: mat.NewDense(1, 2, []float64{0.2, 0.1}), Patterns: mat.NewDense(1, 2, []float64{3, 4}), Complete: true,
	})
	AssertPrintsAs(t, []any{d.Get("icachansind").Numbers(), d.Get("data").Dims}, "[[2 3] [5 20 3]]")
	AssertClose(t, [][]float64{d.Get("icaweights").Numbers()}, [][]float64{{3.0 / 25, 4.0 / 25}}, 1e-15)
	AssertClose(t, ReadValues(t, MustOpen(t, data, audio.Options{Include: []string{"1", "4"}})), GenerateTones(60, 1, 4), 1e-5)
}

func TestRejectMalformedFiles(t *testing.T) {
	files := loadFixtures(t)
	flat, header := files["flat.set"], files["flat.set"][:128]
	buildCompressed := func(declaredBytes uint32, zeroCount int) []byte {
		var b bytes.Buffer
		z := zlib.NewWriter(&b)
		_, err := z.Write(PackFields(LE, uint32(14), declaredBytes, make([]byte, zeroCount)))
		Must(t, errors.Join(err, z.Close()))
		return PackFields(LE, header, []uint32{15, uint32(b.Len())}, b.Bytes())
	}
	corrupt := slices.Clone(files["compressed.set"])
	corrupt[len(corrupt)-1]++
	for expected, data := range map[string][]byte{
		"save it again with pop_saveset":    PackFields(LE, header[:124], "\x00\x02IM"),
		"big-endian":                        PackFields(LE, header[:124], "\x01\x00MI"),
		"truncated":                         flat[:len(flat)/2],
		"no array of real numbers":          header,
		"it inflates to 2147483648 bytes":   buildCompressed(1<<31, 1000),
		"does not inflate to the 64 bytes":  buildCompressed(64, 1<<20),
		"does not inflate to the 999 bytes": buildCompressed(999, 16),
		"checksum":                          corrupt,
		"size [5 6000000] has 1200 bytes":   bytes.Replace(flat, PackFields(LE, []int32{5, 60}), PackFields(LE, []int32{5, 6e6}), 1),
		"data file is missing":              files["epochs.set"],
	} {
		AssertOpenFails(t, data, audio.Options{}, expected)
	}
	files.AssertOpenFails(t, "epochs.fdt", "is only a part of a recording")
	files["epochs.fdt"] = files["epochs.fdt"][:1000]
	files.AssertOpenFails(t, "epochs.set", "has 1000 bytes, but 5 channels of 20 x 3 samples require 1200")
}

func FuzzOpenDataset(f *testing.F) {
	files := loadFixtures(f)
	FuzzOpen(f, files["flat.set"], files["compressed.set"], files["epochs.set"])
}

type byteCounter int

func (c *byteCounter) Write(b []byte) (int, error) {
	*c += byteCounter(len(b))
	return len(b), nil
}

func TestOversizedDataIsWrittenToFDTFile(t *testing.T) {
	if testing.Short() {
		t.Skip("writes 2 GiB")
	}
	info := series.Info{Channels: series.Numbered("E", 1), Frames: 1 << 29, Rate: 1000}
	silence := series.Lazy{Description: info, Read: func(dst series.Block, _ int) error { dst.Clear(); return nil }}
	var set bytes.Buffer
	var fdt byteCounter
	d := audio.Decomposition{Recording: silence, Unmixing: mat.NewDense(1, 1, []float64{1}), Patterns: mat.NewDense(1, 1, []float64{1})}
	Must(t, d.Write(t.Context(), "d.set", func(name string) (io.Writer, error) {
		return map[string]io.Writer{"d.set": &set, "d.fdt": &fdt}[name], nil
	}))
	_, dataset := readFields(t, set.Bytes())
	AssertPrintsAs(t, []any{dataset.Get("data").Text(), dataset.Get("pnts").Number() == 1<<29, fdt == 1<<31}, "[d.fdt true true]")
}

func TestDecompositionKeepsMeasuredPositionsTimeZeroAndEpochEvents(t *testing.T) {
	f := Files{
		"x.vhdr": []byte("Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\nDataFile=x.eeg\nMarkerFile=x.vmrk\nDataFormat=BINARY\n" +
			"NumberOfChannels=2\nSamplingInterval=4000\nSegmentDataPoints=20\n[Binary Infos]\nBinaryFormat=IEEE_FLOAT_32\n" +
			"[Channel Infos]\nCh1=A\nCh2=B\n[Coordinates]\nCh1=0.07,90,0\nCh2=0.11,0,0\n"),
		"x.vmrk": []byte("[Marker Infos]\nMk1=Time 0,,6,1,0\nMk2=Stimulus,S 1,6,1,0\nMk3=Stimulus,S 2,46,1,0\nMk4=Response,R 1,51,1,0\n"),
		"x.eeg":  PackFields(LE, GenerateNoise(1, 1, 120, 1).Row(0)),
	}.MustOpen(t, "x.vhdr", audio.Options{})
	identity := mat.NewDense(2, 2, []float64{1, 0, 0, 1})
	data, d := writeDecomposition(t, audio.Decomposition{Recording: f, Like: f, Unmixing: identity, Patterns: identity})
	AssertPrintsAs(t, FormatChannels(MustOpen(t, data, audio.Options{}).Info()), "A  µV [70 0 0]; B  µV [0 0 110]")
	var types []string
	for event := range d.Get("event").Records() {
		types = append(types, fmt.Sprint(event.Get("type").Text(), "@", event.Get("latency").Number()))
	}
	var eventNumbers [][]float64
	for epoch := range d.Get("epoch").Records() {
		eventNumbers = append(eventNumbers, epoch.Get("event").Numbers())
	}
	AssertPrintsAs(t, []any{d.Get("xmin").Number(), types, eventNumbers}, "[-0.02 [S 1@6 TLE@26 S 2@46 R 1@51] [[1] [2] [3 4]]]")
}
