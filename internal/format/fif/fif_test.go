package fif_test

import (
	"bytes"
	"path/filepath"
	"slices"
	"testing"

	"github.com/bss/bss/audio"
	. "github.com/bss/bss/internal/format/formattest"
)

// int16Step is the largest quantization step in the 16-bit fixture.
const int16Step = 60.0 / 30000

var allChannels = audio.Options{Include: []string{"1", "2", "3", "4", "5", "6"}}

func loadFixtures(t testing.TB) Files {
	paths, err := filepath.Glob("testdata/*.fif")
	Must(t, err)
	files := Files{}
	for _, path := range paths {
		files[filepath.Base(path)] = ReadFile(t, path)
	}
	return files
}

func TestReadMNEFixtures(t *testing.T) {
	for name, tolerance := range map[string]float64{"short_raw.fif": int16Step, "split_raw.fif": 1e-5} {
		f := loadFixtures(t).MustOpen(t, name, audio.Options{})
		AssertClose(t, ReadValues(t, f), GenerateTones(200, 1, 2, 3, 5), tolerance)
		AssertPrintsAs(t, FormatChannels(f.Info()), "MEG 0111 mag fT [0 0.1 0.01]; MEG 0112 grad pT/m [0 0 0]; a name of more than 15 letters eeg µV [-0.08 0 0]; EOG eog µV [0 0 0]")
		AssertPrintsAs(t, []any{f.Info().Rate, f.Info().Bad}, "[100 [{20 30}]]")
		AssertContains(t, f.Notes, "excluded (marked bad): bad:one")
		AssertContains(t, f.Warnings, "")
	}
}

func TestSkipsPreserveTimingAndAreMarkedBad(t *testing.T) {
	f := loadFixtures(t).MustOpen(t, "skip_raw.fif", audio.Options{})
	delta := GenerateNoise(1, 4, 200, 3)
	files, _ := SubtractToFiles(t, f, "x.fif", delta)
	cleaned := files.MustOpen(t, "x.fif", audio.Options{})
	expected := SubtractSignal(GenerateTones(200, 1, 2, 3, 5), delta)
	for _, row := range expected {
		clear(row[50:150])
	}
	AssertClose(t, ReadValues(t, cleaned), expected, 1e-5)
	AssertPrintsAs(t, cleaned.Info().Bad, "[{50 150}]")
}

func TestSubtractChangesOnlySelectedChannels(t *testing.T) {
	for _, c := range []struct {
		name, outputName, note string
		amplitude              float32
	}{
		{"short_raw.fif", "x.fif", "", 0.5},
		{"short_raw.fif", "x.fif", "stored as 32-bit float", 100},
		{"split_raw.fif", "a longer name.fif", "", 100},
		{"split_raw.fif", "sub-1_split-01_meg.fif", "", 100},
	} {
		f, delta := loadFixtures(t).MustOpen(t, c.name, audio.Options{}), GenerateNoise(1, 4, 200, c.amplitude)
		files, notes := SubtractToFiles(t, f, c.outputName, delta)
		AssertContains(t, notes, c.note)
		cleaned := files.MustOpen(t, c.outputName, audio.Options{})
		AssertClose(t, ReadValues(t, cleaned), SubtractSignal(ReadValues(t, f), delta), int16Step)
		AssertPrintsAs(t, []any{FormatChannels(cleaned.Info()), cleaned.Info().Bad}, "["+FormatChannels(f.Info())+" [{20 30}]]")
		before, after := ReadValues(t, loadFixtures(t).MustOpen(t, c.name, allChannels)), ReadValues(t, files.MustOpen(t, c.outputName, allChannels))
		AssertClose(t, [][]float64{after[3], after[5]}, [][]float64{before[3], before[5]}, 0)
	}
	f := loadFixtures(t).MustOpen(t, "split_raw.fif", audio.Options{})
	AssertPrintsAs(t, f.Names("s_split-01_meg.fif"), "[s_split-01_meg.fif s_split-02_meg.fif]")
	copied, _ := SubtractToFiles(t, f, "split_raw.fif", nil)
	if name := "split_raw.fif"; !bytes.Equal(copied[name], loadFixtures(t)[name]) {
		t.Error("a copy with the same name differs from the original")
	}
}

