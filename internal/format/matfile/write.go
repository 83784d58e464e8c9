package matfile

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"unicode"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/series"
)

// writer buffers the small elements of a file. Write errors are sticky.
type writer struct {
	*bufio.Writer
	ctx  context.Context
	file io.Writer
}

func (w *writer) writeBytes(b []byte) error {
	_, err := w.Write(b)
	return err
}

func encodeTag(dataType uint32, size int64) []byte {
	return littleEndian.AppendUint32(littleEndian.AppendUint32(nil, dataType), uint32(size))
}

func makePadding(size int64) []byte { return make([]byte, alignSize(size)-size) }

// encodeElement returns a complete data element. It uses the small data element format where
// possible, because MATLAB requires that for the field name length.
func encodeElement(dataType uint32, content []byte) []byte {
	size := int64(len(content))
	if size >= 1 && size <= 4 {
		return slices.Concat(littleEndian.AppendUint32(nil, uint32(size)<<16|dataType), content, makePadding(4+size))
	}
	return slices.Concat(encodeTag(dataType, size), content, makePadding(size))
}

// newArray returns an array whose body, the bodyBytes bytes after its name, is produced by writeBody.
func newArray(class Class, dims []int, bodyBytes int64, writeBody func(*writer) error) Array {
	var encodedDims []byte
	for _, d := range dims {
		encodedDims = littleEndian.AppendUint32(encodedDims, uint32(d))
	}
	header := slices.Concat(encodeElement(miUint32, littleEndian.AppendUint64(nil, uint64(class))), encodeElement(miInt32, encodedDims))
	return Array{Class: class, Dims: dims, header: header, bodyBytes: bodyBytes, writeBody: writeBody}
}

func newInMemoryArray(class Class, dims []int, dataType uint32, content []byte) Array {
	body := encodeElement(dataType, content)
	return newArray(class, dims, int64(len(body)), func(w *writer) error { return w.writeBytes(body) })
}

// NewMatrix returns a [rows x cols] matrix of class Double.
func NewMatrix(rows, cols int, valueAt func(i, j int) float64) Array {
	var content []byte
	for k := range rows * cols {
		content = littleEndian.AppendUint64(content, math.Float64bits(valueAt(k%rows, k/rows)))
	}
	return newInMemoryArray(Double, []int{rows, cols}, miDouble, content)
}

// NewScalar returns a scalar of class Double.
func NewScalar[T int | float64](v T) Array {
	return NewMatrix(1, 1, func(int, int) float64 { return float64(v) })
}

// NewText returns a char row vector.
func NewText(text string) Array {
	var content []byte
	for _, r := range text {
		if r > math.MaxUint16 { // MATLAB and SciPy disagree on the length of a surrogate pair
			r = unicode.ReplacementChar
		}
		content = littleEndian.AppendUint16(content, uint16(r))
	}
	return newInMemoryArray(Char, []int{min(1, len(content)), len(content) / 2}, miUTF16, content)
}

// NewFloatArray returns an array of class Single or Double. writeValues streams its values in column-major order.
func NewFloatArray(class Class, dims []int, writeValues func(io.Writer) error) Array {
	dataType := uint32(miSingle)
	if class == Double {
		dataType = miDouble
	}
	size := Array{Dims: dims}.Len() * int64(toSampleType(dataType).Size)
	return newArray(class, dims, tagBytes+size, func(w *writer) error {
		if err := cmp.Or(w.writeBytes(encodeTag(dataType, size)), w.Flush()); err != nil {
			return err
		}
		return writeValues(w.file)
	})
}

// NewStruct returns a [1 x len(records)] struct array. All records must have the same fields.
func NewStruct(records ...Fields) Array {
	return NewStructFunc(len(records), func(i int) Fields { return records[i] })
}

