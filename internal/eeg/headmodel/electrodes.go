package headmodel

import (
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/spatial/r3"

	"github.com/bss/bss/internal/eeg/montage"
	"github.com/bss/bss/series"
)

// derivation is the pair of electrodes of one channel, on the unit sphere. reference is zero unless the channel names its own.
type derivation struct{ electrode, reference r3.Vec }

func (d derivation) isBipolar() bool { return d.reference != r3.Vec{} }

// locateElectrodes returns those of indices that are scalp electrodes, and their positions. Positions come from 10-5
// names, or else from the file's coordinates, and either must cover more than half of indices.
func locateElectrodes(channels []series.Channel, indices []int) (located []int, derivations []derivation) {
	for _, locate := range []func([]series.Channel, []int) ([]int, []derivation){locateByName, locateByCoordinates} {
		if located, derivations = locate(channels, indices); 2*len(located) > len(indices) {
			return located, derivations
		}
	}
	return nil, nil
}

// locateByName reads names such as "Fp1" and "Fp1-F7". It locates nothing if all
// are in numbered sequences, as are the contacts C1, C2, C3 of a depth electrode.
func locateByName(channels []series.Channel, indices []int) (located []int, derivations []derivation) {
	isAmbiguous := true
	for _, c := range indices {
		name := channels[c].Name
		if electrode := locateSite(name); electrode != (r3.Vec{}) {
			d := derivation{electrode: electrode}
			if dash := strings.LastIndex(name, "-"); dash >= 0 && locateSite(name[:dash]) == electrode {
				d.reference = locateSite(name[dash+1:])
			}
			located, derivations = append(located, c), append(derivations, d)
			isAmbiguous = isAmbiguous && montage.IsNumberedSequence(series.Channel{Name: name}, channels)
		}
	}
	if isAmbiguous {
		return nil, nil
	}
	return located, derivations
}

// locateSite returns the position of a 10-5 name on the unit sphere, or zero if it has none.
func locateSite(name string) r3.Vec {
	point, ok := montage.ProjectPositions([]series.Channel{{Name: name}})[0]
	if !ok {
		return r3.Vec{}
	}
	sin, cos := math.Sincos(math.Hypot(point.X, point.Y) * math.Pi / 2)
	azimuth := math.Atan2(point.Y, point.X)
	return r3.Vec{X: sin * math.Cos(azimuth), Y: sin * math.Sin(azimuth), Z: cos}
}

// locateByCoordinates projects the EEG channels' coordinates on their least-squares sphere. It
// locates nothing if they do not lie near that sphere, as intracranial contacts do not.
func locateByCoordinates(channels []series.Channel, indices []int) (located []int, derivations []derivation) {
	const sphereParameterCount = 4
	const maxRadialDeviation = 0.12 // RMS, in radii; a real scalp deviates by about 0.06
	var points []r3.Vec
	var design, squaredNorms []float64 // |p|² = 2 p·center + constant
	for _, c := range indices {
		if p, kind := channels[c].Place, channels[c].Kind; p != [3]float64{} && (kind == "" || kind == series.EEG) {
			point := r3.Vec{X: p[0], Y: p[1], Z: p[2]}
			located, points = append(located, c), append(points, point)
			design, squaredNorms = append(design, 2*point.X, 2*point.Y, 2*point.Z, 1), append(squaredNorms, r3.Norm2(point))
		}
	}
	var solution mat.VecDense
	if n := len(points); n <= sphereParameterCount || solution.SolveVec(mat.NewDense(n, sphereParameterCount, design), mat.NewVecDense(n, squaredNorms)) != nil {
		return nil, nil
	}
	center := r3.Vec{X: solution.AtVec(0), Y: solution.AtVec(1), Z: solution.AtVec(2)}
	radius, squaredDeviation := math.Sqrt(solution.AtVec(3)+r3.Norm2(center)), 0.0
	for _, point := range points {
		offset := r3.Sub(point, center)
		derivations = append(derivations, derivation{electrode: r3.Unit(offset)})
		squaredDeviation += math.Pow(r3.Norm(offset)/radius-1, 2) / float64(len(points))
	}
	if !(math.Sqrt(squaredDeviation) < maxRadialDeviation) {
		return nil, nil
	}
	return located, derivations
}

// surroundsHead reports whether there are electrodes on the left and the right, and anterior and posterior.
// On a patch of the scalp, or on a cortical grid, all sources give similar topographies.
func surroundsHead(derivations []derivation) bool {
	const minOffset = 0.2 // from the center, in radii
	for _, direction := range []r3.Vec{{X: 1}, {X: -1}, {Y: 1}, {Y: -1}} {
		if !slices.ContainsFunc(derivations, func(d derivation) bool { return r3.Dot(d.electrode, direction) > minOffset }) {
			return false
		}
	}
	return true
}
