package format_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/audio"
	. "github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/series"
)

// makeNamedTable returns a CSV table of noise with the given header line.
func makeNamedTable(header string) []byte {
	s := GenerateNoise(1, 1+strings.Count(header, ","), 30, 50)
	text := header + "\n"
	for k := range s.Cols {
		for c := range s.Rows {
			text += fmt.Sprintf("%.2f,", s.Row(c)[k])
		}
		text = text[:len(text)-1] + "\n"
	}
	return []byte(text)
}

func listChannelNames(t *testing.T, data []byte, opts audio.Options) string {
	t.Helper()
	return strings.Join(MustOpen(t, data, opts).Info().Names(), ",")
}

func TestOpenExcludesAuxiliariesByName(t *testing.T) {
	for header, expected := range map[string]string{
		"EXG Channel 0,EXG Channel 1,Accel Channel 0,Not Used,Analog Channel 0,Marker Channel": "EXG Channel 0,EXG Channel 1",
		"Delta_TP9,RAW_TP9,RAW_AF7,Gyro_X,HeadBandOn,HSI_TP9,Battery":                          "RAW_TP9,RAW_AF7",
		"EEG.Counter,EEG.AF3,EEG.F7,EEG.RawCq,CQ.AF3,POW.AF3.Theta,MOT.AccX":                   "EEG.AF3,EEG.F7",
		"C3,C4,O1,O2,Resp,Temp":          "C3,C4,O1,O2",
		"EMG Temp,EMG Masseter,Temp":     "EMG Temp,EMG Masseter",
		"left,right,trigger,accX":        "left,right",
		"accX,accY,accZ,gyroX,Marker":    "accX,accY,accZ,gyroX",
		"P1,P2,T1,Flow,Temp":             "P1,P2,T1,Flow,Temp",
		"ECG,Resp,PPG":                   "ECG,Resp,PPG",
		"alpha,beta,gamma,account,magma": "alpha,beta,gamma,account,magma",
		"Trigger 1,Trigger 2":            "Trigger 1,Trigger 2",
	} {
		if got := listChannelNames(t, makeNamedTable(header), audio.Options{}); got != expected {
			t.Errorf("columns %s: got channels %s, expected %s", header, got, expected)
		}
	}
}

func TestOpenInfersKindsFromNames(t *testing.T) {
	for header, expected := range map[string]string{
		"Fp1,O1,VEOG,EKG,Chin EMG,AUX": "[eeg eeg eog ecg emg ]",
		"P1,P2,P3":                     "[  ]",
	} {
		var kinds []series.Kind
		for _, c := range MustOpen(t, makeNamedTable(header), audio.Options{}).Info().Channels {
			kinds = append(kinds, c.Kind)
		}
		if fmt.Sprint(kinds) != expected {
			t.Errorf("%s: got kinds %q, expected %s", header, kinds, expected)
		}
	}
}

func TestIncludeMatchesElectrodeNames(t *testing.T) {
	data := makeNamedTable("EEG FP1-REF,EEG FP10-REF,EEG T3-LE,C3-Fp1,EOG left,EOG right,CQ Fp1")
	for entry, expected := range map[string]string{
		"Fp1": "EEG FP1-REF", "t7": "EEG T3-LE", "C3": "C3-Fp1", "EOG": "EOG left,EOG right", "left": "EOG left", "CQ": "CQ Fp1",
	} {
		if got := listChannelNames(t, data, audio.Options{Include: []string{entry}}); got != expected {
			t.Errorf("%s matches %s, expected %s", entry, got, expected)
		}
	}
	for _, entry := range []string{"Fp", "Fp1?", "REF", "EEG"} {
		AssertNeedsOption(t, RequireOpenError(t, data, audio.Options{Include: []string{entry}}, "no channel is called"), "include")
	}
}