// NewStructFunc is NewStruct for more records than should be in memory at once. It calls recordAt several times for each.
func NewStructFunc(recordCount int, recordAt func(i int) Fields) Array {
	if recordCount == 0 {
		return Array{}
	}
	fields, nameLength := recordAt(0), 32
	for _, f := range fields {
		nameLength = max(nameLength, len(f.Name)+1)
	}
	names := make([]byte, nameLength*len(fields))
	for i, f := range fields {
		copy(names[i*nameLength:], f.Name)
	}
	nameElements := slices.Concat(encodeElement(miInt32, littleEndian.AppendUint32(nil, uint32(nameLength))), encodeElement(miInt8, names))
	return newContainer(Struct, recordCount, nameElements, func(yield func(Array) bool) {
		for i := range recordCount {
			for _, f := range recordAt(i) {
				if !yield(f.Array) {
					return
				}
			}
		}
	})
}

// NewCell returns a [1 x len(cells)] cell array.
func NewCell(cells ...Array) Array { return newContainer(Cell, len(cells), nil, slices.Values(cells)) }

// newContainer returns a [1 x length] array whose body is prefix, followed by the members.
func newContainer(class Class, length int, prefix []byte, members iter.Seq[Array]) Array {
	size := int64(len(prefix))
	for member := range members {
		size += member.encodedSize("")
	}
	return newArray(class, []int{1, length}, size, func(w *writer) error {
		if err := w.writeBytes(prefix); err != nil {
			return err
		}
		for member := range members {
			if err := member.writeElement(w, ""); err != nil {
				return err
			}
		}
		return nil
	})
}

func (a Array) orEmpty() Array {
	if a.header == nil {
		return NewMatrix(0, 0, nil)
	}
	return a
}

// encodedSize returns the number of bytes that writeElement writes.
func (a Array) encodedSize(name string) int64 {
	a = a.orEmpty()
	return tagBytes + int64(len(a.header)+len(encodeElement(miInt8, []byte(name)))) + alignSize(a.bodyBytes)
}

func (a Array) writeElement(w *writer, name string) error {
	a = a.orEmpty()
	err := w.writeBytes(slices.Concat(encodeTag(miMatrix, a.encodedSize(name)-tagBytes), a.header, encodeElement(miInt8, []byte(name))))
	if err == nil && a.source != nil {
		err = format.CopyContext(w.ctx, w, io.NewSectionReader(a.source.data, a.bodyOffset, a.bodyBytes))
	} else if err == nil {
		err = a.writeBody(w)
	}
	return cmp.Or(err, w.writeBytes(makePadding(a.bodyBytes)))
}

// Write writes variables as an uncompressed MAT-file.
func Write(ctx context.Context, file io.Writer, variables Fields) error {
	offset, subsystemOffset := int64(headerBytes), int64(0)
	for _, v := range variables {
		if v.Name == "" { // subsystem data: the contents of objects such as strings and dates
			subsystemOffset = offset
		}
		size := v.encodedSize(v.Name)
		if size > MaxVariableBytes {
			return fmt.Errorf("the variable %s requires %d bytes; the MAT-file limit is %d", format.SanitizeLine([]byte(v.Name)), size, MaxVariableBytes)
		}
		offset += size
	}
	w := &writer{bufio.NewWriterSize(file, format.ChunkBytes), ctx, file}
	header := littleEndian.AppendUint64(fmt.Appendf(nil, "%-*s", textBytes, "MATLAB 5.0 MAT-file, written by bss"), uint64(subsystemOffset))
	err := w.writeBytes(append(header, versionLevel5...))
	for i := 0; i < len(variables) && err == nil; i++ {
		err = variables[i].writeElement(w, variables[i].Name)
	}
	return cmp.Or(err, w.Flush())
}

// Subtract returns a minus delta, where samples maps a to the channels of f. The result is of class Double if a is,
// and otherwise Single: MATLAB stores whole numbers in an integer type whatever the class, but the result is fractional.
func (a Array) Subtract(ctx context.Context, samples *format.Array, f *format.File, delta series.Reader) (Array, error) {
	plan, _, err := samples.PlanRewrite(ctx, f, delta)
	class := Single
	if plan.OutputType = format.Float32LE; a.Class == Double {
		class, plan.OutputType.Size = Double, 8
	}
	return NewFloatArray(class, a.Dims, func(w io.Writer) error { return plan.WriteSamples(ctx, w) }), err
}
