package table

import (
	"math"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/bss/bss/internal/rapidseed"
)

func TestParseNumberMatchesStrconv(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.Float64Range(-1, 1).Draw(t, "mantissa") * math.Pow10(rapid.IntRange(-30, 30).Draw(t, "exponent"))
		text := strconv.FormatFloat(v, rapid.SampledFrom([]byte("feEg")).Draw(t, "format"), rapid.IntRange(-1, 25).Draw(t, "digits"), 64)
		expected, err := strconv.ParseFloat(text, 64)
		if err != nil {
			t.Fatal(err)
		}
		if got, _, ok := parseNumber([]byte(text), '.'); !ok || math.Abs(got-expected) > 5e-16*math.Abs(expected)+1e-280 {
			t.Fatalf("parseNumber(%q) = %v, expected %v", text, got, expected)
		}
	})
}
