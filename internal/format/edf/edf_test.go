package edf_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/format"
	. "github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/series"
)

const annotation = "+0\x14\x14\x00\x00"

// buildEDF returns a file with two half-second records of five signals: Fp1, Status, Temp at
// half the sample rate, a second Fp1 with reversed polarity, and annotations.
func buildEDF(variant, recordCount string) []byte {
	text := fmt.Sprintf("%-8s%-80s%-80s01.02.0304.05.06%-8d%-44s%-8s%-8s%-4d", "0", "patient", "recording", 6*256, variant, recordCount, "0.5", 5)
	widths := []int{16, 80, 8, 8, 8, 8, 8, 80, 8, 32}
	for i, field := range []string{"Fp1,sTaTuS,Temp,Fp1,EDF Annotations", ",,,,", "uV,,C,uV,", "-10,0,30,100,-1", "10,100,40,-100,1",
		"-100,0,0,-100,-32768", "100,100,100,100,32767", ",,,,", "2,2,1,2,3", ",,,,"} {
		for cell := range strings.SplitSeq(field, ",") {
			text += fmt.Sprintf("%-*s", widths[i], cell)
		}
	}
	return PackFields(LE, text, []int16{10, 20, 0, 7, 65, 1, 2}, annotation, []int16{30, 40, 0, 0, 75, 3, 4}, annotation)
}

var expectedChannels = [][]float64{{1, 2, 3, 4}, {-1, -2, -3, -4}}

func formatSummaries(t *testing.T, f *audio.File) (text string) {
	summaries, err := f.Summarize(t.Context())
	Must(t, err)
	for _, s := range summaries {
		text += fmt.Sprintf("%s %g %d %.3g %v; ", s.Name, s.Rate, s.Samples, s.Mean, s.Aside)
	}
	return text
}

func TestExcludeAuxiliarySignals(t *testing.T) {
	f := MustOpen(t, buildEDF("EDF+D", "2"), audio.Options{})
	AssertClose(t, ReadValues(t, f), expectedChannels, 1e-6)
	AssertContains(t, []string{formatSummaries(t, f)}, "Fp1 4 4 2.5 false; sTaTuS 4 4 1.75 true; Temp 2 2 37 true; Fp1-2 4 4 -2.5 false; ")
	AssertContains(t, f.Notes, "discontinuous")
	for include, expected := range map[string][]float64{"temp": {36.5, 37.5}, "status": {0, 7, 0, 0}, "4": expectedChannels[1]} {
		AssertClose(t, ReadValues(t, MustOpen(t, buildEDF("", "2"), audio.Options{Include: []string{include}})), [][]float64{expected}, 1e-5)
	}
	AssertClose(t, ReadValues(t, MustOpen(t, buildEDF("", "2"), audio.Options{Include: []string{"*"}})), expectedChannels, 1e-6)
	AssertNeedsOption(t, RequireOpenError(t, buildEDF("", "2"), audio.Options{Include: []string{"Fp1", "Temp"}}, "Temp is at 2 Hz"), "include")
	AssertOpenFails(t, buildEDF("", "2"), audio.Options{Exclude: []string{"Cz"}}, `no channel is called "Cz"; there are Fp1, sTaTuS`)
}

func TestRecordCountComesFromFileSize(t *testing.T) {
	for count, warning := range map[string]string{"-1": "", "": "", "1": "the file contains 2", "99999999": "truncated"} {
		f := MustOpen(t, buildEDF("", count), audio.Options{})
		AssertClose(t, ReadValues(t, f), expectedChannels, 1e-6)
		AssertContains(t, f.Warnings, warning)
	}
	AssertOpenFails(t, buildEDF("", "2")[:700], audio.Options{}, "cannot read the header")
	AssertOpenFails(t, buildEDF("", "2")[:6*256+3], audio.Options{}, "truncated")
}

