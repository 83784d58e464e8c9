package table

import (
	"bytes"
	"io"
	"slices"
	"strconv"

	"github.com/bss/bss/internal/format"
)

// maxColumns is the maximum size of the non-time axis: columns, or rows if channels are in rows.
const maxColumns = 2048

type cellKind int

const (
	emptyCell cellKind = iota // or a missing-value token
	numberCell
	timestampCell
	textCell
)

func classifyCell(cell []byte) cellKind {
	if number, _ := cutUnit(cell); isNumber(number) {
		return numberCell
	} else if isMissingValue(cell) {
		return emptyCell
	} else if _, ok := parseTimestamp(cell); ok {
		return timestampCell
	}
	return textCell
}

// classifiedRow is a line split into cells, with the kind of each cell.
type classifiedRow struct {
	line
	cells            [][]byte // the first maxColumns, unquoted
	kinds            []cellKind
	width, usedWidth int // cell count, and cell count up to the last non-empty cell
}

func (d dialect) classifyRow(l line) classifiedRow {
	r := classifiedRow{line: l, cells: slices.Collect(d.splitLeadingCells(l))}
	for _, cell := range r.cells {
		r.kinds = append(r.kinds, classifyCell(cell))
	}
	for _, cell := range d.splitCells(l.content()) {
		r.width++
		if len(unquoteCell(cell)) > 0 {
			r.usedWidth = r.width
		}
	}
	return r
}

func (r classifiedRow) countCells(kind cellKind) (n int) {
	for _, k := range r.kinds {
		if k == kind {
			n++
		}
	}
	return n
}

// layout is the structure of a table, detected from the first lines of the file.
type layout struct {
	dialect
	width             int        // column count
	minWidth          int        // cells required in every row; the header may name more columns
	fixedExponents    []int      // per column, the decimal exponent of the last digit if the decimal count is fixed, else 0
	inspectedRowCount int        // rows from which fixedExponents was detected
	kinds             []cellKind // majority kind of each of the first maxColumns columns
	unitSuffixes      [][]byte   // per column, the unit that follows each number, if any
	firstRowLine      int        // line number of the first data row
	header            []byte     // text of the header line, to skip its repetitions; nil if a data row could equal it
	headerLine        int
	names, units      []string
	rate              declaredRate
	titleLineCount    int  // lines above the table that are neither blank nor comments
	hasKeyColumn      bool // the first column is a time, index or label, so a line of empty cells is not a data row
}

// readLeadingLines returns enough lines from the start of r to include data rows.
func readLeadingLines(r io.Reader) (lines []line, err error) {
	for reader, byteCount := newChunkReader(r), 0; len(lines) < 2 || len(lines) < 16 && byteCount < 1<<22; {
		current, err := reader.readChunk(nil)
		if err != nil || len(current.text) == 0 {
			return lines, err
		}
		lines, byteCount = slices.AppendSeq(lines, current.splitLines()), byteCount+len(current.text)
	}
	return lines, nil
}

var errNoTable = &format.MismatchError{Reason: "no line is a row of numbers"}

// detectLayout infers the layout from the first lines of r. decimal is the decimal option, or "".
func detectLayout(r io.Reader, decimal string) (*layout, error) {
	lines, err := readLeadingLines(r)
	if err != nil {
		return nil, err
	}
	t := new(layout)
	candidates := slices.DeleteFunc(slices.Clone(lines), func(l line) bool {
		return t.isBlankOrComment(l.content()) || !slices.ContainsFunc(l.text, isDigit)
	})
	const tailLineCount = 48 // the last of the leading lines are the least likely to be titles
	tail := candidates[max(0, len(candidates)-tailLineCount):]
	t.separator = detectSeparator(tail, decimal)
	dataRows := t.detectColumns(tail)
	firstRowIndex := t.findFirstRow(lines, dataRows)
	if firstRowIndex < 0 {
		return nil, errNoTable
	}
	t.firstRowLine = lines[firstRowIndex].number
	t.findHeader(lines[:firstRowIndex], t.findMaxWidth(lines[firstRowIndex:]))
	if header := t.classifyRow(line{text: t.header}); header.countCells(numberCell) == header.usedWidth && areAllLabels(dataRows) {
		t.header = nil // a data row could equal it
	}
	t.hasKeyColumn = t.kinds[0] > numberCell || t.names != nil && isTimeName(t.names[0]) || t.isFirstColumnIncreasing(dataRows)
	candidates = slices.DeleteFunc(candidates, func(l line) bool { return l.number < t.firstRowLine })
	err = t.detectDecimalMark(candidates, decimal)
	t.detectFixedExponents(dataRows)
	t.rate = t.findRate(lines[:firstRowIndex])
	return t, err
}

