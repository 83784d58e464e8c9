package brainvision

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/charmap"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/series"
)

// FileNames implements format.Multifile.
func (c *content) FileNames(name string) []string {
	names := []string{name, format.ReplaceExtension(name, dataExtension)}
	if c.hasMarkers {
		names = append(names, format.ReplaceExtension(name, markerExtension))
	}
	return names
}

// Subtract always fails, because the samples are in a separate file from the header.
func (c *content) Subtract(context.Context, io.Writer, *format.File, series.Reader) ([]string, error) {
	return nil, format.ErrMultipleFiles
}

// SubtractAll implements format.Multifile. It changes only the necessary keys of the header and marker files.
func (c *content) SubtractAll(ctx context.Context, names []string, writers []io.Writer, f *format.File, delta series.Reader) (notes []string, err error) {
	header, err := c.header.withFileNames(names)
	if err != nil {
		return nil, err
	}
	if c.isVAmp && !strings.EqualFold(filepath.Ext(names[0]), vAmpHeaderExtension) { // any other header lists every column
		lastKey := fmt.Sprint("Ch", c.ChannelCount-1)
		header = header.withValue(commonInfos, "NumberOfChannels", strconv.Itoa(c.ChannelCount))
		header = header.withValue(channelInfos, lastKey, fmt.Sprintf("%s\r\nCh%d=Trigger,,1,n/a", header.findEntry(channelInfos, lastKey).value, c.ChannelCount))
	}
	if delta == nil {
		err = format.CopyContext(ctx, writers[1], io.NewSectionReader(c.data, 0, c.data.Size()))
	} else {
		header, notes, err = c.rewriteSamples(ctx, writers[1], f, delta, header)
	}
	if err == nil {
		_, err = io.WriteString(writers[0], string(header))
	}
	if err != nil || !c.hasMarkers {
		return notes, err
	}
	markers, err := c.markers.withFileNames(names)
	if err == nil {
		_, err = io.WriteString(writers[2], string(markers))
	}
	return notes, err
}

// rewriteSamples writes the samples minus delta to w, and returns header updated to match.
func (c *content) rewriteSamples(ctx context.Context, w io.Writer, f *format.File, delta series.Reader, header iniFile) (_ iniFile, notes []string, err error) {
	plan, _, err := c.PlanRewrite(ctx, f, delta)
	if err != nil {
		return "", nil, err
	}
	if c.isText {
		plan.OutputType, header, notes = format.Float32LE, header.withBinaryFormat(), []string{"the ASCII samples are stored as 32-bit float"}
	} else if plan.OutputType != c.Type {
		notes = plan.PromoteType(format.Float32LE)
		header = header.withValue(binaryInfos, "BinaryFormat", floatFormat).withValue(binaryInfos, "UseBigEndianOrder", "NO")
	}
	return header.withValue(commonInfos, "DataPoints", strconv.Itoa(c.SampleCount)), notes, plan.WriteSamples(ctx, w)
}

// withFileNames returns t with DataFile and MarkerFile set from names[1:], encoded in the code
// page of t: Windows-1252 unless it declares UTF-8.
func (t iniFile) withFileNames(names []string) (iniFile, error) {
	for i, name := range names[1:] {
		var err error
		if t.upperValue(commonInfos, "Codepage") != "UTF-8" {
			name, err = charmap.Windows1252.NewEncoder().String(name)
		}
		if err != nil || strings.ContainsAny(name, "\r\n") {
			return "", fmt.Errorf("the header cannot encode the file name %q: use printable ASCII characters", names[i+1])
		}
		t = t.withValue(commonInfos, []string{"DataFile", "MarkerFile"}[i], name)
	}
	return t, nil
}
