package edf

import (
	"bytes"
	"context"
	"fmt"
	"sort"
	"strconv"

	"github.com/bss/bss/internal/format"
)

// Delimiters of a time-stamped annotations list, or TAL (EDF+, section 2.2.2).
const durationPrefix, textTerminator, talTerminator = "\x15", "\x14", "\x00"

// timeline holds the timing given by the annotations, in seconds from the header's start time.
type timeline struct {
	recordDuration float64
	segments       []segment // in increasing order of time
	events         []format.Event
}

// segment is a sequence of records that are contiguous in time.
type segment struct {
	firstRecord int
	startTime   float64
}

// readEvents returns the annotations, with Start and Length in samples.
func (c *content) readEvents(ctx context.Context) ([]format.Event, error) {
	h := &c.header
	t := timeline{recordDuration: h.block.parseNumber(fieldRecordDuration), segments: []segment{{}}}
	isTimekeeping, discontinuous := true, h.isDiscontinuous() // only the first annotation signal gives record start times
	for i := range h.signals {
		if !h.signals[i].isAnnotationSignal() || h.computeSampleRate(c.samplesPerRecord) == 0 {
			continue
		}
		err := c.forEachRecord(ctx, &h.signals[i], func(recordIndex int, tals []byte) {
			if isTimekeeping && (recordIndex == 0 || discontinuous) {
				t.addRecordStart(recordIndex, tals)
			}
			t.addEvents(tals)
		})
		if err != nil {
			return nil, fmt.Errorf("cannot read the annotations: %w", err)
		}
		isTimekeeping = false
	}
	toSamples := func(seconds float64) float64 {
		return t.toRecordPosition(seconds, h.recordCount) * float64(c.samplesPerRecord)
	}
	for i, e := range t.events {
		t.events[i].Start, t.events[i].Length = toSamples(e.Start), max(0, toSamples(e.Start+e.Length)-toSamples(e.Start))
	}
	return t.events, nil
}

// forEachRecord calls visit with the bytes of signal in each record. Short records are read in batches.
func (c *content) forEachRecord(ctx context.Context, signal *signalHeader, visit func(recordIndex int, data []byte)) error {
	h, signalBytes := &c.header, signal.samplesPerRecord*c.header.sampleType.Size
	if signalBytes > maxRecordBytes {
		return fmt.Errorf("the annotation signal has %d bytes per record; the limit is %d", signalBytes, maxRecordBytes)
	}
	s, batchSize := format.GetScratch(), 1
	defer s.Release()
	if h.recordBytes < format.ChunkBytes/32 {
		batchSize = format.ChunkBytes / int(h.recordBytes)
	}
	for firstRecord := 0; firstRecord < h.recordCount && ctx.Err() == nil; firstRecord += batchSize {
		n := min(batchSize, h.recordCount-firstRecord)
		raw := s.Bytes((n-1)*int(h.recordBytes) + signalBytes)
		if err := format.ReadFull(c.data, raw, h.recordOffset(firstRecord)+signal.offsetInRecord); err != nil {
			return err
		}
		for k := range n {
			visit(firstRecord+k, raw[k*int(h.recordBytes):][:signalBytes])
		}
	}
	return ctx.Err()
}

// parseTAL returns the time interval of a TAL, in seconds, and its annotation texts.
func parseTAL(tal []byte) (interval format.Range, texts []byte, ok bool) {
	timestamp, texts, _ := bytes.Cut(tal, []byte(textTerminator))
	onset, duration, _ := bytes.Cut(timestamp, []byte(durationPrefix))
	start, err := strconv.ParseFloat(string(onset), 64)
	length, _ := strconv.ParseFloat(string(duration), 64) // zero if absent
	return format.Range{Min: start, Max: start + length}, texts, err == nil && format.IsFinite(start+length)
}

// addRecordStart reads a record's start time from its first TAL, and starts a segment at a discontinuity.
func (t *timeline) addRecordStart(recordIndex int, tals []byte) {
	interval, texts, ok := parseTAL(tals)
	last := t.segments[len(t.segments)-1]
	switch {
	case !ok || !bytes.HasPrefix(texts, []byte(textTerminator)):
	case recordIndex == 0:
		t.segments[0].startTime = interval.Min
	case interval.Min > last.startTime+float64(recordIndex-last.firstRecord)*t.recordDuration+1e-6: // tolerance for rounding error
		t.segments = append(t.segments, segment{recordIndex, interval.Min})
	}
}

func (t *timeline) addEvents(tals []byte) {
	for len(tals) > 0 {
		tal, rest, _ := bytes.Cut(tals, []byte(talTerminator))
		tals = bytes.TrimLeft(rest, talTerminator)
		interval, texts, ok := parseTAL(tal)
		for raw := range bytes.SplitSeq(texts, []byte(textTerminator)) {
			if ok && len(raw) > 0 {
				text := format.SanitizeLine(raw)
				t.events = append(t.events, format.Event{Text: text, Start: interval.Min, Length: interval.Max - interval.Min, Bad: format.HasBadPrefix(text)})
			}
		}
	}
}

// toRecordPosition converts a time to a fractional record index between 0 and recordCount.
// A time between two segments maps to their boundary.
func (t *timeline) toRecordPosition(seconds float64, recordCount int) float64 {
	nextIndex := sort.Search(len(t.segments), func(i int) bool { return t.segments[i].startTime > seconds })
	if nextIndex == 0 {
		return 0
	}
	if nextIndex < len(t.segments) {
		recordCount = t.segments[nextIndex].firstRecord
	}
	s := t.segments[nextIndex-1]
	return min(float64(s.firstRecord)+(seconds-s.startTime)/t.recordDuration, float64(recordCount))
}
