package edf

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// maxRecordBytes limits the size of a written record, because each is built in memory.
const maxRecordBytes = 32 << 20

// signalMapping defines the digital values of an output signal:
//
//	sourceGain * (digital values of source) + blockGain * (row of the block) + offset
type signalMapping struct {
	source                        *signalHeader // nil for a new signal
	row                           int           // -1 if source is copied unchanged
	sourceGain, blockGain, offset float32
	encodeTALs                    func(recordIndex int) string // set only for a new annotation signal
}

// recordWriter builds records from blocks and, optionally, from the records of a source file.
type recordWriter struct {
	header           header
	mappings         []signalMapping
	samplesPerRecord int
	source           *content // nil if no records are copied
}

func (rw *recordWriter) writeRecords(ctx context.Context, w io.Writer, r series.Reader) error {
	rw.header.computeRecordLayout()
	if _, ok := toPositiveCount(float64(rw.header.recordCount)); !ok {
		return fmt.Errorf("EDF cannot represent a record count of %d", rw.header.recordCount)
	}
	recordBytes := rw.header.recordBytes
	if rw.source != nil {
		recordBytes = max(recordBytes, rw.source.header.recordBytes)
	}
	if recordBytes > maxRecordBytes {
		return fmt.Errorf("cannot write records of %d bytes; the limit is %d", recordBytes, maxRecordBytes)
	}
	return format.WriteFixed(ctx, []io.Writer{w}, r, format.Layout{Header: rw.header.encode(), RecordSamples: rw.samplesPerRecord, RecordBytes: rw.header.recordBytes, Encode: rw.encodeRecords})
}

// encodeRecords encodes block as complete records, and pads the last by repeating its final sample.
func (rw *recordWriter) encodeRecords(s *format.Scratch, block series.Block, startSample int) ([]byte, error) {
	recordCount, recordBytes, sourceRecordBytes := (block.Cols+rw.samplesPerRecord-1)/rw.samplesPerRecord, int(rw.header.recordBytes), 0
	if rw.source != nil {
		sourceRecordBytes = int(rw.source.header.recordBytes)
	}
	buffer, sampleType, digital := s.Bytes(recordCount*recordBytes+sourceRecordBytes), rw.header.sampleType, s.Floats(rw.samplesPerRecord)
	sourceRecord := buffer[recordCount*recordBytes:]
	for k := range recordCount {
		if rw.source != nil {
			if err := format.ReadFull(rw.source.data, sourceRecord, rw.source.header.recordOffset(startSample/rw.samplesPerRecord+k)); err != nil {
				return nil, err
			}
		}
		for i, m := range rw.mappings {
			signal := &rw.header.signals[i]
			dst := buffer[k*recordBytes+int(signal.offsetInRecord):][:signal.samplesPerRecord*sampleType.Size]
			if m.encodeTALs != nil {
				clear(dst[copy(dst, m.encodeTALs(startSample/rw.samplesPerRecord+k)):])
				continue
			}
			if m.row < 0 {
				copy(dst, sourceRecord[m.source.offsetInRecord:])
				continue
			}
			clear(digital)
			if m.source != nil {
				sampleType.Decode(digital, sourceRecord[m.source.offsetInRecord:], 1)
			}
			values := block.Row(m.row)[k*rw.samplesPerRecord : min((k+1)*rw.samplesPerRecord, block.Cols)]
			format.ZeroNonFinite(values)
			digitalRow := kernel.RowVector(digital[:len(values)])
			kernel.AddWeighted(digitalRow, m.sourceGain, digitalRow, m.blockGain, kernel.RowVector(values), m.offset)
			for t := len(values); t < len(digital); t++ {
				digital[t] = digital[t-1]
			}
			sampleType.Encode(dst, digital, 1)
		}
	}
	return buffer[:recordCount*recordBytes], nil
}

