package wav

import (
	"math"
	"path/filepath"
	"slices"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/text"
)

// maxTagBytes is the maximum size of a bext or iXML chunk that is read. Recorders write a few kilobytes.
const maxTagBytes = 1 << 20

// tags is the metadata that a field recorder stores in a file.
type tags struct {
	bext bext // nil if there is none
	ixml element
	// invalidations overwrite the loudness measurements in these chunks, in a modified copy of the file.
	invalidations []patch
}

// readTags reads the first bext and iXML chunks, and names the signals after the tracks.
func (c *content) readTags(f *format.File) error {
	chunks := slices.Concat(c.header.chunks, c.trailingChunks)
	body, start, err := readChunk(f, chunks, "bext")
	if err != nil {
		return err
	}
	if len(body) >= historyOffset && !c.Type.BigEndian {
		c.tags.bext = body
		if c.tags.bext.hasLoudness() {
			c.tags.invalidations = append(c.tags.invalidations, patch{start + loudnessOffset, []byte(unsetLoudness)})
		}
	}
	if body, start, err = readChunk(f, chunks, "iXML"); err != nil {
		return err
	}
	textEncoding := detectXMLEncoding(body)
	document, err := textEncoding.NewDecoder().Bytes(body)
	if len(trimAtNull(document)) == 0 {
		return err
	}
	root, err := parseIXML(document)
	if err != nil {
		text.Appendf(&f.Warnings, "the iXML chunk, with any track names, cannot be read: %s", format.SanitizeLine([]byte(err.Error())))
		return nil
	}
	c.tags.ixml, c.tags.invalidations = root, append(c.tags.invalidations, blankElement(body, textEncoding, start, "LOUDNESS")...)
	for i, name := range root.trackNames(c.ChannelCount) {
		f.Signals[i].Name, f.Info.Named = name, f.Info.Named || name != ""
	}
	f.MakeNamesUnique()
	return nil
}

// readChunk returns the body and byte offset of the first chunk with the given id, if any.
func readChunk(f *format.File, chunks []chunk, id string) (body []byte, start int64, err error) {
	i := slices.IndexFunc(chunks, func(c chunk) bool { return c.id == id })
	if i < 0 {
		return nil, 0, nil
	}
	start, size := chunks[i].Start+8, chunks[i].Size-8
	if size > maxTagBytes {
		text.Appendf(&f.Warnings, "the %s chunk was not read: it has %d bytes, and the limit is %d", id, size, maxTagBytes)
		return nil, 0, nil
	}
	body = make([]byte, min(size, f.SectionFrom(start).Size()))
	if err := format.ReadFull(f.Source, body, start); err != nil {
		return nil, 0, err
	}
	return body, start, nil
}

// GetTimeReference returns the start time of f in samples since midnight at rate Hz, if f is
// a Broadcast WAV file. f may be nil.
func GetTimeReference(f *format.File, rate float64) (samples uint64, ok bool) {
	c, ok := format.ContentAs[*content](f)
	if !ok || c.tags.bext == nil {
		return 0, false
	}
	return c.tags.bext.timeReference(math.Round(rate) / c.header.Rate), true
}

// encodeTags returns the metadata chunks of a new file. names are its channel names, if any, and
// template is the file that it was derived from, or nil.
func encodeTags(h *Header, names []string, template *format.File) (chunks []byte, err error) {
	if c, ok := format.ContentAs[*content](template); ok {
		if c.tags.bext != nil {
			chunks = appendChunk(chunks, "bext", c.tags.bext.deriveChunk(h, h.Rate/c.header.Rate))
		}
		if c.tags.ixml.Children != nil {
			body, err := c.tags.ixml.deriveDocument(h, names, filepath.Base(template.Path))
			if err != nil {
				return nil, err
			}
			chunks = appendChunk(chunks, "iXML", body)
		}
	}
	if len(names) == 1 {
		chunks = appendChunk(chunks, "LIST", appendChunk([]byte("INFO"), "INAM", append([]byte(names[0]), 0)))
	}
	return chunks, nil
}
