package pca

import (
	"strconv"

	"github.com/bss/bss/internal/text"
)

// ComponentTable returns a header, and a row for each component.
func (p *Result) ComponentTable() [][]string {
	header := []string{"component", "variance", "share"}
	for _, name := range p.Channels {
		header = append(header, text.EscapeCell(name))
	}
	table := [][]string{header}
	for i, row := range p.Components {
		table = append(table, formatNumberedRow(i+1, append([]float64{p.Variance[i], p.Share[i]}, row...)...))
	}
	return table
}

// CurveTable returns a header, and a row for each point of the learning curve.
func (p *Result) CurveTable() [][]string {
	table := [][]string{{"update", "error", "angle_degrees"}}
	for _, point := range p.Curve {
		table = append(table, formatNumberedRow(point.Update, point.Error, point.Angle))
	}
	return table
}

func formatNumberedRow(number int, values ...float64) []string {
	row := []string{strconv.Itoa(number)}
	for _, v := range values {
		row = append(row, strconv.FormatFloat(v, 'g', -1, 64))
	}
	return row
}
