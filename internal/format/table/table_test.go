package table_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/bss/bss/audio"
	. "github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/series"
)

func encodeUTF16(text string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text) // the text is valid
	return encoded
}

// dialectCases all encode the same two channels. expected lists the channel names and the sample rate.
var dialectCases = map[string]struct{ text, expected string }{
	"plain":                  {"1.5,-2\n0.25,4\n-3,1250.5\n", "ch1 ch2 0"},
	"unterminated last line": {"a,b\n1.5,-2\n0.25,4\n-3,1250.5", "a b 0"},
	"CR terminators":         {"a,b\r1.5,-2\r0.25,4\r-3,1250.5\r", "a b 0"},
	"German":                 {"\ufeffMessung 3;\r\n\r\nA;B\r\n1,5;-2\r\n0,25;4\r\n-3;1.250,5\r\n;\r\n", "A B 0"},
	"UTF-16":                 {encodeUTF16("é\tb\r\n1.5\t-2\r\n0.25\t4\r\n-3\t1250.5\r\n"), "é b 0"},
	"spaces":                 {"# two noisy channels\n  1.5   -2\n\n .25\t+4 # odd\n% more\n-3E0 1.2505D+03\n\n", "ch1 ch2 0"},
	"spaces, units":          {"Time [ms] m g\n0 1.5 -2\n5 0.25 4\n10 -3 1250.5\n", "m g 200"},
	"names like units":       {"m,g\n1.5,-2\n0.25,4\n-3,1250.5\n", "m g 0"},
	"spaces, commas":         {"1,5 -2\n0,25 4\n-3 1250,5\n", "ch1 ch2 0"},
	"commented names":        {"# made today\n# a,b\n1.5,-2\n0.25,4\n-3,1250.5\n", "a b 0"},
	"quoted":                 {"\"a,\"\"x\",\"b\"\n\"1,5\",\"-2\"\n\"0,25\",\"4\"\n\"−3\",\"1 250,5\"\n", `a,"x b 0`},
	"padded":                 {"a , b,\n1.5 , -2,\n0.25 , 4,\n-3 , 1250.5,\n", "a b 0"},
	"metadata":               {"Rate,250,\nGain,2,\n,,\nTime,a,b\nms,uV,uV\n0,1.5,-2\n4,0.25,4\n,,\n8,-3,1250.5\nEnd of data\n", "a b 250"},
	"units in cells":         {"time,a (uV),b\n0 ms,1.5,-2 mV\n2 ms,0.25,4 mV\n4 ms,-3,1250.5 mV\n", "a b 500"},
	"pandas":                 {"0,1\n1.5,-2\n0.25,4\n-3,1250.5\n", "0 1 0"},
	"pandas index":           {",a,b\n0,1.5,-2\n1,0.25,4\n2,-3,1250.5\n", "a b 0"},
	"R":                      {"\"a\" \"b\"\n\"1\" 1.5 -2\n\"2\" 0.25 4\n\"3\" -3 1250.5\n", "a b 0"},
	"numeric names":          {"time,450,550\n0,1.5,-2\n0.5,0.25,4\n1,-3,1250.5\n", "450 550 2"},
	"repeated header":        {"a,a\n1.5,-2\n0.25,4\na,a\n-3,1250.5\n", "a a-2 0"},
	"text column":            {"a,note,b\n1.5,\"x,\ny\",-2\n0.25,,4\n-3,5\" disc,1250.5\n", "a b 0"},
	"timestamps":             {"at,a,b\n2024-02-29T23:59:59.9Z,1.5,-2\n2024-03-01T00:00:00Z,0.25,4\n2024-03-01T00:00:00.1Z,-3,1250.5\n", "a b 10"},
	"date and clock":         {"day;clock;a;b\n01/02/2024;11:59:58 PM;1.5;-2\n02/02/2024;12:00:00 AM;0.25;4\n02/02/2024;12:00:02 AM;-3;1250.5\n", "a b 0.5"},
	"Unix time":              {"a,b,timestamp\n1.5,-2,1700000000000\n0.25,4,1700000000020\n-3,1250.5,1700000000040\n", "a b 50"},
	"rows":                   {"1.5,0.25,-3\n-2,4,1250.5\n", "ch1 ch2 0"},
	"Windows-1252":           {"Temp\xe9rature;Stra\xdfe \x80\n1,5;-2\n0,25;4\n-3;1250,5\n", "Température Straße € 0"},
	"overflowed time cells":  {"time,a,b\n#####,1.5,-2\n#####,0.25,4\n#####,-3,1250.5\n", "a b 0"},
	"headings":               {"a b\n#####\n1.5 -2\n### Run 2 ###\n0.25 4\n##### 3\n-3 1250.5\n#####,,\n", "a b 0"},
	"optional column":        {"a,b,event\n1.5,-2\n0.25,4,7\n-3,1250.5\n", "a b 0"},
	"unused column":          {"time,a,b,event\n0,1.5,-2\n1,0.25,4\n2,-3,1250.5\n", "a b 1"},
	"totals":                 {"time,a,b\n0,1.5,-2\n1,0.25,4\n2,-3,1250.5\nTotal,-1.25,1252.5\nMean,-0.42,417.5\n", "a b 1"},
	"wide footer":            {"Run 1 of day two\n1.5 -2\n0.25 4\n-3 1250.5\nThat was all for this run\n", "ch1 ch2 0"},
	"declared rate":          {"%Sample Rate = 250 Hz\n%Baud rate = 9600\na,b\n1.5,-2\n0.25,4\n-3,1250.5\n", "a b 250"},
	"named rows":             {",0,1,2\na,1.5,0.25,-3\nb,-2,4,1250.5\n", "a b 0"},
}

