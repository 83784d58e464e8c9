package wav_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/bss/bss/audio"
	. "github.com/bss/bss/internal/format/formattest"
	"github.com/bss/bss/series"
)

const fieldXML = `<?xml version="1.0" encoding="UTF-8"?>
<BWFXML>
	<SCENE>12 & 13</SCENE><FILE_UID>old-uid</FILE_UID>
	<SPEED><TIMECODE_RATE>25/1</TIMECODE_RATE><AUDIO_BIT_DEPTH>16</AUDIO_BIT_DEPTH></SPEED>
	<LOUDNESS><LOUDNESS_VALUE>-23</LOUDNESS_VALUE></LOUDNESS>
	<TRACK_LIST><TRACK_COUNT>2</TRACK_COUNT>
		<TRACK><CHANNEL_INDEX>1</CHANNEL_INDEX><INTERLEAVE_INDEX>3</INTERLEAVE_INDEX><NAME>Zoë</NAME></TRACK>
		<TRACK><CHANNEL_INDEX>5</CHANNEL_INDEX><INTERLEAVE_INDEX>1</INTERLEAVE_INDEX><NAME>Boom</NAME></TRACK>
	</TRACK_LIST>
</BWFXML>`

// timecode needs more than 32 bits.
const timecode = 1<<32 + 5

func makeChunk(id string, fields ...any) []byte {
	body := PackFields(LE, fields...)
	return PackFields(LE, id, uint32(len(body)), body, make([]byte, len(body)%2))
}

// makeBroadcastWAV returns a Broadcast WAV file with three channels of one sample, followed by an iXML chunk.
func makeBroadcastWAV(ixml string) []byte {
	padField := func(text string, size int) string { return text + strings.Repeat("\x00", size-len(text)) }
	bext := makeChunk("bext", padField("sTAKE=3\r\nsTRK1=Boom\r\nTR1=Boom\r\nsFILENAME=a.wav\r\n", 256), padField("recorder", 32), padField("old-reference", 32), "2026-03-0112:00:00",
		uint64(timecode), uint16(2), padField("old-umid", 64), "loud-loud-", padField("", 180), "A=PCM,F=8000\r\n")
	return PackFields(LE, "RIFF", uint32(0), "WAVE", bext, makeFmtChunk(LE, 1, 3, 16), makeChunk("data", []int16{16384, 0, 0}), makeChunk("iXML", ixml))
}

func encodeUTF16(order binary.ByteOrder, text string) string {
	return string(PackFields(order, utf16.Encode([]rune(text))))
}

func assertPresence(t *testing.T, data []byte, expected bool, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if bytes.Contains(data, []byte(substring)) != expected {
			t.Errorf("%q is present: %v, expected %v, in %q", substring, !expected, expected, data)
		}
	}
}

func TestOpenReadsIXMLTrackNames(t *testing.T) {
	for ixml, expected := range map[string]string{
		fieldXML:                                                      "[Boom ch2 Zoë] true 0",
		fieldXML + "\x00\x00":                                         "[Boom ch2 Zoë] true 0",
		encodeUTF16(LE, fieldXML):                                     "[Boom ch2 Zoë] true 0",
		encodeUTF16(BE, "\uFEFF"+fieldXML):                            "[Boom ch2 Zoë] true 0",
		"<BWFXML></BWFXML>":                                           "[ch1 ch2 ch3] false 0",
		fieldXML[:len(fieldXML)-100]:                                  "[ch1 ch2 ch3] false 1",
		strings.ReplaceAll(fieldXML, "Zoë", "Boom"):                   "[Boom ch2 Boom-2] true 0",
		strings.ReplaceAll(fieldXML, "INTERLEAVE_INDEX", "OTHER"):     "[Zoë Boom ch3] true 0",
		strings.ReplaceAll(fieldXML, "INDEX>3<", "INDEX>3000000000<"): "[Boom ch2 ch3] true 0",
	} {
		f := MustOpen(t, makeBroadcastWAV(ixml), audio.Options{})
		if got := fmt.Sprint(f.Info().Names(), f.Info().Named, len(f.Warnings)); got != expected {
			t.Errorf("got %s, expected %s, from %s", got, expected, ixml)
		}
	}
}

