package fif

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/series"
)

// Layout of a channel info record, as 32-bit word indices and byte offsets. The position is the
// first three of twelve location words, and the name is the last 16 bytes.
const kindWord, rangeWord, calibrationWord, positionWord, unitWord, nameOffset, recordBytes = 2, 3, 4, 6, 18, 80, 96

// Codes of channel kinds and units.
const (
	channelMEG, channelEEG, channelEOG, channelEMG, channelECG, channelSEEG, channelDBS, channelECoG = 1, 2, 202, 302, 402, 802, 803, 902
	unitVolt, unitTesla, unitTeslaPerMetre                                                           = 107, 112, 201
)

// Coordinate system codes. Positions are in metres. The origin of the head coordinates is
// between the ears, headCenterHeight below the center of the head.
const (
	coordDevice, coordHead = 1, 4
	headCenterHeight       = 0.04
)

// splitNames returns up to maxCount names from a colon-separated payload.
func (t tag) splitNames(maxCount int) (names []string) {
	for name := range bytes.SplitSeq(t.payload, []byte(":")) {
		if len(names) == maxCount || len(t.payload) == 0 {
			break
		}
		names = append(names, strings.ReplaceAll(format.DecodeText(name), "{COLON}", ":"))
	}
	return names
}

func (c *content) describeChannels(f *format.File) error {
	p := c.parts[0]
	records, fullNames := p.findTags(blockInfo, kindChannelInfo), p.findTags(blockChannel, kindAcqName)
	badNames, deviceToHead := p.findFirstTag(blockBadChannels, kindNameList).splitNames(series.MaxChannels), p.findDeviceToHead()
	if len(records) != c.ChannelCount {
		return fmt.Errorf("it declares %d channels, but has %d channel info records", c.ChannelCount, len(records))
	}
	isNonBiosignal := make([]bool, c.ChannelCount)
	for i, r := range records {
		if len(r.payload) < recordBytes {
			return fmt.Errorf("the info record of channel %d has %d bytes, expected %d", i+1, len(r.payload), recordBytes)
		}
		rawName, _, _ := bytes.Cut(r.payload[nameOffset:recordBytes], []byte{0})
		s, shortName := format.Signal{}, format.DecodeText(rawName)
		s.Name, s.Kind, s.Place = format.DecodeLabel(rawName), readChannelKind(r), readPosition(r, deviceToHead)
		if len(fullNames) == c.ChannelCount {
			s.Name = format.DecodeLabel(fullNames[i].payload)
		}
		unit, factor := readChannelUnit(r)
		gain := r.floatAt(rangeWord) * r.floatAt(calibrationWord) * factor
		if magnitude := math.Abs(gain); !(magnitude > 1e-30 && magnitude < 1e30) {
			gain, unit, s.ExclusionReason = 1, "", "not calibrated"
		}
		if c.Type.IsInteger() {
			s.Step = math.Abs(gain)
		}
		if slices.Contains(badNames, shortName) || slices.Contains(badNames, s.Name) {
			s.ExclusionReason = format.ReasonMarkedBad
		}
		s.Unit, isNonBiosignal[i] = unit, s.Kind == ""
		f.Signals, c.Gains = append(f.Signals, s), append(c.Gains, gain)
	}
	f.Info.Named = true
	f.MakeNamesUnique()
	f.ExcludeFlagged(format.ReasonNotBiosignal, isNonBiosignal)
	return nil
}

func readChannelKind(record tag) series.Kind {
	switch record.int32At(kindWord) {
	case channelMEG:
		if record.int32At(unitWord) == unitTeslaPerMetre {
			return series.Gradiometer
		}
		return series.Magnetometer
	case channelEEG, channelSEEG, channelDBS, channelECoG:
		return series.EEG
	case channelEOG:
		return series.EOG
	case channelECG:
		return series.ECG
	case channelEMG:
		return series.EMG
	}
	return ""
}

// readChannelUnit returns the unit in which a channel is read, and the factor that converts the file's
// SI unit to it. These units give MEG and EEG similar magnitudes, and EEG the same unit as in other formats.
func readChannelUnit(record tag) (unit string, factor float64) {
	switch unitCode := record.int32At(unitWord); {
	case unitCode == unitTesla:
		return "fT", 1e15
	case unitCode == unitTeslaPerMetre:
		return "pT/m", 1e12
	case unitCode == unitVolt && readChannelKind(record) != "":
		return "µV", 1e6
	}
	return "", 1
}

// findDeviceToHead returns the device-to-head transform tag, or the zero tag. Its payload is two
// coordinate system codes, a row-major 3 x 3 rotation and a translation.
func (p *part) findDeviceToHead() tag {
	for _, t := range p.tags {
		if t.kind == kindTransform && t.int32At(0) == coordDevice && t.int32At(1) == coordHead {
			return t
		}
	}
	return tag{}
}

// readPosition returns a sensor position relative to the center of the head. The file stores
// electrodes in head coordinates, and MEG coils in device coordinates.
func readPosition(record, deviceToHead tag) [3]float64 {
	x, y, z := record.floatAt(positionWord), record.floatAt(positionWord+1), record.floatAt(positionWord+2)
	position := [3]float64{x, y, z}
	switch isCoil := record.int32At(kindWord) == channelMEG; {
	case !format.IsFinite(x+y+z) || position == [3]float64{}:
		return [3]float64{}
	case isCoil && deviceToHead.payload == nil:
		return position
	case isCoil:
		for i := range position {
			position[i] = deviceToHead.floatAt(2+3*i)*x + deviceToHead.floatAt(3+3*i)*y + deviceToHead.floatAt(4+3*i)*z + deviceToHead.floatAt(11+i)
		}
	}
	position[2] -= headCenterHeight
	return position
}
