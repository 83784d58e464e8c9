package wav_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"

	goaudio "github.com/go-audio/audio"
	gowav "github.com/go-audio/wav"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/format"
	. "github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/internal/format/wav"
	"github.com/bss/bss/series"
)

func makeFmtChunk(order binary.ByteOrder, tag, channelCount, bitDepth uint16) []byte {
	return PackFields(order, "fmt ", uint32(16), tag, channelCount, uint32(8000), uint32(0), channelCount*((bitDepth+7)/8), bitDepth)
}

func makeWAV(tag, channelCount, bitDepth uint16, size uint32, payload ...any) []byte {
	return PackFields(LE, append([]any{"RIFF", uint32(0), "WAVE", makeFmtChunk(LE, tag, channelCount, bitDepth), "data", size}, payload...)...)
}

// paddedFormat is the fmt chunk that arecord -f S24_LE writes: 24 bits in a 4-byte container.
var paddedFormat = PackFields(LE, "fmt ", uint32(16), []uint16{1, 1}, []uint32{8000, 32000}, []uint16{4, 24})

// testSamples decode to 0.5 and -0.25.
var testSamples = []int16{16384, -8192}

func TestOpenReadsWAVVariants(t *testing.T) {
	extensible := PackFields(LE, "fmt ", uint32(40), uint16(0xFFFE), uint16(1), uint32(8000), uint32(0), []uint16{4, 32, 22, 24}, uint32(4), uint32(1), [12]byte{})
	for name, data := range map[string][]byte{
		"8 bits":     makeWAV(1, 1, 8, 2, []uint8{192, 96}),
		"float64":    makeWAV(3, 1, 64, 16, []float64{0.5, -0.25}),
		"size zero":  makeWAV(1, 1, 16, 0, testSamples),
		"size -1":    makeWAV(1, 1, 16, math.MaxUint32, testSamples),
		"from sox":   makeWAV(1, 1, 16, 0x7FFFF000, testSamples),
		"trailer":    makeWAV(1, 1, 16, 4, testSamples, "LIST", uint32(4), "INFO"),
		"RIFX":       PackFields(BE, "RIFX", uint32(0), "WAVE", makeFmtChunk(BE, 1, 1, 16), "data", uint32(4), testSamples),
		"odd chunk":  PackFields(LE, "RIFF", uint32(0), "WAVE", "note", uint32(3), "abc\x00", makeFmtChunk(LE, 1, 1, 16), "data", uint32(4), testSamples),
		"extensible": PackFields(LE, "RIFF", uint32(0), "WAVE", extensible, "data", uint32(8), []int32{1 << 30, -1 << 29}),
		"arecord":    PackFields(LE, "RIFF", uint32(0), "WAVE", paddedFormat, "data", uint32(8), []int32{1 << 22, -1 << 21}),
		"no sign":    PackFields(LE, "RIFF", uint32(0), "WAVE", paddedFormat, "data", uint32(8), []int32{1 << 22, 1<<24 - 1<<21}),
		"RF64":       PackFields(LE, "RF64", int32(-1), "WAVE", "ds64", uint32(28), []uint64{0, 4, 2}, uint32(0), makeFmtChunk(LE, 1, 1, 16), "data", int32(-1), testSamples, "junk"),
	} {
		t.Run(name, func(t *testing.T) {
			f, expected := MustOpen(t, data, audio.Options{}), [][]float64{{0.5, -0.25}}
			AssertClose(t, ReadValues(t, f), expected, 0)
			AssertContains(t, f.Warnings, "")
			d, err := audio.NewDecoder(iotest.OneByteReader(bytes.NewReader(data)), audio.Stream{})
			Must(t, err)
			block := series.NewBlock(1, 5)
			n, err := d.Read(block)
			Must(t, err)
			AssertClose(t, ReadValues(t, series.Signal{Block: block.Slice(0, n)}), expected, 0)
		})
	}
}

func TestOpenDecodesG711(t *testing.T) { // the ends and the middle of the G.711 tables
	const fullScale = 32768.0
	AssertClose(t, ReadValues(t, MustOpen(t, makeWAV(7, 1, 8, 3, []uint8{0x00, 0x80, 0xFE}), audio.Options{})), [][]float64{{-32124 / fullScale, 32124 / fullScale, 8 / fullScale}}, 0)
	AssertClose(t, ReadValues(t, MustOpen(t, makeWAV(6, 1, 8, 3, []uint8{0x2A, 0xAA, 0xD5}), audio.Options{})), [][]float64{{-32256 / fullScale, 32256 / fullScale, 8 / fullScale}}, 0)
}

