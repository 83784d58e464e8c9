package matlab_test

import (
	"bytes"
	"compress/zlib"
	"errors"
	"testing"

	"github.com/bss/bss/audio"
	. "github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/internal/format/matfile"
)

func writeVariables(t testing.TB, variables ...matfile.Field) []byte {
	var b bytes.Buffer
	Must(t, matfile.Write(t.Context(), &b, variables))
	return b.Bytes()
}

// compressOnlyVariable converts a file of one variable to version 7.
func compressOnlyVariable(t testing.TB, data []byte) []byte {
	const headerBytes, miCompressed = 128, 15
	var b bytes.Buffer
	z := zlib.NewWriter(&b)
	_, err := z.Write(data[headerBytes:])
	Must(t, errors.Join(err, z.Close()))
	return PackFields(LE, data[:headerBytes], []uint32{miCompressed, uint32(b.Len())}, b.Bytes())
}

func TestEitherOrientationIsReadAndCleaned(t *testing.T) {
	x, delta := GenerateTones(400, 1, 2, 3), GenerateNoise(1, 3, 400, 0.1)
	rows := matfile.Field{Name: "EEG", Array: matfile.NewMatrix(3, 400, func(c, i int) float64 { return x[c][i] })}
	columns := matfile.Field{Name: "data", Array: matfile.NewMatrix(400, 3, func(i, c int) float64 { return x[c][i] })}
	for expectedRate, data := range map[float64][]byte{
		0:   compressOnlyVariable(t, writeVariables(t, rows)),
		250: writeVariables(t, matfile.Field{Name: "subject", Array: matfile.NewText("a")}, columns, matfile.Field{Name: "srate", Array: matfile.NewScalar(250)}),
	} {
		f := MustOpen(t, data, audio.Options{})
		AssertClose(t, ReadValues(t, f), x, 1e-6)
		cleanedData, _ := SubtractToBytes(t, f, delta)
		cleaned := MustOpen(t, cleanedData, audio.Options{})
		AssertClose(t, ReadValues(t, cleaned), SubtractSignal(x, delta), 1e-6)
		if cleaned.Format != audio.MATLAB || cleaned.Info().Rate != expectedRate {
			t.Errorf("got %s at %g Hz, expected a MAT-file at %g Hz", cleaned.Format, cleaned.Info().Rate, expectedRate)
		}
	}
}

func TestSeveralSignalsNeedAChoice(t *testing.T) {
	newSignal := func(name string, channelCount int) matfile.Field {
		x := GenerateNoise(1, channelCount, 400, 1)
		return matfile.Field{Name: name, Array: matfile.NewMatrix(400, channelCount, func(i, c int) float64 { return float64(x.Row(c)[i]) })}
	}
	data := writeVariables(t, newSignal("raw", 2), newSignal("filtered", 3))
	AssertNeedsOption(t, RequireOpenError(t, data, audio.Options{}, "raw (400 x 2), filtered (400 x 3)"), "array")
	AssertPrintsAs(t, MustOpen(t, data, audio.Options{Array: "filtered"}).Info().Names(), "[ch1 ch2 ch3]")
	Files{"x.mat": append(data[:124:124], "\x00\x02IM"...)}.AssertOpenFails(t, "x.mat", "the option -v7")
}

func FuzzMATFile(f *testing.F) {
	data := writeVariables(f, matfile.Field{Name: "x", Array: matfile.NewMatrix(3, 2, func(i, j int) float64 { return float64(i*i - j) })})
	FuzzOpen(f, data, compressOnlyVariable(f, data))
}
