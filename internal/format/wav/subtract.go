package wav

import (
	"bytes"
	"context"
	"io"
	"slices"

	"golang.org/x/text/encoding"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// maxExtraBytes limits the total size of the chunks that are copied into a new header.
const maxExtraBytes = 16 << 20

// sampleDependentChunks lists the chunks that hold peaks or a checksum, which any change of the samples invalidates.
var sampleDependentChunks = []string{"PEAK", "levl", "MD5 "}

func (c *content) Subtract(ctx context.Context, w io.Writer, f *format.File, delta series.Reader) ([]string, error) {
	rewrite, notes, err := c.PlanRewrite(ctx, f, delta)
	if err != nil {
		return nil, err
	}
	h, source := c.header, c.invalidateMeasurements(f)
	newSection := func(start, end int64) *io.SectionReader { return io.NewSectionReader(source, start, end-start) }
	if rewrite.OutputType == c.Type && !h.rightJustified && (h.DataSize == rewrite.Size() || c.Type.BigEndian) {
		return notes, rewrite.Write(ctx, w, newSection(0, c.Start), newSection(c.End(), f.Source.Size()))
	}
	// The sample type or the length has changed, so a new, little-endian header is written.
	chunks, trailer := h.chunks, newSection(c.trailerOffset, f.Source.Size())
	if c.Type.BigEndian {
		chunks, trailer = slices.Concat(chunks, c.trailingChunks), newSection(0, 0)
	}
	var extraChunks bytes.Buffer
	for _, extra := range chunks {
		switch {
		case extra.id == "fact", extra.id == "JUNK", slices.Contains(sampleDependentChunks, extra.id):
		case c.Type.BigEndian || extra.Size > maxExtraBytes-int64(extraChunks.Len()):
			text.Appendf(&notes, "the %q chunk, of %d bytes, could not be preserved", extra.id, extra.Size)
		default:
			if _, err := extraChunks.ReadFrom(newSection(extra.Start, extra.Start+extra.Size)); err != nil {
				return nil, err
			}
		}
	}
	h.Type, h.DataSize = rewrite.OutputType, rewrite.Size()
	header := h.Encode(extraChunks.Bytes(), h.DataSize%2+trailer.Size())
	return notes, rewrite.Write(ctx, w, bytes.NewReader(header), io.MultiReader(bytes.NewReader(make([]byte, h.DataSize%2)), trailer))
}

// invalidateMeasurements returns the file with its peak, checksum and loudness metadata disabled. All offsets are preserved.
func (c *content) invalidateMeasurements(f *format.File) patchedReader {
	p := patchedReader{f.Source, slices.Clone(c.tags.invalidations)}
	for _, chunk := range slices.Concat(c.header.chunks, c.trailingChunks) {
		if slices.Contains(sampleDependentChunks, chunk.id) {
			p.patches = append(p.patches, patch{chunk.Start, []byte("JUNK")})
		}
	}
	return p
}

// blankElement returns a patch that overwrites the XML element name with spaces, or nil if there is
// no such element. The document begins at documentOffset in the file.
func blankElement(document []byte, textEncoding encoding.Encoding, documentOffset int64, name string) []patch {
	encode := func(ascii string) []byte {
		encoded, _ := textEncoding.NewEncoder().Bytes([]byte(ascii)) // every encoding has ASCII
		return encoded
	}
	start, closingTag, space := bytes.Index(document, encode("<"+name+">")), encode("</"+name+">"), encode(" ")
	end := bytes.Index(document, closingTag)
	if start < 0 || end < start {
		return nil
	}
	return []patch{{documentOffset + int64(start), bytes.Repeat(space, (end+len(closingTag)-start)/len(space))}}
}

type patch struct {
	offset int64
	bytes  []byte
}

// patchedReader reads a file with some byte ranges replaced.
type patchedReader struct {
	file    io.ReaderAt
	patches []patch
}

func (p patchedReader) ReadAt(dst []byte, offset int64) (int, error) {
	n, err := p.file.ReadAt(dst, offset)
	for _, patch := range p.patches {
		if start := max(offset, patch.offset); start < min(offset+int64(n), patch.offset+int64(len(patch.bytes))) {
			copy(dst[start-offset:n], patch.bytes[start-patch.offset:])
		}
	}
	return n, err
}
