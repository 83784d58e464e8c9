package audio

import (
	"cmp"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/option"
)

// Options override the values that Open would otherwise read from the file or infer.
type Options struct {
	// Rate is the sample rate in Hz.
	Rate float64 `json:"rate,omitempty"`
	// Include selects only these channels, and Exclude removes these. Each entry is a
	// case-insensitive name, a 1-based position, a glob pattern such as "EOG*", or an
	// electrode name: "Fp1" matches "EEG Fp1-REF".
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// Orientation applies to text tables and arrays.
	Orientation Orientation `json:"orientation,omitempty"`
	// Decimal applies to text tables.
	Decimal Decimal `json:"decimal,omitempty"`
	// Array names the array to read from an NPZ or MAT-file. By default it is the only one that can be a signal.
	Array string `json:"array,omitempty"`
	// Audio declares that a table or an array holds audio, so that the methods for audio apply.
	Audio bool `json:"audio,omitempty"`
	// AllChannels keeps the signals whose statistics are those of a marker, a counter or a clock.
	AllChannels bool `json:"all_channels,omitempty"`
	// Sources declares that the file holds source signals, which may be pulses or ramps.
	// No signal is then classified as a marker or a counter from its statistics alone.
	Sources bool `json:"-"`
	// Fitted lists the channel names of a fitted model that is to be applied. None of them is
	// excluded as a marker, a counter or another auxiliary signal.
	Fitted []string `json:"-"`
}

// Validate returns an [*option.Error] if o is invalid regardless of the file.
func (o Options) Validate() error {
	if o.Rate < 0 || !format.IsFinite(o.Rate) {
		return option.Invalid("rate", "the sample rate must be a positive number, not %g", o.Rate)
	}
	return cmp.Or(option.OneOf("orientation", o.Orientation, Orientations), option.OneOf("decimal", o.Decimal, Decimals))
}

// Settings lists the nonzero options of o in field order, with one Setting for
// each entry of Include and Exclude.
func (o Options) Settings() (settings []option.Setting) {
	if o.Rate != 0 {
		settings = append(settings, option.Set("rate", o.Rate))
	}
	for _, entry := range o.Include {
		settings = append(settings, option.Set("include", entry))
	}
	for _, entry := range o.Exclude {
		settings = append(settings, option.Set("exclude", entry))
	}
	if o.Orientation != "" {
		settings = append(settings, option.Set("orientation", o.Orientation))
	}
	if o.Decimal != "" {
		settings = append(settings, option.Set("decimal", o.Decimal))
	}
	if o.Array != "" {
		settings = append(settings, option.Set("array", o.Array))
	}
	if o.Audio {
		settings = append(settings, option.Setting{Name: "audio"})
	}
	if o.AllChannels {
		settings = append(settings, option.Setting{Name: "all-channels"})
	}
	return settings
}

// Orientation specifies which axis of a table or array holds the channels.
type Orientation string

// The orientations. The zero value treats the longer axis as time.
const (
	Columns Orientation = "columns" // a column for each channel
	Rows    Orientation = "rows"    // a row for each channel
)

// Orientations lists every Orientation.
var Orientations = []Orientation{Columns, Rows}

// Decimal is the decimal separator of a text table.
type Decimal string

// The decimal separators. The zero value detects the separator from the data.
const (
	Point Decimal = "point"
	Comma Decimal = "comma"
)

// Decimals lists every Decimal.
var Decimals = []Decimal{Point, Comma}