// patchTag returns a copy of data with values written at wordIndex, counted in 32-bit words from
// the start of the first tag with the given kind and dataType.
func patchTag(data []byte, kind, dataType int32, wordIndex int, values ...int32) []byte {
	data = slices.Clone(data)
	copy(data[bytes.Index(data, PackFields(BE, kind, dataType))+4*wordIndex:], PackFields(BE, values))
	return data
}

func TestSubtractDropsTagDirectory(t *testing.T) {
	data := loadFixtures(t)["short_raw.fif"]
	directory := PackFields(BE, []int32{102, 32, 16, -1, 100, 31, 20, 0})
	data = append(patchTag(data, 101, 3, 4, int32(len(data)-16))[:len(data)-16], directory...)
	cleaned, _ := SubtractToBytes(t, MustOpen(t, data, audio.Options{}), GenerateNoise(1, 4, 200, 100))
	if bytes.Contains(cleaned, directory) || !bytes.Contains(cleaned, PackFields(BE, []int32{101, 3, 4, 0, -1})) {
		t.Error("the output contains the stale tag directory, or a pointer to it")
	}
}

func TestReadAndSubtractTruncatedFile(t *testing.T) {
	data := loadFixtures(t)["short_raw.fif"]
	f := MustOpen(t, data[:bytes.Index(data, PackFields(BE, []int32{300, 16}))+16+12*30+5], audio.Options{})
	AssertContains(t, f.Warnings, "truncated")
	cleaned, _ := SubtractToBytes(t, f, GenerateNoise(1, 4, 30, 0))
	repaired := MustOpen(t, cleaned, audio.Options{})
	AssertContains(t, repaired.Warnings, "")
	AssertClose(t, ReadValues(t, repaired), GenerateTones(30, 1, 2, 3, 5), int16Step)
}

func TestRejectMalformedFiles(t *testing.T) {
	files := loadFixtures(t)
	data := files["short_raw.fif"]
	for expected, data := range map[string][]byte{
		"truncated before its first sample": data[:500],
		"declares 7 channels, but has 6":    patchTag(data, 200, 3, 4, 7)[:bytes.Index(data, PackFields(BE, []int32{300, 16}))+16+14],
		"number of 7-channel samples":       patchTag(data, 200, 3, 4, 7),
		"between 1 and 1024":                patchTag(data, 200, 3, 4, 1<<30),
		"negative size":                     patchTag(data, 201, 4, 2, -8),
		"is in a cycle":                     patchTag(data, 201, 4, 3, 36),
		"sample rate is 0":                  patchTag(data, 201, 4, 4, 0),
		"not a supported real type":         patchTag(data, 300, 16, 1, 20),
		"skips are more than 100 times":     patchTag(files["skip_raw.fif"], 301, 3, 4, 1<<30),
		"holds no raw recording":            data[:56],
		"there is no split_raw-1.fif":       files["split_raw.fif"],
	} {
		AssertOpenFails(t, data, audio.Options{}, expected)
	}
	files.AssertOpenFails(t, "split_raw-1.fif", "is only a part of a recording")
	Files{"split_raw-1.fif": files["split_raw.fif"]}.AssertOpenFails(t, "split_raw-1.fif", "form a cycle")
}

func FuzzOpenFIF(f *testing.F) {
	files := loadFixtures(f)
	FuzzOpen(f, files["short_raw.fif"], files["skip_raw.fif"], files["split_raw-1.fif"])
}

func TestRenamedSplitRecordingReadsItsOwnParts(t *testing.T) {
	fixtures := loadFixtures(t)
	expected := ReadValues(t, fixtures.MustOpen(t, "split_raw.fif", audio.Options{}))
	files := Files{"sub1.fif": fixtures["split_raw.fif"], "sub1-1.fif": fixtures["split_raw-1.fif"]}
	AssertClose(t, ReadValues(t, files.MustOpen(t, "sub1.fif", audio.Options{})), expected, 0)
	files["split_raw.fif"], files["split_raw-1.fif"] = fixtures["short_raw.fif"], fixtures["short_raw.fif"] // a new recording has the old names
	AssertClose(t, ReadValues(t, files.MustOpen(t, "sub1.fif", audio.Options{})), expected, 0)
	files.AssertOpenFails(t, "sub1-1.fif", "is only a part of a recording")
}