func TestWritePreservesHeaderAndOtherSignals(t *testing.T) {
	data := buildEDF("EDF+C", "2")
	f := MustOpen(t, data, audio.Options{})
	source := series.Signal{Block: series.FromRows([]float64{5, 6, 7, 8}), Rate: 4}
	sources, _ := WriteToBytes(t, source, audio.WriteOptions{Like: f})
	AssertContains(t, []string{formatSummaries(t, MustOpen(t, sources, audio.Options{}))}, "ch1 4 4 6.5 false; sTaTuS 4 4 1.75 true; Temp 2 2 37 true; ")

	cleaned, notes := SubtractToBytes(t, f, series.Signal{Block: series.FromRows([]float64{0, -50, 0, 0}, []float64{0, 0, 0, 6})})
	AssertContains(t, notes, "widened the physical range of Fp1")
	AssertClose(t, ReadValues(t, MustOpen(t, cleaned, audio.Options{})), [][]float64{{1, 52, 3, 4}, {-1, -2, -3, -10}}, 1e-3)
	for _, out := range [][]byte{sources, cleaned} {
		if !bytes.Equal(out[:184], data[:184]) || !bytes.Contains(out, []byte("EDF+C")) || bytes.Count(out, []byte(annotation)) != 2 {
			t.Errorf("the header or the annotations were lost from %q", out)
		}
	}
	_, notes = WriteToBytes(t, source, audio.WriteOptions{Like: f, Format: audio.BDF})
	AssertContains(t, notes, "not copied")
}

func TestWritePreservesPrecisionWithLargeOffset(t *testing.T) {
	s := GenerateNoise(1, 1, 400, 10)
	s.Channels = []series.Channel{{Name: "µ", Offset: 175930}}
	data, _ := WriteToBytes(t, s, audio.WriteOptions{Format: audio.EDF})
	AssertClose(t, ReadValues(t, MustOpen(t, data, audio.Options{})), ReadValues(t, s), 2e-4)
}

func TestWriteMinimizesPadding(t *testing.T) {
	for _, c := range []struct {
		rate                     float64
		sampleCount, storedCount int
	}{{250, 1009, 1009}, {256, 1000, 1000}, {256, 1009, 1012}, {0.1, 7, 7}} {
		s := GenerateNoise(1, 2, c.sampleCount, 1)
		s.Rate = c.rate
		data, notes := WriteToBytes(t, s, audio.WriteOptions{Format: audio.EDF})
		if info := MustOpen(t, data, audio.Options{}).Info(); info.Frames != c.storedCount || !format.IsSameRate(info.Rate, c.rate) || (notes == nil) != (c.sampleCount == c.storedCount) {
			t.Errorf("%+v: stored %d samples at %g Hz, with notes %q", c, info.Frames, info.Rate, notes)
		}
	}
}

// replaceFirst returns data with the first occurrence of old replaced.
func replaceFirst(data []byte, old, replacement string) []byte {
	return bytes.Replace(data, []byte(old), []byte(replacement), 1)
}

func TestWriteNormalizesMicrovoltsForMNE(t *testing.T) {
	for unit, expectedUnit := range map[string]string{"\xb5V": "µV", "µV": "µV", "μV": "μV", "\x83\xcaV": "µV", "uv": "uv", "microV": "microV"} {
		f := MustOpen(t, replaceFirst(buildEDF("", "2"), "uV      ", (unit + "      ")[:8]), audio.Options{})
		data, _ := WriteToBytes(t, f, audio.WriteOptions{Like: f})
		if got, written := f.Info().Channels[0].Unit, MustOpen(t, data, audio.Options{}).Info().Channels[0].Unit; got != expectedUnit || written != "uV" {
			t.Errorf("%q is read as %q and written as %q", unit, got, written)
		}
	}
}

func TestSampleRateRoundTripsExactly(t *testing.T) {
	for _, rate := range []float64{100, 160, 250, 500, 1000, 2000} {
		for _, sampleCount := range []int{10001, 1009, 2023, 35, 4900} {
			s := GenerateNoise(1, 1, sampleCount, 1)
			s.Rate = rate
			data, _ := WriteToBytes(t, s, audio.WriteOptions{Format: audio.EDF})
			var duration, samplesPerRecord float64
			_, err := fmt.Sscan(string(data[244:252])+" "+string(data[256+216:][:8]), &duration, &samplesPerRecord)
			Must(t, err)
			// Above 1 kHz, a one-sample record is too short, and every length that needs no padding may be inexact.
			if got := MustOpen(t, data, audio.Options{}).Info().Rate; got != rate || rate <= 1000 && samplesPerRecord/duration != rate {
				t.Errorf("%d samples at %g Hz: bss reads %v Hz, and a plain division gives %v", sampleCount, rate, got, samplesPerRecord/duration)
			}
		}
	}
	if rate := MustOpen(t, replaceFirst(buildEDF("", "2"), "0.5     ", "0.00002 "), audio.Options{}).Info().Rate; rate != 1e5 {
		t.Errorf("2 samples in 0.00002 s are read as %v Hz", rate)
	}
}

