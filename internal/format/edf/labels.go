package edf

import (
	"fmt"
	"strconv"
	"strings"
)

// toASCII transliterates text to the printable ASCII that a header allows.
func toASCII(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == 'µ' || r == 'μ':
			out.WriteByte('u')
		case r == '°':
			out.WriteString("deg")
		case r == '²':
			out.WriteString("^2")
		case r == 'Ω':
			out.WriteString("Ohm")
		case r < ' ' || r > '~':
			out.WriteByte('_')
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// normalizeUnit returns the EDF+ spelling of a voltage unit. MNE interprets any other spelling as volts.
func normalizeUnit(unit string) string {
	unit = toASCII(unit)
	switch strings.TrimSuffix(strings.ToLower(unit), "s") {
	case "uv", "uvolt", "microv", "microvolt":
		return "uV"
	case "mv", "mvolt", "milliv", "millivolt":
		return "mV"
	}
	return unit
}

// makeUniqueLabels shortens names to the width of the label field, keeping them distinct from each
// other and from the labels of copiedSignals. It elides the middle of a long name, because
// names often differ only in their suffix. renamed describes each change.
func makeUniqueLabels(names []string, copiedSignals []*signalHeader) (labels, renamed []string) {
	width, usedLabels := fieldLabel.width, map[string]bool{}
	for _, s := range copiedSignals {
		usedLabels[s.name()] = true
	}
	labels = make([]string, len(names))
	for i, name := range names { // reserve the valid names first, so that they stay unchanged
		if name == toASCII(name) && len(name) <= width && !usedLabels[name] && !isAnnotationLabel(name) {
			labels[i], usedLabels[name] = name, true
		}
	}
	for i, name := range names {
		if labels[i] == name {
			continue
		}
		stem := toASCII(name)
		if len(stem) > width {
			stem = stem[:width/2] + "~" + stem[len(stem)-width/2+1:]
		}
		label := stem
		for n := 2; usedLabels[label] || isAnnotationLabel(label); n++ {
			suffix := "-" + strconv.Itoa(n)
			label = stem[:min(len(stem), width-len(suffix))] + suffix
		}
		labels[i], usedLabels[label] = label, true
		renamed = append(renamed, fmt.Sprintf("%q is %q", name, label))
	}
	return labels, renamed
}
