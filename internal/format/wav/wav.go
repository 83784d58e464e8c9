// Package wav reads and writes WAV, with its variants RIFX, RF64 and Broadcast WAV.
package wav

import (
	"bufio"
	"context"
	"errors"
	"math"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/text"
)

// Format is WAV.
var Format = format.Format{
	Name: "wav", DisplayName: "WAV", Extensions: []string{".wav"}, Audio: true,
	Detect: detectWAV, Parse: parseWAV,
	Write: writeWAV, MinRate: format.MinAudioRate, MaxRate: math.MaxInt32,
}

type content struct {
	format.Array
	header         Header
	trailerOffset  int64   // byte offset of the data after the samples
	trailingChunks []chunk // the chunks after the samples
	tags           tags
}

// detectWAV rejects AVI and WAV with compressed audio, which another format handles.
func detectWAV(f *format.File) bool {
	if !isRIFF(f.Head) || len(f.Head) >= 12 && string(f.Head[8:12]) != "WAVE" {
		return false
	}
	_, err := ReadHeader(bufio.NewReader(f.SectionFrom(0)))
	return !errors.Is(err, errCompressed)
}

func parseWAV(_ context.Context, f *format.File, _ format.Options) error {
	h, err := ReadHeader(bufio.NewReader(f.SectionFrom(0)))
	if err != nil {
		return err
	}
	c := &content{header: h}
	dataSize := c.findDataSize(f)
	c.Array = format.Array{Data: f.Source, Start: h.dataStart, Type: h.Type, Scale: 1 / h.Type.FullScale(), ChannelCount: h.ChannelCount, SampleCount: int(dataSize / h.BlockAlign())}
	switch declaredSamples := h.DataSize / h.BlockAlign(); {
	case c.SampleCount == 0:
		return format.ErrNoSamples
	case h.DataSize > dataSize:
		f.WarnTruncated(int64(c.SampleCount), declaredSamples, "samples")
	case h.DataSize < dataSize && h.DataSize != UnknownSize:
		text.Appendf(&f.Warnings, "the header declares %d samples, but %d follow it: read them all", declaredSamples, c.SampleCount)
	}
	c.header.rightJustified = h.rightJustified && !c.isLeftJustified()
	if c.header.rightJustified {
		c.Data = leftJustifier{f.Source}
	}
	f.Signals, f.Content, f.Storage = format.NewNumberedSignals(h.ChannelCount, h.quantizationStep()), c, h.Type.String()
	f.Info.Frames, f.Info.Rate = c.SampleCount, h.Rate
	return c.readTags(f)
}

func (c *content) Prepare(_ context.Context, f *format.File) error {
	if c.Type.Kind != format.Float {
		return nil
	}
	return c.FitToFloat32(f)
}
