package matfile

import (
	"bytes"
	"io"
	"iter"
	"math"
	"slices"
	"unicode/utf16"

	"github.com/bss/bss/internal/format"
)

// Class is the MATLAB class of an array.
type Class uint8

// Array classes. Those from Double to lastNumericClass are numeric.
const (
	Cell             Class = 1
	Struct           Class = 2
	Char             Class = 4
	Double           Class = 6
	Single           Class = 7
	lastNumericClass Class = 15
	opaqueClass      Class = 17 // an object, which has no dimensions

	complexFlag = 1 << 11
)

// Data types of data elements.
const (
	miInt8, miUint8, miInt16, miUint16, miInt32, miUint32 = 1, 2, 3, 4, 5, 6
	miSingle, miDouble, miInt64, miUint64                 = 7, 9, 12, 13
	miMatrix, miCompressed, miUTF8, miUTF16               = 14, 15, 16, 17
)

const (
	tagBytes         = 8
	maxInMemoryBytes = 1 << 20 // limit for the dimensions, names, text or numbers that are loaded into memory
)

// Array is a MATLAB array, read from a file or constructed in memory. Its zero value is the empty matrix.
type Array struct {
	Class Class
	Dims  []int

	header    []byte // the elements before the name: flags and dimensions
	bodyBytes int64  // size of the elements after the name
	// The body is at bodyOffset in source or, if source is nil, is produced by writeBody.
	source     *cachedReader
	bodyOffset int64
	writeBody  func(*writer) error
}

// Field is a variable, or a field of a struct.
type Field struct {
	Name string
	Array
}

// Fields lists variables or struct fields in file order.
type Fields []Field

func (fs Fields) findIndex(name string) int {
	return slices.IndexFunc(fs, func(f Field) bool { return f.Name == name })
}

// Has reports whether there is a field of that name.
func (fs Fields) Has(name string) bool { return fs.findIndex(name) >= 0 }

// Get returns the named field, or the empty matrix if it is absent.
func (fs Fields) Get(name string) Array {
	if i := fs.findIndex(name); i >= 0 {
		return fs[i].Array
	}
	return Array{}
}

// Set replaces or adds a field.
func (fs *Fields) Set(name string, a Array) {
	if i := fs.findIndex(name); i >= 0 {
		(*fs)[i].Array = a
	} else {
		*fs = append(*fs, Field{name, a})
	}
}

// element holds the byte range of a data element's content, and the offset of the next element.
type element struct {
	dataType          uint32
	start, size, next int64
}

func alignSize(size int64) int64 { return (size + tagBytes - 1) &^ (tagBytes - 1) }

// readElement parses the tag at offset. If the element extends past end, it records an error and
// returns an empty element.
func (s *cachedReader) readElement(offset, end int64) element {
	if offset+tagBytes > end {
		s.recordError("an array ends before its next data element")
		return element{next: end}
	}
	tag := s.readBytes(offset, tagBytes)
	e := element{dataType: littleEndian.Uint32(tag), start: offset + tagBytes, size: int64(littleEndian.Uint32(tag[4:]))}
	e.next = min(e.start+alignSize(e.size), end)
	if size := e.dataType >> 16; size != 0 { // small data element format: up to four bytes are stored in the tag
		e = element{e.dataType & 0xffff, offset + 4, int64(size), offset + tagBytes}
	}
	if e.start+e.size > e.next {
		s.recordError("an element declares %d bytes, but only %d remain", e.size, e.next-e.start)
		return element{next: end}
	}
	return e
}

// readContent returns the content of e, which is limited to maxInMemoryBytes.
func (s *cachedReader) readContent(e element) []byte {
	if e.size > maxInMemoryBytes {
		s.recordError("a name or text element has %d bytes; the limit is %d", e.size, maxInMemoryBytes)
		return nil
	}
	return s.readBytes(e.start, e.size)
}

// readArray parses the flags, the dimensions and the name of an array.
func (s *cachedReader) readArray(e element) Field {
	if e.dataType != miMatrix {
		s.recordError("found an element of type %d, expected an array (miMATRIX)", e.dataType)
	}
	if e.dataType != miMatrix || e.size == 0 {
		return Field{}
	}
	end := e.start + e.size
	current := s.readElement(e.start, end)
	if current.size != 8 {
		s.recordError("an array has no flags")
		return Field{}
	}
	a := Array{Class: Class(s.readContent(current)[0]), source: s}
	if a.Class != opaqueClass {
		current = s.readElement(current.next, end)
		dims := s.readContent(current)
		for ; len(dims) >= 4; dims = dims[4:] {
			a.Dims = append(a.Dims, int(littleEndian.Uint32(dims)&math.MaxInt32))
		}
	}
	name := s.readElement(current.next, end)
	a.header, a.bodyOffset, a.bodyBytes = s.readContent(element{start: e.start, size: current.next - e.start}), name.next, end-name.next
	return Field{string(s.readContent(name)), a}
}