// findMaxWidth returns the maximum cell count of the data rows in lines.
func (t *layout) findMaxWidth(lines []line) (maxWidth int) {
	for _, l := range lines {
		text, width := l.content(), 0
		if t.isBlankOrComment(text) || t.separator != ' ' && bytes.Count(text, []byte{t.separator}) < maxWidth {
			continue
		}
		for range t.splitCells(text) {
			width++
		}
		if width > maxWidth && t.isData(t.classifyRow(l)) {
			maxWidth = width
		}
	}
	return maxWidth
}

// findDominantWidth returns the row width that accounts for the most numeric cells. If a quarter
// of the interleaved rows are narrower, it returns their width: the wider rows have extra cells.
func findDominantWidth(rows []classifiedRow) (dominantWidth int) {
	numberCountByWidth := map[int]int{}
	for _, r := range rows {
		numberCountByWidth[r.width] += r.countCells(numberCell)
		if numberCountByWidth[r.width] > numberCountByWidth[dominantWidth] {
			dominantWidth = r.width
		}
	}
	firstIndex, lastIndex, rowCountByWidth := -1, 0, map[int]int{}
	for i, r := range rows {
		if r.width == dominantWidth && firstIndex < 0 {
			firstIndex = i
		}
		if r.width == dominantWidth {
			lastIndex = i
		}
	}
	for _, r := range rows[firstIndex+1 : max(firstIndex+1, lastIndex)] {
		if r.countCells(numberCell) > r.countCells(textCell) {
			rowCountByWidth[r.width]++
		}
		if rowCountByWidth[r.width] >= max(2, (lastIndex-firstIndex)/4) {
			dominantWidth = min(dominantWidth, r.width)
		}
	}
	return dominantWidth
}

// detectColumns sets the width, column kinds and unit suffixes from the lines of the
// dominant width, and returns those lines.
func (t *layout) detectColumns(lines []line) (dataRows []classifiedRow) {
	for _, l := range lines {
		dataRows = append(dataRows, t.classifyRow(l))
	}
	dominantWidth := findDominantWidth(dataRows)
	dataRows = slices.DeleteFunc(dataRows, func(r classifiedRow) bool { return r.width != dominantWidth })
	t.width, t.kinds = dominantWidth, make([]cellKind, min(dominantWidth, maxColumns))
	t.unitSuffixes = make([][]byte, len(t.kinds))
	for c := range t.kinds {
		var votes [textCell + 1]int
		for _, r := range dataRows {
			votes[r.kinds[c]]++
			if r.kinds[c] == numberCell && votes[numberCell] == 1 {
				_, t.unitSuffixes[c] = cutUnit(r.cells[c])
			}
		}
		if maxVotes := slices.Max(votes[numberCell:]); maxVotes > 0 {
			t.kinds[c] = numberCell + cellKind(slices.Index(votes[numberCell:], maxVotes))
		}
	}
	if len(dataRows) > 0 && t.width > 1 && !slices.ContainsFunc(dataRows, func(r classifiedRow) bool { return r.usedWidth == t.width }) {
		t.width-- // trailing separator
	}
	t.minWidth = t.width
	return dataRows
}

// detectFixedExponents finds the columns whose numbers all have the same decimal count.
// It skips an unterminated line, which may be truncated.
func (t *layout) detectFixedExponents(dataRows []classifiedRow) {
	t.fixedExponents = make([]int, len(t.kinds))
	for _, r := range dataRows {
		if r.number < t.firstRowLine || len(r.content()) == len(r.text) {
			continue
		}
		for c, cell := range r.cells {
			_, exponent, ok := parseNumber(cell, t.decimalMark)
			if !ok || t.inspectedRowCount > 0 && exponent != t.fixedExponents[c] {
				exponent = 0
			}
			t.fixedExponents[c] = min(exponent, 0)
		}
		t.inspectedRowCount++
	}
}

// countMatches counts the numbers that r has in numeric columns, and the cells of r whose
// kind conflicts with that of a numeric or timestamp column.
func (t *layout) countMatches(r classifiedRow) (numberCount, mismatchCount int) {
	for c, kind := range r.kinds[:min(len(r.kinds), len(t.kinds))] {
		switch {
		case t.kinds[c] == numberCell && kind == numberCell:
			numberCount++
		case t.kinds[c] == numberCell && kind > numberCell, t.kinds[c] == timestampCell && kind == textCell:
			mismatchCount++
		}
	}
	return numberCount, mismatchCount
}

// isData reports whether r is a data row, possibly malformed, and not a title or a
// header. A header may contain numbers: "time,450,550".
func (t *layout) isData(r classifiedRow) bool {
	numberCount, mismatchCount := t.countMatches(r)
	switch {
	case r.kinds[0] == textCell && (r.width < t.width || t.kinds[0] != textCell):
		return numberCount > mismatchCount && r.width >= t.width && t.kinds[0] == numberCell && !areLabels(r.cells[1:]) && !isTimeName(string(r.cells[0]))
	case mismatchCount == 0:
		return numberCount > 0 || r.countCells(textCell) == 0
	}
	return numberCount >= mismatchCount && r.kinds[0] != emptyCell && r.width >= t.width
}

