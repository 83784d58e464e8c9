// Package npy reads and writes NumPy arrays in the NPY format.
package npy

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/bss/bss/internal/format"
)

// Format is NPY.
var Format = format.Format{
	Name: "npy", DisplayName: "NPY", Extensions: []string{".npy"},
	Detect: func(f *format.File) bool { return bytes.HasPrefix(f.Head, []byte(magic)) }, Parse: parseFile,
	Write: writeFile,
}

type content struct {
	format.Array
	fileHeader      header // as stored in the file
	effectiveHeader header // after truncation and any conversion to C order
}

func parseFile(ctx context.Context, f *format.File, opts format.Options) error {
	h, err := readHeader(f.Source)
	if err != nil {
		return err
	}
	if slices.Contains(h.shape, 0) {
		return format.ErrNoSamples
	}
	c := &content{format.Array{Data: f.Source, Start: h.dataOffset, Type: h.sampleType, Scale: 1}, h, h}
	c.effectiveHeader.shape = slices.Clone(h.shape)
	if len(h.shape) == 3 {
		err = c.mapEpochArray(ctx, f, opts)
	} else {
		err = c.mapMatrix(f, opts)
	}
	if err != nil {
		return err
	}
	f.Signals, err = describeSignals(&c.Array)
	f.Content, f.Storage, f.Info.Frames = c, c.Type.String(), c.SampleCount
	return err
}

// mapMatrix maps the axes of a 1-D or 2-D array to channels and samples.
func (c *content) mapMatrix(f *format.File, opts format.Options) error {
	shape, timeAxis := c.effectiveHeader.shape, 0
	c.SampleCount, c.ChannelCount = shape[0], 1
	if len(shape) == 2 {
		c.ChannelCount = shape[1]
		channelsInRows := f.ChannelsAreRows(shape[0], shape[1], opts)
		if channelsInRows {
			c.SampleCount, c.ChannelCount, timeAxis = c.ChannelCount, c.SampleCount, 1
		}
		if channelsInRows != c.effectiveHeader.fortranOrder {
			c.Stride = c.SampleCount
		}
	}
	if err := format.CheckChannelCount(c.ChannelCount); err != nil {
		return err
	}
	if missingBytes := c.End() - f.Source.Size(); missingBytes > 0 {
		stride := c.ByteOffset(0, 1) - c.ByteOffset(0, 0)
		presentCount := int64(c.SampleCount) - (missingBytes+stride-1)/stride
		if presentCount <= 0 {
			return errors.New("the file is truncated, and contains no complete sample")
		}
		f.WarnTruncated(presentCount, int64(c.SampleCount), "samples")
		c.SampleCount, shape[timeAxis] = int(presentCount), int(presentCount)
	}
	return nil
}

func (c *content) Prepare(_ context.Context, f *format.File) error { return c.FitToFloat32(f) }

// describeSignals returns the signals of a. For a 16-byte float, it also detects the long double format.
func describeSignals(a *format.Array) ([]format.Signal, error) {
	signals := format.NewNumberedSignals(a.ChannelCount, 0)
	switch {
	case a.Type.IsInteger():
		signals = format.NewNumberedSignals(a.ChannelCount, 1)
	case a.Type.Size == 2: // the quantization noise of half precision affects the rank estimate
		ranges, err := a.EstimateRanges()
		for c, valueRange := range ranges {
			signals[c].Step = valueRange.Peak() / (1 << 12)
		}
		return signals, err
	case a.Type.Size == 16 && !a.Type.BigEndian && isX87Data(a):
		a.Type.Kind = format.X87
	}
	return signals, nil
}

// isX87Data distinguishes x87 extended precision from IEEE quadruple precision, which has the same
// dtype. Only in x87 is the top mantissa bit set if and only if the exponent is nonzero.
func isX87Data(a *format.Array) bool {
	raw := make([]byte, min(a.End()-a.Start, format.ChunkBytes))
	if format.ReadFull(a.Data, raw, a.Start) != nil {
		return false
	}
	hasNonzeroValue := false
	for b := range slices.Chunk(raw, 16) {
		integerBit := b[7] >= 0x80
		if integerBit != (binary.LittleEndian.Uint16(b[8:])&math.MaxInt16 != 0) {
			return false
		}
		hasNonzeroValue = hasNonzeroValue || integerBit
	}
	return hasNonzeroValue
}
