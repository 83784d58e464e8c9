package npy_test

import (
	"bytes"
	"fmt"
	"math"
	"testing"

	"codeberg.org/sbinet/npyio/npy"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/audio"
	. "github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/series"
)

func buildNPY(descr, fortranOrder, shape string, data []byte) []byte {
	text := fmt.Sprintf("{'descr': %s, 'fortran_order': %s, 'shape': %s, }\n", descr, fortranOrder, shape)
	return PackFields(LE, "\x93NUMPY", "\x03\x00", uint32(len(text)), text, data)
}

func TestReadAndWriteMatchNpyio(t *testing.T) {
	expected := [][]float64{{1, 3, 5}, {2, 4, 6}}
	var npyioOutput bytes.Buffer
	Must(t, npy.Write(&npyioOutput, mat.NewDense(3, 2, []float64{1, 2, 3, 4, 5, 6})))
	f := MustOpen(t, npyioOutput.Bytes(), audio.Options{})
	AssertClose(t, ReadValues(t, f), expected, 0)

	bssOutput, _ := WriteToBytes(t, f, audio.WriteOptions{})
	r, err := npy.NewReader(bytes.NewReader(bssOutput))
	Must(t, err)
	var flat []float32
	Must(t, r.Read(&flat))
	if got := fmt.Sprint(r.Header.Descr.Shape, flat); got != "[3 2] [1 2 3 4 5 6]" {
		t.Errorf("npyio read %s", got)
	}
}

func TestReadEveryDtype(t *testing.T) {
	for _, c := range []struct {
		descr    string
		data     []byte
		expected []float64
	}{
		{"|b1", []byte{1, 0}, []float64{1, 0}},
		{"|i1", []byte{255, 3}, []float64{-1, 3}},
		{">i2", PackFields(BE, []int16{-300, 2}), []float64{-300, 2}},
		{"<u4", PackFields(LE, []uint32{4e9 + 1, 4e9}), []float64{4e9 + 1, 4e9}},
		{">i8", PackFields(BE, []int64{-1e15, 1 - 1e15}), []float64{-1e15, 1 - 1e15}},
		{"<f2", PackFields(LE, []uint16{0xC100, 0x7E00}), []float64{-2.5, math.NaN()}},
		{">f4", PackFields(BE, []float32{0.5, -7}), []float64{0.5, -7}},
		{">f8", PackFields(BE, []float64{0.5, -7}), []float64{0.5, -7}},
		{"<f16", PackFields(LE, []uint64{0xA << 60, 0xC000, 1 << 63, 0x3FFF}), []float64{-2.5, 1}}, // x86
		{"<f16", PackFields(LE, []uint64{0, 0xC0004 << 44, 0, 0x3FFF << 48}), []float64{-2.5, 1}},  // Arm
	} {
		AssertClose(t, ReadValues(t, MustOpen(t, buildNPY("'"+c.descr+"'", "False", "(2L,)", c.data), audio.Options{})), [][]float64{c.expected}, 0)
	}
}

func TestReadAndSubtractInEveryOrientation(t *testing.T) {
	interleaved, planar := PackFields(LE, []int16{1, 2, 3, 4, 5, 6}), PackFields(LE, []int16{1, 3, 5, 2, 4, 6})
	for _, data := range [][]byte{
		buildNPY("'<i2'", "False", "(3, 2)", interleaved), buildNPY("'<i2'", "True", "(2, 3)", interleaved),
		buildNPY("'<i2'", "False", "(2, 3)", planar), buildNPY("'<i2'", "True", "(3, 2)", planar),
	} {
		AssertClose(t, ReadValues(t, MustOpen(t, data, audio.Options{})), [][]float64{{1, 3, 5}, {2, 4, 6}}, 0)
		for delta, note := range map[float64]string{10: "", 1e5: "32-bit float"} {
			cleaned, notes := SubtractToBytes(t, MustOpen(t, data, audio.Options{Include: []string{"ch2"}}), series.Signal{Block: series.FromRows([]float64{0, delta, 1})})
			AssertContains(t, notes, note)
			AssertClose(t, ReadValues(t, MustOpen(t, cleaned, audio.Options{})), [][]float64{{1, 3, 5}, {2, 4 - delta, 5}}, 0)
		}
	}
	wide := buildNPY("'<i2'", "False", "(2, 3)", interleaved)
	AssertContains(t, MustOpen(t, wide, audio.Options{}).Notes, "each row as a channel")
	AssertClose(t, ReadValues(t, MustOpen(t, wide, audio.Options{Orientation: audio.Columns})), [][]float64{{1, 4}, {2, 5}, {3, 6}}, 0)
}

// readNpyio decodes data with npyio, an independent implementation.
func readNpyio[T any](t *testing.T, data []byte) (shape []int, flat []T) {
	r, err := npy.NewReader(bytes.NewReader(data))
	Must(t, err)
	Must(t, r.Read(&flat))
	if r.Header.Descr.Fortran {
		t.Fatal("the array is in Fortran order")
	}
	return r.Header.Descr.Shape, flat
}

