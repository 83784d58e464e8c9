package fif

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/bss/bss/internal/format"
)

// Tag kinds.
const (
	kindFileID, kindDirectoryPointer, kindDirectory                 = 100, 101, 102
	kindBlockStart, kindBlockEnd, kindFreeList, kindFree            = 104, 105, 106, 107
	kindRole, kindFileName                                          = 115, 118
	kindChannelCount, kindSampleRate, kindDataPack, kindChannelInfo = 200, 201, 202, 203
	kindComment, kindFirstSample, kindTransform, kindAcqName        = 206, 208, 222, 258
	kindBuffer, kindSkip                                            = 300, 301
	kindNameList, kindOnsets, kindEnds                              = 3507, 3568, 3569
)

// Block kinds.
const (
	blockInfo, blockRaw, blockContinuous, blockChannel = 101, 102, 112, 113
	blockReference, blockShielded                      = 118, 119
	blockBadChannels, blockEpochs, blockAnnotations    = 359, 373, 3810
)

// Data types of a tag's payload.
const typeShort, typeInt, typeFloat, typeDouble, typePack16, typeID = 2, 3, 4, 5, 16, 31

const (
	tagHeaderBytes = 16 // kind, data type, payload size and offset of the next tag
	// Special values of the next-tag offset: the next tag follows immediately, or there is none.
	nextSequential, nextNone = 0, -1

	maxTags          = 1 << 20  // one day of 0.1 s buffers
	maxMetadataBytes = 32 << 20 // total payload of the metadata tags
)

var bigEndian = binary.BigEndian

type tag struct {
	kind, dataType int32
	block          int32 // kind of the innermost enclosing block, or zero
	format.Extent
	payload []byte // loaded only for metadata tags
}

// part is one file of a recording: a list of tags, some of which start and end blocks.
type part struct {
	source    *io.SectionReader
	tags      []tag
	truncated bool
}

func (t tag) isBuffer() bool { return t.kind == kindBuffer && t.isRaw() }

func (t tag) isRaw() bool {
	return t.block == blockRaw || t.block == blockContinuous || t.block == blockShielded
}

// isMetadata reports whether the payload may be needed to interpret the recording.
func (t tag) isMetadata() bool {
	switch t.block {
	case blockInfo, blockChannel, blockReference, blockBadChannels, blockAnnotations:
		return true
	}
	return t.kind == kindBlockStart || t.kind == kindTransform || t.kind == kindFirstSample || t.kind == kindSkip
}

// int32At returns the i-th 32-bit word of the payload, or zero if i is out of range.
func (t tag) int32At(i int) int32 {
	if len(t.payload) < 4*i+4 {
		return 0
	}
	return int32(bigEndian.Uint32(t.payload[4*i:]))
}

func (t tag) floatAt(i int) float64 { return float64(math.Float32frombits(uint32(t.int32At(i)))) }

func encodeInt32(v int32) []byte { return bigEndian.AppendUint32(nil, uint32(v)) }

// readPart traverses the linked list of tags, because the tag directory is optional. If the file
// is truncated, it appends end tags for the open blocks.
func readPart(ctx context.Context, source *io.SectionReader) (*part, error) {
	p, blockStack, tagHeader := &part{source: source}, []int32{0}, make([]byte, tagHeaderBytes)
	var visitedBytes, metadataBytes int64
	for offset := int64(0); offset >= 0 && offset+tagHeaderBytes <= source.Size() && !p.truncated; {
		if err := cmp.Or(ctx.Err(), format.ReadFull(source, tagHeader, offset)); err != nil {
			return nil, err
		}
		headerFields := tag{payload: tagHeader}
		t := tag{
			kind: headerFields.int32At(0), dataType: headerFields.int32At(1), block: blockStack[len(blockStack)-1],
			Start: offset + tagHeaderBytes, Size: int64(headerFields.int32At(2)),
		}
		if remainingBytes := source.Size() - t.Start; t.Size > remainingBytes {
			if t.Size, p.truncated = remainingBytes, true; !t.isBuffer() {
				break
			}
		}
		visitedBytes += tagHeaderBytes + t.Size
		switch {
		case t.Size < 0:
			return nil, fmt.Errorf("the tag at byte %d has a negative size", offset)
		case visitedBytes > source.Size():
			return nil, fmt.Errorf("the tag at byte %d is in a cycle, or overlaps another tag", offset)
		case len(p.tags) == maxTags:
			return nil, fmt.Errorf("the file has more than %d tags", maxTags)
		case t.isMetadata() && metadataBytes+t.Size > maxMetadataBytes:
			return nil, fmt.Errorf("the tag at byte %d makes the metadata exceed the limit of %d bytes", offset, maxMetadataBytes)
		case t.isMetadata():
			t.payload, metadataBytes = make([]byte, t.Size), metadataBytes+t.Size
			if err := format.ReadFull(source, t.payload, t.Start); err != nil {
				return nil, err
			}
		}
		if t.kind == kindBlockStart {
			blockStack = append(blockStack, t.int32At(0))
		} else if t.kind == kindBlockEnd && len(blockStack) > 1 {
			blockStack = blockStack[:len(blockStack)-1]
		}
		p.tags, offset = append(p.tags, t), int64(headerFields.int32At(3))
		if offset == nextSequential {
			offset = t.Start + t.Size
		}
	}
	for i := len(blockStack) - 1; i > 0; i-- {
		p.tags, p.truncated = append(p.tags, tag{kind: kindBlockEnd, dataType: typeInt, block: blockStack[i], payload: encodeInt32(blockStack[i])}), true
	}
	return p, nil
}

// findTags returns the tags of the given kind whose innermost block has kind block.
func (p *part) findTags(block, kind int32) (tags []tag) {
	for _, t := range p.tags {
		if t.block == block && t.kind == kind {
			tags = append(tags, t)
		}
	}
	return tags
}

// findFirstTag returns the first result of findTags, or the zero tag.
func (p *part) findFirstTag(block, kind int32) tag { return append(p.findTags(block, kind), tag{})[0] }
