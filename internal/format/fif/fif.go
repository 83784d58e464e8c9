// Package fif reads raw recordings in Neuromag's Functional Image File Format (FIF), the native
// format of MNE, and writes cleaned copies.
package fif

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/text"
)

// Format is FIF.
var Format = format.Format{
	Name: "fif", DisplayName: "FIF", Extensions: []string{extension},
	Detect: detectFormat, FindPrimaryFile: findFirstPart, Parse: parseFile,
}

const extension = ".fif"

type content struct {
	format.Array
	parts       []*part
	buffers     bufferReader
	firstSample int64 // the number of samples between the start of acquisition and the data
}

// detectFormat checks for the file ID tag, which has a 20-byte payload.
func detectFormat(f *format.File) bool {
	return bytes.HasPrefix(f.Head, slices.Concat(encodeInt32(kindFileID), encodeInt32(typeID), encodeInt32(20)))
}

func parseFile(ctx context.Context, f *format.File, _ format.Options) error {
	parts, err := readParts(ctx, f)
	if err != nil {
		return err
	}
	p := parts[0]
	switch {
	case slices.ContainsFunc(p.tags, tag.isBuffer):
	case p.truncated:
		return errors.New("the file is truncated before its first sample")
	case slices.ContainsFunc(p.tags, func(t tag) bool { return t.block == blockEpochs }):
		return errors.New("it holds epochs, and bss reads raw FIF: export them from MNE with epochs.export('epochs.set')")
	default:
		return errors.New("it is a FIF file, but holds no raw recording")
	}
	c := &content{Scale: 1, ChannelCount: int(p.findFirstTag(blockInfo, kindChannelCount).int32At(0)), parts: parts}
	if err := format.CheckChannelCount(c.ChannelCount); err != nil {
		return err
	}
	f.Info.Rate = p.findFirstTag(blockInfo, kindSampleRate).floatAt(0)
	if !(f.Info.Rate > 0) || !format.IsFinite(f.Info.Rate) {
		return fmt.Errorf("its sample rate is %g Hz, expected a positive finite value", f.Info.Rate)
	}
	firstSample, skips, err := c.indexBuffers()
	if err != nil {
		return err
	}
	if err := c.describeChannels(f); err != nil {
		return err
	}
	if slices.ContainsFunc(parts, func(p *part) bool { return p.truncated }) {
		text.Appendf(&f.Warnings, "the file is truncated: read %s", text.FormatCount(c.SampleCount, "sample"))
	}
	c.firstSample = firstSample
	f.Content, f.Storage, f.Info.Frames = c, c.Type.String(), c.SampleCount
	f.AddEvents(append(p.readAnnotations(f.Info.Rate, firstSample), skips...))
	return nil
}

func (c *content) Prepare(_ context.Context, f *format.File) error { return c.FitToFloat32(f) }

// readAnnotations returns the MNE annotations, in samples. The file stores them in seconds from the
// start of acquisition, which precedes its data by firstSample samples.
func (p *part) readAnnotations(rate float64, firstSample int64) (events []format.Event) {
	onsets, ends := p.findFirstTag(blockAnnotations, kindOnsets), p.findFirstTag(blockAnnotations, kindEnds)
	for i, description := range p.findFirstTag(blockAnnotations, kindComment).splitNames(len(onsets.payload) / 4) {
		start, end := onsets.floatAt(i)*rate, ends.floatAt(i)*rate
		if format.IsFinite(start + end) {
			events = append(events, format.Event{Text: description, Start: start - float64(firstSample), Length: end - start, Bad: format.HasBadPrefix(description)})
		}
	}
	return events
}
