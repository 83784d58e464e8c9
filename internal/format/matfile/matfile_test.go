package matfile_test

import (
	"bytes"
	"fmt"
	"io"
	"testing"

	. "github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/internal/format/matfile"
	"github.com/bss/bss/internal/spool"
)

func openBytes(t testing.TB, data []byte) (*matfile.File, error) {
	inflated := new(spool.Bytes)
	t.Cleanup(func() { Must(t, inflated.Close()) })
	return matfile.Open(t.Context(), io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), inflated)
}

func encodeFile(t testing.TB, variables matfile.Fields) []byte {
	var b bytes.Buffer
	Must(t, matfile.Write(t.Context(), &b, variables))
	return b.Bytes()
}

// The variables follow the figures in the specification.
var (
	header = fmt.Sprintf("%-116s", "MATLAB 5.0 MAT-file, written by bss")
	// x = [1 3; 2 -4], of class double and stored as int16.
	int16Matrix = PackFields(LE, []uint32{14, 56, 6, 8, 6, 0, 5, 8, 2, 2, 1<<16 | 1}, "x\x00\x00\x00", []uint32{3, 8}, []int16{1, 2, 3, -4})
	// An object has no dimensions, and its content is in a final unnamed variable.
	object    = PackFields(LE, []uint32{14, 32, 6, 8, 17, 0, 1<<16 | 1}, "s\x00\x00\x00", uint32(4<<16|1), "MCOS")
	subsystem = PackFields(LE, []uint32{14, 48, 6, 8, 9, 0, 5, 8, 1, 1, 1, 0, 1<<16 | 2, 7})
	testFile  = PackFields(LE, header, uint64(128+len(int16Matrix)+len(object)), "\x00\x01IM", int16Matrix, object, subsystem)
)

func TestWriteCopiesUndecodedArrays(t *testing.T) {
	f, err := openBytes(t, testFile)
	Must(t, err)
	AssertPrintsAs(t, f.Variables.Get("x").Numbers(), "[1 2 3 -4]")
	if !bytes.Equal(encodeFile(t, f.Variables), testFile) {
		t.Error("the rewritten file differs from the original")
	}
	f.Variables.Set("x", matfile.NewText("a longer variable than before"))
	resized := encodeFile(t, f.Variables)
	if !bytes.Equal(resized[LE.Uint64(resized[116:]):], subsystem) {
		t.Error("the header does not point to the subsystem data")
	}
}

// readAllFields calls every accessor on fields, recursively.
func readAllFields(fields matfile.Fields, depth int) {
	for _, f := range fields {
		_, _ = f.Numbers(), f.Text()
		for record := range f.Records() {
			if depth < 8 {
				readAllFields(record, depth+1)
			}
		}
	}
}

func FuzzRoundTrip(f *testing.F) {
	record := matfile.Fields{{Name: "a", Array: matfile.NewScalar(1)}, {Name: "b", Array: matfile.NewText("é")}, {Name: "c"}}
	f.Add(testFile)
	f.Add(encodeFile(f, matfile.Fields{{Name: "s", Array: matfile.NewStruct(record, record)}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if !matfile.HasHeader(data) {
			return
		}
		file, err := openBytes(t, data)
		if err != nil {
			return
		}
		readAllFields(file.Variables, 0)
		reopened, err := openBytes(t, encodeFile(t, file.Variables))
		if err != nil || len(reopened.Variables) != len(file.Variables) {
			t.Fatalf("the copy failed to open or lost variables: %v", err)
		}
	})
}
