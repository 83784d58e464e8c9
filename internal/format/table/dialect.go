package table

import (
	"bytes"
	"fmt"
	"iter"
	"math"
	"strings"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/option"
)

// separators lists the candidate cell separators. Those that can also occur inside a cell come last.
const separators = "\t;|, "

// dialect is the cell separator and the number format of a table.
type dialect struct {
	separator        byte // ' ' means any run of spaces and tabs
	decimalMark      byte // '.' or ','
	decimalMarkKnown bool // detected from a number or set by the user, as opposed to the default
}

func (d dialect) String() string {
	separatorNames := map[byte]string{',': "commas", ';': "semicolons", '\t': "tabs", '|': "vertical bars", ' ': "spaces"}
	return fmt.Sprintf("separated by %s, with a decimal %s", separatorNames[d.separator], map[byte]string{'.': format.Point, ',': format.Comma}[d.decimalMark])
}

// skipBlanks returns the offset of the first non-padding byte at or after position.
func (d dialect) skipBlanks(text []byte, position int) int {
	for position < len(text) && (text[position] == ' ' || text[position] == '\t' && d.separator != '\t') {
		position++
	}
	return position
}

// findCellEnd returns the end offset of the cell that starts at position.
func (d dialect) findCellEnd(text []byte, position int) int {
	position += measureQuotedString(text[position:])
	for position < len(text) && text[position] != d.separator && (d.separator != ' ' || text[position] != '\t') {
		position++
	}
	return position
}

// findNextCell returns the start offset of the cell that follows offset end, or -1.
func (d dialect) findNextCell(text []byte, end int) int {
	if end == len(text) {
		return -1
	}
	position := d.skipBlanks(text, end+1)
	if d.separator == ' ' && (position == len(text) || text[position] == '#' && isComment(text[position:])) {
		return -1
	}
	return position
}

// splitCells yields the start offset and the text of each cell, including any quotes.
func (d dialect) splitCells(text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for position := d.skipBlanks(text, 0); position >= 0; {
			end := d.findCellEnd(text, position)
			if !yield(position, text[position:end]) {
				return
			}
			position = d.findNextCell(text, end)
		}
	}
}

// unquoteCell removes the padding and the enclosing quotes from cell.
func unquoteCell(cell []byte) []byte {
	cell = bytes.TrimSpace(cell)
	if n := len(cell); n >= 2 && cell[0] == cell[n-1] && (cell[0] == '"' || cell[0] == '\'') {
		return bytes.TrimSpace(cell[1 : n-1])
	}
	return cell
}

// isComment reports whether text, which must have no leading padding, is a comment.
func isComment(text []byte) bool {
	if len(text) > 0 && text[0] == '#' { // unless it is a spreadsheet error value such as #N/A
		end := min(uint(bytes.IndexAny(text, separators)), uint(len(text)))
		return !isMissingValueToken(text[:end]) && (!isSpreadsheetError(text[:end]) || !isRowContinuation(text[end:]))
	}
	return bytes.HasPrefix(text, []byte("%")) || bytes.HasPrefix(text, []byte("//"))
}

// isRowContinuation reports whether rest, the text after a leading ##### cell, is the remainder
// of a data row and not of a heading such as "### Run 2 ###". Headings contain spaces too,
// so a space-separated row needs at least two numbers.
func isRowContinuation(rest []byte) bool {
	rest = bytes.TrimSpace(bytes.ReplaceAll(rest[:min(len(rest), 4096)], []byte("\t"), []byte("|")))
	delimited := bytes.IndexAny(rest, separators) == 0
	valueCount, textCount := 0, 0
	for cell := range bytes.FieldsFuncSeq(rest, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if isNumber(unquoteCell(cell)) || delimited && isSpreadsheetError(cell) {
			valueCount++
		} else {
			textCount++
		}
	}
	return valueCount > textCount && (delimited || valueCount > 1)
}

// isBlankOrComment reports whether a line is blank or a comment.
func (d dialect) isBlankOrComment(text []byte) bool {
	text = text[d.skipBlanks(text, 0):]
	return len(text) == 0 || !isDigit(text[0]) && isComment(text)
}

// isNumber reports whether an unquoted cell is a number with either decimal mark.
func isNumber(cell []byte) bool {
	_, _, validWithPoint := parseNumber(cell, '.')
	_, _, validWithComma := parseNumber(cell, ',')
	return validWithPoint || validWithComma && cell[len(cell)-1] != ','
}

