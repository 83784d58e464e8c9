package metrics

import (
	"encoding/json"
	"math"
	"strconv"
)

// Limit is the bound on the magnitude of every metric, in dB: a perfect estimate scores
// Limit instead of infinity.
const Limit = 120

// Decibels is a metric in dB that may be undefined. Undefined is NaN, and null in JSON.
type Decibels float64

func undefinedDecibels() Decibels { return Decibels(math.NaN()) }

// Defined reports whether d has a value.
func (d Decibels) Defined() bool { return !math.IsNaN(float64(d)) }

// String formats d with one decimal, or as "-" if it is undefined.
func (d Decibels) String() string {
	if !d.Defined() {
		return "-"
	}
	return strconv.FormatFloat(math.Round(float64(d)*10)/10+0, 'f', 1, 64) // adding zero turns -0 into 0
}

// MarshalJSON implements json.Marshaler.
func (d Decibels) MarshalJSON() ([]byte, error) {
	if !d.Defined() {
		return []byte("null"), nil
	}
	return json.Marshal(float64(d))
}

// UnmarshalJSON implements json.Unmarshaler.
func (d *Decibels) UnmarshalJSON(data []byte) error {
	*d = undefinedDecibels()
	return json.Unmarshal(data, (*float64)(d)) // null leaves *d undefined
}

// computeRatioDB returns 10 log10(signalEnergy / errorEnergy), clamped to ±Limit. Either
// energy may be slightly negative due to rounding.
func computeRatioDB(signalEnergy, errorEnergy float64) float64 {
	if signalEnergy <= 0 {
		return -Limit
	}
	return max(-Limit, min(Limit, 10*math.Log10(signalEnergy/max(errorEnergy, 0))))
}
