package table

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"iter"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// appendSample appends v + offset in the shortest representation that round-trips.
func appendSample(dst []byte, v float32, offset float64) []byte {
	switch {
	case !format.IsFinite(v):
		return append(dst, "NaN"...)
	case offset != 0:
		return strconv.AppendFloat(dst, float64(v)+offset, 'g', -1, 64)
	}
	return strconv.AppendFloat(dst, float64(v), 'g', -1, 32)
}

// appendText appends a CSV cell, escaped so that it is not read as a formula or a comment.
func appendText(dst []byte, cell string) []byte {
	cell = text.EscapeCell(cell)
	if strings.ContainsAny(cell, ",\"\r\n") || isComment([]byte(cell)) {
		cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
	}
	return append(dst, cell...)
}

// appendNames appends a header cell and a comma for each channel.
func appendNames(dst []byte, channels ...series.Channel) []byte {
	for _, c := range channels {
		if isUnit(c.Unit) {
			c.Name += " (" + c.Unit + ")"
		}
		dst = append(appendText(dst, c.Name), ',')
	}
	return dst
}

func writeFile(ctx context.Context, out format.Output, r series.Reader) ([]string, error) {
	return nil, writeCSV(ctx, out.Writers[0], r, out.Template)
}

// writeCSV writes r with one column per channel. If template is a table with the same sample
// count as r, its time axes are copied into the first columns.
func writeCSV(ctx context.Context, w io.Writer, r series.Reader, template *format.File) error {
	info := r.Info()
	var header []byte
	var nextTimeCells func() ([]byte, error, bool)
	if table, ok := format.ContentAs[*content](template); ok && len(table.timeAxisIndices) > 0 && table.SampleCount == info.Frames {
		for _, i := range table.timeAxisIndices {
			header = appendNames(header, table.signals[i].Channel)
		}
		var stop func()
		nextTimeCells, stop = iter.Pull2(table.readTimeCells(template))
		defer stop()
	}
	header = appendNames(header, info.Channels...)
	header[len(header)-1] = '\n'
	out := bufio.NewWriterSize(w, format.ChunkBytes) // write errors are sticky, and Flush returns them
	_, _ = out.Write(header)
	err := format.VisitOrdered(ctx, r, max(16, 1<<15/len(info.Channels)), func(s *format.Scratch, _ int) error {
		s.Text = s.Text[:0]
		for t := range s.Block.Cols {
			for i, c := range info.Channels {
				s.Text = append(appendSample(s.Text, s.Block.Data[i*s.Block.Stride+t], c.Offset), ',')
			}
			s.Text[len(s.Text)-1] = '\n'
		}
		return nil
	}, func(s *format.Scratch, _ int) error {
		for row := range bytes.Lines(s.Text) {
			if nextTimeCells != nil {
				timeCells, err, _ := nextTimeCells() // yields one value per sample, or an error
				if err != nil {
					return template.WrapError(err)
				}
				_, _ = out.Write(timeCells)
			}
			if _, err := out.Write(row); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

// readTimeCells yields, for each sample, the comma-terminated CSV cells of the time axes.
func (c *content) readTimeCells(f *format.File) iter.Seq2[[]byte, error] {
	if c.channelsInRows {
		return c.formatTimeCells
	}
	return func(yield func([]byte, error) bool) {
		var out []byte
		for l, err := range c.readRows(f) {
			out = out[:0]
			column, foundCount := 0, 0
			for _, cell := range c.layout.splitCells(l.content()) {
				if column == c.timeAxisIndices[foundCount] {
					out, foundCount = append(c.appendTime(out, unquoteCell(cell), column), ','), foundCount+1
				}
				column++
				if foundCount == len(c.timeAxisIndices) {
					break
				}
			}
			if !yield(append(out, strings.Repeat(",", len(c.timeAxisIndices)-foundCount)...), err) {
				return
			}
		}
	}
}

// appendTime appends a time cell, preserving its original digits where CSV allows.
func (c *content) appendTime(dst, cell []byte, column int) []byte {
	if _, _, n := scanNumber(cell, c.layout.decimalMark); n == len(cell) {
		return append(dst, bytes.Replace(cell, []byte(","), []byte("."), 1)...)
	}
	if v, _, ok := c.layout.parseColumnNumber(cell, column); ok {
		return strconv.AppendFloat(dst, v, 'f', -1, 64)
	}
	return appendText(dst, format.SanitizeLine(cell))
}

// formatTimeCells is readTimeCells for channels in rows. It formats the parsed values.
func (c *content) formatTimeCells(yield func([]byte, error) bool) {
	const blockLength = 1024
	values := series.NewMatrix[float64](len(c.timeAxisIndices), blockLength)
	var out []byte
	for sample := range c.SampleCount {
		out = out[:0]
		var err error
		for i, signalIndex := range c.timeAxisIndices {
			if sample%blockLength == 0 && err == nil {
				err = c.ReadExact(values.Row(i)[:min(blockLength, c.SampleCount-sample)], signalIndex, sample)
			}
			out = append(strconv.AppendFloat(out, values.Row(i)[sample%blockLength], 'f', -1, 64), ',')
		}
		if !yield(out, err) {
			return
		}
	}
}
