// Package text has the formatting functions that messages and tables share.
package text

import (
	"fmt"
	"math"
	"strings"
)

// FormatList joins items with commas. It truncates the list after 12 items.
func FormatList[T any](items []T) string {
	const maxItems = 12
	var formatted []string
	for _, item := range items[:min(len(items), maxItems)] {
		formatted = append(formatted, fmt.Sprint(item))
	}
	if len(items) > maxItems {
		return fmt.Sprintf("%s and %d more", strings.Join(formatted, ", "), len(items)-maxItems)
	}
	return strings.Join(formatted, ", ")
}

// FormatCount formats n with the singular noun, pluralized unless n is 1: "1 pass", "2 passes".
func FormatCount(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s"), strings.HasSuffix(noun, "tch"):
		noun += "es"
	default:
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// EscapeCell prevents CSV formula injection: it prefixes an apostrophe to text that a spreadsheet would evaluate.
func EscapeCell(text string) string {
	if text != "" && strings.ContainsRune("=+-@\t\r", rune(text[0])) {
		return "'" + text
	}
	return text
}

// Appendf appends a formatted line, such as a note or a warning, to lines.
func Appendf(lines *[]string, format string, args ...any) {
	*lines = append(*lines, fmt.Sprintf(format, args...))
}

// FormatInterval formats the interval from startSample to endSample in minutes and seconds, or in
// samples if sampleRate, in Hz, is zero.
func FormatInterval(startSample, endSample int, sampleRate float64) string {
	if sampleRate <= 0 {
		return fmt.Sprintf("from about sample %d to %d", startSample, endSample)
	}
	formatTime := func(sample int) string {
		seconds := int(math.Round(float64(sample) / sampleRate))
		return fmt.Sprintf("%d:%02d", seconds/60, seconds%60)
	}
	if formatTime(startSample) == formatTime(endSample) {
		return "at about " + formatTime(startSample)
	}
	return fmt.Sprintf("from about %s to %s", formatTime(startSample), formatTime(endSample))
}
