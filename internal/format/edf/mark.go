package edf

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/series"
)

// The two halves of fieldIdentity that EDF+ divides into subfields.
var fieldPatient, fieldRecording = field{8, 80}, field{88, 80}

// MarkSegments implements format.SegmentMarker. The annotations go to a new signal, since the existing ones may be full.
func (c *content) MarkSegments(_ *format.File, segments []series.Span) (notes []string, err error) {
	timekeeper := slices.IndexFunc(c.header.signals, func(s signalHeader) bool { return s.isAnnotationSignal() })
	c.addedTALs = map[int]string{}
	for _, segment := range segments {
		start, err := c.computeTime(timekeeper, segment.From)
		if err != nil {
			return nil, err
		}
		last, err := c.computeTime(timekeeper, segment.To-1)
		if err != nil {
			return nil, err
		}
		duration := last - start + 1/c.header.computeSampleRate(c.samplesPerRecord)
		c.addedTALs[segment.From/c.samplesPerRecord] += formatOnset(start) + durationPrefix + formatSeconds(duration) + textTerminator + format.BadSegmentLabel + textTerminator + talTerminator
	}
	if timekeeper < 0 {
		notes = []string{"the file was converted to EDF+ or BDF+, to hold the bad segments"}
	}
	return notes, nil
}

// computeTime returns the time of a sample, in seconds from the header's start time. timekeeper is the index
// of the annotation signal that has the start time of each record, or -1.
func (c *content) computeTime(timekeeper, sampleIndex int) (float64, error) {
	recordIndex, recordDuration := sampleIndex/c.samplesPerRecord, c.header.block.parseNumber(fieldRecordDuration)
	recordStart := float64(recordIndex) * recordDuration
	if timekeeper >= 0 {
		signal := &c.header.signals[timekeeper]
		tals := make([]byte, signal.samplesPerRecord*c.header.sampleType.Size)
		if err := format.ReadFull(c.data, tals, c.header.recordOffset(recordIndex)+signal.offsetInRecord); err != nil {
			return 0, err
		}
		if interval, texts, ok := parseTAL(tals); ok && strings.HasPrefix(string(texts), textTerminator) {
			recordStart = interval.Min
		}
	}
	return recordStart + float64(sampleIndex%c.samplesPerRecord)/float64(c.samplesPerRecord)*recordDuration, nil
}

func formatSeconds(seconds float64) string {
	return strconv.FormatFloat(math.Round(seconds*1e7)/1e7, 'f', -1, 64) // EDF+ resolves 100 ns
}

func formatOnset(seconds float64) string {
	if seconds < 0 {
		return formatSeconds(seconds)
	}
	return "+" + formatSeconds(seconds)
}

// addAnnotationSignal appends a signal that holds talsByRecord. If it is the first annotation signal, it
// also holds the start time of each record, and the header becomes that of EDF+.
func (rw *recordWriter) addAnnotationSignal(talsByRecord map[int]string) {
	h, family := &rw.header, "EDF"
	if h.sampleType == format.Int24LE {
		family = "BDF"
	}
	isTimekeeper := !slices.ContainsFunc(h.signals, func(s signalHeader) bool { return s.isAnnotationSignal() })
	recordDuration := h.block.parseNumber(fieldRecordDuration)
	encodeTALs := func(recordIndex int) string {
		if !isTimekeeper {
			return talsByRecord[recordIndex]
		}
		return formatOnset(float64(recordIndex)*recordDuration) + textTerminator + textTerminator + talTerminator + talsByRecord[recordIndex]
	}
	signal := signalHeader{block: newBlankBlock()}
	for recordIndex := range h.recordCount {
		signal.samplesPerRecord = max(signal.samplesPerRecord, len(encodeTALs(recordIndex))/h.sampleType.Size+1)
	}
	digitalMin, digitalMax := h.sampleType.Limits()
	signal.block.setText(fieldLabel, family+" Annotations")
	signal.block.setInt(fieldPhysicalMin, -1)
	signal.block.setInt(fieldPhysicalMax, 1)
	signal.block.setInt(fieldDigitalMin, int(digitalMin))
	signal.block.setInt(fieldDigitalMax, int(digitalMax))
	signal.block.setInt(fieldSamplesPerRecord, signal.samplesPerRecord)
	h.signals, rw.mappings = append(h.signals, signal), append(rw.mappings, signalMapping{encodeTALs: encodeTALs})
	if isTimekeeper { // the free text of plain EDF follows the subfields of EDF+, in which X is "unknown"
		h.block.setText(fieldVariant, family+"+C")
		h.block.setText(fieldPatient, fmt.Sprintf("X X X X %s", h.block.fieldBytes(fieldPatient)))
		h.block.setText(fieldRecording, fmt.Sprintf("Startdate X X X X %s", h.block.fieldBytes(fieldRecording)))
	}
}
