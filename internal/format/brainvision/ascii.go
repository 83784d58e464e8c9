package brainvision

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/format"
)

const asciiInfos = "ascii infos"

// textLayout describes an ASCII data file: one line per sample or, if vectorized, one line per channel.
type textLayout struct {
	skipLines, skipColumns int
	decimalComma           bool
	width                  int // values per line; if zero, the first data line sets it
}

// decodeText parses an ASCII data file into a spool of float64 values, in file order.
func (c *content) decodeText(ctx context.Context, f *format.File, source io.Reader) (*io.SectionReader, error) {
	skipLines, linesErr := c.parseCount(asciiInfos, "SkipLines")
	skipColumns, columnsErr := c.parseCount(asciiInfos, "SkipColumns")
	if err := cmp.Or(linesErr, columnsErr); err != nil {
		return nil, err
	}
	l := textLayout{skipLines, skipColumns, c.header.upperValue(asciiInfos, "DecimalSymbol") == ",", c.ChannelCount}
	if c.isVectorized() {
		l.width = 0
	}
	spool := f.NewSpool()
	w := bufio.NewWriterSize(spool, format.ChunkBytes)
	if err := cmp.Or(l.decodeValues(ctx, w, source), w.Flush()); err != nil {
		return nil, err
	}
	if sampleCount := int(spool.Size()) / c.Type.Size / c.ChannelCount; c.isVectorized() && sampleCount != l.width {
		return nil, fmt.Errorf("expected one line for each of %d channels", c.ChannelCount)
	}
	return io.NewSectionReader(spool, 0, spool.Size()), nil
}

// decodeValues scans token by token, because one line may hold an entire channel.
func (l *textLayout) decodeValues(ctx context.Context, w io.Writer, source io.Reader) error {
	scanner := bufio.NewScanner(io.MultiReader(source, strings.NewReader("\n")))
	scanner.Split(l.splitTokens)
	lineNumber, column, value := 1, 0, []float64{0}
	for scanner.Scan() {
		token := scanner.Bytes()
		if token[0] == '\n' {
			if err := cmp.Or(ctx.Err(), l.checkLineWidth(lineNumber, column)); err != nil {
				return err
			}
			lineNumber, column = lineNumber+1, 0
			continue
		}
		column++
		if lineNumber <= l.skipLines || column <= l.skipColumns {
			continue
		}
		if comma := bytes.IndexByte(token, ','); comma >= 0 {
			token[comma] = '.'
		}
		var err error
		if value[0], err = strconv.ParseFloat(string(token), 64); err != nil {
			return fmt.Errorf("line %d, column %d: %.40q is not a number", lineNumber, column, token)
		}
		if _, err := w.Write(format.AsBytes(value)); err != nil {
			return err
		}
	}
	if err := scanner.Err(); err != nil {
		return fmt.Errorf("line %d is not a row of numbers: %w", lineNumber, err)
	}
	return nil
}

// checkLineWidth validates the value count of a non-empty data line.
func (l *textLayout) checkLineWidth(lineNumber, columnCount int) error {
	if columnCount == 0 || lineNumber <= l.skipLines {
		return nil
	}
	valueCount := max(0, columnCount-l.skipColumns)
	l.width = cmp.Or(l.width, valueCount)
	if valueCount != l.width {
		return fmt.Errorf("line %d has %d values, expected %d", lineNumber, valueCount, l.width)
	}
	return nil
}

// splitTokens is a bufio.SplitFunc that yields fields and newlines.
func (l *textLayout) splitTokens(data []byte, _ bool) (advance int, token []byte, err error) {
	start := 0
	for i, b := range data {
		isDelimiter := b == ' ' || b == '\t' || b == '\r' || b == '\n' || b == ';' || b == ',' && !l.decimalComma
		switch {
		case isDelimiter && i > start:
			return i, data[start:i], nil
		case b == '\n':
			return i + 1, data[i : i+1], nil
		case isDelimiter:
			start = i + 1
		}
	}
	return start, nil, nil
}

// withBinaryFormat converts the header of an ASCII data file to that of a float32 one.
func (t iniFile) withBinaryFormat() iniFile {
	t = t.withValue(commonInfos, "DataFormat", "BINARY")
	if t.findEntry(binaryInfos, "BinaryFormat").lineNumber > 0 {
		return t.withValue(binaryInfos, "BinaryFormat", floatFormat)
	}
	insertOffset := t.findEntry(channelInfos, "Ch1").sectionOffset // not at the end of the file, which is the comment section
	return t[:insertOffset] + "[Binary Infos]\r\nBinaryFormat=" + floatFormat + "\r\n\r\n" + t[insertOffset:]
}
