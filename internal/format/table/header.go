package table

import (
	"bytes"
	"slices"
	"strings"

	"github.com/bss/bss/internal/format"
)

// findHeader searches precedingLines backward for the column names and units. It falls back to
// a comment line of matching width. maxRowWidth is the maximum cell count of the data rows.
func (t *layout) findHeader(precedingLines []line, maxRowWidth int) {
	var candidates, commentCandidates []classifiedRow
	for _, l := range slices.Backward(precedingLines) {
		target := &candidates
		if text := bytes.TrimSpace(l.text); isComment(text) {
			target, l.text = &commentCandidates, bytes.TrimLeft(text, "#%/ ")
		}
		r := t.classifyRow(l)
		if target == &candidates && r.usedWidth > 0 {
			t.titleLineCount++
		}
		if r, ok := t.matchHeader(r, maxRowWidth); ok && len(*target) < 3 {
			*target = append(*target, r)
		}
	}
	if candidates == nil {
		candidates = commentCandidates
	}
	if len(candidates) > 0 && areUnits(candidates[0].cells, len(candidates) == 1) {
		t.units, candidates = decodeLabels(candidates[0].cells), candidates[1:]
		t.titleLineCount--
	}
	if len(candidates) > 0 {
		t.names, t.headerLine, t.header = decodeLabels(candidates[0].cells), candidates[0].number, bytes.Clone(candidates[0].content())
		t.width = max(t.width, candidates[0].usedWidth)
		t.titleLineCount--
	}
	t.titleLineCount = max(t.titleLineCount, 0)
}

// matchHeader aligns the cells of r with the columns, and reports whether r names most of them.
func (t *layout) matchHeader(r classifiedRow, maxRowWidth int) (classifiedRow, bool) {
	for i := len(r.cells) - 1; i > 0 && t.separator == ' ' && r.width > t.width; i-- {
		if bytes.IndexAny(r.cells[i], "([") == 0 { // the unit of the preceding name
			r.cells = slices.Replace(r.cells, i-1, i+1, bytes.Join(r.cells[i-1:i+1], []byte(" ")))
			r.width, r.usedWidth = r.width-1, r.usedWidth-1
		}
	}
	// R writes no header cell for its row names, and a date and a time column may have one name.
	if r.width == t.width-1 && r.usedWidth > 1 && (t.kinds[0] > numberCell || bytes.HasPrefix(r.text, []byte(`"`))) {
		r.cells, r.width, r.usedWidth = slices.Insert(r.cells, 0, nil), r.width+1, r.usedWidth+1
	}
	nonEmptyCount := 0
	for i := range r.cells {
		if !isHorizontalRule(r.cells[i : i+1]) {
			nonEmptyCount++
		}
	}
	hasEnoughNames := 2*nonEmptyCount > min(t.width, maxColumns) || nonEmptyCount > 0 && len(r.cells[0]) == 0
	if t.separator != ' ' { // the last columns may have no cell in the leading lines
		maxRowWidth += maxRowWidth / 3
	}
	return r, hasEnoughNames && r.width >= t.width && r.usedWidth <= maxRowWidth
}

// isHorizontalRule reports whether cells contain only '-' and '='.
func isHorizontalRule(cells [][]byte) bool {
	return !slices.ContainsFunc(cells, func(cell []byte) bool { return len(bytes.Trim(cell, "-=")) > 0 })
}

func decodeLabels(cells [][]byte) []string {
	names := make([]string, len(cells))
	for i, cell := range cells {
		names[i] = strings.ReplaceAll(format.DecodeLabel(cell), `""`, `"`)
	}
	return names
}

// areUnits reports whether cells are a row of units. If isOnlyHeaderRow is set, a row of
// distinct units such as m,g,h is interpreted as names.
func areUnits(cells [][]byte, isOnlyHeaderRow bool) bool {
	nonEmptyCount, unitCount, distinct := 0, 0, map[string]bool{}
	for _, text := range decodeLabels(cells) {
		if text == "" || text == "-" {
			continue
		}
		nonEmptyCount++
		distinct[text] = true
		if isUnit(text) || strings.ContainsAny(text[:1], "([") {
			unitCount++
		}
	}
	return unitCount == nonEmptyCount && !isOnlyHeaderRow || len(distinct) < nonEmptyCount && 2*unitCount >= nonEmptyCount
}

func isUnit(text string) bool {
	if _, ok := parseTimeUnit(text); ok {
		return true
	}
	text = strings.NewReplacer("µ", "u", "μ", "u", "\uFFFD", "u", "micro", "u", "milli", "m").Replace(strings.ToLower(text))
	return slices.Contains(strings.Fields(
		"v mv uv nv volt volts mvolt mvolts uvolt uvolts ma ua ft pt nt ut ft/cm g mg m mm cm um m/s m/s2 m/s² m/s^2 deg deg/s rad rad/s °c °/s "+
			"pa kpa hpa bar mmhg hz bpm db % au a.u. count counts lsb unit units kg ohm kohm"), text)
}

// cutUnit splits a cell such as "12.5 uV". unit includes any leading space.
func cutUnit(cell []byte) (number, unit []byte) {
	end := bytes.LastIndexAny(cell, "0123456789") + 1
	if end > 0 && end < len(cell) && isUnit(string(bytes.TrimSpace(cell[end:]))) {
		return cell[:end], cell[end:]
	}
	return cell, nil
}
