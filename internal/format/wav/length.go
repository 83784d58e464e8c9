package wav

import (
	"bufio"
	"errors"
	"io"
	"slices"

	"github.com/bss/bss/internal/format"
)

// The declared size of the data chunk is often too small: the recorder stopped before updating it,
// or wrote it modulo 2^32. The size is trusted only if the bytes after it are not samples.

// maxPaddingBytes is the maximum number of unparsed bytes at the end of a file: recorders pad their last sector.
const maxPaddingBytes = 4096

// findDataSize returns the actual size of the samples in bytes, and records the chunks that follow them.
func (c *content) findDataSize(f *format.File) int64 {
	h, fileSize := &c.header, f.Source.Size()
	var remainingBytes int64
	if h.DataSize == UnknownSize {
		if c.trailingChunks, remainingBytes = h.scanChunks(f, h.dataStart); remainingBytes == 0 {
			return 0
		}
	}
	for size := h.DataSize; size != UnknownSize && size <= fileSize-h.dataStart; size += 1 << 32 {
		c.trailerOffset = h.dataStart + size
		c.trailerOffset += detectPadding(f, c.trailerOffset, size)
		if c.trailingChunks, remainingBytes = h.scanChunks(f, c.trailerOffset); remainingBytes <= maxPaddingBytes {
			return size
		}
	}
	c.trailerOffset, c.trailingChunks = fileSize, nil
	return fileSize - h.dataStart
}

// detectPadding returns 1 if a chunk of size bytes has a pad byte at position, or else 0. Some writers omit it.
func detectPadding(f *format.File, position, size int64) int64 {
	var b [1]byte
	if size%2 == 0 || format.ReadFull(f.Source, b[:], position) != nil || isPrintable(b[:]) {
		return 0
	}
	return 1
}

// scanChunks skips chunks and ID3 tags from position on. It returns the chunks and the number of unparsed bytes.
func (h *Header) scanChunks(f *format.File, position int64) (chunks []chunk, remainingBytes int64) {
	fileSize := f.Source.Size()
	for i := 0; i < maxChunks && position < fileSize; i++ {
		head := make([]byte, min(fileSize-position, format.ID3HeaderSize))
		if format.ReadFull(f.Source, head, position) != nil {
			break
		}
		size := h.chunkSize(head, max(fileSize-position, h.declaredBytesFrom(position)))
		if size > 0 {
			size += detectPadding(f, position+size, size)
			chunks = append(chunks, chunk{string(head[:4]), format.Extent{Start: position, Size: size}})
		} else if size = format.ID3Size(head); size == 0 {
			break
		}
		position += size
	}
	return chunks, max(0, fileSize-position)
}

// declaredBytesFrom returns the number of bytes after position according to the RIFF size, at most maxExtraBytes.
func (h *Header) declaredBytesFrom(position int64) int64 {
	return min(h.riffEnd-position, maxExtraBytes)
}

// chunkSize returns the size, header included, of the chunk that begins with head. It returns
// zero if head is not a chunk header or the size exceeds maxSize.
func (h *Header) chunkSize(head []byte, maxSize int64) int64 {
	if len(head) < 8 || !isPrintable(head[:4]) {
		return 0
	}
	if size := 8 + int64(h.Type.DecodeUint(head[4:8])); size <= maxSize {
		return size
	}
	return 0
}

func isPrintable(b []byte) bool { return slices.Min(b) >= ' ' && slices.Max(b) <= '~' }

// NewDataReader returns a reader of the samples, encoded as h.Type, in a pipe whose header has been read.
// Reads must request whole samples, and are short only at the end of the stream. The error is
// io.ErrUnexpectedEOF if the stream is shorter than the header declares.
func (h *Header) NewDataReader(r io.Reader) io.Reader {
	return &dataReader{header: *h, r: bufio.NewReaderSize(r, 2*maxPaddingBytes), remainingBytes: h.DataSize}
}

type dataReader struct {
	header         Header
	r              *bufio.Reader
	remainingBytes int64 // according to the header, or UnknownSize
	err            error
}

func (p *dataReader) Read(dst []byte) (n int, err error) {
	for n < len(dst) && p.err == nil {
		var byteCount int
		byteCount, p.err = p.readPartial(dst[n:])
		n += byteCount
	}
	if p.header.rightJustified {
		leftJustify(dst[:n])
	}
	return n, p.err
}

func (p *dataReader) readPartial(dst []byte) (int, error) {
	if p.remainingBytes == 0 {
		if err := p.checkEnd(); err != nil {
			return 0, err
		}
		p.remainingBytes = UnknownSize
	}
	if p.remainingBytes == UnknownSize {
		return p.r.Read(dst)
	}
	n, err := p.r.Read(dst[:min(int64(len(dst)), p.remainingBytes)])
	p.remainingBytes -= int64(n)
	if errors.Is(err, io.EOF) && p.remainingBytes > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// checkEnd returns io.EOF unless the samples continue beyond the size in the header.
func (p *dataReader) checkEnd() error {
	h := &p.header
	lookahead, err := p.r.Peek(maxPaddingBytes + 1)
	if err != nil {
		return err
	}
	for skipped := range 1 + h.DataSize%2 {
		head := lookahead[skipped:]
		if h.chunkSize(head, h.declaredBytesFrom(h.dataStart+h.DataSize)) > 0 || format.ID3Size(head) > 0 || isRIFF(head) {
			return io.EOF
		}
	}
	return nil
}