func TestReadAndSubtractInEveryDialect(t *testing.T) {
	for name, c := range dialectCases {
		t.Run(name, func(t *testing.T) {
			f := MustOpen(t, []byte(c.text), audio.Options{})
			AssertClose(t, ReadValues(t, f), [][]float64{{1.5, 0.25, -3}, {-2, 4, 1250.5}}, 0)
			if got := fmt.Sprintf("%s %g", strings.Join(f.Info().Names(), " "), f.Info().Rate); got != c.expected {
				t.Errorf("got %s, expected %s; notes: %q", got, c.expected, f.Notes)
			}
			AssertContains(t, f.Warnings, "")
			cleaned, _ := SubtractToBytes(t, f, series.Signal{Block: series.FromRows([]float64{0, 0.125, 0}, []float64{0, 0, 0})})
			expected := strings.NewReplacer("0.25", "0.125", "0,25", "0,125", " .25", " 0.125", encodeUTF16("0.25")[2:], encodeUTF16("0.125")[2:]).Replace(c.text)
			if string(cleaned) != expected {
				t.Errorf("Subtract wrote %q, expected %q", cleaned, expected)
			}
		})
	}
}

// buildTable returns rowCount lines, where line k is formatRow(k).
func buildTable(rowCount int, formatRow func(k int) string) []byte {
	var text []byte
	for k := range rowCount {
		text = append(append(text, formatRow(k)...), '\n')
	}
	return text
}

func TestDetectUnnamedTimeAxis(t *testing.T) {
	for name, c := range map[string]struct {
		firstColumn  func(k float64) float64
		channelCount int
		rate         float64
	}{
		"seconds":         {func(k float64) float64 { return k / 250 }, 2, 250},
		"rounded seconds": {func(k float64) float64 { return 7 + k/256 }, 2, 256},
		"jitter":          {func(k float64) float64 { return k/100 + math.Sin(k)/400 }, 2, 100},
		"index":           {func(k float64) float64 { return k + 1 }, 2, 0},
		"slow sawtooth":   {func(k float64) float64 { return math.Mod(k, 4500) / 250 }, 3, 0},
		"step":            {func(k float64) float64 { return math.Floor(k / 3000) }, 3, 0},
		"slow sine":       {func(k float64) float64 { return 100 * math.Sin(k/2000) }, 3, 0},
	} {
		info := MustOpen(t, buildTable(5000, func(k int) string {
			return fmt.Sprintf("%.3f %.3f %d", c.firstColumn(float64(k)), math.Sin(float64(k)), k*k%7)
		}), audio.Options{}).Info()
		if len(info.Channels) != c.channelCount || info.Rate != c.rate || info.Channels[c.channelCount-2].Step != 1e-3 {
			t.Errorf("%s: %+v at %g Hz", name, info.Channels, info.Rate)
		}
	}
}

func TestReadMissingValues(t *testing.T) {
	nan := math.NaN()
	f := MustOpen(t, []byte("a,b\n,1.5\n#N/A,2\n,\n3,inf\n4,5\n"), audio.Options{})
	AssertClose(t, ReadValues(t, f), [][]float64{{nan, nan, nan, 3, 4}, {1.5, 2, nan, nan, 5}}, 0)
	AssertContains(t, MustOpen(t, []byte("a,event\n1.5,\n3,1\n2,\n7,\n"), audio.Options{}).Notes, "mostly empty): event")
	AssertClose(t, ReadValues(t, MustOpen(t, []byte("1,2\n-4,5\n3,0\n"), audio.Options{})), [][]float64{{1, -4, 3}, {2, 5, 0}}, 0)
	f = MustOpen(t, buildTable(300, func(k int) string { return fmt.Sprintf("%.2f,%d", float64(k+k/200*50)/100, k%3) }), audio.Options{})
	AssertContains(t, f.Warnings, "has 1 jump;")
}

