package format

import (
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/bss/bss/internal/eeg/montage"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// ListExclusionReasons returns why each signal is excluded, or "" if it is selected as a channel.
// All formats use this rule.
func ListExclusionReasons(signals []Signal, opts Options) ([]string, error) {
	included, err := matchEntries("include", opts.Include, signals, func(s Signal) bool { return s.ExclusionReason == "" })
	if err != nil {
		return nil, err
	}
	excluded, err := matchEntries("exclude", opts.Exclude, signals, func(Signal) bool { return true })
	if err != nil {
		return nil, err
	}
	reasons := make([]string, len(signals))
	for i, s := range signals {
		switch {
		case excluded[i], len(opts.Include) > 0 && !included[i]:
			reasons[i] = "as requested"
		case !included[i]:
			reasons[i] = s.ExclusionReason
		}
	}
	return reasons, nil
}

// excludeAuxiliaries excludes the auxiliary signals that a device records with its measurements.
func (f *File) excludeAuxiliaries(ctx context.Context, opts Options) (err error) {
	isDeviceExport := f.Info.Named && ExcludeByName(f.Signals)
	if !opts.HoldsSources {
		err = f.excludeByStatistics(ctx, isDeviceExport)
	}
	f.restoreModelChannels(opts.ModelChannels)
	assignKinds(f.Signals)
	if f.RateSource != "" && f.Info.Rate > 0 && opts.Rate == 0 {
		text.Appendf(&f.Notes, "the sample rate of %g Hz comes from %s", f.Info.Rate, f.RateSource)
	}
	return err
}

// selectChannels makes channels of the signals that are not excluded, and lists the others in f.Notes.
func (f *File) selectChannels(opts Options) error {
	exclusionReasons, err := ListExclusionReasons(f.Signals, opts)
	if err != nil {
		return err
	}
	var reasons, notes []string
	namesByReason := map[string][]string{}
	for i, reason := range exclusionReasons {
		if reason == "" {
			f.Selected, f.Info.Channels = append(f.Selected, i), append(f.Info.Channels, f.Signals[i].Channel)
			continue
		}
		if namesByReason[reason] == nil {
			reasons = append(reasons, reason)
		}
		namesByReason[reason] = append(namesByReason[reason], f.Signals[i].Name)
	}
	for _, reason := range reasons {
		text.Appendf(&notes, "excluded (%s): %s", reason, text.FormatList(namesByReason[reason]))
	}
	if len(f.Selected) == 0 {
		optionName := "include"
		if len(opts.Exclude) > 0 {
			optionName = "exclude"
		}
		return option.Needed(optionName, "no channel remains: %s", strings.Join(notes, "; "))
	}
	f.Notes = append(f.Notes, notes...)
	return CheckChannelCount(len(f.Selected))
}

// matchEntries reports which signals the entries of an option match. An entry is tried as an exact
// name, a case-insensitive name, a 1-based position, a glob pattern (which matches only eligible
// signals) and an electrode name, in that order.
func matchEntries(optionName string, entries []string, signals []Signal, isEligible func(Signal) bool) ([]bool, error) {
	names := make([]string, len(signals))
	for i, s := range signals {
		names[i] = s.Name
	}
	matched := make([]bool, len(names))
	for _, entry := range entries {
		entry = strings.TrimSpace(entry)
		found := false
		matchesElectrode := func(i int) bool { return montage.Matches(entry, names[i]) }
		for _, matches := range []func(i int) bool{
			func(i int) bool { return names[i] == entry },
			func(i int) bool {
				return strings.EqualFold(strings.TrimRight(names[i], "."), strings.TrimRight(entry, "."))
			},
			func(i int) bool { return strconv.Itoa(i+1) == entry },
			func(i int) bool { return matchesPattern(entry, names[i]) && isEligible(signals[i]) },
			func(i int) bool { return matchesElectrode(i) && isEligible(signals[i]) },
			matchesElectrode,
		} {
			for i := range names {
				if matches(i) {
					matched[i], found = true, true
				}
			}
			if found {
				break
			}
		}
		if !found {
			return nil, option.Needed(optionName, "no channel is called %q; there are %s", entry, text.FormatList(names))
		}
	}
	return matched, nil
}

// matchesPattern is a case-insensitive path.Match in which a slash is an ordinary character.
func matchesPattern(pattern, name string) bool {
	normalize := func(s string) string { return strings.ReplaceAll(strings.ToLower(s), "/", "\x00") }
	ok, _ := path.Match(normalize(pattern), normalize(name)) // a malformed pattern matches nothing
	return ok
}

// CheckChannelCount returns an error unless channelCount is in [1, series.MaxChannels].
func CheckChannelCount(channelCount int) error {
	if channelCount < 1 || channelCount > series.MaxChannels {
		return fmt.Errorf("%d channels: the channel count must be between 1 and %d", channelCount, series.MaxChannels)
	}
	return nil
}

// ChannelsAreRows reports whether each row is a channel. The longer axis is time unless opts.Orientation is set.
func (f *File) ChannelsAreRows(rowCount, columnCount int, opts Options) bool {
	if opts.Orientation == "" && columnCount > rowCount {
		text.Appendf(&f.Notes, "%s of %d values: read each row as a channel", text.FormatCount(rowCount, "row"), columnCount)
		return true
	}
	return opts.Orientation == Rows
}

// InvertSelection maps each of signalCount signals to its index in selected, or to -1.
func InvertSelection(selected []int, signalCount int) []int {
	rows := make([]int, signalCount)
	for c := range rows {
		rows[c] = -1
	}
	for i, c := range selected {
		rows[c] = i
	}
	return rows
}

// MakeIndices returns 0, 1, ..., n-1: the selection of all n signals.
func MakeIndices(n int) []int {
	indices := make([]int, n)
	for i := range indices {
		indices[i] = i
	}
	return indices
}
