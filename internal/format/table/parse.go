package table

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/option"
)

// columnStats accumulates statistics of the cells of a column.
type columnStats struct {
	numberCount, invalidCount int   // an invalid cell is neither a readable number nor a missing value
	exponentSum, minExponent  int   // sum and minimum of the decimal exponents of the numbers' last digits
	firstInvalidErr           error // reported if the column is numeric and is selected
	firstInvalidLine          int
}

func (c *columnStats) addNumber(exponent int) {
	if c.numberCount == 0 || exponent < c.minExponent {
		c.minExponent = exponent
	}
	c.numberCount, c.exponentSum = c.numberCount+1, c.exponentSum+exponent
}

func (c *columnStats) merge(other columnStats) {
	if other.numberCount > 0 && (c.numberCount == 0 || other.minExponent < c.minExponent) {
		c.minExponent = other.minExponent
	}
	if other.invalidCount > 0 && (c.invalidCount == 0 || other.firstInvalidLine < c.firstInvalidLine) {
		c.firstInvalidErr, c.firstInvalidLine = other.firstInvalidErr, other.firstInvalidLine
	}
	c.numberCount += other.numberCount
	c.invalidCount += other.invalidCount
	c.exponentSum += other.exponentSum
}

// estimateStep returns the quantization step of a column written with a fixed decimal count,
// possibly without trailing zeros. It returns zero for other columns.
func (c columnStats) estimateStep() float64 {
	if c.numberCount == 0 || float64(c.exponentSum)/float64(c.numberCount) > float64(c.minExponent)+0.5 {
		return 0
	}
	return math.Pow10(c.minExponent)
}

// parseResult holds the values and statistics of a range of lines.
type parseResult struct {
	values                 []float64 // row-major; NaN for cells that are neither numbers nor timestamps
	rowCount, usedRowCount int       // row count, and row count up to the last non-empty row
	columns                []columnStats
	footer                 line  // first line of text after the data; no data row may follow
	truncatedLine          int   // number of a truncated line, or 0; no data row may follow
	truncationErr          error // reported if a data row follows truncatedLine
	extraCellRowCount      int   // rows with more cells than the table has columns
	firstExtraCellErr      error
	err                    error
}

// parseRows parses the entire table, a batch of chunks in parallel, and writes its values
// to w as row-major float64.
func (t *layout) parseRows(ctx context.Context, w io.Writer, r io.Reader) (*parseResult, error) {
	total := &parseResult{columns: make([]columnStats, min(t.width, maxColumns+1))}
	batchSize := max(1, min(2*parallel.WorkerCount(), 16, 1<<18/t.width))
	reader, chunks, results := newChunkReader(r), make([]chunk, batchSize), make([]parseResult, batchSize)
	for ctx.Err() == nil {
		for i := range chunks {
			var err error
			if chunks[i], err = reader.readChunk(chunks[i].text); err != nil {
				return nil, err
			}
		}
		parallel.For(batchSize, func(_, i int) {
			result := parseResult{values: results[i].values[:0], columns: make([]columnStats, len(total.columns))}
			t.parseChunk(&result, chunks[i])
			results[i] = result
		})
		for i := range results {
			if err := total.merge(&results[i]); err != nil {
				return nil, err
			}
			if min(t.width, total.usedRowCount) > maxColumns {
				return nil, fmt.Errorf("the table has more than %d columns and more than %[1]d rows; one of the two axes must be the channels", maxColumns)
			}
			if _, err := w.Write(format.AsBytes(results[i].values)); err != nil {
				return nil, err
			}
		}
		if len(chunks[batchSize-1].text) == 0 {
			return total, nil
		}
	}
	return nil, ctx.Err()
}

// merge appends the statistics, but not the values, of the chunk that follows r.
func (r *parseResult) merge(next *parseResult) error {
	if r.footer.text != nil && next.usedRowCount > 0 {
		return r.newFooterError()
	}
	if r.truncatedLine > 0 && (next.usedRowCount > 0 || next.truncatedLine > 0) {
		return r.truncationErr
	}
	if next.usedRowCount > 0 {
		r.usedRowCount = r.rowCount + next.usedRowCount
	}
	if r.footer.text == nil {
		r.footer = next.footer
	}
	r.rowCount += next.rowCount
	r.truncatedLine = cmp.Or(r.truncatedLine, next.truncatedLine)
	r.truncationErr = cmp.Or(r.truncationErr, next.truncationErr)
	r.extraCellRowCount += next.extraCellRowCount
	r.firstExtraCellErr = cmp.Or(r.firstExtraCellErr, next.firstExtraCellErr)
	for c := range r.columns {
		r.columns[c].merge(next.columns[c])
	}
	return next.err
}

