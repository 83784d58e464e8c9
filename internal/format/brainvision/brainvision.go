// Package brainvision reads recordings in the BrainVision Core Data Format 1.0 of Brain Products,
// and writes cleaned copies. A recording is a header (.vhdr), a data file (.eeg) and a marker file (.vmrk).
package brainvision

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/text"
)

// Format is BrainVision. It is detected from the header file.
var Format = format.Format{
	Name: "vhdr", DisplayName: "BrainVision", Extensions: []string{headerExtension, vAmpHeaderExtension},
	Detect: detectFormat, FindPrimaryFile: findHeaderFile, Parse: parseFile,
}

const headerExtension, dataExtension, markerExtension = ".vhdr", ".eeg", ".vmrk"

// The V-Amp recorder writes its own extensions.
const vAmpHeaderExtension, vAmpMarkerExtension = ".ahdr", ".amrk"

type content struct {
	format.Array
	data            *io.SectionReader
	header, markers iniFile
	hasMarkers      bool
	isVAmp          bool // the header is an .ahdr file, and the data has a column that it does not list
	isText          bool // the data file is ASCII; Array then holds a float64 copy
}

// detectFormat accepts the variants of "Brain Vision Data Exchange Header File Version 1.0".
func detectFormat(f *format.File) bool {
	head, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), f.Head) // f.Head may end inside a multibyte character
	firstLine, _, _ := bytes.Cut(bytes.TrimSpace(head), []byte("\n"))
	words := strings.Join(format.SplitWords(string(firstLine)), "")
	return strings.HasPrefix(words, "brainvision") && strings.Contains(words, "headerfile")
}

// findHeaderFile returns the path of the header that belongs to the data or marker file at path, or "".
func findHeaderFile(path string) string {
	extension, headerPath := strings.ToLower(filepath.Ext(path)), format.ReplaceExtension(path, headerExtension)
	if !slices.Contains([]string{dataExtension, markerExtension, vAmpMarkerExtension, ".dat", ".seg", ".avg"}, extension) {
		return ""
	}
	stat, err := os.Stat(headerPath)
	if err != nil {
		headerPath = format.ReplaceExtension(path, vAmpHeaderExtension)
		stat, err = os.Stat(headerPath)
	}
	if err != nil || !stat.Mode().IsRegular() || stat.Size() > maxHeaderBytes {
		return ""
	}
	headerBytes, _ := os.ReadFile(headerPath) // opening the header reports any error
	if extension != markerExtension && iniFile(headerBytes).upperValue(commonInfos, "DataFormat") == "ASCII" {
		return "" // an ASCII data file can be opened directly, as a text table
	}
	return headerPath
}

func parseFile(ctx context.Context, f *format.File, _ format.Options) (err error) {
	c := &content{Scale: 1}
	if c.header, err = readINI(f.Source, maxHeaderBytes); err != nil {
		return err
	}
	c.isText = c.header.upperValue(commonInfos, "DataFormat") == "ASCII"
	if c.Type, err = c.parseSampleType(); err != nil {
		return err
	}
	if c.ChannelCount, err = c.parseCount(commonInfos, "NumberOfChannels"); err != nil {
		return err
	}
	if err := cmp.Or(format.CheckChannelCount(c.ChannelCount), c.checkLayout()); err != nil {
		return err
	}
	if err := cmp.Or(c.readSampleRate(f), c.describeChannels(f)); err != nil {
		return err
	}
	if c.isVAmp = strings.EqualFold(filepath.Ext(f.Path), vAmpHeaderExtension); c.isVAmp {
		c.addTriggerChannel(f)
	}
	if err := c.openDataFile(ctx, f); err != nil {
		return err
	}
	f.Content, f.Storage = c, c.Type.String()
	if c.isText {
		f.Storage = "text"
	}
	return c.readMarkers(f)
}

func (c *content) Prepare(_ context.Context, f *format.File) error { return c.FitToFloat32(f) }

// parseCount returns the non-negative integer value of a header key, or zero if the key is absent.
func (c *content) parseCount(section, key string) (int, error) {
	e := c.header.findEntry(section, key)
	n, err := strconv.ParseUint(cmp.Or(e.value, "0"), 10, 40)
	if err != nil {
		return 0, fmt.Errorf("line %d: %s is %.40q, expected a non-negative integer", e.lineNumber, key, e.value)
	}
	return int(n), nil
}

