// Package matfile reads and writes MATLAB's level 5 MAT-files (MathWorks, "MAT-File Format", chapter 1).
//
// Arrays are parsed lazily, so any array can be copied to a new file without being decoded.
package matfile

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/klauspost/compress/zlib"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/spool"
)

// The header is 116 bytes of text, the subsystem data offset, a version and a byte order mark.
const textBytes, versionOffset, headerBytes = 116, 124, 128

const (
	versionLevel5, versionHDF5 = "\x00\x01IM", "\x00\x02IM"
	versionBigEndian           = "\x01\x00MI"
)

const (
	// MaxVariableBytes is MATLAB's size limit for one variable in this format.
	MaxVariableBytes = 1<<31 - 1
	maxVariables     = 1000
)

var littleEndian = binary.LittleEndian

// ErrHDF5 is the error for a MAT-file of version 7.3, and ErrBigEndian for one from a PowerPC or SPARC.
var (
	ErrHDF5      = errors.New("is a MATLAB 7.3 (HDF5) file, which bss cannot read")
	ErrBigEndian = errors.New("is a big-endian MAT-file, which bss cannot read")
)

// HasHeader reports whether head starts with a MAT-file header.
func HasHeader(head []byte) bool {
	if len(head) < headerBytes || bytes.IndexByte(head[:4], 0) >= 0 {
		return false
	}
	version := string(head[versionOffset:headerBytes])
	return version == versionLevel5 || version == versionHDF5 || version == versionBigEndian
}

// File is an open MAT-file.
type File struct {
	Variables Fields
	readers   [2]cachedReader // the file, and the inflated variables
}

// Err returns the first error from parsing an array. An array that fails to parse reads as empty.
func (f *File) Err() error { return errors.Join(f.readers[0].firstError(), f.readers[1].firstError()) }

// Open lists the variables of a file that satisfies [HasHeader]. It decompresses the compressed
// variables into inflated.
func Open(ctx context.Context, r *io.SectionReader, inflated *spool.Bytes) (*File, error) {
	f := &File{readers: [2]cachedReader{{data: r}, {data: inflated}}}
	fileReader, inflatedReader := &f.readers[0], &f.readers[1]
	switch string(fileReader.readBytes(versionOffset, 4)) {
	case versionHDF5:
		return nil, ErrHDF5
	case versionBigEndian:
		return nil, ErrBigEndian
	}
	for offset := int64(headerBytes); offset < r.Size(); {
		e, source := fileReader.readElement(offset, r.Size()), fileReader
		switch {
		case fileReader.firstError() != nil:
			return nil, fmt.Errorf("the file is truncated or corrupt: %w", fileReader.firstError())
		case len(f.Variables) == maxVariables:
			return nil, fmt.Errorf("the file holds more than %d variables", maxVariables)
		}
		next := e.next
		if e.dataType == miCompressed {
			next, source = e.start+e.size, inflatedReader // a compressed element is not padded
			start := inflated.Size()
			if err := inflateElement(ctx, inflated, io.NewSectionReader(r, e.start, e.size), format.MaxInflatedBytes(r.Size())); err != nil {
				return nil, fmt.Errorf("the compressed variable at byte %d: %w", offset, err)
			}
			e = inflatedReader.readElement(start, inflated.Size())
		}
		f.Variables, offset = append(f.Variables, source.readArray(e)), next
	}
	return f, f.Err()
}

// PeekVariables lists the names, classes and dimensions of the variables, without decompressing their values,
// which cannot be read from the result. ok is false if the file is corrupt or of another version.
func PeekVariables(r *io.SectionReader) (variables Fields, ok bool) {
	const maxArrayHeaderBytes = 512
	fileReader := &cachedReader{data: r}
	ok = string(fileReader.readBytes(versionOffset, 4)) == versionLevel5
	for offset := int64(headerBytes); ok && offset < r.Size() && len(variables) < maxVariables; {
		e, source := fileReader.readElement(offset, r.Size()), fileReader
		if offset = e.next; e.dataType == miCompressed {
			z, err := zlib.NewReader(io.NewSectionReader(r, e.start, e.size))
			if err != nil {
				return nil, false
			}
			head, _ := io.ReadAll(io.LimitReader(z, maxArrayHeaderBytes)) // if it is too short, reading the array fails
			offset, source = e.start+e.size, &cachedReader{data: bytes.NewReader(head)}
			e = source.readElement(0, math.MaxInt64)
		}
		variables = append(variables, source.readArray(e))
		ok = source.firstError() == nil
	}
	return variables, ok
}

// inflateElement decompresses one element and appends it to dst. It fails if dst would exceed maxBytes.
func inflateElement(ctx context.Context, dst *spool.Bytes, src io.Reader, maxBytes int64) error {
	z, err := zlib.NewReader(bufio.NewReaderSize(src, format.ChunkBytes))
	if err != nil {
		return err
	}
	tag := make([]byte, tagBytes)
	if _, err := io.ReadFull(z, tag); err != nil {
		return err
	}
	size, start := int64(littleEndian.Uint32(tag[4:])), dst.Size()
	if start+size > maxBytes {
		return fmt.Errorf("it inflates to %d bytes, and the limit for a file of this size is %d", size, maxBytes)
	}
	// Reading past the padding verifies the checksum, or detects an incorrect size in the tag.
	if err := format.CopyContext(ctx, dst, io.MultiReader(bytes.NewReader(tag), io.LimitReader(z, size+tagBytes))); err != nil {
		return err
	}
	if inflatedBytes := dst.Size() - start - tagBytes; inflatedBytes < size || inflatedBytes > alignSize(size) {
		return fmt.Errorf("it does not inflate to the %d bytes that it declares", size)
	}
	return nil
}

// cachedReader serves small reads from a cached window of data, and records the first error.
type cachedReader struct {
	data io.ReaderAt

	mu           sync.Mutex
	window       []byte
	windowOffset int64
	err          error
}

// readBytes returns n bytes at offset, or zeros on a read error. The caller must not modify them.
func (r *cachedReader) readBytes(offset, n int64) []byte {
	const windowBytes = 1 << 14
	r.mu.Lock()
	defer r.mu.Unlock()
	if offset < r.windowOffset || offset+n > r.windowOffset+int64(len(r.window)) {
		window := make([]byte, max(n, windowBytes))
		readCount, err := r.data.ReadAt(window, offset)
		if int64(readCount) < n {
			if r.err == nil {
				r.err = err
			}
			return make([]byte, n)
		}
		r.window, r.windowOffset = window[:readCount], offset
	}
	return r.window[offset-r.windowOffset:][:n:n]
}

func (r *cachedReader) recordError(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

func (r *cachedReader) firstError() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}
