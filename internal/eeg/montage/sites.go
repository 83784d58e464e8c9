package montage

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"sync"

	"gonum.org/v1/gonum/spatial/r3"
)

// The sites are constructed on a sphere by the rules of the 10-5 system. A step is 10% of the arc from nasion to inion,
// or between the preauricular points. The two arcs are those of BESA's spherical model, which EEGLAB uses.
const (
	degree       = math.Pi / 180
	sagittalStep = 22.8 * degree
	coronalStep  = 24 * degree
	azimuthStep  = 18 * degree // between two rows, along a horizontal contour
	// contourSteps is the distance from Cz to the contour through Fpz, T7, Oz and T8.
	contourSteps = 4
)

// modernizeLabel replaces a label of the 10-20 system, or a common synonym, by that of the 10-5 site.
func modernizeLabel(label string) string {
	return cmp.Or(modernLabels()[label], label)
}

var modernLabels = sync.OnceValue(func() map[string]string {
	return map[string]string{
		"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8",
		"T1": "FT9", "T2": "FT10", // Silverman's anterior temporal electrodes
		"O9": "I1", "O10": "I2", "FP9": "N1", "FP10": "N2",
	}
})

// rowOffsets maps the letters of a label to its row's distance anterior to Cz, in steps.
var rowOffsets = sync.OnceValue(func() map[string]float64 {
	offsets := map[string]float64{}
	for k, names := range strings.Fields("I OI O POO PO PPO P CPP,TPP CP,TP CCP,TTP C,T FCC,FTT FC,FT FFC,FFT F AFF AF AFP FP NFP N") {
		for name := range strings.SplitSeq(names, ",") {
			offsets[name] = float64(k)/2 - 5
		}
	}
	return offsets
})

// locateSite returns the unit vector of an upper-case 10-5 label, with X towards the right ear and Y towards the nose.
func locateSite(site string) (r3.Vec, bool) {
	const earPolarAngle, mastoidAzimuth = 135 * degree, 100 * degree
	if azimuth, isEar := map[string]float64{"A1": -math.Pi / 2, "A2": math.Pi / 2, "M1": -mastoidAzimuth, "M2": mastoidAzimuth}[site]; isEar {
		return newDirection(earPolarAngle, azimuth), true
	}
	stem, isHalfPosition := strings.CutSuffix(site, "H")
	letters := strings.TrimRight(stem, "0123456789Z")
	row, isKnownRow := rowOffsets()[letters]
	if site == letters+"Z" {
		return newDirection(row*sagittalStep, 0), isKnownRow
	}
	number, err := strconv.Atoi(stem[len(letters):])
	isContourRow, isTemporalRow := math.Abs(row) >= contourSteps, strings.Contains(letters, "T")
	if !isKnownRow || err != nil || number < 1 || number > 10 || isContourRow && number > 2 || isTemporalRow && number < 7 {
		return r3.Vec{}, false
	}
	lateralSteps := float64((number + 1) / 2)
	if isHalfPosition {
		lateralSteps -= 0.5
	}
	var p r3.Vec
	switch rowAzimuth := math.Pi/2 - row*azimuthStep; {
	case isContourRow: // Fp, O and the rows below them run along horizontal contours
		p = locateOnContour(math.Abs(row), lateralSteps*azimuthStep)
		p.Y = math.Copysign(p.Y, row)
	case lateralSteps >= contourSteps:
		p = locateOnContour(lateralSteps, rowAzimuth)
	default:
		p = interpolateRow(newDirection(row*sagittalStep, 0), locateOnContour(contourSteps, rowAzimuth), lateralSteps/contourSteps)
	}
	if number%2 == 1 {
		p.X = -p.X
	}
	return p, true
}

func newDirection(polarAngle, azimuth float64) r3.Vec {
	return r3.Vec{X: math.Sin(polarAngle) * math.Sin(azimuth), Y: math.Sin(polarAngle) * math.Cos(azimuth), Z: math.Cos(polarAngle)}
}

// locateOnContour returns the point at an azimuth from 0 to π on the contour that is stepCount steps from Cz.
func locateOnContour(stepCount, azimuth float64) r3.Vec {
	return newDirection(stepCount*(sagittalStep+(coronalStep-sagittalStep)*math.Sin(azimuth)), azimuth)
}

// interpolateRow returns the point at a fraction of the arc from midline to right, on the circle through those
// and the mirror image of right.
func interpolateRow(midline, right r3.Vec, fraction float64) r3.Vec {
	axis := r3.Unit(r3.Cross(r3.Sub(right, midline), r3.Sub(r3.Vec{X: -right.X, Y: right.Y, Z: right.Z}, midline)))
	centre := r3.Scale(r3.Dot(axis, midline), axis)
	arc := math.Acos(r3.Cos(r3.Sub(midline, centre), r3.Sub(right, centre)))
	return r3.Rotate(midline, fraction*arc, axis)
}