// makeUnnamedTable returns a table with no header and one column for each of the space-separated columnTypes.
func makeUnnamedTable(columnTypes string) []byte {
	rng := rand.New(rand.NewPCG(1, 2))
	valueIf := func(condition bool, v float64) float64 {
		if condition {
			return v
		}
		return 0
	}
	generators := map[string]func(k int) float64{
		"noise":    func(int) float64 { return 20 * rng.NormFloat64() },
		"counts":   func(int) float64 { return float64(rng.IntN(4)) },
		"packet":   func(k int) float64 { return float64(k % 256) },
		"index":    func(k int) float64 { return float64(k) },
		"sawtooth": func(k int) float64 { return float64(k % 50) },
		"square":   func(k int) float64 { return float64(k / 30 % 2) },
		"marker":   func(k int) float64 { return valueIf(k == 100, 3) }, // outside the probed blocks
		"clipped":  func(k int) float64 { return valueIf(k%100 < 20, rng.NormFloat64()) },
		"held":     func(k int) float64 { return math.Sin(float64(k / 10)) },
		"constant": func(int) float64 { return 192 },
		"railed":   func(int) float64 { return -187500.02 },
		"seconds":  func(k int) float64 { return float64(k) / 250 },
		"unix":     func(k int) float64 { return 1.6e9 + float64(k)/250 },
	}
	var text []byte
	for k := range 1000 {
		for columnType := range strings.FieldsSeq(columnTypes) {
			text = fmt.Appendf(text, "%.3f\t", generators[columnType](k))
		}
		text[len(text)-1] = '\n'
	}
	return text
}

func TestOpenExcludesAuxiliariesByStatistics(t *testing.T) {
	for columnTypes, expected := range map[string]string{
		"packet noise constant noise railed held constant unix marker": "ch2,ch3,ch4,ch5",
		"noise noise sawtooth square unix":                             "ch1,ch2",
		"noise held noise clipped packet":                              "ch1,ch2,ch3,ch4",
		"noise noise sawtooth square held constant":                    "ch1,ch2,ch3,ch4,ch5,ch6",
		"noise noise noise marker index seconds":                       "ch1,ch2,ch3",
		"counts counts counts marker":                                  "ch1,ch2,ch3,ch4",
		"noise packet square":                                          "ch1,ch2,ch3",
	} {
		if got := listChannelNames(t, makeUnnamedTable(columnTypes), audio.Options{}); got != expected {
			t.Errorf("columns %s: got channels %s, expected %s", columnTypes, got, expected)
		}
	}
}

func TestAuxiliaryExclusionIsFormatIndependent(t *testing.T) {
	allSignals := MustOpen(t, makeUnnamedTable("packet noise noise held marker"), audio.Options{Sources: true, Rate: 250})
	original := ReadValues(t, allSignals)
	for _, outputFormat := range []audio.Format{audio.CSV, audio.NPY, audio.BDF} {
		data, _ := WriteToBytes(t, allSignals, audio.WriteOptions{Format: outputFormat})
		f := MustOpen(t, data, audio.Options{})
		if got := f.Info().Names(); !slices.Equal(got, []string{"ch2", "ch3"}) {
			t.Fatalf("%s: got channels %s, expected [ch2 ch3]", outputFormat, got)
		}
		cleaned, _ := SubtractToBytes(t, f, f)
		zeros := make([]float64, len(original[0]))
		AssertClose(t, ReadValues(t, MustOpen(t, cleaned, audio.Options{Sources: true})), [][]float64{original[0], zeros, zeros, original[3], original[4]}, 1e-4)
	}
}

func TestOpenEstimatesRateFromAnyClockColumn(t *testing.T) {
	f := MustOpen(t, makeUnnamedTable("noise noise unix"), audio.Options{})
	AssertContains(t, f.Notes, `the sample rate of 250 Hz comes from "ch3"`)
}

func TestOpenKeepsModelChannels(t *testing.T) {
	for _, c := range []struct {
		data                    []byte
		modelChannels, expected string
	}{
		{makeNamedTable("C3,C4,Resp,Marker"), "C3,Marker", "C3,C4,Marker"},
		{makeUnnamedTable("packet noise noise constant marker"), "ch2,ch3,ch4", "ch2,ch3,ch4"}, // an electrode has become flat since the fit
		{makeUnnamedTable("packet noise noise constant marker"), "ch1,ch2", "ch2,ch3"},         // the model was fitted to an array of only these two columns
	} {
		if got := listChannelNames(t, c.data, audio.Options{Fitted: strings.Split(c.modelChannels, ",")}); got != c.expected {
			t.Errorf("model channels %s: got channels %s, expected %s", c.modelChannels, got, c.expected)
		}
	}
}

func FuzzAuxiliaries(f *testing.F) {
	FuzzOpen(f, makeUnnamedTable("packet noise noise unix marker")[:7000], makeNamedTable("RAW_TP9,EEG T3-REF,P1,Temp,accX"))
}