// Subtract writes f minus delta. It widens a signal's physical range if the result would clip.
func (c *content) Subtract(ctx context.Context, w io.Writer, f *format.File, delta series.Reader) (notes []string, err error) {
	ranges, err := f.MeasureResidualRanges(ctx, delta)
	if err != nil {
		return nil, err
	}
	writer := recordWriter{header: c.header, samplesPerRecord: c.samplesPerRecord, source: c}
	writer.header.signals = slices.Clone(c.header.signals)
	for i := range c.header.signals {
		writer.mappings = append(writer.mappings, signalMapping{source: &c.header.signals[i], row: -1})
	}
	var widened []string
	for row, signalIndex := range f.Selected {
		source, signal := c.signalHeaderAt(signalIndex), &writer.header.signals[c.headerIndices[signalIndex]]
		if !signal.canRepresent(ranges[row], c.header.sampleType) {
			if err := signal.setRange(format.Union([]format.Range{ranges[row], signal.physicalRange()}), c.header.sampleType); err != nil {
				return nil, err
			}
			widened = append(widened, c.signals[signalIndex].Name)
		}
		writer.mappings[c.headerIndices[signalIndex]] = signalMapping{source, row,
			float32(source.gain / signal.gain), float32(-1 / signal.gain), float32((source.physicalOffset - signal.physicalOffset) / signal.gain), nil}
	}
	if len(c.addedTALs) > 0 {
		writer.addAnnotationSignal(c.addedTALs)
	}
	if widened != nil {
		notes = []string{"widened the physical range of " + text.FormatList(widened)}
	}
	return notes, writer.writeRecords(ctx, w, delta)
}

// canRepresent reports whether values round to digital values within the declared range.
func (s *signalHeader) canRepresent(values format.Range, sampleType format.SampleType) bool {
	low, high := sampleType.Limits()
	low, high = max(low, s.block.parseNumber(fieldDigitalMin)), min(high, s.block.parseNumber(fieldDigitalMax))
	inRange := func(v float64) bool {
		digital := (v - s.physicalOffset) / s.gain
		return digital > low-0.5 && digital < high+0.5
	}
	return inRange(values.Min) && inRange(values.Max)
}

func writeEDF(ctx context.Context, out format.Output, r series.Reader) ([]string, error) {
	h := header{block: newBlankBlock(), sampleType: format.Int16LE}
	copy(h.block[:], edfMagic)
	return writeFile(ctx, out, r, "edf", h)
}

func writeBDF(ctx context.Context, out format.Output, r series.Reader) ([]string, error) {
	h := header{block: newBlankBlock(), sampleType: format.Int24LE}
	copy(h.block[:], bdfMagic)
	h.block.setText(fieldVariant, "24BIT")
	return writeFile(ctx, out, r, "bdf", h)
}

// writeFile writes r in the format formatName. h holds the magic number and the sample type.
func writeFile(ctx context.Context, out format.Output, r series.Reader, formatName string, h header) ([]string, error) {
	info, template := r.Info(), out.Template
	ranges, hasMissing, err := format.MeasureRanges(ctx, r)
	if err != nil {
		return nil, err
	}
	writer, notes := newRecordWriter(info, h, template)
	if hasMissing {
		notes = append(notes, fmt.Sprintf("%s cannot represent missing samples, so they are stored as zero", formatName))
	}
	copiedSignals := writer.listCopiedSignals(template)
	labels, renamed := makeUniqueLabels(info.Names(), copiedSignals)
	if renamed != nil {
		notes = append(notes, fmt.Sprintf("%s labels are limited to 16 ASCII characters, so %s", formatName, text.FormatList(renamed)))
	}
	for row, c := range info.Channels {
		signal := signalHeader{block: newBlankBlock(), samplesPerRecord: writer.samplesPerRecord}
		signal.block.setText(fieldLabel, labels[row])
		signal.block.setText(fieldUnit, normalizeUnit(c.Unit))
		signal.copyAcquisitionFields(template, c.Name)
		signal.block.setInt(fieldSamplesPerRecord, writer.samplesPerRecord)
		if hasMissing {
			ranges[row].Add(c.Offset)
		}
		if err := signal.setRange(ranges[row], writer.header.sampleType); err != nil {
			return nil, err
		}
		writer.header.signals = append(writer.header.signals, signal)
		writer.mappings = append(writer.mappings, signalMapping{row: row, blockGain: float32(1 / signal.gain), offset: float32((c.Offset - signal.physicalOffset) / signal.gain)})
	}
	for _, source := range copiedSignals {
		writer.header.signals, writer.mappings = append(writer.header.signals, *source), append(writer.mappings, signalMapping{source: source, row: -1})
	}
	return notes, writer.writeRecords(ctx, out.Writers[0], r)
}

