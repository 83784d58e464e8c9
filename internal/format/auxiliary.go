package format

import (
	"slices"
	"strings"
	"unicode"

	"github.com/bss/bss/internal/eeg/montage"
	"github.com/bss/bss/series"
)

// Exclusion reasons that can result from either the name or the statistics of a signal.
const (
	ReasonClock   = "time"
	ReasonCounter = "index"
	reasonMarker  = "marker or status"
	reasonUnused  = "unused"
)

// scope specifies the files in which a name marks a signal as auxiliary, that is, recorded by
// a device in addition to its measurements.
type scope int

const (
	scopeAnyFile        scope = iota // any file that has another signal
	scopeMinority                    // if in the minority, or with biopotentials: motion may be the measured quantity
	scopeWithElectrodes              // only with biopotentials: elsewhere these words name measurements
)

type auxiliaryRule struct {
	reason   string
	scope    scope
	patterns string // space-separated; a final * matches any suffix, and a final + an axis letter (x, y, z)
}

// auxiliaryRules cover the channel names of OpenBCI, Muse, Emotiv, Unicorn, BITalino and the EDF+ standard texts.
var auxiliaryRules = [...]auxiliaryRule{
	{reasonMarker, scopeAnyFile, "status trigger* trig dtrig trg sti stim stimulus marker* mkr event events ttl sync interpolated headbandon validation"},
	{ReasonCounter, scopeAnyFile, "counter nseq packet package"},
	{ReasonClock, scopeAnyFile, "timestamp*"},
	{"battery", scopeAnyFile, "battery batt"},
	{reasonUnused, scopeAnyFile, "unused notused reserved"},
	{"contact quality", scopeMinority, "cq hsi quality impedance*"},
	{"motion", scopeMinority, "accel* gyro* magnetometer* quaternion* imu acc+ gyr+ mag+"},
	{reasonMarker, scopeWithElectrodes, "label class condition trial epoch annotation* photic button"},
	{ReasonCounter, scopeWithElectrodes, "index seq sequence"},
	{ReasonClock, scopeWithElectrodes, "time clock"},
	{"contact quality", scopeWithElectrodes, "eq resistance rssi"},
	{"motion", scopeWithElectrodes, "mot ax ay az gx gy gz xdir ydir zdir position"},
	{"band power", scopeWithElectrodes, "pow pm delta theta alpha beta gamma"},
	{"another sensor", scopeWithElectrodes, "analog digital other resp* temp temperature spo sao plet* ppg pulse gsr eda light sound snore flow airflow"},
}

// tokenizeName returns the words of name, its camel-case parts ("RawCq") and the concatenations
// of adjacent parts ("Not Used").
func tokenizeName(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range name {
		if unicode.IsLower(previous) && unicode.IsUpper(r) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(r)
		previous = r
	}
	parts := SplitWords(spaced.String())
	words := append(SplitWords(name), parts...)
	for i := 1; i < len(parts); i++ {
		words = append(words, parts[i-1]+parts[i])
	}
	return words
}

func (rule auxiliaryRule) matches(word string) bool {
	for pattern := range strings.SplitSeq(rule.patterns, " ") {
		last := len(pattern) - 1
		suffix, ok := strings.CutPrefix(word, pattern[:last])
		if word == pattern || ok && (pattern[last] == '*' || pattern[last] == '+' && (suffix == "x" || suffix == "y" || suffix == "z")) {
			return true
		}
	}
	return false
}

// findAuxiliaryRule returns the index of the first of auxiliaryRules that matches c, or -1.
func findAuxiliaryRule(c series.Channel) int {
	if c.Kind == series.Magnetometer || c.Kind == series.Gradiometer {
		return -1
	}
	words := tokenizeName(c.Name)
	// "EMG Temp" is an electrode over the temporal muscle, but "Alpha_TP9" and "POW.AF3" are not electrodes.
	hasTypePrefix := montage.InferKind(series.Channel{Name: strings.Join(words[:min(1, len(words))], "")}) != ""
	return slices.IndexFunc(auxiliaryRules[:], func(rule auxiliaryRule) bool {
		return (rule.scope != scopeWithElectrodes || !hasTypePrefix) && slices.ContainsFunc(words, rule.matches)
	})
}

// isElectrode reports whether the type or name of c identifies a biopotential or MEG channel.
func isElectrode(c series.Channel) bool {
	words := SplitWords(c.Name)
	return montage.InferKind(c) != "" || slices.Contains(words, "exg") ||
		slices.Contains(words, "raw") && montage.ParseSite(c.Name[strings.LastIndexAny(c.Name, "_ ")+1:]) != ""
}

func collectChannels(signals []Signal) (channels []series.Channel) {
	for _, s := range signals {
		channels = append(channels, s.Channel)
	}
	return channels
}

// assignKinds infers each signal's kind from its name, unless every electrode name may be a numbered sequence (P1, P2, ...).
func assignKinds(signals []Signal) {
	channels := collectChannels(signals)
	if slices.ContainsFunc(channels, func(c series.Channel) bool { return isElectrode(c) && !montage.IsNumberedSequence(c, channels) }) {
		for i, s := range signals {
			signals[i].Kind = montage.InferKind(s.Channel)
		}
	}
}

// restoreModelChannels includes again the auxiliary signals that are in modelChannels. Unnamed channels
// are matched by order, so they are restored only if too few channels remain.
func (f *File) restoreModelChannels(modelChannels []string) {
	includedCount := 0
	for _, s := range f.Signals {
		if s.ExclusionReason == "" {
			includedCount++
		}
	}
	for i, s := range f.Signals {
		if s.isAuxiliary && (f.Info.Named || includedCount < len(modelChannels)) && slices.Contains(modelChannels, s.Name) {
			f.Signals[i].ExclusionReason = ""
		}
	}
}

// ExcludeByName excludes the signals named like markers, counters, other sensors and so on.
// isDeviceExport is true if it excluded any, or if at least two signals are named as electrodes.
func ExcludeByName(signals []Signal) (isDeviceExport bool) {
	var groups [len(auxiliaryRules)][]int
	otherCount, electrodeCount, channels := 0, 0, collectChannels(signals)
	for i, s := range signals {
		if s.ExclusionReason != "" {
			continue
		}
		if ruleIndex := findAuxiliaryRule(s.Channel); ruleIndex >= 0 {
			groups[ruleIndex] = append(groups[ruleIndex], i)
			continue
		}
		otherCount++
		if isElectrode(s.Channel) && !montage.IsNumberedSequence(s.Channel, channels) {
			electrodeCount++
		}
	}
	hasBiopotentials := electrodeCount >= 2 // a single electrode cannot be separated
	for scope := scopeWithElectrodes; scope >= scopeAnyFile; scope-- {
		includedCount := 0
		for ruleIndex, rule := range auxiliaryRules {
			switch group := groups[ruleIndex]; {
			case rule.scope != scope:
			case hasBiopotentials, scope == scopeMinority && len(group) <= otherCount, scope == scopeAnyFile && otherCount > 0:
				for _, i := range group {
					signals[i].ExclusionReason, signals[i].isAuxiliary, isDeviceExport = rule.reason, true, true
				}
			default:
				includedCount += len(group)
			}
		}
		otherCount += includedCount
	}
	return isDeviceExport || hasBiopotentials
}
