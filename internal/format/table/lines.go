package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/bss/bss/internal/format"
)

const (
	maxLineBytes   = 16 << 20
	maxQuotedBytes = 4096 // a quoted cell may contain line terminators if it closes within this many bytes
	chunkBytes     = 1 << 18
)

// chunk is a sequence of complete lines.
type chunk struct {
	text            []byte
	firstLineNumber int  // 1-based
	eol             byte // line terminator: '\n' or '\r'
}

// line is one line of a chunk, or several if a quoted cell spans them.
type line struct {
	text   []byte // includes the line terminator
	number int    // 1-based
}

// content returns the line without its terminator.
func (l line) content() []byte { return bytes.TrimRight(l.text, "\r\n") }

func (c chunk) splitLines() iter.Seq[line] {
	return func(yield func(line) bool) {
		hasQuotes := bytes.IndexByte(c.text, '"') >= 0
		for l, rest := (line{number: c.firstLineNumber}), c.text; len(rest) > 0; l.number++ {
			n, quotedNewlineCount := measureLine(rest, c.eol, hasQuotes)
			l.text, rest = rest[:n], rest[n:]
			if !yield(l) {
				return
			}
			l.number += quotedNewlineCount
		}
	}
}

// measureLine returns the length in bytes of the first line of text, and the number of
// line terminators inside its quoted cells.
func measureLine(text []byte, eol byte, hasQuotes bool) (n, quotedNewlineCount int) {
	const cellBoundaries = ",;|\t \r\n"
	for {
		end := bytes.IndexByte(text[n:], eol)
		if end < 0 {
			return len(text), quotedNewlineCount
		}
		end += n
		if !hasQuotes || bytes.Count(text[n:end], []byte{'"'})%2 == 0 {
			return end + 1, quotedNewlineCount
		}
		quoteStart := n + bytes.IndexByte(text[n:end], '"')
		n = quoteStart + 1
		if quoteStart > 0 && strings.IndexByte(cellBoundaries, text[quoteStart-1]) < 0 {
			continue // a quote inside a cell, e.g. an inch sign
		}
		quoteEnd := quoteStart + measureQuotedString(text[quoteStart:min(len(text), quoteStart+maxQuotedBytes)])
		if quoteEnd > quoteStart && (quoteEnd == len(text) || strings.IndexByte(cellBoundaries, text[quoteEnd]) >= 0) {
			n, quotedNewlineCount = quoteEnd, quotedNewlineCount+bytes.Count(text[quoteStart:quoteEnd], []byte{eol})
		} else {
			return end + 1, quotedNewlineCount
		}
	}
}

// measureQuotedString returns the length in bytes of the quoted string at the start of text, or zero.
func measureQuotedString(text []byte) int {
	if len(text) == 0 || text[0] != '"' {
		return 0
	}
	for n := 1; ; n++ {
		quoteOffset := bytes.IndexByte(text[n:], '"')
		if quoteOffset < 0 {
			return 0
		}
		n += quoteOffset + 1
		if n == len(text) || text[n] != '"' {
			return n
		}
	}
}

// chunkReader reads UTF-8 or UTF-16 text as chunks of UTF-8.
type chunkReader struct {
	r         io.Reader
	remainder []byte // bytes read beyond the previous chunk
	lineCount int
	eol       byte
}

func newChunkReader(r io.Reader) *chunkReader {
	return &chunkReader{r: transform.NewReader(bufio.NewReaderSize(r, 1<<16), unicode.BOMOverride(transform.Nop))}
}

// readChunk reads the next chunk into buffer, which it may reallocate. The chunk is empty at EOF.
func (r *chunkReader) readChunk(buffer []byte) (chunk, error) {
	buffer = append(buffer[:0], r.remainder...)
	for {
		readSize := max(chunkBytes, len(buffer)/2)
		buffer = slices.Grow(buffer, readSize)
		n, err := io.ReadFull(r.r, buffer[len(buffer):][:readSize])
		buffer = buffer[:len(buffer)+n]
		atEOF := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !atEOF {
			return chunk{}, err
		}
		if r.lineCount == 0 {
			if isBinary(buffer) {
				return chunk{}, new(format.MismatchError)
			}
			r.eol = '\n'
			if bytes.IndexByte(buffer, '\n') < 0 {
				r.eol = '\r'
			}
		}
		result := chunk{buffer, r.lineCount + 1, r.eol}
		if firstLineEnd := bytes.IndexByte(buffer, r.eol); firstLineEnd > maxLineBytes || firstLineEnd < 0 && len(buffer) > maxLineBytes {
			return chunk{}, fmt.Errorf("line %d is longer than the limit of %d MiB", result.firstLineNumber, maxLineBytes>>20)
		}
		if !atEOF {
			result.text = buffer[:result.measureCompleteLines()]
		}
		if atEOF || len(result.text) > 0 {
			r.remainder = append(r.remainder[:0], buffer[len(result.text):]...)
			r.lineCount += bytes.Count(result.text, []byte{r.eol})
			return result, nil
		}
	}
}

// measureCompleteLines returns the length in bytes of the lines that further input cannot extend.
func (c chunk) measureCompleteLines() (n int) {
	limit := len(c.text) - maxQuotedBytes
	if bytes.IndexByte(c.text, '"') < 0 {
		return bytes.LastIndexByte(c.text[:limit], c.eol) + 1
	}
	for l := range c.splitLines() {
		if n+len(l.text) > limit {
			break
		}
		n += len(l.text)
	}
	return n
}

func isBinary(text []byte) bool {
	text = text[:min(len(text), 1024)]
	controlByteCount := 0
	for _, b := range text {
		if b < '\t' || b > '\r' && b < ' ' {
			controlByteCount++
		}
	}
	return controlByteCount > 1+len(text)/64
}

// readLines yields each line of r, or an error. A line is valid until the next iteration.
func readLines(r io.Reader) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		var current chunk
		for reader := newChunkReader(r); ; {
			var err error
			if current, err = reader.readChunk(current.text); err != nil {
				yield(line{}, err)
			}
			if len(current.text) == 0 {
				return
			}
			for l := range current.splitLines() {
				if !yield(l, nil) {
					return
				}
			}
		}
	}
}
