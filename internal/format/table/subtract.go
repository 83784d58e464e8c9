package table

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"math"
	"slices"
	"strconv"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/series"
)

// Subtract copies the text, and replaces only the cells that change.
func (c *content) Subtract(ctx context.Context, w io.Writer, f *format.File, delta series.Reader) ([]string, error) {
	deltaCache, err := format.NewChannelCache(ctx, delta)
	if err != nil {
		return nil, err
	}
	defer deltaCache.Close()
	buffered := bufio.NewWriterSize(w, format.ChunkBytes)
	out := transform.NewWriter(buffered, detectEncoding(f.Source).NewEncoder())
	e := rowEditor{content: c, channels: f.Info.Channels, channelIndices: format.InvertSelection(f.Selected, c.ChannelCount), deltaCache: deltaCache}
	rowIndex := 0
	for l, err := range readLines(f.SectionFrom(0)) {
		if err == nil && rowIndex < c.rowCount() && c.layout.isRow(l, l.content()) {
			l.text, err = e.editRow(ctx, l, rowIndex)
			rowIndex++
		}
		if err == nil {
			_, err = out.Write(l.text)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := out.Close(); err != nil {
		return nil, err
	}
	return nil, buffered.Flush()
}

// detectEncoding returns the encoding indicated by the byte order mark. Its encoder writes that mark.
func detectEncoding(r io.ReaderAt) encoding.Encoding {
	var bom [2]byte
	_, _ = r.ReadAt(bom[:], 0) // a shorter file has no byte order mark
	switch string(bom[:]) {
	case "\xff\xfe":
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case "\xfe\xff":
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case "\xef\xbb":
		return unicode.UTF8BOM
	}
	return encoding.Nop
}

// rowEditor subtracts a delta signal from the cells of data rows.
type rowEditor struct {
	*content
	channels       []series.Channel
	channelIndices []int // per signal, its channel index, or -1
	deltaCache     *format.ChannelCache
	buffer         []byte
}

// editRow returns l with the delta subtracted. The result is valid until the next call.
func (e *rowEditor) editRow(ctx context.Context, l line, rowIndex int) ([]byte, error) {
	e.buffer = e.buffer[:0]
	column, copiedBytes := -1, 0
	for cellStart, cell := range e.layout.splitCells(l.content()) {
		column++
		signalIndex, sample := column, rowIndex
		if e.channelsInRows {
			signalIndex, sample = rowIndex, column-e.labelColumnCount
		}
		if signalIndex >= len(e.channelIndices) || e.channelIndices[signalIndex] < 0 || sample < 0 || sample >= e.SampleCount {
			continue
		}
		deltas, err := e.deltaCache.SamplesFrom(ctx, e.channelIndices[signalIndex], sample)
		if err != nil {
			return nil, err
		}
		number := bytes.TrimSuffix(unquoteCell(cell), e.layout.unitSuffix(column))
		if v, _, ok := e.layout.parseColumnNumber(number, column); ok && deltas[0] != 0 {
			start := cellStart + bytes.Index(cell, number)
			e.buffer = append(e.buffer, l.text[copiedBytes:start]...)
			e.buffer = e.appendNumber(e.buffer, v-float64(deltas[0]), e.channels[e.channelIndices[signalIndex]], cell[0] == '"')
			copiedBytes = start + len(number)
		}
	}
	e.buffer = append(e.buffer, l.text[copiedBytes:]...)
	return e.buffer, nil
}

// appendNumber appends v in the table's dialect. It keeps the channel's fixed decimal count
// if that is between 2 and 12.
func (e *rowEditor) appendNumber(dst []byte, v float64, c series.Channel, quoted bool) []byte {
	start := len(dst)
	if c.Step >= 1e-12 && c.Step <= 1e-2 {
		dst = strconv.AppendFloat(dst, v, 'f', int(math.Round(-math.Log10(c.Step))), 64)
	} else {
		dst = appendSample(dst, float32(v-c.Offset), c.Offset)
	}
	if point := bytes.IndexByte(dst[start:], '.'); point >= 0 {
		dst[start+point] = e.layout.decimalMark
		if e.layout.decimalMark == e.layout.separator && !quoted {
			dst = append(slices.Insert(dst, start, '"'), '"')
		}
	}
	return dst
}
