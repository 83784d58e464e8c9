package fif

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/series"
)

const (
	blockMeasurement    = 100
	kindMeasurementDate = 204
	// An annotation block may have JSON lists with an entry for each annotation: its channel names, and its extra fields.
	kindAnnotationChannels, kindAnnotationExtras = 3801, kindFreeList
	typeString                                   = 10
)

// MarkChannels implements format.ChannelMarker, by extending the list that MNE reads as info["bads"].
func (c *content) MarkChannels(f *format.File, signalIndices []int) []string {
	var names []string
	for _, i := range signalIndices {
		name, _, _ := bytes.Cut(c.parts[0].findTags(blockInfo, kindChannelInfo)[i].payload[nameOffset:recordBytes], []byte{0})
		if fullNames := c.parts[0].findTags(blockChannel, kindAcqName); len(fullNames) == len(f.Signals) {
			name = fullNames[i].payload
		}
		names = append(names, strings.ReplaceAll(string(name), ":", "{COLON}"))
	}
	for _, p := range c.parts {
		p.findOrAddTag(blockInfo, blockBadChannels, kindNameList, typeString).appendNames(names)
	}
	return nil
}

// MarkSegments implements format.SegmentMarker, by extending MNE's annotations.
func (c *content) MarkSegments(f *format.File, segments []series.Span) ([]string, error) {
	encodeTime := func(payload []byte, sampleIndex int) []byte {
		return bigEndian.AppendUint32(payload, math.Float32bits(float32(float64(c.firstSample+int64(sampleIndex))/f.Info.Rate)))
	}
	var onsets, ends []byte
	for _, segment := range segments {
		onsets, ends = encodeTime(onsets, segment.From), encodeTime(ends, segment.To)
	}
	for _, p := range c.parts {
		isFirst := len(p.findFirstTag(blockAnnotations, kindOnsets).payload) == 0
		p.findOrAddTag(blockMeasurement, blockAnnotations, kindOnsets, typeFloat).appendBytes(onsets)
		p.findOrAddTag(blockMeasurement, blockAnnotations, kindEnds, typeFloat).appendBytes(ends)
		p.findOrAddTag(blockMeasurement, blockAnnotations, kindComment, typeString).appendNames(slices.Repeat([]string{format.BadSegmentLabel}, len(segments)))
		if date := p.findFirstTag(blockInfo, kindMeasurementDate); isFirst && date.int32At(0) != 0 { // the origin of the onsets
			origin := p.findOrAddTag(blockMeasurement, blockAnnotations, kindMeasurementDate, date.dataType)
			origin.dataType, origin.payload = date.dataType, date.payload
		}
		for i, t := range p.tags {
			entry := map[int32]string{kindAnnotationChannels: ",[]", kindAnnotationExtras: ",{}"}[t.kind]
			if list, isList := bytes.CutSuffix(t.payload, []byte("]")); t.block == blockAnnotations && entry != "" && isList && !isFirst {
				p.tags[i].payload = slices.Concat(list, bytes.Repeat([]byte(entry), len(segments)), []byte("]"))
			}
		}
	}
	return nil, nil
}

// findOrAddTag returns the first tag of the given kind in block. It adds an empty one if there is none, and adds
// block to parentBlock if that is missing too. The pointer is valid until the next call.
func (p *part) findOrAddTag(parentBlock, block, kind, dataType int32) *tag {
	findBlockEnd := func(block int32) int {
		return slices.IndexFunc(p.tags, func(t tag) bool { return t.kind == kindBlockEnd && t.block == block })
	}
	if i := slices.IndexFunc(p.tags, func(t tag) bool { return t.block == block && t.kind == kind }); i >= 0 {
		return &p.tags[i]
	}
	if findBlockEnd(block) < 0 {
		position := findBlockEnd(blockInfo) // a part that was read has one
		if parentBlock != blockInfo {
			position++
		}
		p.tags = slices.Insert(p.tags, max(position, 0),
			tag{kind: kindBlockStart, dataType: typeInt, block: parentBlock, payload: encodeInt32(block)},
			tag{kind: kindBlockEnd, dataType: typeInt, block: block, payload: encodeInt32(block)})
	}
	position := findBlockEnd(block)
	p.tags = slices.Insert(p.tags, position, tag{kind: kind, dataType: dataType, block: block, payload: []byte{}})
	return &p.tags[position]
}

func (t *tag) appendBytes(data []byte) { t.payload = slices.Concat(t.payload, data) }

// appendNames extends a colon-separated payload.
func (t *tag) appendNames(names []string) {
	if len(t.payload) > 0 {
		t.appendBytes([]byte(":"))
	}
	t.appendBytes([]byte(strings.Join(names, ":")))
}
