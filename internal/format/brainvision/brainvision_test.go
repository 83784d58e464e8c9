package brainvision_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bss/bss/audio"
	. "github.com/bss/bss/internal/format/formattest"
)

const testHeader = "Brain Vision Data Exchange Header File Version 1.0\r\n; DataFile=comment\r\n" +
	"[Common Infos]\r\nDataFile=x.eeg\r\nMarkerFile=$b.vmrk\r\nDataFormat=BINARY\r\nDataOrientation=MULTIPLEXED\r\n" +
	"NumberOfChannels=4\r\nDataPoints=60\r\nSamplingInterval=4000\r\n[Binary Infos]\r\nBinaryFormat=INT_16\r\nUseBigEndianOrder=NO\r\n" +
	"[Channel Infos]\r\nCh1=Fp1,,0.001,\xb5V\r\nCh2=T\xf6\\1x,Cz,-0.002\r\nCh3=VEOG,,0.004,mV\r\nCh4=Skin,,0.002,\xb5S\r\n" +
	"[Coordinates]\r\nCh1=1,-90,-72\r\nCh2=0,0,0\r\n[Comment]\r\nCh9=free text\r\n"

const testMarkers = "Brain Vision Data Exchange Marker File, Version 1.0\n[Common Infos]\nDataFile=x.eeg\n[Marker Infos]\n" +
	"Mk1=New Segment,,1,1,0,20200101000000000000\nMk2=Stimulus,S  1,5,1,0\nMk3=Bad Interval,Userdefined,11,5,0\n" +
	"Mk4=Comment,BAD_blink,14,7,0\nMk5=Bad Interval,,31,9,2\nMk6=Comment,bad,56,99\n"

var resolutions = []float64{0.001, -0.002, 0.004, 0.002}

// encodeBinaryData encodes the test tones as values of type T.
func encodeBinaryData[T int16 | int32 | float32](order binary.ByteOrder, vectorized bool) []byte {
	numbers := make([]T, 4*60)
	for c, row := range GenerateTones(60, 1, 2, 3, 4) {
		for t, v := range row {
			index := 4*t + c
			if vectorized {
				index = 60*c + t
			}
			numbers[index] = T(math.Round(v / resolutions[c]))
		}
	}
	return PackFields(order, numbers)
}

// encodeASCIIData encodes the test tones as text, with a title line and a label column.
func encodeASCIIData(vectorized bool) []byte {
	numbers, lines, width := make([]float32, 4*60), []string{"a title"}, 4
	_, _ = binary.Decode(encodeBinaryData[float32](LE, vectorized), LE, numbers) // the sizes match
	if vectorized {
		width = 60
	}
	for row := range slices.Chunk(numbers, width) {
		lines = append(lines, "label "+strings.Trim(strings.ReplaceAll(fmt.Sprintf("%.1f", row), ".", ","), "[]"))
	}
	return []byte(strings.Join(lines, "\r\n"))
}

var asciiReplacements = []string{"BINARY", "ASCII", "[Binary Infos]\r\nBinaryFormat=INT_16", "[ASCII Infos]\r\nDecimalSymbol=,\r\nSkipLines=1\r\nSkipColumns=1"}

// buildRecording returns the three files. replacements are old, new pairs applied to the header.
func buildRecording(data []byte, replacements ...string) Files {
	return Files{"x.vhdr": []byte(strings.NewReplacer(replacements...).Replace(testHeader)), "x.eeg": data, "x.vmrk": []byte(testMarkers)}
}

func buildDefaultRecording(replacements ...string) Files {
	return buildRecording(encodeBinaryData[int16](LE, false), replacements...)
}

func TestReadAndSubtractInEveryLayout(t *testing.T) {
	for _, files := range []Files{
		buildDefaultRecording(),
		buildRecording(encodeASCIIData(false), asciiReplacements...),
		buildRecording(encodeASCIIData(true), slices.Concat(asciiReplacements, []string{"MULTIPLEXED", "VECTORIZED"})...),
		buildDefaultRecording("\r\n", "\n", "\xb5", "µ", "\xf6", "ö", "Brain Vision", "\ufeffBrainVision", "DataFormat=", "dataformat = "),
		buildRecording(encodeBinaryData[int16](BE, true), "MULTIPLEXED", "VECTORIZED", "=NO", "=YES"),
		buildRecording(encodeBinaryData[int32](LE, false), "INT_16", "INT_32"),
		buildRecording(encodeBinaryData[float32](LE, true), "INT_16", "IEEE_FLOAT_32", "MULTIPLEXED", "VECTORIZED", "DataPoints=60", ""),
	} {
		f := files.MustOpen(t, "x.vhdr", audio.Options{})
		AssertClose(t, ReadValues(t, f), GenerateTones(60, 1, 2, 3), 0.0021)
		AssertPrintsAs(t, FormatChannels(f.Info()), "Fp1 eeg µV [-0.31 0.95 0]; Tö,x  µV [0 0 0]; VEOG eog mV [0 0 0]")
		AssertPrintsAs(t, []any{f.Info().Rate, f.Info().Bad, len(f.Companions)}, "[250 [{10 20} {55 60}] 2]")
		for _, amplitude := range []float32{1, 1e3, 1e8} {
			delta := GenerateNoise(1, 3, 60, amplitude)
			cleaned, _ := SubtractToFiles(t, f, "né.vhdr", delta)
			AssertClose(t, ReadValues(t, cleaned.MustOpen(t, "né.vhdr", audio.Options{})), SubtractSignal(ReadValues(t, f), delta), 0.0021+3e-7*float64(amplitude))
			AssertClose(t, ReadValues(t, cleaned.MustOpen(t, "né.vhdr", audio.Options{Include: []string{"Skin"}})), GenerateTones(60, 4), 0.0011)
		}
	}
}

