package format

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/html/charset"

	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// SanitizeLine converts text from a file to one printable line of valid UTF-8.
func SanitizeLine(raw []byte) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(string(raw), "\uFFFD"), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	}), " ")
}

// DecodeLabel decodes and sanitizes a channel name or unit, which may be in UTF-8 or Windows-1252.
func DecodeLabel(raw []byte) string { return SanitizeLine([]byte(DecodeText(raw))) }

// DecodeText decodes UTF-8 or Windows-1252 text, preserving whitespace.
func DecodeText(raw []byte) string {
	raw = append(slices.Clip(raw), ' ') // the detector ignores a final non-ASCII character, which may be truncated
	encoding, _, _ := charset.DetermineEncoding(raw, "")
	decoded, _ := encoding.NewDecoder().Bytes(raw) // invalid bytes are replaced
	return strings.TrimSuffix(string(decoded), " ")
}

// SplitWords returns the runs of letters in name, in lower case.
func SplitWords(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) })
}

// NewNumberedSignals returns count signals named ch1, ch2, ..., with the quantization step step.
func NewNumberedSignals(count int, step float64) []Signal {
	signals := make([]Signal, count)
	for i, c := range series.Numbered("ch", count) {
		signals[i].Name, signals[i].Step = c.Name, step
	}
	return signals
}

// MakeNamesUnique gives unnamed signals a default name, and duplicate names a numeric suffix.
func (f *File) MakeNamesUnique() {
	reserved, seen := map[string]bool{}, map[string]bool{}
	for _, c := range f.Signals {
		reserved[c.Name] = true
	}
	var renamed []string
	for i, c := range f.Signals {
		name := c.Name
		if name == "" || seen[name] {
			stem := name
			if name == "" {
				stem = "ch" + strconv.Itoa(i+1)
			}
			name = stem
			for suffix := 2; reserved[name]; suffix++ {
				name = stem + "-" + strconv.Itoa(suffix)
			}
			if c.Name != "" {
				renamed = append(renamed, name)
			}
		}
		f.Signals[i].Name, reserved[name], seen[name] = name, true, true
	}
	if renamed != nil {
		text.Appendf(&f.Notes, "duplicate channel names were given a suffix: %s", text.FormatList(renamed))
	}
}
