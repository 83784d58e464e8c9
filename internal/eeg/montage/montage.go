// Package montage interprets channel names: the electrode's site in the 10-5 system (Oostenveld
// and Praamstra 2001), and the kind of signal that it measures.
package montage

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"

	"gonum.org/v1/gonum/spatial/r3"

	"github.com/bss/bss/series"
)

// tokenize returns the alphanumeric runs of name in upper case, without the token EEG.
func tokenize(name string) []string {
	tokens := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return slices.DeleteFunc(tokens, func(token string) bool { return token == "EEG" })
}

// ParseSite returns the 10-5 label at the start of a name such as "Fp1", "C3.." or "EEG T3-REF",
// in upper case and in modern nomenclature (T7 for T3). It returns "" if there is none.
func ParseSite(name string) string {
	tokens := tokenize(name)
	if len(tokens) == 0 {
		return ""
	}
	site := modernizeLabel(tokens[0])
	if _, ok := locateSite(site); !ok {
		return ""
	}
	return site
}

// InferKind returns the kind of c from the file's channel type or else from its name, or "" if unknown.
func InferKind(c series.Channel) series.Kind {
	name := strings.ToUpper(c.Name)
	switch {
	case c.Kind != "" && c.Kind != series.EEG: // many files label every channel as EEG
		return c.Kind
	case strings.Contains(name, "EOG") || slices.Contains([]string{"LOC", "ROC"}, cmp.Or(tokenize(name)...)):
		return series.EOG
	case strings.Contains(name, "ECG") || strings.Contains(name, "EKG"):
		return series.ECG
	case strings.Contains(name, "EMG"):
		return series.EMG
	case strings.Contains(name, "EEG") || ParseSite(name) != "":
		return series.EEG
	}
	return c.Kind
}

// IsNumberedSequence reports whether the name of c may be a 10-5 label only by coincidence, as with the
// pressures P1, P2, P3: c has no kind, and is one letter plus a number in a sequence that includes 1.
func IsNumberedSequence(c series.Channel, channels []series.Channel) bool {
	letter := strings.TrimRight(c.Name, "0123456789")
	return c.Kind == "" && len(letter) == 1 && slices.ContainsFunc(channels, func(other series.Channel) bool { return other.Name == letter+"1" })
}

// Point is an electrode position in the azimuthal projection of the scalp, with the nose towards
// positive Y and T7 and T8 on the unit circle. The radius is proportional to the angle from the vertex.
type Point struct{ X, Y float64 }

// UnitCircleAngle is the polar angle from the vertex to the unit circle, in radians.
const UnitCircleAngle = 4 * coronalStep

// ProjectPositions returns the projected electrode positions by channel index, from the file's coordinates
// or else from the 10-5 labels. Either must cover more than half of the scalp channels, because a cap
// numbered A1 to D32 has a few names that are 10-5 labels by coincidence. Otherwise it returns nil.
func ProjectPositions(channels []series.Channel) map[int]Point {
	fromFile, fromNames, candidateCount := map[int]Point{}, map[int]Point{}, 0
	for c, channel := range channels {
		if kind := InferKind(channel); kind == series.EOG || kind == series.ECG || kind == series.EMG {
			continue
		}
		candidateCount++
		if p := channel.Place; p != [3]float64{} {
			fromFile[c] = project(r3.Vec{X: p[0], Y: p[1], Z: p[2]})
		}
		if p, ok := locateSite(ParseSite(channel.Name)); ok {
			fromNames[c] = project(p)
		}
	}
	if 2*len(fromFile) > candidateCount {
		return fromFile
	}
	if 2*len(fromNames) > candidateCount {
		return fromNames
	}
	return nil
}

// project returns the azimuthal equidistant projection of a direction from the centre of the head.
func project(direction r3.Vec) Point {
	radius := math.Atan2(math.Hypot(direction.X, direction.Y), direction.Z) / UnitCircleAngle
	sin, cos := math.Sincos(math.Atan2(direction.X, direction.Y))
	return Point{radius * sin, radius * cos}
}
