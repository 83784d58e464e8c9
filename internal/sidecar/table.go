package sidecar

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxBytes is the maximum size of a sidecar: enough for about 300,000 events.
const maxBytes = 16 << 20

// ReadText returns the text of a sidecar, decoded according to any byte-order mark. Its errors do not name the file.
func ReadText(path string) ([]byte, error) {
	switch stat, err := os.Stat(path); {
	case err != nil:
		return nil, errors.Unwrap(err)
	case !stat.Mode().IsRegular():
		return nil, errors.New("is not a regular file")
	case stat.Size() > maxBytes:
		return nil, fmt.Errorf("has %d bytes; the limit is %d", stat.Size(), maxBytes)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	return text, err
}

// Table is a file of tab-separated values.
type Table struct {
	Header []string
	Rows   [][]string
}

// ParseTable parses a table whose header must contain requiredColumn. It skips empty rows. Each line is a row:
// BIDS quotes only the cells that contain a tab, so a stray quotation mark is text, and cannot hide later rows.
func ParseTable(text []byte, requiredColumn string) (t Table, err error) {
	for line := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '\r' || r == '\n' }) {
		switch row := splitRow(line); {
		case strings.TrimSpace(strings.Join(row, "")) == "":
		case t.Header == nil:
			t.Header = row
		default:
			t.Rows = append(t.Rows, row)
		}
	}
	if t.ColumnIndex(requiredColumn) < 0 {
		return t, fmt.Errorf("its tab-separated header has no column %q; its first line is %.60q", requiredColumn, strings.Join(t.Header, "\t"))
	}
	return t, nil
}

// splitRow returns the cells of a line, unquoted if its quoting is well-formed.
func splitRow(line string) []string {
	if strings.Contains(line, `"`) {
		r := csv.NewReader(strings.NewReader(line))
		r.Comma = '\t'
		if row, err := r.Read(); err == nil {
			return row
		}
	}
	row := strings.Split(line, "\t")
	for i, cell := range row {
		if unquoted, err := strconv.Unquote(cell); err == nil && cell[0] == '"' {
			row[i] = unquoted
		}
	}
	return row
}

// ReadTable is ReadText followed by ParseTable.
func ReadTable(path, requiredColumn string) (Table, error) {
	text, err := ReadText(path)
	if err != nil {
		return Table{}, err
	}
	return ParseTable(text, requiredColumn)
}

// ColumnIndex returns the index of the column name, or -1. It ignores case, and takes spaces and hyphens for underscores.
func (t Table) ColumnIndex(name string) int {
	normalizeSeparator := func(r rune) rune {
		if r == ' ' || r == '-' {
			return '_'
		}
		return r
	}
	return slices.IndexFunc(t.Header, func(cell string) bool {
		return strings.EqualFold(strings.Map(normalizeSeparator, strings.TrimSpace(cell)), name)
	})
}

// Cell returns the trimmed value at row and column, or "".
func (t Table) Cell(row int, column string) string {
	if c := t.ColumnIndex(column); c >= 0 && c < len(t.Rows[row]) {
		return strings.TrimSpace(t.Rows[row][c])
	}
	return ""
}