func TestSpreadsheetErrorsAreMissingValues(t *testing.T) {
	nan := math.NaN()
	for _, cell := range []string{"#####", "########", "#REF!", "#NAME?", "#NV", "#WERT!"} {
		for _, separator := range []string{",", ";", "\t", " "} {
			text := strings.NewReplacer("?", cell, ",", separator).Replace("a,b,c\n1,2,3\n?,5,6\n7,?,9\n2,4,8\n")
			if separator == " " { // the cell would start a trailing comment
				text = strings.Replace(text, "7 "+cell, "7 NaN", 1)
			}
			AssertClose(t, ReadValues(t, MustOpen(t, []byte(text), audio.Options{})), [][]float64{{1, nan, 7, 2}, {2, 5, nan, 4}, {3, 6, 9, 8}}, 0)
		}
	}
}

func TestDetectColumnNumberingInIntegerTables(t *testing.T) {
	for text, sampleCount := range map[string]int{
		"0,1\n32768,30000\n31000,35000\n33000,29000\n":                        3,
		"0,1,2\n3,0,1\n1,2,2\n0,4,1\n2,2,0\n":                                 4,
		"1,2,3,4\n90,70,80,75\n85,72,81,70\n88,71,79,77\n91,69,82,74\n":       4,
		"0,1\n1,5\n2,3\n3,8\n":                                                4, // an index
		"0,1\n1,1\n0,0\n0,1\n1,0\n":                                           5, // bits
		"1,2,3\n9,5,7\n4,8,2\n6,1,5\n":                                        4,
		"1,2,3,4\n5,6,7,8\n9,10,11,12\n3,1,4,1\n":                             4,
		"0,1,2\n3,0,1\n1,2,2\n0,1,2\n" + strings.Repeat("5,3,4\n2,6,1\n", 30): 63, // a data row equals the header
	} {
		if got := MustOpen(t, []byte(text), audio.Options{}).Info().Frames; got != sampleCount {
			t.Errorf("%q has %d samples, expected %d", text, got, sampleCount)
		}
	}
}

func TestReadRaggedRows(t *testing.T) {
	const rowCount = 100
	expected := [][]float64{make([]float64, rowCount), make([]float64, rowCount)}
	for k := range rowCount {
		expected[0][k], expected[1][k] = float64(k*k%17)/4, float64(k*k%13)*100.25
	}
	for _, c := range []struct {
		header, lastLine, warning string
		extraCellPeriod           int
	}{
		{"", "", "extra cells of 4 rows, first on line 1, column 3", 25},
		{"", "", "extra cells of 50 rows", 2},
		{"a,b,x,y\n", "", "", 25},
		{"a,b,x,y\n", "", "", 2},
		{"a,b,x,y\n", "3.25", "line 102 is incomplete", 25},
		{"a,b,x,y\n", "3.25\n\n", "line 102 is incomplete", 25},
		{"a,b,x,y\n", "3.25,12", "line 102 is incomplete", 25}, // truncated from 1203.00
		{"a,b,x,y\n", "3.25,1.2e", "line 102 is incomplete", 25},
	} {
		text := c.header + string(buildTable(rowCount, func(k int) string {
			if k%c.extraCellPeriod == 0 {
				return fmt.Sprintf("%.2f,%.2f,0.01,%d", expected[0][k], expected[1][k], k%7)
			}
			return fmt.Sprintf("%.2f,%.2f", expected[0][k], expected[1][k])
		})) + c.lastLine
		f := MustOpen(t, []byte(text), audio.Options{})
		AssertClose(t, ReadValues(t, f), expected, 0)
		AssertContains(t, f.Warnings, c.warning)
		delta := series.Signal{Block: series.NewBlock(2, rowCount)}
		delta.Row(1)[0] = -1
		if cleaned, _ := SubtractToBytes(t, f, delta); string(cleaned) != strings.Replace(text, "0.00,0.00,", "0.00,1.00,", 1) {
			t.Errorf("%+v: Subtract wrote %q", c, cleaned)
		}
	}
}

