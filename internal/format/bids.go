package format

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/bss/bss/internal/eeg/montage"
	"github.com/bss/bss/internal/sidecar"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// readSidecars applies the BIDS channels.tsv and events.tsv of f, if any.
func (f *File) readSidecars() error {
	for _, s := range []struct {
		suffix, column string
		apply          func(table sidecar.Table, fileName string) error
	}{{sidecar.Channels, "name", f.applyChannelsTable}, {sidecar.Events, "onset", f.applyEventsTable}} {
		path := sidecar.FindTable(f.Path, s.suffix)
		if path == "" {
			continue
		}
		table, err := sidecar.ReadTable(path, s.column)
		if err == nil {
			err = s.apply(table, filepath.Base(path))
		}
		if err != nil {
			return fmt.Errorf("its sidecar %s: %w", path, err)
		}
		f.SidecarPaths = append(f.SidecarPaths, path)
	}
	return nil
}

// applyChannelsTable sets channel kinds and bad-channel marks from channels.tsv, overriding those in the file.
func (f *File) applyChannelsTable(table sidecar.Table, fileName string) error {
	if len(table.Rows) > 2*series.MaxChannels {
		return fmt.Errorf("it lists %d channels; the limit is %d", len(table.Rows), 2*series.MaxChannels)
	}
	flagged := make([]bool, len(f.Signals))
	var unlisted []string
	for i, row := range f.matchTableRows(table, fileName) {
		s := &f.Signals[i]
		if row < 0 {
			if s.ExclusionReason == "" {
				unlisted = append(unlisted, s.Name)
			}
			continue
		}
		kind, isNonBiosignal := ParseChannelType(table.Cell(row, "type"))
		s.Kind, flagged[i] = cmp.Or(kind, s.Kind), isNonBiosignal
		if kind != "" && s.ExclusionReason == ReasonNotBiosignal {
			s.ExclusionReason = ""
		}
		switch status := strings.ToLower(table.Cell(row, "status")); {
		case status == "bad" && (s.ExclusionReason == "" || s.isAuxiliary):
			s.ExclusionReason = ReasonMarkedBad
		case status == "good" && s.ExclusionReason == ReasonMarkedBad:
			s.ExclusionReason = ""
		case !slices.Contains([]string{"good", "bad", "n/a", ""}, status):
			return fmt.Errorf("the status of %s is %.40q, not good, bad or n/a", s.Name, status)
		}
	}
	f.ExcludeFlagged(ReasonNotBiosignal, flagged)
	text.Appendf(&f.Notes, "channel types and bad-channel marks come from %s", fileName)
	if unlisted != nil {
		text.Appendf(&f.Warnings, "%s does not list %s", fileName, text.FormatList(unlisted))
	}
	return nil
}

// matchTableRows returns each signal's row in channels.tsv, or -1. Rows are matched by name: exactly, or in any case and
// Unicode normalization form, or else by the electrode that the name holds. The table lists the channels in file order, so
// the others get the row at their index, with a warning, but only if every match by name confirms that order.
func (f *File) matchTableRows(table sidecar.Table, fileName string) []int {
	names, rows := make([]string, len(table.Rows)), slices.Repeat([]int{-1}, len(f.Signals))
	for row := range names {
		names[row] = DecodeLabel([]byte(table.Cell(row, "name")))
	}
	isEqual := func(a, b string) bool { return a == b }
	isEquivalent := func(a, b string) bool { return strings.EqualFold(norm.NFC.String(a), norm.NFC.String(b)) }
	isSameElectrode := func(a, b string) bool { return montage.Matches(a, b) || montage.Matches(b, a) }
	for _, matches := range []func(a, b string) bool{isEqual, isEquivalent, isSameElectrode} {
		for i, s := range f.Signals {
			if rows[i] >= 0 {
				continue
			}
			candidates := slices.DeleteFunc(series.Indices(len(names)), func(row int) bool { return !matches(names[row], s.Name) || slices.Contains(rows, row) })
			if len(candidates) == 1 {
				rows[i] = candidates[0]
			}
		}
	}
	isInFileOrder := len(names) == len(rows)
	for i, row := range rows {
		isInFileOrder = isInFileOrder && (row < 0 || row == i)
	}
	if i := slices.Index(rows, -1); i >= 0 && isInFileOrder {
		text.Appendf(&f.Warnings, "%s names some channels differently, such as %q for %q, so those were matched by position", fileName, names[i], f.Signals[i].Name)
		return series.Indices(len(rows))
	}
	return rows
}

// parseSeconds parses a time in events.tsv, which a spreadsheet may have saved with a decimal comma.
func parseSeconds(cell string) (seconds float64, ok bool) {
	seconds, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	if err != nil || !IsFinite(seconds) {
		return 0, false
	}
	return seconds, true
}

// applyEventsTable marks the bad segments listed in events.tsv, whose times are in seconds. It also
// stores the events if the file has none.
func (f *File) applyEventsTable(table sidecar.Table, _ string) error {
	var events []Event
	for row := range table.Rows {
		label, durationCell := cmp.Or(table.Cell(row, "trial_type"), table.Cell(row, "value")), table.Cell(row, "duration")
		onset, hasOnset := parseSeconds(table.Cell(row, "onset"))
		duration, hasDuration := parseSeconds(durationCell)
		switch isBad := HasBadPrefix(label); {
		case isBad && !hasOnset:
			return fmt.Errorf("the onset of %.40q is %.40q, not a number", label, table.Cell(row, "onset"))
		case isBad && !hasDuration && durationCell != "" && !strings.EqualFold(durationCell, "n/a"):
			return fmt.Errorf("the duration of %.40q is %.40q, not a number or n/a", label, durationCell)
		case hasOnset:
			events = append(events, Event{DecodeText([]byte(label)), onset * f.Info.Rate, duration * f.Info.Rate, isBad})
		}
	}
	if f.Events == nil {
		f.Events = events
	}
	f.MarkBadSegments(events)
	return nil
}
