package wav_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/audio"
	. "github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/series"
)

// decodeStream returns the number of samples per channel that a Decoder reads, and whether it reports truncation.
func decodeStream(t *testing.T, data []byte) (sampleCount int, truncated bool) {
	d, err := audio.NewDecoder(bytes.NewReader(data), audio.Stream{})
	if err != nil {
		return -1, false
	}
	for block := series.NewBlock(d.Channels, 77); ; {
		n, err := d.Read(block)
		if errors.Is(err, io.EOF) {
			return sampleCount, d.Truncated
		}
		Must(t, err)
		sampleCount += n
	}
}

func TestDataSizeIsDetectedInFilesAndPipes(t *testing.T) {
	const longSize = 9000 // bytes: a multiple of the block alignment, and more than maxPaddingBytes
	letters, id3Chunk := strings.Repeat("loud", longSize/4), PackFields(LE, "id3 ", uint32(longSize), make([]byte, longSize))
	for name, c := range map[string]struct {
		size    uint32
		samples string
		trailer []byte
	}{
		"never updated":                {6, string(make([]byte, longSize)), nil},
		"samples that are text":        {6, letters, nil},
		"wrapped at an unaligned size": {1000, letters, nil},
		"a long chunk":                 {6, "abcdef", id3Chunk},
		"an odd size":                  {3, "abc", append([]byte{0}, id3Chunk...)},
		"no padding":                   {3, "abc", id3Chunk},
		"a bare ID3 tag":               {6, "abcdef", append([]byte("ID3\x04\x00\x00\x00\x00\x46\x28"), make([]byte, longSize)...)},
		"a filled sector":              {6, "abcdef", make([]byte, 2000)},
	} {
		t.Run(name, func(t *testing.T) {
			data := makeWAV(1, 3, 8, c.size, c.samples, c.trailer)
			LE.PutUint32(data[4:], 36+c.size+uint32(len(c.trailer)))
			f, expected := MustOpen(t, data, audio.Options{}), len(c.samples)/3
			if sampleCount, truncated := decodeStream(t, data); sampleCount != expected || truncated || f.Info().Frames != expected {
				t.Errorf("%d samples from a file and %d from a pipe (truncated: %v), expected %d", f.Info().Frames, sampleCount, truncated, expected)
			}
			if warned := len(f.Warnings) > 0; warned != (int(c.size) < len(c.samples)) {
				t.Errorf("unexpected warnings %q", f.Warnings)
			}
		})
	}
}

func TestTruncatedDataAndTags(t *testing.T) {
	if sampleCount, truncated := decodeStream(t, makeWAV(1, 1, 16, 100, testSamples)); sampleCount != 2 || !truncated {
		t.Errorf("short stream: got %d samples (truncated: %v), expected 2 and true", sampleCount, truncated)
	}
	data := makeWAV(1, 1, 16, 4, testSamples, "id3 ", uint32(20000), make([]byte, 20000))
	LE.PutUint32(data[4:], uint32(len(data)-8))
	if sampleCount := MustOpen(t, data[:15000], audio.Options{}).Info().Frames; sampleCount != 2 {
		t.Errorf("file that ends within a tag: got %d samples, expected 2", sampleCount)
	}
}

func FuzzPipe(f *testing.F) {
	f.Add(makeWAV(1, 2, 16, 4, testSamples, "LIST", uint32(0)))
	f.Add(slices.Concat(makeWAV(1, 3, 8, 5), make([]byte, 5000)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if sampleCount, _ := decodeStream(t, data); sampleCount > len(data) {
			t.Errorf("%d samples from %d bytes", sampleCount, len(data))
		}
	})
}
