package montage

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/bss/bss/series"
)

func TestProjectPositionsLocatesStandardLabels(t *testing.T) {
	// Degrees from the vertex, and from the nose towards the right ear, in BESA's spherical model of the 10-5 system.
	for name, expected := range map[string][2]float64{
		"Cz..": {0, 0}, "Fpz": {91.2, 0}, "C4": {48, 90}, "EEG T3-REF": {96, -90}, "Fp1.": {92.7, -17.9}, "O2": {92.7, 162.1}, "F8": {95.1, 53.9},
		"C4h": {36, 90}, "FCCz": {11.4, 0}, "F3": {62, -39.9}, "PO4": {75.8, 157.5}, "FFC5h": {65.5, -55.7}, "AFp1": {80.7, -7.8}, "TP10": {119.7, 108.4},
		"FTT9h": {107.9, -80.9}, "O9": {115.9, -162.5}, "OI2h": {103.4, 171.1}, "Iz": {114, 180}, "T1": {119.7, -71.6}, "M2": {134.5, 100.4},
	} {
		sin, cos := math.Sincos(expected[1] * degree)
		p, ok := ProjectPositions([]series.Channel{{Name: name}})[0]
		if distance := math.Hypot(96*p.X-expected[0]*sin, 96*p.Y-expected[0]*cos); !ok || distance > 1.5 {
			t.Errorf("%s: got position %.3f (found: %v), %.1f degrees from the expected one", name, p, ok, distance)
		}
	}
	for _, name := range []string{"", "EEG", "ch1", "C", "C11", "C0", "Z", "EOG", "C3z", "O3", "FT1", "Fp7", "T1h"} {
		if ParseSite(name) != "" {
			t.Errorf("%q was parsed as a 10-5 site", name)
		}
	}
}

func TestProjectPositionsUsesOnlyFileCoordinatesForNumberedCaps(t *testing.T) {
	channels := slices.Concat(series.Numbered("A", 32), series.Numbered("B", 32), series.Numbered("C", 32), series.Numbered("D", 32))
	if positions := ProjectPositions(channels); positions != nil {
		t.Errorf("A1 to D32 got %d positions, expected none", len(positions))
	}
	for c := range channels {
		channels[c].Place = [3]float64{0, 80 * math.Sin(UnitCircleAngle), 80 * math.Cos(UnitCircleAngle)}
	}
	if p := ProjectPositions(channels)[127]; math.Hypot(p.X, p.Y-1) > 1e-9 {
		t.Errorf("got position %v for coordinates on the unit circle, expected (0, 1)", p)
	}
}

func TestDistinctLabelsHaveDistinctPositions(t *testing.T) {
	var channels []series.Channel
	for row := range strings.FieldsSeq("N NFp Fp AFp AF AFF F FFC FC FCC C CCP CP CPP P PPO PO POO O OI I") {
		for number := range strings.FieldsSeq("z 1 2 3 4 5 6 7 8 9 10 1h 2h 3h 4h 5h 6h 7h 8h 9h 10h") {
			if site := ParseSite(row + number); site == strings.ToUpper(row+number) {
				channels = append(channels, series.Channel{Name: site})
			}
		}
	}
	positions := ProjectPositions(channels)
	if expected := 15*21 + 6*5; len(positions) != expected {
		t.Errorf("got %d sites, expected %d", len(positions), expected)
	}
	for i, p := range positions {
		for j, q := range positions {
			if i < j && math.Hypot(p.X-q.X, p.Y-q.Y)*UnitCircleAngle < 2*degree {
				t.Errorf("%s and %s are under 2 degrees apart", channels[i].Name, channels[j].Name)
			}
		}
	}
}
