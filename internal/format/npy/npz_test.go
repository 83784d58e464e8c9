package npy_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"testing"

	"github.com/bss/bss/audio"
	. "github.com/bss/bss/internal/format/formattest"
)

// buildArchive returns an NPZ file. members alternates names and NPY files.
func buildArchive(t testing.TB, method uint16, members ...any) []byte {
	var b bytes.Buffer
	archive := zip.NewWriter(&b)
	for i := 0; i < len(members); i += 2 {
		w, err := archive.CreateHeader(&zip.FileHeader{Name: members[i].(string) + ".npy", Method: method})
		Must(t, err)
		_, err = w.Write(members[i+1].([]byte))
		Must(t, err)
	}
	Must(t, archive.Close())
	return b.Bytes()
}

func buildMember(dtype, shape string, values any) []byte {
	dict := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }\n", dtype, shape)
	return PackFields(LE, "\x93NUMPY\x01\x00", uint16(len(dict)), dict, values)
}

func TestArchiveGivesItsOnlySignalAndKeepsTheRest(t *testing.T) {
	x, delta := GenerateNoise(1, 3, 400, 1), GenerateNoise(2, 3, 400, 0.1)
	signal, _ := WriteToBytes(t, x, audio.WriteOptions{Format: audio.NPY})
	for _, method := range []uint16{zip.Store, zip.Deflate} {
		f := MustOpen(t, buildArchive(t, method,
			"time", buildMember("<f4", "400,", x.Row(0)), "mixing", buildMember("<f8", "2, 2", make([]float64, 4)), "names", buildMember("<U1", "1,", "a\x00\x00\x00"),
			"x", signal, "fs", buildMember("<i8", "", int64(250))), audio.Options{})
		AssertClose(t, ReadValues(t, f), ReadValues(t, x), 0)
		AssertContains(t, f.Notes, "read the array x (400 x 3)")
		data, _ := SubtractToBytes(t, f, delta)
		cleaned := MustOpen(t, data, audio.Options{})
		AssertClose(t, ReadValues(t, cleaned), SubtractSignal(ReadValues(t, x), delta), 1e-6)
		AssertPrintsAs(t, []any{cleaned.Format, cleaned.Info().Rate}, "[npz 250]")
		AssertClose(t, ReadValues(t, MustOpen(t, data, audio.Options{Array: "time"})), ReadValues(t, x)[:1], 0)
	}
}

func TestArchiveErrorsNameTheArrays(t *testing.T) {
	signal, _ := WriteToBytes(t, GenerateNoise(1, 2, 400, 1), audio.WriteOptions{Format: audio.NPY})
	data := buildArchive(t, zip.Deflate, "a", signal, "b", signal)
	AssertNeedsOption(t, RequireOpenError(t, data, audio.Options{}, "a (400 x 2), b (400 x 2)"), "array")
	AssertNeedsOption(t, RequireOpenError(t, data, audio.Options{Array: "c"}, `no array "c"`), "array")
	AssertOpenFails(t, data[:len(data)/2], audio.Options{}, "truncated or corrupt")
	AssertOpenFails(t, buildArchive(t, zip.Store, "z", buildMember("<c8", "1,", make([]float32, 2))), audio.Options{}, "no array of real numbers")
}

func FuzzArchive(f *testing.F) {
	member := buildMember("<i2", "2, 3", []int16{1, 5, 2, 8, 3, 0})
	FuzzOpen(f, buildArchive(f, zip.Store, "x", member, "fs", buildMember("<f8", "", 9.0)), buildArchive(f, zip.Deflate, "x", member))
}
