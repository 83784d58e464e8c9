package edf

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/series"
)

const (
	edfMagic = "0       "
	bdfMagic = "\xffBIOSEMI"
	// headerBlockBytes is the size of the general header, and of the header of each signal.
	headerBlockBytes = 256
)

// field is the byte range of a field in a headerBlock.
type field struct{ offset, width int }

// Fields of the general header.
var (
	fieldIdentity       = field{8, 176} // patient, recording, date and time
	fieldHeaderSize     = field{184, 8}
	fieldVariant        = field{192, 44}
	fieldRecordCount    = field{236, 8}
	fieldRecordDuration = field{244, 8}
	fieldSignalCount    = field{252, 4}
)

// Fields of a signal header. The file stores each field for all signals before the next field.
var (
	fieldLabel            = field{0, 16}
	fieldTransducer       = field{16, 80}
	fieldUnit             = field{96, 8}
	fieldPhysicalMin      = field{104, 8}
	fieldPhysicalMax      = field{112, 8}
	fieldDigitalMin       = field{120, 8}
	fieldDigitalMax       = field{128, 8}
	fieldPrefilter        = field{136, 80}
	fieldSamplesPerRecord = field{216, 8}

	signalFields = [...]field{fieldLabel, fieldTransducer, fieldUnit, fieldPhysicalMin, fieldPhysicalMax, fieldDigitalMin, fieldDigitalMax, fieldPrefilter, fieldSamplesPerRecord, {224, 32}}
)

// headerBlock is the general header or one signal header. It is kept as text so that it
// can be written back unchanged.
type headerBlock [headerBlockBytes]byte

func newBlankBlock() headerBlock { return headerBlock(bytes.Repeat([]byte{' '}, headerBlockBytes)) }

func (b *headerBlock) fieldBytes(f field) []byte { return b[f.offset : f.offset+f.width] }

// parseNumber returns the value of f, or NaN if it is not a finite number.
func (b *headerBlock) parseNumber(f field) float64 {
	v, err := strconv.ParseFloat(strings.Replace(format.SanitizeLine(b.fieldBytes(f)), ",", ".", 1), 64)
	if err != nil || !format.IsFinite(v) {
		return math.NaN()
	}
	return v
}

// setText stores text, which must be printable ASCII, padded or truncated to the width of f.
func (b *headerBlock) setText(f field, text string) {
	copy(b.fieldBytes(f), text+strings.Repeat(" ", f.width))
}

// setNumber stores the closest approximation of v that fits in f. round sets the rounding
// direction: math.Floor, math.Ceil or math.Round.
func (b *headerBlock) setNumber(f field, v float64, round func(float64) float64) {
	var best string
	minDistance := math.Inf(1)
	for _, notation := range []byte{'f', 'E'} {
		for digits := range f.width {
			step := math.Pow10(-digits)
			if notation == 'E' && v != 0 {
				step *= math.Pow10(int(math.Floor(math.Log10(math.Abs(v)))))
			}
			rounded := round(v/step) * step
			// Some readers reject an exponent, so use one only if fixed notation has an error above 1%.
			distance := math.Abs(rounded - v)
			if notation == 'E' {
				distance = max(distance, math.Abs(v)/100)
			}
			if text := strconv.FormatFloat(rounded, notation, digits, 64); len(text) <= f.width && distance < minDistance {
				best, minDistance = text, distance
			}
		}
	}
	b.setText(f, best)
}

func (b *headerBlock) setInt(f field, n int) { b.setText(f, strconv.Itoa(n)) }

// signalHeader describes one signal, which may be an annotation signal.
type signalHeader struct {
	block                headerBlock
	samplesPerRecord     int
	offsetInRecord       int64 // bytes
	gain, physicalOffset float64
}

// calibrate computes physical = gain * digital + physicalOffset. If the declared ranges are
// invalid, it sets the identity mapping and returns false.
func (s *signalHeader) calibrate() bool {
	physicalMin, digitalMin := s.block.parseNumber(fieldPhysicalMin), s.block.parseNumber(fieldDigitalMin)
	s.gain = (s.block.parseNumber(fieldPhysicalMax) - physicalMin) / (s.block.parseNumber(fieldDigitalMax) - digitalMin)
	s.physicalOffset = physicalMin - s.gain*digitalMin
	if !(math.Abs(s.gain) > 1e-36 && math.Abs(s.gain) < 1e30 && math.Abs(s.physicalOffset) < 1e37) {
		s.gain, s.physicalOffset = 1, 0
		return false
	}
	return true
}

// physicalRange returns the declared physical range.
func (s *signalHeader) physicalRange() format.Range {
	declared := format.EmptyRange()
	declared.Add(s.block.parseNumber(fieldPhysicalMin))
	declared.Add(s.block.parseNumber(fieldPhysicalMax))
	return declared
}

// setRange maps the full digital range of sampleType to a physical range that contains values.
func (s *signalHeader) setRange(values format.Range, sampleType format.SampleType) error {
	if values.Min == values.Max {
		values.Max += max(1, values.Peak()/2)
	}
	digitalMin, digitalMax := sampleType.Limits()
	s.block.setNumber(fieldPhysicalMin, values.Min, math.Floor)
	s.block.setNumber(fieldPhysicalMax, values.Max, math.Ceil)
	s.block.setInt(fieldDigitalMin, int(digitalMin))
	s.block.setInt(fieldDigitalMax, int(digitalMax))
	if !s.calibrate() {
		return fmt.Errorf("EDF cannot represent the physical range of %s, %g to %g", s.name(), values.Min, values.Max)
	}
	return nil
}