func (c *content) parseSampleType() (sampleType format.SampleType, err error) {
	switch dataFormat := c.header.upperValue(commonInfos, "DataFormat"); dataFormat {
	case "BINARY":
	case "ASCII":
		return format.NativeFloat64, nil
	default:
		return sampleType, fmt.Errorf("the header is truncated or corrupt: DataFormat is %.40q, not BINARY or ASCII", dataFormat)
	}
	bigEndian := c.header.upperValue(binaryInfos, "UseBigEndianOrder") == "YES" // applies only to integer formats
	switch name := c.header.upperValue(binaryInfos, "BinaryFormat"); name {
	case "INT_16":
		return format.SampleType{Kind: format.Signed, Size: 2, BigEndian: bigEndian}, nil
	case "UINT_16":
		return format.SampleType{Kind: format.Unsigned, Size: 2, BigEndian: bigEndian}, nil
	case "INT_32":
		return format.SampleType{Kind: format.Signed, Size: 4, BigEndian: bigEndian}, nil
	case floatFormat:
		return format.Float32LE, nil
	default:
		return sampleType, fmt.Errorf("BinaryFormat is %.40q, not INT_16, UINT_16, INT_32 or %s", name, floatFormat)
	}
}

const floatFormat = "IEEE_FLOAT_32"

// checkLayout rejects data files that contain anything other than time-domain samples.
func (c *content) checkLayout() error {
	if domain := c.header.upperValue(commonInfos, "DataType"); domain != "" && domain != "TIMEDOMAIN" {
		return fmt.Errorf("DataType is %.40q, and bss reads only TIMEDOMAIN", domain)
	}
	for _, key := range []string{"DataOffset", "ChannelOffset", "SegmentHeaderSize", "TrailerSize"} {
		if value := c.header.upperValue(binaryInfos, key); value != "" && value != "0" {
			return fmt.Errorf("%s is %.40q, and bss reads only data files that contain only samples", key, value)
		}
	}
	return nil
}

func (c *content) readSampleRate(f *format.File) error {
	e := c.header.findEntry(commonInfos, "SamplingInterval")
	microseconds, err := strconv.ParseFloat(strings.Replace(e.value, ",", ".", 1), 64)
	if rate := 1e6 / microseconds; err != nil || !(rate > 0) || !format.IsFinite(rate) {
		return fmt.Errorf("SamplingInterval is %.40q, expected a positive number of microseconds", e.value)
	}
	f.Info.Rate = 1e6 / microseconds
	return nil
}

// openSidecar opens the file named by key, where $b expands to the header's base name.
func (c *content) openSidecar(f *format.File, description, key, extension string) (*io.SectionReader, string, error) {
	stem, storedName := format.ReplaceExtension(filepath.Base(f.Path), ""), c.header.findEntry(commonInfos, key).value
	if storedName == "" {
		return nil, "", fmt.Errorf("the header has no %s", key)
	}
	rawName, decodedName := strings.ReplaceAll(storedName, "$b", stem), strings.ReplaceAll(format.DecodeLabel([]byte(storedName)), "$b", stem)
	return f.OpenLink(format.Link{
		Description: description, StoredNames: []string{decodedName, rawName},
		DerivedName: stem + cmp.Or(filepath.Ext(decodedName), extension), OriginalName: format.ReplaceExtension(decodedName, filepath.Ext(f.Path)),
	})
}

func (c *content) isVectorized() bool {
	return c.header.upperValue(commonInfos, "DataOrientation") == "VECTORIZED"
}