func TestCopyChangesOnlyRequiredKeys(t *testing.T) {
	f := buildDefaultRecording().MustOpen(t, "x.vhdr", audio.Options{})
	renamed := strings.NewReplacer("=x.eeg", "=y.eeg", "$b", "y")
	copied, _ := SubtractToFiles(t, f, "y.vhdr", nil)
	if string(copied["y.vhdr"]) != renamed.Replace(testHeader) || string(copied["y.vmrk"]) != renamed.Replace(testMarkers) || !bytes.Equal(copied["y.eeg"], buildDefaultRecording()["x.eeg"]) {
		t.Errorf("got %q", copied)
	}
	widened, notes := SubtractToFiles(t, f, "y.vhdr", GenerateNoise(1, 3, 60, 100))
	AssertPrintsAs(t, string(widened["y.vhdr"]), strings.Replace(renamed.Replace(testHeader), "INT_16", "IEEE_FLOAT_32", 1))
	AssertContains(t, notes, "stored as 32-bit float")
	if _, err := f.Subtract(t.Context(), io.Discard, nil); err == nil {
		t.Error("Subtract wrote a three-file recording to one writer, expected an error")
	}
}

func TestSidecarsResolveOnlyInHeaderDirectory(t *testing.T) {
	for _, name := range []string{`C:\Raw Files\x.eeg`, "../x.eeg", "before_renaming.eeg"} {
		AssertClose(t, ReadValues(t, buildDefaultRecording("=x.eeg", "="+name).MustOpen(t, "x.vhdr", audio.Options{})), GenerateTones(60, 1, 2, 3), 0.0021)
	}
	files := buildDefaultRecording("=x.eeg", "=../private")
	Files{"a/x.vhdr": files["x.vhdr"], "a/x.vmrk": files["x.vmrk"], "private": files["x.eeg"]}.AssertOpenFails(t, "a/x.vhdr", "data file is missing")
}

func TestReadSegmentedAndTruncatedFiles(t *testing.T) {
	AssertPrintsAs(t, buildDefaultRecording("DataPoints=60", "SegmentDataPoints=20").MustOpen(t, "x.vhdr", audio.Options{}).Info().Epoch, "20")
	emptyMarkers := buildDefaultRecording()
	emptyMarkers["x.vmrk"] = nil
	AssertContains(t, emptyMarkers.MustOpen(t, "x.vhdr", audio.Options{}).Warnings, "empty or truncated")
	f := buildRecording(encodeBinaryData[int16](LE, false)[:8*40+3]).MustOpen(t, "x.vhdr", audio.Options{})
	AssertContains(t, f.Warnings, "read 40 of the 60 samples")
	cleaned, _ := SubtractToFiles(t, f, "y.vhdr", GenerateNoise(1, 3, 40, 1))
	AssertContains(t, cleaned.MustOpen(t, "y.vhdr", audio.Options{}).Warnings, "")
}

