// Package table reads delimited text tables (CSV, TSV, whitespace-separated) and writes CSV.
// It detects the encoding, separator, decimal mark, header, units and time axis.
package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/text"
)

// Format is a delimited text table. It has no magic number, so it is the fallback format.
var Format = format.Format{
	Name: "csv", DisplayName: "text table", Extensions: []string{".csv"},
	AmbiguousExtensions: []string{".tsv", ".txt", ".dat", ".asc", ".tab"},
	Parse:               parseFile,
	Write:               writeFile,
}

// content holds the values of a text table, parsed into a spool as float64. Each
// column is a signal, or each row if channelsInRows is set.
type content struct {
	format.Array
	layout           *layout
	channelsInRows   bool
	labelColumnCount int             // label columns before the samples, if channelsInRows
	signals          []format.Signal // the same slice as File.Signals
	stats            []columnStats   // per signal
	timeAxisIndices  []int           // signals that hold a time or a sample index
}

func parseFile(ctx context.Context, f *format.File, opts format.Options) error {
	if description, ok := identifySidecarFile(f.Path); ok {
		return &format.MismatchError{Reason: "it is " + description}
	}
	tableLayout, err := detectLayout(f.SectionFrom(0), opts.Decimal)
	if err != nil {
		return err
	}
	valueSpool := f.NewSpool()
	parsed, err := tableLayout.parseRows(ctx, valueSpool, f.SectionFrom(0))
	if err != nil {
		return err
	}
	if parsed.usedRowCount == 0 {
		return format.ErrNoSamples
	}
	reportLayout(f, tableLayout, parsed)
	c := &content{layout: tableLayout, Data: valueSpool, Type: format.NativeFloat64, Scale: 1, ChannelCount: tableLayout.width, SampleCount: parsed.usedRowCount, stats: parsed.columns}
	for c.labelColumnCount < len(parsed.columns)-1 && parsed.columns[c.labelColumnCount].invalidCount >= parsed.columns[c.labelColumnCount].numberCount {
		c.labelColumnCount++
	}
	// Column names imply one channel per column, regardless of the row count.
	if hasColumnNames := tableLayout.names != nil && !isNumber([]byte(tableLayout.names[len(tableLayout.names)/2])) && tableLayout.width <= maxColumns; !hasColumnNames || opts.Orientation != "" {
		c.channelsInRows = f.ChannelsAreRows(parsed.usedRowCount, tableLayout.width-c.labelColumnCount, opts)
	}
	names, units := tableLayout.names, tableLayout.units
	if c.channelsInRows {
		if parsed.extraCellRowCount > 0 { // the extra cells would be samples
			return parsed.firstExtraCellErr
		}
		units = nil
		if names, err = c.transpose(f); err != nil {
			return err
		}
	}
	if c.ChannelCount > maxColumns {
		return format.CheckChannelCount(c.ChannelCount)
	}
	c.describeSignals(names, units)
	f.Signals, f.Content, f.Storage, f.Info.Frames = c.signals, c, "text", c.SampleCount
	c.omitNonNumeric()
	if err := c.findTimeAxes(f); err != nil {
		return err
	}
	c.assignDefaultNames(f)
	return nil
}

// identifySidecarFile recognizes, by extension, the header and marker files of other
// formats. They contain rows of numbers, but their samples are in another file.
func identifySidecarFile(path string) (description string, ok bool) {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".hea":
		return "the header of a WFDB record; convert the record to EDF, as mit2edf does", true
	case ".vhdr":
		return "named like a BrainVision header, but lacks the identification line", true
	case ".vmrk":
		return "a BrainVision marker file; open the .vhdr file", true
	}
	return "", false
}

// reportLayout adds notes on the detected layout, and warnings on ignored data, to f.
func reportLayout(f *format.File, tableLayout *layout, parsed *parseResult) {
	headerSummary := "no header"
	if tableLayout.names != nil {
		headerSummary = fmt.Sprintf("header on line %d", tableLayout.headerLine)
	}
	if tableLayout.titleLineCount > 0 {
		headerSummary += fmt.Sprintf(", title lines skipped: %d", tableLayout.titleLineCount)
	}
	text.Appendf(&f.Notes, "read a table %s, from line %d; %s", tableLayout.dialect, tableLayout.firstRowLine, headerSummary)
	if parsed.footer.text != nil {
		text.Appendf(&f.Notes, "the table ends before line %d: %q", parsed.footer.number, formatExcerpt(parsed.footer.content()))
	}
	if parsed.extraCellRowCount > 0 {
		text.Appendf(&f.Warnings, "ignored the extra cells of %s, first on %v", text.FormatCount(parsed.extraCellRowCount, "row"), parsed.firstExtraCellErr)
	}
	if parsed.truncatedLine > 0 {
		text.Appendf(&f.Warnings, "the file is truncated: line %d is incomplete, and was ignored", parsed.truncatedLine)
	}
}

