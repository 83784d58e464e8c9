package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/format"
)

const (
	magic          = "\x93NUMPY"
	maxHeaderBytes = 1 << 16
)

// header describes an array in the NPY format, versions 1 to 3.
type header struct {
	sampleType   format.SampleType
	fortranOrder bool
	shape        []int
	dataOffset   int64
}

// errScalar is the error for a 0-D array, whose header is otherwise valid.
var errScalar = errors.New("a 0-D array is a single number, not a signal")

func readHeader(r *io.SectionReader) (h header, err error) {
	var preamble [12]byte
	if err := format.ReadFull(r, preamble[:], 0); err != nil {
		return h, err
	}
	dictBytes := int64(binary.LittleEndian.Uint32(preamble[8:]))
	h.dataOffset = 12
	switch preamble[6] {
	case 1:
		h.dataOffset, dictBytes = 10, dictBytes&0xFFFF
	case 2, 3:
	default:
		return h, fmt.Errorf("NPY version %d is not supported", preamble[6])
	}
	if dictBytes > maxHeaderBytes {
		return h, fmt.Errorf("the NPY header has %d bytes; the limit is %d", dictBytes, maxHeaderBytes)
	}
	text := make([]byte, dictBytes)
	if err := format.ReadFull(r, text, h.dataOffset); err != nil {
		return h, err
	}
	h.dataOffset += dictBytes
	return h, h.parseDict(string(text))
}

// parseDict parses the Python dict literal in the header.
func (h *header) parseDict(text string) (err error) {
	text = strings.ReplaceAll(strings.Join(strings.Fields(text), ""), `"`, "'")
	extractBetween := func(prefix, suffix string) (string, bool) {
		_, rest, found := strings.Cut(text, prefix)
		value, _, closed := strings.Cut(rest, suffix)
		return value, found && closed
	}
	if strings.Contains(text, "'descr':[") {
		return errors.New("a structured array is not supported: save a plain 2-D array of numbers")
	}
	descr, hasType := extractBetween("'descr':'", "'")
	shape, hasShape := extractBetween("'shape':(", ")")
	h.fortranOrder = strings.Contains(text, "'fortran_order':True")
	if !hasType || !hasShape || !h.fortranOrder && !strings.Contains(text, "'fortran_order':False") {
		return errors.New("the NPY header lacks descr, fortran_order or shape")
	}
	for field := range strings.FieldsFuncSeq(shape, func(r rune) bool { return r == ',' }) {
		n, err := strconv.Atoi(strings.TrimSuffix(field, "L"))
		if err != nil || n < 0 || int64(n) > 1<<48 {
			return fmt.Errorf("the NPY header has the invalid shape %q", shape)
		}
		h.shape = append(h.shape, n)
	}
	if h.sampleType, err = parseDtype(descr); err != nil {
		return err
	}
	if len(h.shape) == 0 {
		return errScalar
	}
	if len(h.shape) > 3 {
		return fmt.Errorf("a %d-D array of shape (%s) is not supported: save samples x channels, or epochs x channels x samples", len(h.shape), shape)
	}
	return nil
}

func parseDtype(descr string) (format.SampleType, error) {
	sampleType := format.SampleType{BigEndian: strings.HasPrefix(descr, ">")}
	code := strings.TrimLeft(descr, "<>|=")
	switch code {
	case "i1", "i2", "i4", "i8":
		sampleType.Kind = format.Signed
	case "b1", "u1", "u2", "u4", "u8":
		sampleType.Kind = format.Unsigned
	case "f2", "f4", "f8", "f16":
		sampleType.Kind = format.Float
	default:
		if strings.HasPrefix(code, "c") {
			return sampleType, fmt.Errorf("a complex array (%q) is not supported: save real numbers", descr)
		}
		return sampleType, fmt.Errorf("the dtype %q is not supported: save real numbers", descr)
	}
	var err error
	sampleType.Size, err = strconv.Atoi(code[1:])
	return sampleType, err
}

// encode returns the header in NPY version 1.
func (h header) encode() []byte {
	order, shape := "False", fmt.Sprintf("%d,", h.shape[0])
	if h.fortranOrder {
		order = "True"
	}
	for _, n := range h.shape[1:] {
		shape += fmt.Sprintf(" %d,", n)
	}
	if len(h.shape) > 1 {
		shape = strings.TrimSuffix(shape, ",")
	}
	descr := "<" + [...]string{format.Signed: "i", format.Unsigned: "u", format.Float: "f"}[h.sampleType.Kind]
	if h.sampleType.BigEndian {
		descr = ">" + descr[1:]
	}
	text := fmt.Sprintf("{'descr': '%s%d', 'fortran_order': %s, 'shape': (%s), }", descr, h.sampleType.Size, order, shape)
	text += strings.Repeat(" ", 63-(10+len(text))%64) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(text))), text...)
}
