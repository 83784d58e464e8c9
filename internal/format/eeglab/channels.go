package eeglab

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/spatial/r3"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/eeg/montage"
	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/format/matfile"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

const (
	radiansPerDegree = math.Pi / 180
	headRadiusMM     = 85 // as in EEGLAB's spherical head model
)

func (c *content) describeChannels(f *format.File) {
	step := 0.0
	if c.Type.IsInteger() {
		step = 1
	}
	for i := range c.ChannelCount { // MNE's default channel names
		f.Signals = append(f.Signals, format.Signal{Name: fmt.Sprintf("EEG %03d", i), Step: step})
	}
	locations := c.dataset.Get("chanlocs")
	if locationCount := locations.Len(); locationCount != int64(c.ChannelCount) && locationCount != int64(c.ChannelCount)+1 { // an extra location is the reference electrode
		if locationCount > 0 {
			text.Appendf(&f.Warnings, "chanlocs has %d entries but the data has %d channels, so the channel names are ignored", locationCount, c.ChannelCount)
		}
		return
	}
	noseDirection, isNonBiosignal, i := c.dataset.Get("chaninfo").Fields().Get("nosedir").Text(), make([]bool, c.ChannelCount), 0
	for location := range locations.Records() {
		if i == c.ChannelCount {
			break
		}
		s := &f.Signals[i]
		s.Name, s.Place = readLabel(location.Get("labels")), readPosition(location, noseDirection)
		s.Kind, isNonBiosignal[i] = format.ParseChannelType(location.Get("type").Text())
		if !isNonBiosignal[i] && s.Kind != series.Magnetometer && s.Kind != series.Gradiometer {
			s.Unit = "µV"
		}
		if strings.EqualFold(location.Get("status").Text(), "bad") {
			s.ExclusionReason = format.ReasonMarkedBad
		}
		f.Info.Named, i = f.Info.Named || s.Name != "", i+1
	}
	f.MakeNamesUnique()
	f.ExcludeFlagged(format.ReasonNotBiosignal, isNonBiosignal)
}

// readLabel returns a text or numeric field as a string.
func readLabel(a matfile.Array) string {
	if v := a.Number(); format.IsFinite(v) {
		return strconv.FormatFloat(v, 'f', -1, 64)
	}
	return a.Text()
}

// readPosition returns an electrode position, with x to the right and y toward the nose. It reads
// X, Y and Z (Y is 90° to the left of X), or else the polar coordinates of the 2-D topographic
// projection, whose radius is 0.5 at the equator. noseDirection is chaninfo.nosedir.
func readPosition(location matfile.Fields, noseDirection string) [3]float64 {
	x, y, z := location.Get("X").Number(), location.Get("Y").Number(), location.Get("Z").Number()
	if location.Get("X").Len() == 0 { // not NaN: MNE writes an unknown position as NaN, with polar coordinates of zero
		sinTheta, cosTheta := math.Sincos(location.Get("theta").Number() * radiansPerDegree)
		sinPolar, cosPolar := math.Sincos(location.Get("radius").Number() * math.Pi)
		x, y, z = sinPolar*cosTheta, -sinPolar*sinTheta, cosPolar
	}
	switch {
	case !format.IsFinite(x + y + z):
		return [3]float64{}
	case strings.EqualFold(noseDirection, "+Y"):
		return [3]float64{x, y, z}
	case strings.EqualFold(noseDirection, "-X"):
		return [3]float64{y, -x, z}
	case strings.EqualFold(noseDirection, "-Y"):
		return [3]float64{-x, -y, z}
	}
	return [3]float64{-y, x, z}
}

// buildChanlocs returns the chanlocs struct array of signals. Electrode positions are those of the
// file, or else the standard ones of the channel names.
func buildChanlocs(signals []format.Signal) matfile.Array {
	channels := make([]series.Channel, len(signals))
	for i, s := range signals {
		channels[i] = s.Channel
	}
	positions, records := locateElectrodes(channels), make([]matfile.Fields, len(signals))
	for i, s := range signals {
		r := &records[i]
		r.Set("labels", matfile.NewText(s.Name))
		r.Set("type", matfile.NewText(formatChannelType(s)))
		r.Set("status", matfile.NewText("good"))
		if s.ExclusionReason == format.ReasonMarkedBad {
			r.Set("status", matfile.NewText("bad"))
		}
		p, hasPosition := positions[i]
		azimuth, polar := math.Atan2(-p.X, p.Y), math.Atan2(math.Hypot(p.X, p.Y), p.Z)
		values := []float64{
			p.Y, 0 - p.X, p.Z,
			-azimuth / radiansPerDegree, polar / math.Pi, azimuth / radiansPerDegree, 90 - polar/radiansPerDegree, r3.Norm(p),
		}
		for k, name := range strings.Fields("X Y Z theta radius sph_theta sph_phi sph_radius") {
			r.Set(name, matfile.Array{})
			if hasPosition {
				r.Set(name, matfile.NewScalar(values[k]))
			}
		}
	}
	return matfile.NewStruct(records...)
}

// locateElectrodes returns positions in millimetres by channel index, with x to the right and y toward the nose.
func locateElectrodes(channels []series.Channel) map[int]r3.Vec {
	positions, radii := map[int]r3.Vec{}, []float64(nil)
	for i, c := range channels {
		if c.Place != [3]float64{} {
			positions[i] = r3.Vec{X: c.Place[0], Y: c.Place[1], Z: c.Place[2]}
			radii = append(radii, r3.Norm(positions[i]))
		}
	}
	standard := montage.ProjectPositions(channels)
	if 2*len(positions) <= len(standard) {
		clear(positions)
		for i, p := range standard {
			sinPolar, cosPolar := math.Sincos(math.Hypot(p.X, p.Y) * montage.UnitCircleAngle)
			sinAzimuth, cosAzimuth := math.Sincos(math.Atan2(p.X, p.Y))
			positions[i] = r3.Scale(headRadiusMM, r3.Vec{X: sinPolar * sinAzimuth, Y: sinPolar * cosAzimuth, Z: cosPolar})
		}
		return positions
	}
	// The file's unit is the power of ten that gives the size of a head, unless the positions are on the unit sphere.
	const unitSphereTolerance = 0.01
	medianRadius := statistics.Median(radii)
	scale := math.Pow(10, math.Round(math.Log10(headRadiusMM/medianRadius)))
	if math.Abs(medianRadius-1) < unitSphereTolerance {
		scale = headRadiusMM
	}
	for i, p := range positions {
		positions[i] = r3.Scale(scale, p)
	}
	return positions
}

// formatChannelType returns the BIDS channel type of s.
func formatChannelType(s format.Signal) string {
	switch kind := montage.InferKind(s.Channel); {
	case kind == series.Magnetometer:
		return "MEGMAG"
	case kind == series.Gradiometer:
		return "MEGGRADPLANAR"
	case s.ExclusionReason != "" && s.ExclusionReason != format.ReasonMarkedBad && (kind == "" || kind == series.EEG):
		return "MISC"
	default:
		return strings.ToUpper(string(kind))
	}
}
