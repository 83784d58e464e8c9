package flac_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/format/flac"
	. "github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/series"
)

// Noise contains many false sync codes, and silence puts more frames in a chunk than one run holds.
func TestDecodeHandlesMultipleChunks(t *testing.T) {
	const noiseSamples, silenceSamples = 3 * flac.ChunkBytes / 4, 6 * flac.ChunkBytes
	rng, x := rand.New(rand.NewPCG(1, 1)), series.Signal{Block: series.NewBlock(2, 2*noiseSamples+silenceSamples), Rate: 8000, Audio: true}
	for i := range x.Rows {
		for k := range noiseSamples {
			x.Row(i)[k], x.Row(i)[x.Cols-1-k] = float32(rng.IntN(60000)-30000)/32768, float32(rng.IntN(60000)-30000)/32768
		}
	}
	var encoded bytes.Buffer
	_, err := audio.Write(t.Context(), &encoded, x, audio.WriteOptions{Format: audio.FLAC, Encoding: audio.PCM16})
	Must(t, err)
	AssertClose(t, ReadValues(t, MustOpen(t, encoded.Bytes(), audio.Options{})), ReadValues(t, x), 0)

	encoded.Bytes()[2*flac.ChunkBytes] ^= 1
	if _, err := OpenBytes(t, encoded.Bytes(), audio.Options{}); err == nil || !strings.Contains(err.Error(), "corrupt after sample") {
		t.Errorf("after a bit flip: got error %v, expected a corruption error", err)
	}
}

func TestFLACKeepsUnknownMetadata(t *testing.T) {
	s := GenerateNoise(1, 2, 100, 0.3)
	untagged, _ := WriteToBytes(t, s, audio.WriteOptions{Format: audio.FLAC})
	const streamInfoEnd, unknownBlock = 42, "\xE3\x00\x00\x02hi"
	data := slices.Concat([]byte("ID3\x03\x00\x00\x00\x00\x00\x01?fLaC\x00"), untagged[5:streamInfoEnd], []byte(unknownBlock), untagged[streamInfoEnd:], []byte("TAG"))
	cleaned, _ := SubtractToBytes(t, MustOpen(t, data, audio.Options{}), s)
	AssertClose(t, ReadValues(t, MustOpen(t, cleaned, audio.Options{})), ReadValues(t, GenerateNoise(1, 2, 100, 0)), 1e-6)
	if !bytes.Contains(cleaned, []byte(unknownBlock)) {
		t.Error("the unknown metadata block is missing from the output")
	}
	untagged[len(untagged)-20] ^= 1
	AssertOpenFails(t, untagged, audio.Options{}, "corrupt")
}

func FuzzFLAC(f *testing.F) {
	data, _ := WriteToBytes(f, GenerateNoise(1, 2, 40, 0.01), audio.WriteOptions{Format: audio.FLAC})
	FuzzOpen(f, data)
}

func TestFLACKeepsID3Tags(t *testing.T) {
	s := GenerateNoise(1, 2, 100, 0.3)
	untagged, _ := WriteToBytes(t, s, audio.WriteOptions{Format: audio.FLAC})
	id3v2Tag, id3v1Tag := []byte("ID3\x03\x00\x00\x00\x00\x00\x0fTIT2\x00\x00\x00\x05\x00\x00\x00Song"), append([]byte("TAGSong"), make([]byte, 121)...)
	cleaned, _ := SubtractToBytes(t, MustOpen(t, slices.Concat(id3v2Tag, untagged, id3v1Tag), audio.Options{}), GenerateNoise(2, 2, 100, 0))
	if expected := slices.Concat(id3v2Tag, untagged, id3v1Tag); !bytes.Equal(cleaned, expected) {
		t.Errorf("got %q, expected %q", cleaned, expected)
	}
}