func (r *parseResult) newFooterError() error {
	return fmt.Errorf("line %d, column 1: %q is not a row of numbers (prefix it with # to make it a comment)", r.footer.number, formatExcerpt(r.footer.content()))
}

func formatExcerpt(text []byte) string { return format.SanitizeLine(text[:min(len(text), 40)]) }

func (t *layout) parseChunk(result *parseResult, src chunk) {
	for l := range src.splitLines() {
		text := l.content()
		if !t.isRow(l, text) {
			continue
		}
		if t.isTextLine(l, text) {
			if result.footer.text == nil {
				result.footer = line{bytes.Clone(l.text), l.number}
			}
			continue
		}
		result.values = slices.Grow(result.values, t.width)
		row := result.values[len(result.values):][:t.width]
		switch {
		case !isDigit(text[0]) && isEmptyRow(text):
			fillNaN(row)
		case result.truncatedLine > 0:
			result.err = result.truncationErr
		case len(text) == len(l.text) && t.isTruncated(l):
			result.truncatedLine = l.number
		case result.footer.text != nil:
			result.usedRowCount, result.err = result.rowCount+1, result.newFooterError()
		default:
			t.parseRow(result, row, l)
		}
		if result.err != nil {
			return
		}
		if result.truncatedLine != l.number {
			result.values, result.rowCount = result.values[:len(result.values)+t.width], result.rowCount+1
		}
	}
}

func fillNaN(row []float64) {
	for c := range row {
		row[c] = math.NaN()
	}
}

// isTruncated reports whether the unterminated line l lacks cells, or digits of its last number.
func (t *layout) isTruncated(l line) bool {
	const minInspectedRows = 32 // evidence that the writer does not strip trailing zeros
	r := t.classifyRow(l)
	lastColumn := r.width - 1
	if r.width < t.minWidth || lastColumn >= len(t.kinds) || t.kinds[lastColumn] != numberCell {
		return r.width < t.minWidth
	}
	_, exponent, n := scanNumber(r.cells[lastColumn], t.decimalMark)
	fixedExponent := t.fixedExponents[lastColumn]
	lacksDecimals := t.inspectedRowCount >= minInspectedRows && fixedExponent < 0 && exponent > fixedExponent
	return n > 0 && (r.kinds[lastColumn] == textCell || lacksDecimals && n == len(r.cells[lastColumn]))
}

// isTextLine reports whether l is free text, such as a footer, and not a data row.
func (t *layout) isTextLine(l line, text []byte) bool {
	if firstByte := text[min(t.skipBlanks(text, 0), len(text)-1)]; isDigit(firstByte) || firstByte == '-' || firstByte == '"' && len(text) > 1 && (isDigit(text[1]) || text[1] == '-') {
		return false
	}
	if t.kinds[0] == textCell && bytes.Count(text, []byte{t.separator}) >= t.minWidth-1 && slices.ContainsFunc(text, isDigit) {
		return false
	}
	r := t.classifyRow(l)
	numberCount, _ := t.countMatches(r)
	return r.kinds[0] == textCell && (r.width < t.minWidth && (numberCount == 0 || t.kinds[0] != textCell) ||
		t.kinds[0] == timestampCell || t.kinds[0] == numberCell && (numberCount == 0 || isSummary(r.cells[0])))
}

// isSummary reports whether cell labels a row of summary statistics, such as totals.
func isSummary(cell []byte) bool {
	return slices.ContainsFunc(format.SplitWords(string(cell)), func(word string) bool {
		return slices.Contains(strings.Fields("total totals sum summe gesamt mean average avg mittelwert median min minimum max maximum std stdev sd count"), word)
	})
}

