package mix

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/series"
)

const maxMatrixBytes = 32 << 20

// loadMatrix reads a text file that holds a matrix in a syntax that [ParseMatrix] accepts.
func loadMatrix(path string) (*mat.Dense, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // read-only
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxMatrixBytes+1))
	if err != nil {
		return nil, err
	} else if len(text) > maxMatrixBytes {
		return nil, fmt.Errorf("%s is too large for a matrix: the limit is %d MiB", path, maxMatrixBytes>>20)
	}
	m, err := ParseMatrix(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// ParseMatrix parses a matrix written as "1,0.5;0.3,1", as "[[1, 0.5], [0.3, 1]]", or with one
// row per line. Commas or spaces delimit the numbers. With one row per line, semicolons or tabs may
// delimit them instead, and a comma is then the decimal separator. Lines that start with "# " are skipped,
// and so is a spreadsheet's "sep=;".
func ParseMatrix(text string) (*mat.Dense, error) {
	if json.Valid([]byte(text)) { // line breaks are insignificant in JSON
		text = strings.Join(strings.Fields(text), " ")
	}
	var lines []string
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("\r\n[]", r) }) {
		if line = strings.Trim(line, " \t,;\""); line != "" && !strings.HasPrefix(line, "# ") && line != "sep=" {
			lines = append(lines, line)
		}
	}
	hasDecimalComma := len(lines) > 1 && strings.ContainsAny(lines[0], ";\t") && !strings.Contains(lines[0], ",\t")
	if len(lines) == 1 {
		lines = strings.Split(lines[0], ";")
	}
	if len(lines) == 0 || len(lines) > series.MaxChannels {
		return nil, fmt.Errorf("the matrix has %d rows: it needs 1 to %d", len(lines), series.MaxChannels)
	}
	rows := make([][]float64, len(lines))
	for i, line := range lines {
		if hasDecimalComma {
			line = strings.NewReplacer(",", ".", ";", ",").Replace(line)
		}
		var err error
		if rows[i], err = parseMatrixRow(line); err != nil {
			return nil, fmt.Errorf("row %d of the matrix %w", i+1, err)
		} else if len(rows[i]) != len(rows[0]) {
			return nil, fmt.Errorf("row %d of the matrix has %d numbers, but row 1 has %d", i+1, len(rows[i]), len(rows[0]))
		}
	}
	return dense.FromRows(rows), nil
}

func parseMatrixRow(line string) (row []float64, err error) {
	for field := range strings.SplitSeq(strings.NewReplacer(`"`, "", "\u2212", "-").Replace(line), ",") {
		if strings.TrimSpace(field) == "" {
			return nil, errors.New("has an empty field")
		}
		for token := range strings.FieldsSeq(field) {
			v, err := strconv.ParseFloat(token, 64)
			if err != nil || math.IsNaN(v) || math.IsInf(v, 0) {
				return nil, fmt.Errorf("has %.20q, which is not a number", token)
			}
			row = append(row, v)
			if len(row) > series.MaxChannels {
				return nil, fmt.Errorf("has more than %d numbers", series.MaxChannels)
			}
		}
	}
	return row, nil
}