func TestRejectShortRowAtChunkBoundary(t *testing.T) {
	const row, rowsPerChunk = "1.5,2.5,3.25000\n", (1<<18 - 4096) / 16
	for precedingRowCount := rowsPerChunk - 2; precedingRowCount <= rowsPerChunk; precedingRowCount++ {
		text := strings.Repeat(row, precedingRowCount) + "1.5,2.500000000\n" + strings.Repeat(row, 300)
		AssertOpenFails(t, []byte(text), audio.Options{}, fmt.Sprintf("line %d, column 3: the row ends", precedingRowCount+1))
	}
}

func TestParseDeclaredSampleRate(t *testing.T) {
	for preamble, expected := range map[string]float64{
		"# sampling_rate: 512":                  512,
		"# fs=1.5 kHz":                          1500,
		"Sampling frequency (Hz),128,Gain,24":   128,
		`# {"sampling rate": 1000, "mode": 0}`:  1000,
		"title:S1, sampling:eeg_256;mot_64":     256,
		"// Abtastrate 62,5 Hz":                 62.5,
		"# Sampling: 4 ms":                      0,
		"# Heart rate: 72":                      0,
		"# fs = 250 Hz\n# Sample rate = 500 Hz": 0,
	} {
		text := preamble + "\na,b\n1.5,-2\n0.25,4\n-3,1250.5\n"
		if got := MustOpen(t, []byte(text), audio.Options{}).Info().Rate; got != expected {
			t.Errorf("%q gives %g Hz, expected %g", preamble, got, expected)
		}
	}
	for expected, timeMillis := range map[float64]func(k int) int{250: func(k int) int { return k / 10 * 41 }, 125: func(k int) int { return 8 * k }} {
		text := buildTable(100, func(k int) string { return fmt.Sprintf("%d,%d,%d", timeMillis(k), k*k%7, k*k%5) })
		if got := MustOpen(t, append([]byte("# fs = 250\ntime (ms),a,b\n"), text...), audio.Options{}).Info().Rate; got != expected {
			t.Errorf("with a time axis, the sample rate is %g Hz, expected %g", got, expected)
		}
	}
}

func TestDecodeWindows1252Units(t *testing.T) {
	for _, text := range []string{"a (\xb5V),b\n1.5,2\n3,4\n", "a,b\n\xb5V,\xb5V\n1.5,2\n3,4\n", "a,b\n1.5 \xb5V,2\n3 \xb5V,4\n"} {
		if c := MustOpen(t, []byte(text), audio.Options{}).Info().Channels[0]; c.Name != "a" || c.Unit != "µV" {
			t.Errorf("%q gives %+v", text, c)
		}
	}
}

