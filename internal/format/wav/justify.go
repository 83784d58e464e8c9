package wav

import (
	"encoding/binary"
	"io"
	"slices"

	"github.com/bss/bss/internal/format"
)

// A non-extensible header cannot specify how 24-bit samples are aligned in 4-byte containers.
// arecord right-justifies them, and fills the high byte with the sign extension or with zeros.

// leftJustifier reads right-justified 24-bit samples as 32-bit samples. Reads must cover whole samples.
type leftJustifier struct{ io.ReaderAt }

func (r leftJustifier) ReadAt(dst []byte, offset int64) (int, error) {
	n, err := r.ReaderAt.ReadAt(dst, offset)
	leftJustify(dst[:n])
	return n, err
}

func leftJustify(samples []byte) {
	for i := 0; i+4 <= len(samples); i += 4 {
		binary.LittleEndian.PutUint32(samples[i:], binary.LittleEndian.Uint32(samples[i:])<<8)
	}
}

// isLeftJustified reports whether a chunk of samples from the middle of the file has zero padding
// in the low byte and audio data in the high byte.
func (c *content) isLeftJustified() bool {
	start := c.ByteOffset(0, c.SampleCount/2)
	raw := make([]byte, min(c.End()-start, format.ChunkBytes))
	if format.ReadFull(c.Data, raw, start) != nil {
		return false // the error recurs when the samples are read
	}
	isHighByteUsed := false
	for sample := range slices.Chunk(raw, 4) {
		if sample[0] != 0 {
			return false
		}
		isHighByteUsed = isHighByteUsed || sample[3] != 0 && sample[3] != 0xFF
	}
	return isHighByteUsed
}