// writeMonoFiles returns two mono files whose metadata is derived from a Broadcast WAV file.
func writeMonoFiles(t *testing.T, outputFormat audio.Format) [2]bytes.Buffer {
	s := GenerateNoise(1, 2, 50, 0.5)
	s.Rate, s.Channels = 8000, []series.Channel{{Name: "Boom"}, {Name: "<Zoë>"}}
	var files [2]bytes.Buffer
	_, err := audio.WriteChannels(t.Context(), []io.Writer{&files[0], &files[1]}, s, audio.WriteOptions{Format: outputFormat, Like: MustOpen(t, makeBroadcastWAV(fieldXML), audio.Options{})})
	Must(t, err)
	AssertClose(t, ReadValues(t, MustOpen(t, files[1].Bytes(), audio.Options{})), ReadValues(t, s)[1:], 1e-6)
	return files
}

func TestWriteChannelsKeepsOnlyValidMetadata(t *testing.T) {
	second := writeMonoFiles(t, audio.WAV)[1]
	assertPresence(t, second.Bytes(), true, "sTAKE=3", "recorder", string(PackFields(LE, "2026-03-0112:00:00", uint64(timecode))), "A=PCM,F=8000\r\nA=PCM,F=8000,W=32",
		"<SCENE>12 &amp; 13<", "<TIMECODE_RATE>25/1<", "<AUDIO_BIT_DEPTH>32<", "<PARENT_UID>old-uid<", "<TRACK_COUNT>1<")
	assertPresence(t, second.Bytes(), false, "Boom", "a.wav", "old-reference", "old-umid", "loud-", "LOUDNESS", "FILE_UID")
	if names := MustOpen(t, second.Bytes(), audio.Options{}).Info().Names(); !slices.Equal(names, []string{"<Zoë>"}) {
		t.Errorf("got track names %q, expected <Zoë>", names)
	}
}

func TestSubtractInvalidatesMeasurementsAndKeepsChannelMask(t *testing.T) {
	const sideChannelMask = 0x604
	extensible := makeChunk("fmt ", []uint16{0xFFFE, 3}, []uint32{8000, 48000}, []uint16{6, 16, 22, 16}, []uint32{sideChannelMask, 1, 0x100000, 0xAA000080, 0x719B3800})
	peak := makeChunk("PEAK", make([]byte, 32))
	data := slices.Concat(bytes.Replace(makeBroadcastWAV(fieldXML), makeFmtChunk(LE, 1, 3, 16), slices.Concat(extensible, peak), 1), peak)
	for _, delta := range []float64{0.25, -1} { // the second needs floats, and therefore a new header
		cleaned, _ := SubtractToBytes(t, MustOpen(t, data, audio.Options{}), series.Signal{Block: series.FromRows([]float64{delta}, nil, nil)})
		assertPresence(t, cleaned, false, "PEAK", "loud-", "LOUDNESS")
		assertPresence(t, cleaned, true, string(PackFields(LE, uint32(sideChannelMask))), string(PackFields(LE, uint64(timecode))), "<NAME>Boom<")
		AssertClose(t, ReadValues(t, MustOpen(t, cleaned, audio.Options{})), [][]float64{{0.5 - delta}, {0}, {0}}, 0)
	}
}

func TestDerivedTagsNameTheParentAndDropZoomTrackLines(t *testing.T) {
	f := Files{"take.wav": makeBroadcastWAV(fieldXML)}.MustOpen(t, "take.wav", audio.Options{})
	data, _ := WriteToBytes(t, f, audio.WriteOptions{Like: f})
	assertPresence(t, data, true, "<PARENT_FILENAME>take.wav<", "<ORIGINAL_FILENAME>take.wav<")
	assertPresence(t, data, false, "TR1=")
}