// transpose makes each row a signal, and returns the label in the first cell of each row, if any.
func (c *content) transpose(f *format.File) (names []string, err error) {
	var combinedStats columnStats
	for _, stats := range c.stats[c.labelColumnCount:] {
		combinedStats.merge(stats)
	}
	if combinedStats.invalidCount > 0 {
		return nil, combinedStats.firstInvalidErr
	}
	if c.SampleCount > maxColumns {
		return nil, format.CheckChannelCount(c.SampleCount)
	}
	c.Stride, c.Start = c.ChannelCount, int64(c.labelColumnCount*c.Type.Size)
	c.ChannelCount, c.SampleCount = c.SampleCount, c.ChannelCount-c.labelColumnCount
	c.stats = slices.Repeat([]columnStats{combinedStats}, c.ChannelCount)
	if c.labelColumnCount == 0 {
		return nil, nil
	}
	for l, err := range c.readRows(f) {
		if err != nil {
			return nil, err
		}
		names = append(names, decodeLabels(slices.Collect(c.layout.splitLeadingCells(l)))[0])
	}
	return names, nil
}

// describeSignals sets the name, unit and quantization step of each signal. A name such
// as "Cz (uV)" also gives the unit.
func (c *content) describeSignals(names, units []string) {
	c.signals = make([]format.Signal, c.ChannelCount)
	for i := range c.signals {
		s := &c.signals[i]
		s.Step = c.stats[i].estimateStep()
		if i < len(units) {
			s.Unit = strings.Trim(units[i], "()[]")
		}
		if !c.channelsInRows && i < len(c.layout.unitSuffixes) {
			s.Unit = cmp.Or(s.Unit, format.DecodeLabel(c.layout.unitSuffix(i)))
		}
		if i < len(names) {
			s.Name = names[i]
		}
		if unitStart := strings.LastIndexAny(s.Name, "(["); unitStart > 0 && isUnit(strings.Trim(s.Name[unitStart:], "()[] ")) {
			s.Name, s.Unit = strings.TrimSpace(s.Name[:unitStart]), strings.Trim(s.Name[unitStart:], "()[] ")
		}
	}
}

// omitNonNumeric excludes the signals whose cells are mostly text or mostly empty.
func (c *content) omitNonNumeric() {
	mostPopulated := slices.MaxFunc(c.stats, func(a, b columnStats) int { return a.numberCount - b.numberCount })
	for i, stats := range c.stats {
		if stats.invalidCount > stats.numberCount {
			c.signals[i].ExclusionReason = "text"
		} else if 4*stats.numberCount <= mostPopulated.numberCount { // e.g. event codes, whose missing samples would propagate to every source
			c.signals[i].ExclusionReason = "mostly empty"
		} else if !c.channelsInRows && i >= c.layout.minWidth && stats.numberCount < mostPopulated.numberCount {
			c.signals[i].ExclusionReason = "missing from some rows"
		}
	}
}

// assignDefaultNames gives each signal a unique name. Unnamed channels are numbered
// without counting the excluded columns, as they would be in an array.
func (c *content) assignDefaultNames(f *format.File) {
	channelCount := 0
	for i := range c.signals {
		s := &c.signals[i]
		if s.ExclusionReason != "" {
			s.Name = cmp.Or(s.Name, fmt.Sprintf("column %d", i+1))
			continue
		}
		channelCount++
		f.Info.Named = f.Info.Named || s.Name != "" && !isNumber([]byte(s.Name))
		s.Name = cmp.Or(s.Name, fmt.Sprintf("ch%d", channelCount))
	}
	f.MakeNamesUnique()
}

// Prepare rejects a selected channel that contains a non-numeric cell.
func (c *content) Prepare(_ context.Context, f *format.File) error {
	for i, s := range c.signals {
		if (s.ExclusionReason == format.ReasonClock || s.ExclusionReason == format.ReasonCounter) && !slices.Contains(f.Selected, i) {
			c.timeAxisIndices = append(c.timeAxisIndices, i)
		}
	}
	var selectedStats columnStats
	for _, i := range f.Selected {
		selectedStats.merge(c.stats[i])
	}
	if selectedStats.invalidCount > 0 {
		return selectedStats.firstInvalidErr
	}
	return c.FitToFloat32(f)
}

var errInputChanged = errors.New("the input has changed since it was opened")

// rowCount is the number of data rows in the file.
func (c *content) rowCount() int {
	if c.channelsInRows {
		return c.ChannelCount
	}
	return c.SampleCount
}

// readRows reads the data rows from the file again, as text.
func (c *content) readRows(f *format.File) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		remainingRows := c.rowCount()
		for l, err := range readLines(f.SectionFrom(0)) {
			if err == nil && !c.layout.isRow(l, l.content()) {
				continue
			}
			remainingRows--
			if !yield(l, err) || remainingRows == 0 {
				return
			}
		}
		yield(line{}, errInputChanged)
	}
}
