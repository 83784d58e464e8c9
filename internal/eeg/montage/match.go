package montage

import (
	"cmp"
	"slices"
	"strings"
)

// Matches reports whether the channel name begins with the tokens of entry, ignoring a type prefix,
// case and punctuation, and treating legacy 10-20 labels as their modern equivalents: "T7" matches
// "EEG T3-REF". A glob pattern matches nothing.
func Matches(entry, name string) bool {
	entryTokens, nameTokens := tokenize(entry), tokenize(name)
	isSameToken := func(a, b string) bool { return cmp.Or(ParseSite(a), a) == cmp.Or(ParseSite(b), b) }
	hasEntryPrefix := func(tokens []string) bool {
		return len(tokens) >= len(entryTokens) && slices.EqualFunc(tokens[:len(entryTokens)], entryTokens, isSameToken)
	}
	hasTypePrefix := len(nameTokens) > 0 && slices.Contains([]string{"EOG", "ECG", "EKG", "EMG", "POL", "RAW"}, nameTokens[0])
	return len(entryTokens) > 0 && !strings.ContainsAny(entry, "*?[") && (hasEntryPrefix(nameTokens) || hasTypePrefix && hasEntryPrefix(nameTokens[1:]))
}
