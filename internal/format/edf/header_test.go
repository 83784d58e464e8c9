package edf

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/bss/bss/internal/format"
	_ "github.com/bss/bss/internal/rapidseed"
)

func TestSetRangeContainsValues(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		scale := math.Pow10(rapid.IntRange(-20, 20).Draw(t, "exponent"))
		bounds := rapid.SliceOfN(rapid.IntRange(-1e6, 1e6), 2, 2).Draw(t, "ends")
		expected := format.Range{Min: scale * float64(slices.Min(bounds)) / 7, Max: scale * float64(slices.Max(bounds)) / 7}
		var s signalHeader
		if err := s.setRange(expected, format.Int16LE); err != nil {
			t.Fatal(err)
		}
		if got := s.physicalRange(); !s.canRepresent(expected, format.Int16LE) || expected.Min < expected.Max && got.Peak() > 1.2*expected.Peak() {
			t.Fatalf("values in %v have the declared physical range %v", expected, got)
		}
	})
}
