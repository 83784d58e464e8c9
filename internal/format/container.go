package format

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// NamedArray is an array of real numbers in a container such as an NPZ or MAT-file.
type NamedArray struct {
	Name  string
	Shape []int
}

func (a NamedArray) String() string {
	return fmt.Sprintf("%s (%s)", SanitizeLine([]byte(a.Name)), strings.ReplaceAll(strings.Trim(fmt.Sprint(a.Shape), "[]"), " ", " x "))
}

// isScalar reports whether a has exactly one element.
func (a NamedArray) isScalar() bool {
	return !slices.ContainsFunc(a.Shape, func(length int) bool { return length != 1 })
}

// isMultichannel reports whether a can be a signal of several channels. A vector of times, a mixing
// matrix and a table of electrode positions cannot.
func (a NamedArray) isMultichannel() bool {
	const minSampleCount, minSamplesPerChannel = 300, 4
	shape := slices.Sorted(slices.Values(a.Shape))
	switch len(shape) {
	case 2:
		return shape[0] >= 2 && shape[0] <= series.MaxChannels && shape[1] >= max(minSampleCount, minSamplesPerChannel*shape[0])
	case 3:
		return shape[0] >= 2 && shape[1]*shape[2] >= minSampleCount
	}
	return false
}

// ChooseArray returns the index of the array that opts.Array names, or else of the only one that can be a signal.
func (f *File) ChooseArray(arrays []NamedArray, opts Options) (int, error) {
	filter := func(keep func(NamedArray) bool) []NamedArray {
		return slices.DeleteFunc(slices.Clone(arrays), func(a NamedArray) bool { return !keep(a) })
	}
	nonScalars := filter(func(a NamedArray) bool { return !a.isScalar() && !slices.Contains(a.Shape, 0) })
	if len(nonScalars) == 0 {
		return 0, &MismatchError{Reason: "it holds no array of real numbers"}
	}
	candidates := filter(NamedArray.isMultichannel)
	switch {
	case opts.Array != "":
		if candidates = filter(func(a NamedArray) bool { return a.Name == opts.Array }); len(candidates) == 0 {
			return 0, option.Needed("array", "it has no array %q of real numbers, but has %s", opts.Array, text.FormatList(nonScalars))
		}
	case len(candidates) == 0 && len(nonScalars) == 1:
		candidates = nonScalars
	case len(candidates) == 0:
		return 0, option.Needed("array", "none of its arrays is clearly a multichannel signal: %s", text.FormatList(nonScalars))
	case len(candidates) > 1:
		return 0, option.Needed("array", "several of its arrays can be the signal: %s", text.FormatList(candidates))
	}
	if len(nonScalars) > 1 && opts.Array == "" {
		text.Appendf(&f.Notes, "read the array %v, the only one that can be a multichannel signal", candidates[0])
	}
	return slices.IndexFunc(arrays, func(a NamedArray) bool { return a.Name == candidates[0].Name }), nil
}

// FindRateArray returns the index of a scalar whose name means the sample rate, or -1.
func FindRateArray(arrays []NamedArray) int {
	rateNames := []string{"fs", "sr", "rate", "srate", "sfreq", "fsample", "samplerate", "samplingrate", "samplingfrequency"}
	return slices.IndexFunc(arrays, func(a NamedArray) bool {
		return a.isScalar() && slices.Contains(rateNames, strings.Join(SplitWords(a.Name), ""))
	})
}

// SetRateFromArray sets the sample rate to the value of the scalar called name, if that is a valid rate.
func (f *File) SetRateFromArray(name string, rate float64) {
	if rate > 0 && IsFinite(rate) {
		f.Info.Rate, f.RateSource = rate, "the array "+SanitizeLine([]byte(name))
	}
}

// MaxInflatedBytes is the limit on what the compressed arrays of a file may inflate to: 64 MiB plus 100 times its size.
// Samples have a compression ratio below 10, and an event table one of about 50.
func MaxInflatedBytes(fileBytes int64) int64 { return 64<<20 + 100*fileBytes }