// Len returns the number of elements. It saturates at 1<<32, which exceeds the capacity of a file.
func (a Array) Len() int64 {
	n := int64(min(1, len(a.Dims)))
	for _, d := range a.Dims {
		n = min(n*int64(d), 1<<32)
	}
	return n
}

// Records yields the fields of each element of a struct array that was read from a file.
func (a Array) Records() iter.Seq[Fields] {
	return func(yield func(Fields) bool) {
		if a.Class != Struct || a.source == nil {
			return
		}
		s, end := a.source, a.bodyOffset+a.bodyBytes
		names, offset := a.readFieldNames()
		for i := int64(0); i < a.Len() && len(names) > 0; i++ {
			record := make(Fields, len(names))
			for k, name := range names {
				e := s.readElement(offset, end)
				record[k], offset = Field{name, s.readArray(e).Array}, e.next
			}
			if s.firstError() != nil || !yield(record) {
				return
			}
		}
	}
}

// readFieldNames returns the field names of a struct array, and the offset of its first field.
func (a Array) readFieldNames() (names []string, next int64) {
	s, end := a.source, a.bodyOffset+a.bodyBytes
	nameLength := s.readElement(a.bodyOffset, end)
	nameTable := s.readElement(nameLength.next, end)
	if nameLength.size != 4 || littleEndian.Uint32(s.readContent(nameLength)) == 0 {
		return nil, nameTable.next
	}
	for name := range slices.Chunk(s.readContent(nameTable), int(littleEndian.Uint32(s.readContent(nameLength)))) {
		name, _, _ = bytes.Cut(name, []byte{0})
		names = append(names, string(name))
	}
	return names, nameTable.next
}

// Fields returns the first of the Records, or nil.
func (a Array) Fields() Fields {
	for record := range a.Records() {
		return record
	}
	return nil
}

// Storage locates the values of an array, in column-major order. Type may be narrower than the class.
type Storage struct {
	Data  io.ReaderAt
	Start int64
	Type  format.SampleType
}

// Storage returns false unless a was read from a file and is a dense, real, numeric array.
func (a Array) Storage() (Storage, bool) {
	if a.Class < Double || a.Class > lastNumericClass || a.source == nil || len(a.header) < 16 || littleEndian.Uint32(a.header[tagBytes:])&complexFlag != 0 || a.Len() == 0 {
		return Storage{}, false
	}
	e := a.source.readElement(a.bodyOffset, a.bodyOffset+a.bodyBytes)
	sampleType := toSampleType(e.dataType)
	if sampleType.Size == 0 || e.size != a.Len()*int64(sampleType.Size) {
		a.source.recordError("an array of size %v has %d bytes of type %d", a.Dims[:min(len(a.Dims), 4)], e.size, e.dataType)
		return Storage{}, false
	}
	return Storage{a.source.data, e.start, sampleType}, true
}

func toSampleType(dataType uint32) format.SampleType {
	switch dataType {
	case miInt8, miInt16, miInt32:
		return format.SampleType{Kind: format.Signed, Size: 1 << (dataType / 2)}
	case miUint8, miUint16, miUint32:
		return format.SampleType{Kind: format.Unsigned, Size: 1 << (dataType/2 - 1)}
	case miInt64:
		return format.SampleType{Kind: format.Signed, Size: 8}
	case miUint64:
		return format.SampleType{Kind: format.Unsigned, Size: 8}
	case miSingle:
		return format.Float32LE
	case miDouble:
		return format.SampleType{Kind: format.Float, Size: 8}
	}
	return format.SampleType{}
}

// Numbers returns the values of a numeric array of at most maxInMemoryBytes, or nil.
func (a Array) Numbers() (numbers []float64) {
	storage, ok := a.Storage()
	if !ok || a.Len()*int64(storage.Type.Size) > maxInMemoryBytes {
		return nil
	}
	for raw := range slices.Chunk(a.source.readBytes(storage.Start, a.Len()*int64(storage.Type.Size)), storage.Type.Size) {
		numbers = append(numbers, storage.Type.DecodeValue(raw))
	}
	return numbers
}

// Number returns the value of a scalar, or NaN.
func (a Array) Number() float64 {
	if a.Len() == 1 {
		if numbers := a.Numbers(); numbers != nil {
			return numbers[0]
		}
	}
	return math.NaN()
}

// Text returns a char array that was read from a file, sanitized to a single line, or "".
func (a Array) Text() string {
	if a.Class != Char || a.source == nil || a.Len() == 0 {
		return ""
	}
	e := a.source.readElement(a.bodyOffset, a.bodyOffset+a.bodyBytes)
	raw := a.source.readContent(e)
	if e.dataType != miUint16 && e.dataType != miUTF16 {
		return format.SanitizeLine(raw)
	}
	codeUnits := make([]uint16, len(raw)/2)
	for i := range codeUnits {
		codeUnits[i] = littleEndian.Uint16(raw[2*i:])
	}
	return format.SanitizeLine([]byte(string(utf16.Decode(codeUnits))))
}