// splitLeadingCells yields the first maxColumns cells of l, unquoted.
func (d dialect) splitLeadingCells(l line) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		n := 0
		for _, cell := range d.splitCells(l.content()) {
			n++
			if n > maxColumns || !yield(unquoteCell(cell)) {
				return
			}
		}
	}
}

// detectSeparator returns the separator that maximizes the number of digits in numeric cells.
// Commas and spaces also occur inside cells, so a tab, semicolon or vertical bar takes
// precedence if it reaches more than half of the maximum.
func detectSeparator(lines []line, decimal string) byte {
	digitCounts := map[byte]int{}
	maxDigitCount := 0
	for _, separator := range []byte(separators) {
		for _, l := range lines {
			text := l.content()
			text = text[:min(len(text), 4096)]
			if separator != ' ' && bytes.IndexByte(text, separator) < 0 {
				continue
			}
			for _, cell := range (dialect{separator: separator}).splitCells(text) {
				cell, _ = cutUnit(unquoteCell(cell))
				if isNumber(cell) {
					digitCounts[separator] += countDigits(cell)
				}
			}
		}
		maxDigitCount = max(maxDigitCount, digitCounts[separator])
	}
	for _, separator := range []byte("\t;|") {
		if 2*digitCounts[separator] > maxDigitCount {
			return separator
		}
	}
	if digitCounts[','] > digitCounts[' '] || digitCounts[','] == digitCounts[' '] && decimal != format.Comma && (decimal == format.Point || !areCommaDecimals(lines)) {
		return ','
	}
	return ' '
}

func countDigits(text []byte) (n int) {
	for _, b := range text {
		if isDigit(b) {
			n++
		}
	}
	return n
}

// areCommaDecimals reports whether lines such as 1,05 hold one number each and not two
// integers. The evidence is a part such as 05 or -0, which is not how an integer is written.
func areCommaDecimals(lines []line) bool {
	for _, l := range lines {
		integerPart, fraction, _ := bytes.Cut(l.content(), []byte(","))
		if string(integerPart) == "-0" || len(fraction) > 1 && fraction[0] == '0' && isDigit(fraction[1]) {
			return true
		}
	}
	return false
}

// detectDecimalMark sets d.decimalMark from the decimal option or, if that is empty, by a
// majority vote of the numbers that parse with only one of the two marks.
func (d *dialect) detectDecimalMark(lines []line, decimal string) error {
	d.decimalMark, d.decimalMarkKnown = '.', decimal != ""
	if decimal == format.Comma {
		d.decimalMark = ','
	}
	var pointCount, commaCount, smallIntegerCount int
	var ambiguous struct {
		cell []byte
		line int
	}
	const sufficientVoteCount = 100
	for i := len(lines) - 1; i >= 0 && !d.decimalMarkKnown && pointCount+commaCount < sufficientVoteCount; i-- {
		for cell := range d.splitLeadingCells(lines[i]) {
			cell, _ = cutUnit(cell)
			valueWithPoint, _, validWithPoint := parseNumber(cell, '.')
			valueWithComma, _, validWithComma := parseNumber(cell, ',')
			switch {
			case validWithPoint && !validWithComma:
				pointCount++
			case validWithComma && !validWithPoint:
				commaCount++
			case validWithPoint && valueWithPoint != valueWithComma && (ambiguous.cell == nil || math.Abs(valueWithPoint) > math.Abs(valueWithComma) || bytes.ContainsRune(ambiguous.cell, '.')):
				ambiguous.cell, ambiguous.line = cell, lines[i].number
			case validWithPoint && valueWithPoint == valueWithComma && math.Abs(valueWithPoint) < 1000:
				smallIntegerCount++
			}
		}
	}
	// 1.234 has a decimal point, unless semicolons and integers such as 987 suggest a thousands separator.
	if pointCount+commaCount == 0 && (bytes.ContainsRune(ambiguous.cell, ',') || ambiguous.cell != nil && d.separator == ';' && smallIntegerCount > 0) {
		return option.Needed("decimal", "line %d: %q could contain a decimal mark or a thousands separator: specify whether the decimal mark is a comma or a point", ambiguous.line, ambiguous.cell)
	}
	d.decimalMarkKnown = d.decimalMarkKnown || pointCount+commaCount > 0
	if commaCount > pointCount {
		d.decimalMark = ','
	}
	return nil
}