func TestWAVAgreesWithGoAudio(t *testing.T) {
	for encoding, bitDepth := range map[audio.Encoding]int{audio.PCM16: 16, audio.PCM24: 24} {
		s, fullScale := GenerateNoise(1, 3, 1001, 0.9), math.Ldexp(1, bitDepth-1)
		data, _ := WriteToBytes(t, s, audio.WriteOptions{Format: audio.WAV, Encoding: encoding})
		decoded, err := gowav.NewDecoder(bytes.NewReader(data)).FullPCMBuffer()
		Must(t, err)
		got := make([][]float64, 3)
		for k, v := range decoded.Data[:3*1001] {
			got[k%3] = append(got[k%3], float64(v)/fullScale)
		}
		AssertClose(t, got, ReadValues(t, s), 0.5/fullScale)

		w, err := os.Create(filepath.Join(t.TempDir(), "theirs.wav"))
		Must(t, err)
		encoder := gowav.NewEncoder(w, 200, bitDepth, 3, 1)
		Must(t, errors.Join(encoder.Write(&goaudio.IntBuffer{Format: decoded.Format, Data: decoded.Data[:3*1001]}), encoder.Close(), w.Close()))
		f, err := audio.Open(t.Context(), w.Name(), audio.Options{})
		Must(t, err)
		AssertClose(t, ReadValues(t, f), got, 0)
		Must(t, f.Close())
	}
}

func TestLongWAVBecomesRF64(t *testing.T) {
	for size, id := range map[int64]string{1<<32 - 256: "RIFF", 1<<32 - 8: "RF64", 9 << 32: "RF64"} {
		header := (&wav.Header{Type: format.Float32LE, ChannelCount: 2, Rate: 48000, DataSize: size}).Encode(nil, 0)
		h, err := wav.ReadHeader(bytes.NewReader(header))
		Must(t, err)
		riffSize := int64(LE.Uint32(header[4:]))
		if id == "RF64" {
			riffSize = int64(LE.Uint64(header[20:]))
		}
		if string(header[:4]) != id || h.DataSize != size || riffSize != int64(len(header))+size-8 {
			t.Errorf("%d bytes: %s, with sizes %d and %d", size, header[:4], h.DataSize, riffSize)
		}
	}
}

func TestSubtractHandles24BitSamplesIn32BitContainers(t *testing.T) {
	for name, samples := range map[string][]int32{"low": {1 << 22, -1 << 21}, "high": {1 << 30, -1 << 29}} {
		t.Run(name, func(t *testing.T) {
			f := MustOpen(t, PackFields(LE, "RIFF", uint32(0), "WAVE", paddedFormat, "data", uint32(8), samples), audio.Options{})
			cleaned, _ := SubtractToBytes(t, f, series.Signal{Block: series.FromRows([]float64{0.25, 0})})
			AssertClose(t, ReadValues(t, MustOpen(t, cleaned, audio.Options{})), [][]float64{{0.25, -0.25}}, 0)
		})
	}
}

func TestFloat64WAVKeepsPrecisionWithLargeOffset(t *testing.T) {
	expected := []float64{1e9 + 0.25, 1e9 - 0.5, 1e9 + 0.125}
	AssertClose(t, ReadValues(t, MustOpen(t, makeWAV(3, 1, 64, 24, expected), audio.Options{})), [][]float64{expected}, 1e-6)
}

func TestOpenRejectsInvalidWAV(t *testing.T) {
	for expected, data := range map[string][]byte{
		"ends before":   []byte("RIFF"),
		"no samples":    makeWAV(1, 1, 16, 0, "LIST", uint32(4), "INFO"),
		"5000 channels": makeWAV(1, 5000, 16, 4, testSamples),
		"no fmt chunk":  PackFields(LE, "RIFF", uint32(0), "WAVE", "data", uint32(4), testSamples),
		"not a WAV":     bytes.Repeat([]byte{0, 200, 3}, 100),
		"empty":         nil,
	} {
		AssertOpenFails(t, data, audio.Options{}, expected)
	}
}

func TestSubtractKeepsChunksAndPromotesSampleType(t *testing.T) {
	leadingChunk, trailingChunk := PackFields(LE, "bext", uint32(2), "hi"), PackFields(LE, "LIST", uint32(4), "INFO")
	f := MustOpen(t, PackFields(LE, "RIFF", uint32(0), "WAVE", leadingChunk, makeFmtChunk(LE, 1, 1, 16), "data", uint32(4), testSamples, trailingChunk), audio.Options{})
	for delta, note := range map[float64]string{0.25: "", -1: "32-bit float"} {
		data, notes := SubtractToBytes(t, f, series.Signal{Block: series.FromRows([]float64{delta, 0})})
		AssertContains(t, notes, note)
		AssertClose(t, ReadValues(t, MustOpen(t, data, audio.Options{})), [][]float64{{0.5 - delta, -0.25}}, 0)
		if !bytes.Contains(data, leadingChunk) || !bytes.HasSuffix(data, trailingChunk) {
			t.Errorf("a chunk is missing from %q", data)
		}
	}
}

func FuzzWAV(f *testing.F) {
	FuzzOpen(f, makeWAV(1, 2, 16, 4, testSamples, "LIST", uint32(0)), makeWAV(3, 1, 32, 0, float32(1)), makeWAV(7, 1, 8, 9, testSamples),
		PackFields(LE, "RIFF", uint32(0), "WAVE", paddedFormat, "data", uint32(4), testSamples), makeBroadcastWAV(fieldXML))
}