func TestRejectHeaderFilesOfOtherFormats(t *testing.T) {
	for name, expected := range map[string]string{"100.hea": "WFDB", "a.VHDR": "BrainVision", "a.vmrk": "BrainVision"} {
		path := filepath.Join(t.TempDir(), name)
		Must(t, os.WriteFile(path, []byte("100 2 360 650000\n100.dat 212 200 11 1024 995\n100.dat 212 200 11 1024 1011\n"), 0o600))
		if _, err := audio.Open(t.Context(), path, audio.Options{}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestLineNumbersAreCorrectAcrossChunks(t *testing.T) {
	const rowCount = 30000
	formatRow := func(k int) string { return fmt.Sprintf("%d.5,\"two\nlines\",%d", k%11, k%7) }
	got := ReadValues(t, MustOpen(t, buildTable(rowCount, formatRow), audio.Options{}))
	for k := range rowCount {
		if len(got) != 2 || got[0][k] != float64(k%11)+0.5 || got[1][k] != float64(k%7) {
			t.Fatalf("row %d has incorrect values", k)
		}
	}
	AssertOpenFails(t, append(buildTable(rowCount, formatRow), "1.5,x,oops\n"...), audio.Options{}, `line 60001, column 3: "oops" is not a number`)
	wide := MustOpen(t, buildTable(2, func(k int) string { return strings.Repeat("0.5,1.5,", rowCount*2) + strconv.Itoa(k) }), audio.Options{})
	if got := ReadValues(t, wide); len(got) != 2 || got[1][4*rowCount] != 1 {
		t.Errorf("read %d channels from two long rows, expected 2", len(got))
	}
}

func TestRejectMalformedTables(t *testing.T) {
	for text, expected := range map[string]string{
		"a,b,c\n1,2,3\n4,5\n6,7,8\n9,9,9\n":                "line 3, column 3: the row ends",
		"a,b,c\n1,2,3\n7,7,7\n4,5\n6,7\n":                  "line 4, column 3: the row ends",
		"1.50,2.25\n1,250.50,3.00\n6.00,7.50\n8.25,9.00\n": `line 2, column 1: "1,250.50" appears to be one number`,
		"1.5,2,3,4,5,6\n4,5,6,7,8,9.5,1\n6,7,1,2,3,4\n":    `line 2, column 7: "1" is outside`, // the rows are channels
		"1.5,x,3\n4,5,6\n7,8,9\n1,2,3\n":                   `line 1, column 2: "x" is not a number`,
		"a,b\n1,2\n3,4\npause\n5,6\n":                      `line 4, column 1: "pause"`,
		"a;b\n1,234;5,678\n12,345;6\n7;8\n":                "thousands separator",
		"a;b\n1.234;987\n2.345;1.001\n":                    "thousands separator",
		"a;b\n1,5;2,5\n3,5;4.5\n":                          "line 3, column 2",
		"a,b\n1,2 mV\n3,4 V\n5,6 mV\n":                     `"4 V" differs`,
		"a;b;c\n1,5;2,5;0.5\n3,5;4,5;0.5\n":                "line 2, column 3",
		"Dear reader,\nthis is no table.\n":                "no line is a row of numbers",
		strings.Repeat("1", 17<<20):                        "line 1 is longer",
	} {
		AssertOpenFails(t, []byte(text), audio.Options{}, expected)
	}
}

func TestAmbiguousDecimalMarkRequiresOption(t *testing.T) {
	for _, text := range []string{"a;b\n1,234;5,678\n12,345;6\n7;8\n", "a;b\n1,5;2,5\n3,5;4.5\n"} {
		AssertNeedsOption(t, RequireOpenError(t, []byte(text), audio.Options{}, "decimal mark"), "decimal")
	}
}

func TestOptionsOverrideDetection(t *testing.T) {
	ambiguous := []byte("a;b\n1,234;5\n6;7\n")
	AssertClose(t, ReadValues(t, MustOpen(t, ambiguous, audio.Options{Decimal: audio.Comma})), [][]float64{{1.234, 6}, {5, 7}}, 1e-7)
	AssertClose(t, ReadValues(t, MustOpen(t, ambiguous, audio.Options{Decimal: audio.Point})), [][]float64{{1234, 6}, {5, 7}}, 0)
	AssertClose(t, ReadValues(t, MustOpen(t, []byte("1,05\n2,50\n"), audio.Options{})), [][]float64{{1.05, 2.5}}, 1e-7)
	AssertClose(t, ReadValues(t, MustOpen(t, []byte("5,2\n3,9\n7,6\n"), audio.Options{Orientation: audio.Rows})), [][]float64{{5, 2}, {3, 9}, {7, 6}}, 0)
	f := MustOpen(t, []byte("time,a,bad\n0,5,1\n1,3,x\n2,4,2\n"), audio.Options{Include: []string{"TIME", "a"}, Rate: 9})
	if AssertClose(t, ReadValues(t, f), [][]float64{{0, 1, 2}, {5, 3, 4}}, 0); f.Info().Rate != 9 {
		t.Errorf("the sample rate is %g Hz, expected 9", f.Info().Rate)
	}
}

func TestWriteCSVCopiesTimeAxisAndEscapesNames(t *testing.T) {
	s := series.Signal{Block: series.FromRows([]float64{-1, math.NaN(), 0.1}), Channels: []series.Channel{{Name: `=a,"b"`}}}
	const name = `"'=a,""b"""`
	for text, expected := range map[string]string{
		"Time (ms);x\n-0,50;1\n# pause\n0,00;5\n0,50;2\n": "Time (ms)," + name + "\n-0.50,-1\n0.00,NaN\n0.50,0.1\n",
		"10:00:00,5\t1\n10:00:01,0\t5\n10:00:01,5\t2\n":   "time," + name + "\n\"10:00:00,5\",-1\n\"10:00:01,0\",NaN\n\"10:00:01,5\",0.1\n",
		"time,0,0.5,1.0\nx,1.5,5,2\n":                     "time," + name + "\n0,-1\n0.5,NaN\n1,0.1\n",
	} {
		if got, _ := WriteToBytes(t, s, audio.WriteOptions{Like: MustOpen(t, []byte(text), audio.Options{})}); string(got) != expected {
			t.Errorf("got %q, expected %q", got, expected)
		}
	}
}

func FuzzTable(f *testing.F) {
	seeds := [][]byte{[]byte("time,a\n,1\n1,2\n2,3\n"), []byte("0,1,2\n9,8,7,6\n#REF!,5,4\n1,000.5,3,2\n4,4\n")}
	for _, c := range dialectCases {
		seeds = append(seeds, []byte(c.text))
	}
	FuzzOpen(f, seeds...)
}