func TestRejectMalformedFiles(t *testing.T) {
	for expected, files := range map[string]Files{
		"there is no x.vmrk in its directory":           {"x.vhdr": buildDefaultRecording()["x.vhdr"], "x.eeg": buildDefaultRecording()["x.eeg"]},
		"there is no x.eeg in its directory":            {"x.vhdr": buildDefaultRecording()["x.vhdr"]},
		"truncated or corrupt":                          {"x.vhdr": []byte(testHeader[:90])},
		"holds no samples":                              buildRecording(nil),
		"does not describe channel 5":                   buildDefaultRecording("Channels=4", "Channels=5"),
		"line 18: channel 4 is out of range":            buildDefaultRecording("Channels=4", "Channels=3"),
		"between 1 and 1024":                            buildDefaultRecording("Channels=4", "Channels=999999999"),
		`line 9: DataPoints is "-1"`:                    buildDefaultRecording("=60", "=-1"),
		`line 15: "0" is not a valid resolution`:        buildDefaultRecording("0.001", "0"),
		"SamplingInterval":                              buildDefaultRecording("=4000", "=0"),
		"expected 4 channels of 61":                     buildDefaultRecording("MULTIPLEXED", "VECTORIZED", "=60", "=61"),
		"line 2 has 3 values, expected 4":               buildRecording([]byte("1 2 3 4\n1 2 3"), "BINARY", "ASCII"),
		"one line for each of 4":                        buildRecording([]byte("1 2\n1 2\n"), "BINARY", "ASCII", "MULTIPLEXED", "VECTORIZED"),
		"line 1, column 1":                              buildDefaultRecording("BINARY", "ASCII"),
		"only TIMEDOMAIN":                               buildDefaultRecording("DataPoints=60", "DataType=FREQUENCYDOMAIN"),
		"DataOffset":                                    buildDefaultRecording("UseBigEndianOrder=NO", "DataOffset=12"),
		`"x.vmrk", line 2: "x" is not a valid position`: {"x.vhdr": buildDefaultRecording()["x.vhdr"], "x.eeg": buildDefaultRecording()["x.eeg"], "x.vmrk": []byte("[Marker Infos]\nMk1=a,b,x")},
	} {
		files.AssertOpenFails(t, "x.vhdr", expected)
	}
	buildDefaultRecording().AssertOpenFails(t, "x.eeg", "is only a part of a recording")
}

func FuzzOpenRecording(f *testing.F) {
	for _, files := range []Files{buildDefaultRecording(), buildRecording(encodeASCIIData(false), asciiReplacements...)} {
		f.Add(files["x.vhdr"], files["x.vmrk"], files["x.eeg"])
	}
	f.Fuzz(func(t *testing.T, header, markers, data []byte) {
		file, err := Files{"x.vhdr": header, "x.vmrk": markers, "x.eeg": data}.Open(t, "x.vhdr", audio.Options{})
		if err != nil || file.Format != audio.BrainVision {
			return
		}
		info := file.Info()
		cleaned, _ := SubtractToFiles(t, file, "y.vhdr", GenerateNoise(1, len(info.Channels), info.Frames, 1))
		AssertPrintsAs(t, cleaned.MustOpen(t, "y.vhdr", audio.Options{}).Info().Frames, strconv.Itoa(info.Frames))
	})
}

func TestRenamedRecordingReadsItsOwnFiles(t *testing.T) {
	own := buildDefaultRecording()
	files := Files{"y.vhdr": own["x.vhdr"], "y.eeg": own["x.eeg"], "y.vmrk": own["x.vmrk"], "x.eeg": make([]byte, len(own["x.eeg"]))}
	files.AssertOpenFails(t, "y.vhdr", `its data file is ambiguous: it names "x.eeg", and "y.eeg"`)
	files["x.vhdr"] = own["x.vhdr"] // a new recording has the old names
	AssertClose(t, ReadValues(t, files.MustOpen(t, "y.vhdr", audio.Options{})), GenerateTones(60, 1, 2, 3), 0.004)
	delete(files, "y.eeg")
	AssertContains(t, files.MustOpen(t, "y.vhdr", audio.Options{}).Warnings, "may belong to that recording")
}

func TestVAmpDataHasAnUnlistedColumn(t *testing.T) {
	files := buildDefaultRecording("NumberOfChannels=4", "NumberOfChannels=3", "Ch4=Skin,,0.002,\xb5S\r\n", "")
	files["x.ahdr"] = files["x.vhdr"]
	f := files.MustOpen(t, "x.ahdr", audio.Options{})
	AssertClose(t, ReadValues(t, f), GenerateTones(60, 1, 2, 3), 0.004)
	for _, name := range []string{"y.ahdr", "y.vhdr"} {
		copied, _ := SubtractToFiles(t, f, name, nil)
		AssertClose(t, ReadValues(t, copied.MustOpen(t, name, audio.Options{})), GenerateTones(60, 1, 2, 3), 0.004)
	}
}

func TestMarkerOnChannelMinusOneAppliesToAll(t *testing.T) {
	files := buildDefaultRecording()
	files["x.vmrk"] = []byte("[Marker Infos]\nMk1=Bad Interval,,11,5,-1\n")
	AssertPrintsAs(t, files.MustOpen(t, "x.vhdr", audio.Options{}).Info().Bad, "[{10 15}]")
}

func TestQuotedMarkerKeepsItsType(t *testing.T) {
	files := buildDefaultRecording()
	files["x.vmrk"] = []byte("[Marker Infos]\nMk1=\"Bad Interval,,11,5,0\"\n")
	AssertPrintsAs(t, files.MustOpen(t, "x.vhdr", audio.Options{}).Info().Bad, "[{10 15}]")
}
