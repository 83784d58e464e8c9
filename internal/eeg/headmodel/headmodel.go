// Package headmodel fits equivalent current dipoles to scalp topographies. The forward model is the closed-form
// potential of a dipole in a homogeneous sphere (Frank 1952; Yao 2000). Fits do not depend on the reference electrode.
package headmodel

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/spatial/r3"

	"github.com/bss/bss/series"
)

// Coordinates are in head radii from the center of the sphere: X to the right, Y to the nose and Z to the vertex.
// The equator passes through Fpz, T7, Oz and T8.
const (
	// brainRadius bounds cortical sources. The cortex reaches 0.87, but the skull smooths its potentials,
	// so that the equivalent dipole in a homogeneous sphere lies at about 0.7 times the true eccentricity.
	brainRadius = 0.62
	// Anterior to orbitMinY, the brain ends at orbitRoofZ.
	orbitMinY, orbitRoofZ = 0.15, -0.05
	gridSpacing           = 0.08 // of the brain sources
	// maxPeriocularDistance, from the nearer eye, includes the Fp and AF rows, F7 and F8, and excludes F3 and F4.
	maxPeriocularDistance = 0.72
)

// MinElectrodeCount is the number of electrodes below which one dipole, with six parameters, fits any topography.
const MinElectrodeCount = 8

// rightEyePositions span the variation in anatomy and in the placement of the cap. The left eye is the mirror image.
var rightEyePositions = [...]r3.Vec{{X: 0.33, Y: 0.8, Z: -0.22}, {X: 0.33, Y: 0.74, Z: -0.37}, {X: 0.33, Y: 0.65, Z: -0.52}}

// Model holds the topographies that each kind of source can produce in one montage.
type Model struct {
	// Channels are the indices of the channels that have an electrode position.
	Channels []int

	derivations        []derivation
	brain, eyes, heart []leadField
}

// leadField is an orthonormal basis of the average-referenced topographies of one source, over all its orientations.
type leadField [][]float64

// Fit holds, for each kind of source, the residual variance of a topography: the fraction that the best such source does not explain.
type Fit struct {
	Brain float64 // one dipole in the brain
	Eyes  float64 // two equal dipoles, one in each eye
	Heart float64 // a distant source, whose potential is a linear gradient across the head
}

// New returns the model for the channels with the given indices. It returns nil unless their electrodes
// have known positions on the scalp and, if there are enough to fit a dipole, surround the head.
func New(channels []series.Channel, indices []int) *Model {
	m := new(Model)
	if m.Channels, m.derivations = locateElectrodes(channels, indices); len(m.Channels) == 0 || len(m.Channels) >= MinElectrodeCount && !surroundsHead(m.derivations) {
		return nil
	}
	maxStep := int(math.Floor(brainRadius / gridSpacing))
	for i := -maxStep; i <= maxStep; i++ {
		for j := -maxStep; j <= maxStep; j++ {
			for k := -maxStep; k <= maxStep; k++ {
				source := r3.Scale(gridSpacing, r3.Vec{X: float64(i), Y: float64(j), Z: float64(k)})
				if r3.Norm(source) <= brainRadius && (source.Y < orbitMinY || source.Z > orbitRoofZ) {
					m.brain = append(m.brain, m.computeLeadField(func(electrode r3.Vec) r3.Vec { return computeDipoleGain(electrode, source) }))
				}
			}
		}
	}
	for _, right := range rightEyePositions {
		left := r3.Vec{X: -right.X, Y: right.Y, Z: right.Z}
		m.eyes = append(m.eyes, m.computeLeadField(func(electrode r3.Vec) r3.Vec {
			return r3.Add(computeDipoleGain(electrode, left), computeDipoleGain(electrode, right))
		}))
	}
	m.heart = []leadField{m.computeLeadField(func(electrode r3.Vec) r3.Vec { return electrode })}
	return m
}

// computeDipoleGain returns the potential at electrode, on the unit sphere, of a unit dipole
// at source along each axis, up to a constant factor.
func computeDipoleGain(electrode, source r3.Vec) r3.Vec {
	offset := r3.Sub(electrode, source)
	distance := r3.Norm(offset)
	boundaryTerm := r3.Scale(1/(distance*(distance+r3.Dot(electrode, offset))), r3.Add(r3.Scale(distance, electrode), offset))
	return r3.Add(r3.Scale(2/(distance*distance*distance), offset), boundaryTerm)
}

// computeLeadField orthonormalizes, by Gram-Schmidt, the three topographies that gain gives.
func (m *Model) computeLeadField(gain func(electrode r3.Vec) r3.Vec) (basis leadField) {
	const minNorm = 1e-6 // below it, an orientation adds no dimension
	n := len(m.derivations)
	values := make([]float64, 3*n)
	for c, d := range m.derivations {
		g := gain(d.electrode)
		if d.isBipolar() {
			g = r3.Sub(g, gain(d.reference))
		}
		values[c], values[n+c], values[2*n+c] = g.X, g.Y, g.Z
	}
	for axis := range 3 {
		topography := values[axis*n:][:n]
		subtractMean(topography)
		for _, previous := range basis {
			floats.AddScaled(topography, -floats.Dot(topography, previous), previous)
		}
		if norm := math.Sqrt(floats.Dot(topography, topography)); norm > minNorm {
			floats.Scale(1/norm, topography)
			basis = append(basis, topography)
		}
	}
	return basis
}

func subtractMean(x []float64) { floats.AddConst(-floats.Sum(x)/float64(len(x)), x) }

// FitTopography fits each kind of source to pattern, which has a value for every channel of the recording.
func (m *Model) FitTopography(pattern []float64) Fit {
	topography := make([]float64, len(m.Channels))
	for k, c := range m.Channels {
		topography[k] = pattern[c]
	}
	subtractMean(topography)
	floats.Scale(1/max(floats.Norm(topography, 2), 1e-300), topography)
	findMinResidual := func(sources []leadField) float64 {
		minResidual := 1.0
		for _, basis := range sources {
			residual := 1.0
			for _, vector := range basis {
				projection := floats.Dot(vector, topography)
				residual -= projection * projection
			}
			minResidual = min(minResidual, residual)
		}
		return max(0, minResidual)
	}
	return Fit{Brain: findMinResidual(m.brain), Eyes: findMinResidual(m.eyes), Heart: findMinResidual(m.heart)}
}

// PeriocularChannels returns the indices of the channels whose electrode is next to an eye.
// Without any, the eyes cannot be distinguished from the frontal lobes.
func (m *Model) PeriocularChannels() (indices []int) {
	for k, d := range m.derivations {
		mirrored := r3.Vec{X: math.Abs(d.electrode.X), Y: d.electrode.Y, Z: d.electrode.Z}
		if r3.Norm(r3.Sub(mirrored, rightEyePositions[0])) < maxPeriocularDistance {
			indices = append(indices, m.Channels[k])
		}
	}
	return indices
}