func TestShortenedLabelsAreUnique(t *testing.T) {
	s := GenerateNoise(1, 6, 4, 1)
	for _, name := range []string{"Left forearm flexor 1", "Left forearm flexor 2", "Left foreleg flexor 1", "é", "_", "EDF Annotations"} {
		s.Channels = append(s.Channels, series.Channel{Name: name})
	}
	data, notes := WriteToBytes(t, s, audio.WriteOptions{Format: audio.EDF})
	AssertContains(t, notes, `"Left forearm flexor 2" is "Left for~lexor 2"`)
	expected := []string{"Left for~lexor 1", "Left for~lexor 2", "Left for~lexor-2", "_-2", "_", "EDF Annotation-2"}
	if f := MustOpen(t, data, audio.Options{}); !slices.Equal(f.Info().Names(), expected) || f.Notes != nil {
		t.Errorf("the labels are %q, with notes %q", f.Info().Names(), f.Notes)
	}
}

func TestWritePreservesTransducerAndPrefiltering(t *testing.T) {
	data := buildEDF("", "2")
	copy(data[256+5*16+3*80:], "AgCl cup")
	copy(data[256+5*136+3*80:], "HP:0.1Hz LP:75Hz")
	f := MustOpen(t, data, audio.Options{})
	image, _ := WriteToBytes(t, f, audio.WriteOptions{Like: f})
	if !bytes.HasPrefix(image[256+5*16+80:], []byte("AgCl cup ")) || !bytes.HasPrefix(image[256+5*136+80:], []byte("HP:0.1Hz LP:75Hz ")) {
		t.Errorf("the second channel lost its transducer or prefiltering: %q", image)
	}
}

func TestLabelPrefixSetsChannelKind(t *testing.T) {
	f := MustOpen(t, replaceFirst(buildEDF("", "2"), "Fp1     ", "EOG Fp1 "), audio.Options{})
	if c := f.Info().Channels; c[0].Kind != series.EOG || c[1].Kind != series.EEG {
		t.Errorf("the channels are %+v", c)
	}
}

// buildAnnotatedEDF returns a file with a one-second record of ten samples for each element of
// tals, in which | terminates a text, ~ starts a duration, and a newline terminates a TAL.
func buildAnnotatedEDF(variant string, tals ...string) []byte {
	data := fmt.Appendf(nil, "%-168s01.02.0304.05.06%-8d%-44s%-8d%-8d%-4d%-16s%-16s%176s", "0", 768, variant, len(tals), 1, 2, "Cz", "EDF Annotations", "")
	data = fmt.Appendf(data, "%-8d%-8d%-8d%-8d%-8d%-8d%-8d%-8d%160s%-8d%-8d%64s", -1, -1, 1, 1, -32768, -32768, 32767, 32767, "", 10, 50, "")
	for _, tal := range tals {
		record := make([]byte, 120)
		copy(record[20:], strings.NewReplacer("|", "\x14", "~", "\x15", "\n", "\x00").Replace(tal))
		data = append(data, record...)
	}
	return data
}

func TestAnnotationsMarkBadSegments(t *testing.T) {
	for expected, data := range map[string][]byte{
		"[{2 9} {25 30}]": buildAnnotatedEDF("EDF+C", "+0||\n+2.5~9|BAD_move|\n+0.2~0.5|blink|bad|", "+1||\n+0.6~0.3|BAD_|\n+1~1|not bad|", "+2||\n+2|BAD boundary|\n+x~1|BAD|"),
		"[{0 5}]":         buildAnnotatedEDF("EDF+C", "+0.5||\n-1~2|BAD|", "+1.5||"),
		"[{5 13}]":        buildAnnotatedEDF("EDF+D", "+0||\n+0.5~9.8|BAD|", "+10||", "+11||"),
		"[]":              buildAnnotatedEDF("EDF+D", "+0||\n+3~2|BAD_ACQ_SKIP|", "+10||"),
	} {
		if got := fmt.Sprint(MustOpen(t, data, audio.Options{}).Info().Bad); got != expected {
			t.Errorf("the bad segments are %s, expected %s", got, expected)
		}
	}
}

func FuzzEDF(f *testing.F) {
	bdf, _ := WriteToBytes(f, GenerateNoise(1, 1, 4, 1), audio.WriteOptions{Format: audio.BDF})
	FuzzOpen(f, buildEDF("EDF+C", "2"), bdf, buildAnnotatedEDF("EDF+D", "+0||\n+0.5~9.8|BAD|", "+10||"))
}