// listCopiedSignals returns the source signals that are copied unchanged: all except the selected channels.
func (rw *recordWriter) listCopiedSignals(template *format.File) (signals []*signalHeader) {
	for i := 0; rw.source != nil && i < len(rw.source.header.signals); i++ {
		if !slices.Contains(template.Selected, slices.Index(rw.source.headerIndices, i)) {
			signals = append(signals, &rw.source.header.signals[i])
		}
	}
	return signals
}

// copyAcquisitionFields copies the transducer and prefiltering fields from the channel of
// template with the given name. Each channel of a source image has such a counterpart.
func (s *signalHeader) copyAcquisitionFields(template *format.File, name string) {
	source, ok := format.ContentAs[*content](template)
	if !ok {
		return
	}
	if i := slices.IndexFunc(source.signals, func(s format.Signal) bool { return s.Name == name }); i >= 0 {
		for _, f := range []field{fieldTransducer, fieldPrefilter} {
			s.block.setText(f, toASCII(format.DecodeLabel(source.signalHeaderAt(i).block.fieldBytes(f))))
		}
	}
}

// newRecordWriter returns a writer with no signals. It reuses the record layout of template
// if the sample type, sample count and sample rate match.
func newRecordWriter(info series.Info, h header, template *format.File) (writer recordWriter, notes []string) {
	writer.header = h
	generalHeader := &writer.header.block
	generalHeader.setText(fieldIdentity, fmt.Sprintf("%-80s%-80s01.01.8500.00.00", "X X X X", "Startdate X X X X")) // EDF+ for "unknown"
	if source, ok := format.ContentAs[*content](template); ok {
		if source.header.sampleType == h.sampleType && template.Info.Frames == info.Frames && source.header.computeSampleRate(source.samplesPerRecord) == info.Rate {
			*generalHeader, writer.header.recordCount = source.header.block, source.header.recordCount
			writer.samplesPerRecord, writer.source = source.samplesPerRecord, source
			return writer, nil
		}
		copy(generalHeader.fieldBytes(fieldIdentity), source.header.block.fieldBytes(fieldIdentity))
		if len(source.header.signals) > len(template.Selected) {
			notes = append(notes, "annotations and excluded signals are not copied, because the format, sample rate or length differs")
		}
	}
	writer.samplesPerRecord = chooseRecordLength(info)
	writer.header.recordCount = (info.Frames + writer.samplesPerRecord - 1) / writer.samplesPerRecord
	generalHeader.setNumber(fieldRecordDuration, float64(writer.samplesPerRecord)/info.Rate, math.Round)
	if padding := writer.header.recordCount*writer.samplesPerRecord - info.Frames; padding > 0 {
		notes = append(notes, fmt.Sprintf("the last sample is repeated %s to fill a record", text.FormatCount(padding, "time")))
	}
	return writer, append(notes, format.DescribeRateChange(info.Rate, writer.header.computeSampleRate(writer.samplesPerRecord))...)
}

// chooseRecordLength returns the samples per record, as close to one second as these criteria allow,
// in order of priority: the duration is exact in eight characters, the padding is minimal,
// and a reader that divides in floating point recovers the sample rate exactly.
func chooseRecordLength(info series.Info) int {
	maxLength := int(max(1, min(math.Ceil(info.Rate), 1<<20/float64(len(info.Channels)))))
	bestLength, minCost := maxLength, math.MaxInt
	for n := maxLength; n >= 1 && minCost > 0; n-- {
		duration := float64(n) / info.Rate
		storedDuration, cost := math.Round(duration*1e6)/1e6, 2*((n-info.Frames%n)%n)
		if float64(n)/storedDuration != info.Rate {
			cost++
		}
		if cost < minCost && duration >= 1e-3 && format.IsSameRate(storedDuration, duration) {
			bestLength, minCost = n, cost
		}
	}
	return bestLength
}