func TestReadAndWriteEpochs(t *testing.T) {
	const epochCount, channelCount, epochLength = 3, 2, 17
	value := func(e, c, k int) int16 { return int16(1000*e + 100*c + k*k%23) }
	// flattenArray lists the values with axes ordered from the slowest-varying to the fastest.
	flattenArray := func(axes string, value func(e, c, k int) int16) (flat []int16) {
		sizes, indices := map[byte]int{'e': epochCount, 'c': channelCount, 't': epochLength}, map[byte]int{}
		for i := range epochCount * channelCount * epochLength {
			indices[axes[0]], indices[axes[1]], indices[axes[2]] = i/sizes[axes[2]]/sizes[axes[1]], i/sizes[axes[2]]%sizes[axes[1]], i%sizes[axes[2]]
			flat = append(flat, value(indices['e'], indices['c'], indices['t']))
		}
		return flat
	}
	expected, delta := make([][]float64, channelCount), series.Signal{Block: series.NewBlock(1, epochCount*epochLength)}
	for i, v := range flattenArray("cet", value) {
		expected[i/(epochCount*epochLength)] = append(expected[i/(epochCount*epochLength)], float64(v))
		delta.Data[i%(epochCount*epochLength)] = float32(i % (epochCount * epochLength))
	}
	cleanedValue := func(e, c, k int) int16 { return value(e, c, k) - int16(c*(e*epochLength+k)) }
	for _, c := range []struct {
		fortranOrder, shape, inputAxes, outputAxes string
		orientation                                audio.Orientation
	}{
		{"False", "(3, 2, 17)", "ect", "ect", ""}, {"True", "(3, 2, 17)", "tce", "ect", ""},
		{"False", "(3, 17, 2)", "etc", "etc", audio.Columns}, {"True", "(3, 17, 2)", "cte", "etc", audio.Columns},
	} {
		data := buildNPY("'<i2'", c.fortranOrder, c.shape, PackFields(LE, flattenArray(c.inputAxes, value)))
		f := MustOpen(t, data, audio.Options{Orientation: c.orientation})
		AssertClose(t, ReadValues(t, f), expected, 0)
		written, _ := WriteToBytes(t, f, audio.WriteOptions{Like: f})
		if shape, flat := readNpyio[float32](t, written); f.Info().Epoch != epochLength || fmt.Sprint(shape, flat) != fmt.Sprint([]int{3, 2, 17}, flattenArray("ect", value)) {
			t.Errorf("%+v: epochs of %d samples were written as %v %v", c, f.Info().Epoch, shape, flat)
		}
		cleaned, _ := SubtractToBytes(t, MustOpen(t, data, audio.Options{Orientation: c.orientation, Include: []string{"ch2"}}), delta)
		if !bytes.Contains(cleaned, []byte("False, 'shape': "+c.shape)) || !bytes.HasSuffix(cleaned, PackFields(LE, "\n", flattenArray(c.outputAxes, cleanedValue))) {
			t.Errorf("%+v: Subtract wrote %q", c, cleaned)
		}
	}

	data := buildNPY("'<i2'", "False", "(3, 2, 17)", PackFields(LE, flattenArray("ect", value)))
	f := MustOpen(t, data[:len(data)-5], audio.Options{})
	AssertContains(t, f.Warnings, "2 of the 3 epochs")
	cleaned, _ := SubtractToBytes(t, f, series.Signal{Block: series.NewBlock(channelCount, 2*epochLength)})
	if shape, flat := readNpyio[int16](t, cleaned); fmt.Sprint(shape, flat) != fmt.Sprint([]int{2, 2, 17}, flattenArray("ect", value)[:2*channelCount*epochLength]) {
		t.Errorf("for a truncated array, Subtract wrote %v %v", shape, flat)
	}
}

func TestRejectMalformedFiles(t *testing.T) {
	for expected, data := range map[string][]byte{
		"4-D":                 buildNPY("'<f4'", "False", "(1, 1, 1, 1)", make([]byte, 4)),
		"at least 16 samples": buildNPY("'<f4'", "False", "(20, 20, 3)", make([]byte, 4800)),
		"x 5000 channels x":   buildNPY("'<f4'", "False", "(2, 5000, 16)", nil),
		"no complete epoch":   buildNPY("'<f8'", "False", "(281474976710656, 1024, 281474976710656)", make([]byte, 64)),
		"complex":             buildNPY("'<c8'", "False", "(1,)", make([]byte, 8)),
		"structured":          buildNPY("[('a', '<f4')]", "False", "(1,)", make([]byte, 4)),
		`"|O"`:                buildNPY("'|O'", "False", "(1,)", nil),
		"no samples":          buildNPY("'<f4'", "False", "(0, 3)", nil),
		"9000 channels":       buildNPY("'<f4'", "False", "(1000000000, 9000)", nil),
		"no complete sample":  buildNPY("'<f4'", "True", "(1000000000, 9)", make([]byte, 64)),
		"range of float32":    buildNPY("'<f8'", "False", "(2,)", PackFields(LE, []float64{1e200, 0})),
		"the limit":           PackFields(LE, "\x93NUMPY", "\x02\x00", uint32(1<<31)),
	} {
		AssertOpenFails(t, data, audio.Options{}, expected)
	}
}

func FuzzNPY(f *testing.F) {
	FuzzOpen(f, buildNPY("'<i2'", "True", "(3, 2)", make([]byte, 12)), buildNPY("'<f16'", "False", "(2,)", make([]byte, 32)),
		buildNPY("'|u1'", "False", "(2, 2, 16)", make([]byte, 64)), buildNPY("'|u1'", "True", "(2, 2, 16)", make([]byte, 64)))
}