// areLabels reports whether cells could be column names: unsigned integers or text.
func areLabels(cells [][]byte) bool {
	return !slices.ContainsFunc(cells, func(cell []byte) bool { return isNumber(cell) && countLeadingDigits(cell) < len(cell) })
}

// findFirstRow returns the index in lines of the first run of minRunLength data rows, or
// of a shorter run that ends the table. It returns -1 if there is none.
func (t *layout) findFirstRow(lines []line, dataRows []classifiedRow) int {
	const minRunLength = 8
	var run []classifiedRow
	for i := 0; i < len(lines) && len(run) < minRunLength && slices.Contains(t.kinds, numberCell); i++ {
		if t.isBlankOrComment(lines[i].content()) {
			continue
		}
		switch r := t.classifyRow(lines[i]); {
		case r.usedWidth == 0, run == nil && isHorizontalRule(r.cells):
		case t.isData(r):
			run = append(run, r)
		case len(run) >= 2 && run[0].usedWidth >= t.width: // a short table: this line is its footer or is malformed
			i = len(lines)
		default:
			run = nil
		}
	}
	if len(run) > 1 && t.isColumnNumbering(run[0], run[1:], dataRows) {
		run = run[1:]
	}
	return slices.IndexFunc(lines, func(l line) bool { return run != nil && l.number == run[0].number })
}

func areAllLabels(rows []classifiedRow) bool {
	return !slices.ContainsFunc(rows, func(r classifiedRow) bool { return !areLabels(r.cells) })
}

// isColumnNumbering reports whether r is a header of column numbers, as pandas writes for unnamed
// columns. followingRows and dataRows are used to test whether r could be data instead.
func (t *layout) isColumnNumbering(r classifiedRow, followingRows, dataRows []classifiedRow) bool {
	cells, hasCornerCell := r.cells[:min(r.usedWidth, len(r.cells))], r.kinds[0] != numberCell
	if hasCornerCell {
		cells = cells[1:]
	}
	if len(cells) == 0 {
		return false
	}
	firstNumber, err := strconv.Atoi(string(cells[0]))
	for i, cell := range cells {
		if string(cell) != strconv.Itoa(firstNumber+i) {
			return false
		}
	}
	switch {
	case err != nil || firstNumber != 0 && firstNumber != 1 || len(cells) == 1 && !hasCornerCell:
		return false
	case hasCornerCell && len(r.cells[0]) == 0:
		return true
	case slices.ContainsFunc(followingRows, func(r classifiedRow) bool {
		return bytes.ContainsAny(bytes.Join(r.cells, nil), ".,") && !areLabels(r.cells)
	}):
		return true
	case hasCornerCell || len(followingRows) < 2:
		return false
	}
	// In an all-integer table, require cells that do not extrapolate a counter, in a row that is not repeated.
	nonCounterCount := 0
	for c := range min(len(cells), len(followingRows[0].cells), len(followingRows[1].cells)) {
		nextValue, _, _ := parseNumber(followingRows[0].cells[c], '.')
		secondValue, _, _ := parseNumber(followingRows[1].cells[c], '.')
		if float64(firstNumber+c) != 2*nextValue-secondValue {
			nonCounterCount++
		}
	}
	isRepeated := slices.ContainsFunc(dataRows, func(b classifiedRow) bool { return b.number != r.number && bytes.Equal(b.content(), r.content()) })
	return !isRepeated && nonCounterCount >= [...]int{2, 4}[firstNumber] // stricter from 1, since 1,2,3 is also common as data
}

// isFirstColumnIncreasing reports whether the first column is non-decreasing and not constant.
func (t *layout) isFirstColumnIncreasing(rows []classifiedRow) bool {
	var values []float64
	for _, r := range rows {
		if v, _, n := scanNumber(bytes.Replace(r.cells[0], []byte(","), []byte("."), 1), '.'); n > 0 {
			values = append(values, v)
		}
	}
	return len(values) >= 8 && slices.IsSorted(values) && values[0] < values[len(values)-1]
}

// isRow reports whether l is a data row, provided that the table has not ended. text is l.content().
func (t *layout) isRow(l line, text []byte) bool {
	if len(text) > 0 && isDigit(text[0]) {
		return l.number >= t.firstRowLine
	}
	return l.number >= t.firstRowLine && !t.isBlankOrComment(text) && !bytes.Equal(text, t.header) && (!t.hasKeyColumn || !isEmptyRow(text))
}

func isEmptyRow(text []byte) bool { return len(bytes.TrimLeft(text, ",;|\t \"")) == 0 }
