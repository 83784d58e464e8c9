package samples

import (
	"hash/crc32"
	"os"
	"slices"
	"testing"

	"github.com/bss/bss/internal/linalg/kernel"
)

// The published benchmark results depend on these samples, so they must not change.
func TestRecordingsAreDecodedExactly(t *testing.T) {
	const headerBytes = 44
	checksums, s := []uint32{0xa6e4ea8b, 0xe3083912, 0x55c9a976, 0x94831706}, Recordings()
	for i, c := range s.Channels {
		file, err := os.ReadFile("recordings/" + c.Name + ".wav")
		if err != nil {
			t.Fatal(err)
		}
		pcm := file[headerBytes:]
		expected := make([]float32, len(pcm)/2)
		kernel.ConvertInt16(expected, pcm, 1)
		standardize(expected)
		if crc32.ChecksumIEEE(pcm) != checksums[i] || !slices.Equal(s.Row(i), expected) {
			t.Errorf("%s has changed, or is decoded incorrectly", c.Name)
		}
	}
}

func TestLoopGeneratorConcatenatesRecordings(t *testing.T) {
	a, b := italian.samples(), russian.samples()
	expected := slices.Concat(b[len(b)/2:], a, b[:100])
	got := make([]float32, len(expected))
	newLoopGenerator(italian, russian)(got, nil, 0.75)
	if !slices.Equal(got, expected) {
		t.Error("the loop differs from the concatenated recordings")
	}
}