// openDataFile opens the data file. For multiplexed data, the file size takes precedence over DataPoints.
func (c *content) openDataFile(ctx context.Context, f *format.File) error {
	declaredCount, err := c.parseCount(commonInfos, "DataPoints")
	if err != nil {
		return err
	}
	source, name, err := c.openSidecar(f, "data file", "DataFile", dataExtension)
	if err != nil {
		return err
	}
	c.data = source
	if c.isText {
		if source, err = c.decodeText(ctx, f, source); err != nil {
			return fmt.Errorf("its data file %q: %w", name, err)
		}
	}
	bytesPerSample := int64(c.ChannelCount * c.Type.Size)
	c.Data, c.SampleCount = source, int(source.Size()/bytesPerSample)
	trailingBytes := source.Size() % bytesPerSample
	switch orientation := cmp.Or(c.header.upperValue(commonInfos, "DataOrientation"), "MULTIPLEXED"); {
	case c.SampleCount == 0:
		return fmt.Errorf("its data file %q holds no samples", name)
	case c.isVectorized() && (trailingBytes != 0 || declaredCount != 0 && declaredCount != c.SampleCount):
		return fmt.Errorf("its data file %q has %d values, expected %s of %d samples", name, source.Size()/int64(c.Type.Size), text.FormatCount(c.ChannelCount, "channel"), cmp.Or(declaredCount, c.SampleCount))
	case c.isVectorized():
		c.Stride = c.SampleCount
	case orientation != "MULTIPLEXED":
		return fmt.Errorf("DataOrientation is %.40q, not MULTIPLEXED or VECTORIZED", orientation)
	case declaredCount > c.SampleCount:
		f.WarnTruncated(int64(c.SampleCount), int64(declaredCount), "samples")
	case declaredCount > 0 && declaredCount < c.SampleCount:
		text.Appendf(&f.Warnings, "the header declares %d samples, but the data file contains %d: all were read", declaredCount, c.SampleCount)
	case trailingBytes != 0:
		text.Appendf(&f.Warnings, "the last %d bytes of the data file are an incomplete multichannel sample, and were ignored", trailingBytes)
	}
	f.Info.Frames = c.SampleCount
	if segmentLength, _ := c.parseCount(commonInfos, "SegmentDataPoints"); segmentLength > 0 && segmentLength < c.SampleCount && c.SampleCount%segmentLength == 0 { // otherwise the recording is continuous
		f.Info.Epoch = segmentLength
		text.Appendf(&f.Notes, "its %d segments are concatenated", c.SampleCount/segmentLength)
	}
	return nil
}

// describeChannels parses Ch<n>=name,reference,resolution,unit and any electrode coordinates.
func (c *content) describeChannels(f *format.File) error {
	f.Signals, c.Gains = make([]format.Signal, c.ChannelCount), make([]float64, c.ChannelCount)
	isNonVoltage := make([]bool, c.ChannelCount)
	for e := range c.header.entries {
		digits, isChannel := strings.CutPrefix(e.key, "ch")
		channelNumber, err := strconv.Atoi(digits)
		if !isChannel || err != nil || e.section != channelInfos && e.section != coordinates {
			continue
		}
		if channelNumber < 1 || channelNumber > c.ChannelCount {
			return fmt.Errorf("line %d: channel %d is out of range; NumberOfChannels is %d", e.lineNumber, channelNumber, c.ChannelCount)
		}
		s, fields := &f.Signals[channelNumber-1], e.splitFields(4)
		if e.section == coordinates {
			s.Place = parsePosition(fields)
			continue
		}
		resolution, err := strconv.ParseFloat(cmp.Or(fields[2], "1"), 64)
		if magnitude := math.Abs(resolution); err != nil || !(magnitude > 1e-30 && magnitude < 1e30) {
			return fmt.Errorf("line %d: %.40q is not a valid resolution", e.lineNumber, fields[2])
		}
		s.Name, s.Unit, c.Gains[channelNumber-1] = format.DecodeLabel([]byte(fields[0])), cmp.Or(format.DecodeLabel([]byte(fields[3])), "µV"), resolution
		if c.Type.IsInteger() {
			s.Step = math.Abs(resolution)
		}
		isNonVoltage[channelNumber-1] = format.MicrovoltsPerUnit(s.Unit) == 0
	}
	if i := slices.Index(c.Gains, 0); i >= 0 {
		return fmt.Errorf("NumberOfChannels is %d, but the header does not describe channel %d", c.ChannelCount, i+1)
	}
	f.Info.Named = true
	f.MakeNamesUnique()
	f.ExcludeFlagged("not a voltage", isNonVoltage)
	return nil
}

// addTriggerChannel describes the last column of V-Amp data, which the header does not count.
func (c *content) addTriggerChannel(f *format.File) {
	c.ChannelCount, c.Gains = c.ChannelCount+1, append(c.Gains, 1)
	f.Signals = append(f.Signals, format.Signal{Name: "Trigger", ExclusionReason: format.ReasonNotBiosignal})
	f.MakeNamesUnique()
}

// parsePosition converts spherical coordinates to Cartesian. fields holds the radius, theta (degrees
// from the vertex) and phi (degrees from the right ear toward the nose). It returns zeros if one is invalid.
func parsePosition(fields []string) (p [3]float64) {
	for i := range p {
		var err error
		if p[i], err = strconv.ParseFloat(fields[i], 64); err != nil || !format.IsFinite(p[i]) {
			return [3]float64{}
		}
	}
	sinTheta, cosTheta := math.Sincos(p[1] * math.Pi / 180)
	sinPhi, cosPhi := math.Sincos(p[2] * math.Pi / 180)
	return [3]float64{p[0] * sinTheta * cosPhi, p[0] * sinTheta * sinPhi, p[0] * cosTheta}
}