// parseRow parses l into row, the next row of result. It records a line with too few cells as truncated.
func (t *layout) parseRow(result *parseResult, row []float64, l line) {
	text := l.content()
	position, c := t.skipBlanks(text, 0), 0
	for ; c < len(row) && position >= 0; c++ {
		stats := &result.columns[min(c, maxColumns)]
		v, exponent, n := scanNumber(text[position:], t.decimalMark)
		end := position + n
		if n > 0 && (end == len(text) || text[end] == t.separator) {
			stats.addNumber(exponent)
		} else {
			end = t.findCellEnd(text, position)
			v = t.parseCell(unquoteCell(text[position:end]), stats, l.number, c)
		}
		row[c], position = v, t.findNextCell(text, end)
	}
	if c < t.minWidth {
		result.truncatedLine = l.number
		result.truncationErr = fmt.Errorf("line %d, column %d: the row ends after %d cells, but the table has %d columns", l.number, c+1, c, t.minWidth)
		return
	}
	fillNaN(row[c:])
	result.usedRowCount = result.rowCount + 1
	if c > t.minWidth || position >= 0 && !isEmptyRow(text[position:]) {
		result.err = t.checkSplitNumber(text, l.number)
	}
	for ; position >= 0; c++ {
		end := t.findCellEnd(text, position)
		if cell := unquoteCell(text[position:end]); len(cell) > 0 {
			result.extraCellRowCount++
			if result.extraCellRowCount == 1 {
				result.firstExtraCellErr = fmt.Errorf("line %d, column %d: %q is outside the table's %d columns", l.number, c+1, formatExcerpt(cell), len(row))
			}
			return
		}
		position = t.findNextCell(text, end)
	}
}

// checkSplitNumber rejects a row whose extra cells come from a separator inside a number, as in 1,250.50.
func (t *layout) checkSplitNumber(text []byte, lineNumber int) error {
	c, start, lacksDecimalMark := 0, 0, false
	for position, cell := range t.splitCells(text) {
		if joined := text[start : position+len(cell)]; lacksDecimalMark && isNumber(joined) {
			return fmt.Errorf("line %d, column %d: %q appears to be one number, but contains the cell separator", lineNumber, c, formatExcerpt(joined))
		}
		if c == len(t.fixedExponents) {
			break
		}
		start, lacksDecimalMark = position, t.fixedExponents[c] < 0 && bytes.IndexByte(cell, t.decimalMark) < 0
		c++
	}
	return nil
}

// parseCell is the slow path for cells that are not plain numbers.
func (t *layout) parseCell(cell []byte, stats *columnStats, lineNumber, column int) float64 {
	if t.isTimestampColumn(column) {
		if v, ok := parseTimestamp(cell); ok {
			stats.addNumber(0)
			return v
		}
	}
	if v, exponent, ok := t.parseColumnNumber(cell, column); ok {
		stats.addNumber(exponent)
		return v
	}
	if isMissingValue(cell) {
		return math.NaN()
	}
	digits, _ := cutUnit(cell)
	looksNumeric := isNumber(digits)
	if looksNumeric {
		stats.numberCount++ // so that a column of such cells is rejected, and not excluded as text
	}
	stats.invalidCount++
	if stats.invalidCount == 1 {
		stats.firstInvalidErr, stats.firstInvalidLine = newCellError(cell, looksNumeric, lineNumber, column), lineNumber
	}
	return math.NaN()
}

// newCellError returns the error for an invalid cell. column is 0-based.
func newCellError(cell []byte, looksNumeric bool, lineNumber, column int) error {
	location := fmt.Sprintf("line %d, column %d: %q", lineNumber, column+1, formatExcerpt(cell))
	if looksNumeric {
		return option.Needed("decimal", "%s differs from the other cells in its decimal mark or unit", location)
	}
	return fmt.Errorf("%s is not a number", location)
}

func (t *layout) isTimestampColumn(column int) bool {
	return column < len(t.kinds) && t.kinds[column] == timestampCell
}

// unitSuffix returns the unit that follows the numbers of column.
func (t *layout) unitSuffix(column int) []byte {
	return t.unitSuffixes[min(column, len(t.unitSuffixes)-1)]
}

// parseColumnNumber parses an unquoted cell of column. Unless the decimal mark is known, it
// rejects a cell with a comma, whose value would depend on the mark.
func (t *layout) parseColumnNumber(cell []byte, column int) (v float64, exponent int, ok bool) {
	v, exponent, ok = parseNumber(bytes.TrimSuffix(cell, t.unitSuffix(column)), t.decimalMark)
	return v, exponent, ok && (t.decimalMarkKnown || bytes.IndexByte(cell, ',') < 0)
}
