// Package headtest simulates scalp topographies in a three-shell sphere, for tests.
// It shares no formula with package headmodel, whose sphere is homogeneous.
package headtest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"gonum.org/v1/gonum/spatial/r3"

	"github.com/bss/bss/internal/eeg/montage"
	"github.com/bss/bss/series"
)

// SkullConductivity is relative to that of the brain and the scalp.
const SkullConductivity = 1. / 40

// ComputePotential returns the potential at electrode, on the unit sphere, of a dipole inside the
// skull, by its Legendre series (Ary, Klein and Fender 1981). A skullConductivity of 1 is a homogeneous sphere.
func ComputePotential(electrode, source, moment r3.Vec, skullConductivity float64) (potential float64) {
	const innerRadius, outerRadius, termCount = 0.87, 0.92, 120 // of the skull
	eccentricity, axis, xi := r3.Norm(source), r3.Unit(source), skullConductivity
	cos, radial := r3.Dot(electrode, axis), r3.Dot(moment, axis)
	tangential := r3.Dot(moment, electrode) - radial*cos
	previous, legendre, derivative := 1.0, cos, 1.0
	power, inner, outer := 1.0, innerRadius*innerRadius*innerRadius, outerRadius*outerRadius*outerRadius
	for n := 1.0; n <= termCount; n++ {
		denominator := ((n+1)*xi+n)*(n*xi/(n+1)+1) + (1-xi)*((n+1)*xi+n)*(inner-outer) - n*(1-xi)*(1-xi)*inner/outer
		shellGain := xi * (2*n + 1) * (2*n + 1) / (denominator * (n + 1))
		potential += (2*n + 1) / n * power * shellGain * (n*radial*legendre + tangential*derivative)
		previous, legendre, derivative = legendre, ((2*n+1)*cos*legendre-n*previous)/(n+1), (n+1)*legendre+cos*derivative
		power, inner, outer = power*eccentricity, inner*innerRadius*innerRadius, outer*outerRadius*outerRadius
	}
	return potential
}

// Cap is a montage whose electrodes are displaced from their standard positions.
type Cap struct {
	Channels               []series.Channel
	electrodes, references []r3.Vec
}

// ListSites returns the names of up to 128 electrodes; the first 8, 19, 32 and 64 are common montages.
func ListSites(count int) []string {
	sites := strings.Fields(`Fp1 Fp2 C3 C4 P7 P8 O1 O2 F7 F3 Fz F4 F8 T7 Cz T8 P3 Pz P4 AF3 AF4 FC5 FC1 FC2 FC6 CP5 CP1 CP2 CP6 PO3 PO4 Oz
		Fpz AF7 AFz AF8 F5 F1 F2 F6 FT7 FC3 FCz FC4 FT8 C5 C1 C2 C6 TP7 CP3 CPz CP4 TP8 P5 P1 P2 P6 PO7 POz PO8 Iz P9 P10
		F9 F10 FT9 FT10 TP9 TP10 PO9 PO10 FFT7h FFT8h FTT7h FTT8h TTP7h TTP8h TPP7h TPP8h AFp1 AFp2 POO1 POO2 POO9h POO10h OI1h OI2h AF5 AF6 PO5 PO6`)
	for _, row := range strings.Fields("AFF FFC FCC CCP CPP PPO") {
		for number := 1; number <= 6; number++ {
			sites = append(sites, fmt.Sprintf("%s%dh", row, number))
		}
	}
	return sites[:count]
}

// NewCap returns the sites recorded against reference: a site, or "bipolar" for each against another of sites.
func NewCap(sites []string, reference string, rng *rand.Rand) *Cap {
	const placementError = 0.025 // standard deviation in radii, about 2 mm
	positions := map[string]r3.Vec{}
	locate := func(site string) r3.Vec {
		if _, ok := positions[site]; !ok {
			point := montage.ProjectPositions([]series.Channel{{Name: site}})[0]
			radius := math.Hypot(point.X, point.Y) + 1e-12
			sin, cos := math.Sincos(radius * math.Pi / 2)
			positions[site] = r3.Unit(r3.Add(r3.Vec{X: sin * point.X / radius, Y: sin * point.Y / radius, Z: cos}, r3.Scale(placementError, NewRandomVector(rng))))
		}
		return positions[site]
	}
	c := new(Cap)
	for k, site := range sites {
		name, referenceSite := site, reference
		if reference == "bipolar" {
			referenceSite = sites[(k+2)%len(sites)]
			name += "-" + referenceSite
		}
		c.Channels = append(c.Channels, series.Channel{Name: name, Unit: "uV"})
		c.electrodes, c.references = append(c.electrodes, locate(site)), append(c.references, locate(referenceSite))
	}
	return c
}

// NewRandomVector returns a vector of standard normal coordinates.
func NewRandomVector(rng *rand.Rand) r3.Vec {
	return r3.Vec{X: rng.NormFloat64(), Y: rng.NormFloat64(), Z: rng.NormFloat64()}
}

// NewCorticalPosition returns a random position in the cerebral cortex, which lies above the orbits.
func NewCorticalPosition(rng *rand.Rand) r3.Vec {
	for {
		if p := r3.Scale(0.6+0.2*rng.Float64(), r3.Unit(NewRandomVector(rng))); p.Z > 0 || p.Y < 0.2 && p.Z > -0.25 {
			return p
		}
	}
}

// Record returns the value of each channel for a potential field.
func (c *Cap) Record(potential func(electrode r3.Vec) float64) []float64 {
	values := make([]float64, len(c.Channels))
	for k := range values {
		values[k] = potential(c.electrodes[k]) - potential(c.references[k])
	}
	return values
}

// RecordCorticalDipole returns the topography of a dipole inside the skull.
func (c *Cap) RecordCorticalDipole(source, moment r3.Vec) []float64 {
	return c.Record(func(electrode r3.Vec) float64 { return ComputePotential(electrode, source, moment, SkullConductivity) })
}

// RecordEyes returns the topography of a dipole in each eye. No skull covers the eyes.
func (c *Cap) RecordEyes(moment r3.Vec) []float64 {
	return c.Record(func(electrode r3.Vec) float64 {
		return ComputePotential(electrode, r3.Vec{X: -0.35, Y: 0.73, Z: -0.3}, moment, 1) + ComputePotential(electrode, r3.Vec{X: 0.35, Y: 0.73, Z: -0.3}, moment, 1)
	})
}