func (s *signalHeader) name() string { return format.DecodeLabel(s.block.fieldBytes(fieldLabel)) }

func (s *signalHeader) isAnnotationSignal() bool {
	return isAnnotationLabel(format.SanitizeLine(s.block.fieldBytes(fieldLabel)))
}

func isAnnotationLabel(label string) bool {
	return strings.EqualFold(label, "EDF Annotations") || strings.EqualFold(label, "BDF Annotations")
}

func (s *signalHeader) unit() string {
	const shiftJISMicro = "\x83\xca" // as written by Nihon Kohden systems
	return format.DecodeLabel(bytes.Replace(s.block.fieldBytes(fieldUnit), []byte(shiftJISMicro), []byte("µ"), 1))
}

// kind returns the signal type from the EDF+ label prefix, as in "EOG left".
func (s *signalHeader) kind() series.Kind {
	prefix, _, _ := strings.Cut(strings.ToLower(s.name()), " ")
	if kind := series.Kind(prefix); slices.Contains([]series.Kind{series.EEG, series.EOG, series.ECG, series.EMG}, kind) {
		return kind
	}
	return ""
}

// header describes a file in EDF, EDF+, BDF or BDF+.
type header struct {
	block       headerBlock
	signals     []signalHeader
	sampleType  format.SampleType
	recordCount int
	recordBytes int64
}

func isBDF(f *format.File) bool { return bytes.HasPrefix(f.Head, []byte(bdfMagic)) }

func isEDF(f *format.File) bool {
	head := f.Head
	if len(head) < headerBlockBytes { // truncated
		return bytes.HasPrefix(head, []byte(edfMagic)) && strings.HasSuffix(strings.ToLower(f.Path), ".edf")
	}
	if format.SanitizeLine(head[:len(edfMagic)]) != "0" {
		return false
	}
	block := headerBlock(head) // a text table can also start with "0"
	return block.parseNumber(fieldHeaderSize) == headerBlockBytes*(block.parseNumber(fieldSignalCount)+1) || head[170] == '.' && head[173] == '.'
}

// readHeader parses the general and signal headers. It leaves recordCount unset, because
// that is derived from the file size.
func readHeader(r io.ReaderAt, sampleType format.SampleType) (h header, err error) {
	h.sampleType = sampleType
	if err := format.ReadFull(r, h.block[:], 0); err != nil {
		return h, fmt.Errorf("cannot read the header: %w", err)
	}
	signalCount, ok := toPositiveCount(h.block.parseNumber(fieldSignalCount))
	if !ok {
		return h, fmt.Errorf("the header has the invalid signal count %q", format.SanitizeLine(h.block.fieldBytes(fieldSignalCount)))
	}
	signalBlocks := make([]byte, signalCount*headerBlockBytes) // bounded by the four-digit field
	if err := format.ReadFull(r, signalBlocks, headerBlockBytes); err != nil {
		return h, fmt.Errorf("cannot read the header: %w", err)
	}
	h.signals = make([]signalHeader, signalCount)
	for i := range h.signals {
		s := &h.signals[i]
		for _, f := range signalFields {
			copy(s.block.fieldBytes(f), signalBlocks[f.offset*signalCount+i*f.width:])
		}
		if s.samplesPerRecord, ok = toPositiveCount(s.block.parseNumber(fieldSamplesPerRecord)); !ok {
			return h, fmt.Errorf("signal %d (%s) has an invalid number of samples per record, %q", i+1, s.name(), format.SanitizeLine(s.block.fieldBytes(fieldSamplesPerRecord)))
		}
	}
	h.computeRecordLayout()
	return h, nil
}

// toPositiveCount converts v to int, and reports whether it is a positive integer of at most eight digits.
func toPositiveCount(v float64) (int, bool) { return int(v), v >= 1 && v < 1e8 && v == math.Floor(v) }

// computeRecordLayout sets recordBytes and the offsetInRecord of each signal.
func (h *header) computeRecordLayout() {
	h.recordBytes = 0
	for i := range h.signals {
		h.signals[i].offsetInRecord = h.recordBytes
		h.recordBytes += int64(h.signals[i].samplesPerRecord * h.sampleType.Size)
	}
}

// recordOffset returns the file offset of a record, in bytes.
func (h *header) recordOffset(recordIndex int) int64 {
	return int64(headerBlockBytes*(1+len(h.signals))) + int64(recordIndex)*h.recordBytes
}

// computeSampleRate returns the rate in Hz, or zero if the header has no record duration. It divides
// by the exact decimal duration, since its nearest float64 could turn 500 Hz into 499.99999999999994.
func (h *header) computeSampleRate(samplesPerRecord int) float64 {
	duration := h.block.parseNumber(fieldRecordDuration)
	if !(duration > 1e-30) {
		return 0
	}
	exact, _ := new(big.Rat).SetString(strconv.FormatFloat(duration, 'e', -1, 64))
	rate, _ := exact.Quo(big.NewRat(int64(samplesPerRecord), 1), exact).Float64()
	return rate
}

func (h *header) isDiscontinuous() bool {
	return strings.HasSuffix(format.SanitizeLine(h.block.fieldBytes(fieldVariant)[:5]), "+D")
}

func (h header) encode() []byte {
	h.block.setInt(fieldRecordCount, h.recordCount)
	h.block.setInt(fieldHeaderSize, int(h.recordOffset(0)))
	h.block.setInt(fieldSignalCount, len(h.signals))
	out := slices.Clone(h.block[:])
	for _, f := range signalFields {
		for i := range h.signals {
			out = append(out, h.signals[i].block.fieldBytes(f)...)
		}
	}
	return out
}
