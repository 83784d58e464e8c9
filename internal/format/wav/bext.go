package wav

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
)

// bext is the body of the Broadcast WAV chunk (EBU Tech 3285).
type bext []byte

// Byte offsets of the bext fields.
const (
	originatorOffset    = 256 // the description precedes it
	referenceOffset     = 288
	dateOffset          = 320
	timeReferenceOffset = 338
	versionOffset       = 346
	umidOffset          = 348
	loudnessOffset      = 412
	historyOffset       = 602
)

// unsetLoudness is the five loudness fields, each set to the "not used" value.
const unsetLoudness = "\xFF\x7F\xFF\x7F\xFF\x7F\xFF\x7F\xFF\x7F"

func (b bext) hasLoudness() bool { return binary.LittleEndian.Uint16(b[versionOffset:]) >= 2 }

// timeReference returns the time of the first sample, in samples since midnight, at rateRatio
// times the file's sample rate.
func (b bext) timeReference(rateRatio float64) uint64 {
	samples := binary.LittleEndian.Uint64(b[timeReferenceOffset:])
	if rateRatio == 1 {
		return samples
	}
	return uint64(math.Round(float64(samples) * rateRatio))
}

// deriveChunk returns the bext chunk for a new file with header h and the same timeline. It drops
// the original file's identifiers, track names and loudness measurements.
func (b bext) deriveChunk(h *Header, rateRatio float64) []byte {
	out := slices.Clone(b[:historyOffset])
	clear(out[:originatorOffset])
	description := out[:0]
	for line := range bytes.Lines(trimAtNull(b[:originatorOffset])) {
		if !isFileSpecific(string(line)) {
			description = append(description, line...)
		}
	}
	clear(out[referenceOffset:dateOffset])
	binary.LittleEndian.PutUint64(out[timeReferenceOffset:], b.timeReference(rateRatio))
	clear(out[umidOffset:])
	if b.hasLoudness() {
		copy(out[loudnessOffset:], unsetLoudness)
	}
	if history := bytes.TrimSpace(trimAtNull(b[historyOffset:])); len(history) > 0 {
		out = append(append(out, history...), "\r\n"...)
	}
	return fmt.Appendf(out, "A=PCM,F=%.0f,W=%d,T=bss\r\n", h.Rate, 8*h.Type.Size) // EBU R 98
}

// isFileSpecific recognizes the description lines in which field recorders name the file or its
// tracks: TRK1=, TR1=, FILENAME= and so on, with or without a manufacturer's letter before them.
func isFileSpecific(line string) bool {
	key, _, found := strings.Cut(line, "=")
	key = strings.TrimRight(strings.TrimLeftFunc(key, unicode.IsLower), "0123456789")
	return found && slices.Contains([]string{"FILENAME", "TRK", "TR", "TRACK"}, key)
}

func trimAtNull(b []byte) []byte {
	text, _, _ := bytes.Cut(b, []byte{0})
	return text
}
