package fif

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"sort"

	"github.com/bss/bss/internal/format"
)

// maxSkipRatio is the maximum ratio of skipped samples to stored samples.
const maxSkipRatio = 100

// bufferReader presents the data buffers of all parts as one little-endian array, with zeros
// for acquisition skips.
type bufferReader struct {
	buffers    []buffer
	size       int64
	valueBytes int
}

type buffer struct {
	source io.ReaderAt // nil for a skip
	format.Extent
	offset int64 // byte offset in the array
}

func (b *bufferReader) appendBuffer(source io.ReaderAt, e format.Extent) {
	b.buffers, b.size = append(b.buffers, buffer{source, e, b.size}), b.size+e.Size
}

// ReadAt requires offset and len(dst) to be multiples of valueBytes.
func (b *bufferReader) ReadAt(dst []byte, offset int64) (n int, err error) {
	i := sort.Search(len(b.buffers), func(i int) bool { return b.buffers[i].offset+b.buffers[i].Size > offset })
	for ; n < len(dst); i++ {
		if i == len(b.buffers) {
			return n, io.EOF
		}
		current := b.buffers[i]
		offsetInBuffer := offset + int64(n) - current.offset
		chunk := dst[n:][:min(int64(len(dst)-n), current.Size-offsetInBuffer)]
		if current.source == nil {
			clear(chunk)
		} else if err := format.ReadFull(current.source, chunk, current.Start+offsetInBuffer); err != nil {
			return n, err
		}
		swapByteOrder(chunk, b.valueBytes)
		n += len(chunk)
	}
	return n, nil
}

// swapByteOrder reverses the bytes of each 2-, 4- or 8-byte value in b. The first two loops are
// unrolled to 32 bytes per iteration, which halves the read time.
func swapByteOrder(b []byte, valueBytes int) {
	const evenBytes = 0x00ff00ff00ff00ff
	le := binary.LittleEndian
	swap16 := func(b []byte) { le.PutUint64(b, le.Uint64(b)&evenBytes<<8|le.Uint64(b)>>8&evenBytes) }
	swap32 := func(b []byte) { le.PutUint64(b, bits.RotateLeft64(bigEndian.Uint64(b), 32)) }
	for ; valueBytes == 2 && len(b) > 32; b = b[32:] {
		swap16(b[:8])
		swap16(b[8:16])
		swap16(b[16:24])
		swap16(b[24:32])
	}
	for ; valueBytes == 4 && len(b) > 32; b = b[32:] {
		swap32(b[:8])
		swap32(b[8:16])
		swap32(b[16:24])
		swap32(b[24:32])
	}
	for ; valueBytes == 8 && len(b) > 8; b = b[8:] {
		le.PutUint64(b, bigEndian.Uint64(b))
	}
	for value := range slices.Chunk(b, valueBytes) {
		slices.Reverse(value)
	}
}

func toSampleType(dataType int32) format.SampleType {
	switch dataType {
	case typeShort, typePack16:
		return format.Int16LE
	case typeInt:
		return format.SampleType{Kind: format.Signed, Size: 4}
	case typeFloat:
		return format.Float32LE
	case typeDouble:
		return format.SampleType{Kind: format.Float, Size: 8}
	}
	return format.SampleType{}
}

// indexBuffers builds c.buffers. It returns the acquisition index of the first sample, and an event for each skip.
func (c *content) indexBuffers() (firstSample int64, skips []format.Event, err error) {
	var storedBytes, pendingSkipCount int64 // a skip counts buffers, each the size of the next data buffer
	for partIndex, p := range c.parts {
		if partIndex > 0 && !slices.EqualFunc(p.findTags(blockInfo, kindChannelInfo), c.parts[0].findTags(blockInfo, kindChannelInfo), hasSamePayload) {
			return 0, nil, fmt.Errorf("part %d of the recording has different channels from part 1", partIndex+1)
		}
		for i, t := range p.tags {
			switch {
			case t.isRaw() && t.kind == kindFirstSample && partIndex == 0:
				firstSample = int64(t.int32At(0))
			case t.isRaw() && t.kind == kindSkip:
				pendingSkipCount = int64(max(0, t.int32At(0)))
			case t.isBuffer():
				if err := c.checkBuffer(&p.tags[i], p); err != nil {
					return 0, nil, err
				}
				size, bytesPerSample := p.tags[i].Size, int64(c.ChannelCount*c.Type.Size)
				if storedBytes == 0 {
					firstSample += pendingSkipCount * size / bytesPerSample
				} else if pendingSkipCount > 0 {
					skips = append(skips, format.Event{Text: "BAD_ACQ_SKIP", Start: float64(c.buffers.size / bytesPerSample), Length: float64(pendingSkipCount * size / bytesPerSample), Bad: true})
					c.buffers.appendBuffer(nil, format.Extent{Size: min(pendingSkipCount*size, 1<<42)}) // the cap prevents overflow, and a capped skip is still rejected below
				}
				c.buffers.appendBuffer(p.source, p.tags[i].Extent)
				storedBytes, pendingSkipCount = storedBytes+size, 0
			}
		}
	}
	switch {
	case storedBytes == 0:
		return 0, nil, format.ErrNoSamples
	case c.buffers.size-storedBytes > maxSkipRatio*storedBytes:
		return 0, nil, fmt.Errorf("its acquisition skips are more than %d times as long as its samples", maxSkipRatio)
	}
	c.buffers.valueBytes = c.Type.Size
	c.Data, c.SampleCount = &c.buffers, int(c.buffers.size)/(c.ChannelCount*c.Type.Size)
	return firstSample, skips, nil
}

func hasSamePayload(a, b tag) bool { return bytes.Equal(a.payload, b.payload) }

// checkBuffer sets the sample type from the first buffer, and trims a truncated buffer to complete samples.
func (c *content) checkBuffer(t *tag, p *part) error {
	sampleType := toSampleType(t.dataType)
	c.Type = cmp.Or(c.Type, sampleType)
	switch {
	case sampleType.Size == 0:
		return fmt.Errorf("the buffer at byte %d has data type %d, which is not a supported real type", t.Start-tagHeaderBytes, t.dataType)
	case sampleType != c.Type:
		return errors.New("its data buffers have different sample types")
	}
	trailingBytes := t.Size % int64(c.ChannelCount*sampleType.Size)
	if trailingBytes != 0 && (!p.truncated || t.Start+t.Size < p.source.Size()) {
		return fmt.Errorf("the buffer at byte %d has %d bytes, which is not an integer number of %d-channel samples", t.Start-tagHeaderBytes, t.Size, c.ChannelCount)
	}
	t.Size -= trailingBytes
	return nil
}
