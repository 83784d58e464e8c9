package format

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Rewrite is a plan to write an Array minus a delta.
type Rewrite struct {
	*Array
	OutputType  SampleType
	EpochLength int     // consecutive samples per channel in a planar layout; unused if interleaved
	step        float64 // quantization step of the stored values, if OutputType is an integer type
	selected    []int
	delta       series.Reader
}

// PlanRewrite keeps the array's sample type if it can represent the result, and otherwise
// promotes it to a floating-point type that loses no precision.
func (a *Array) PlanRewrite(ctx context.Context, f *File, delta series.Reader) (r Rewrite, notes []string, err error) {
	r = Rewrite{a, a.Type, a.SampleCount, max(1, f.Info.Channels[0].Step/math.Abs(a.Scale*a.gain(f.Selected[0]))), f.Selected, delta}
	isRepresentable := a.Type.isEncodable()
	if a.Type.IsInteger() {
		ranges, err := f.MeasureResidualRanges(ctx, delta)
		if err != nil {
			return r, nil, err
		}
		minValue, maxValue := a.Type.Limits()
		overall := EmptyRange()
		for i, c := range f.Selected {
			overall.Add(ranges[i].Min / a.gain(c))
			overall.Add(ranges[i].Max / a.gain(c))
		}
		isRepresentable = r.quantize(overall.Min/a.Scale) >= minValue && r.quantize(overall.Max/a.Scale) <= maxValue+1-r.step
	}
	if isRepresentable {
		return r, nil, nil
	}
	outputType := Float32LE
	if a.Type.Size >= 4 {
		outputType.Size = 8
	}
	notes = r.PromoteType(outputType)
	return r, notes, nil
}

// PromoteType sets the output sample type, and returns a note that gives the reason.
func (r *Rewrite) PromoteType(outputType SampleType) []string {
	r.OutputType = outputType
	return []string{fmt.Sprintf("stored as %s, because %s cannot represent the result", outputType, r.Type)}
}

func (r Rewrite) quantize(v float64) float64 { return r.step * math.RoundToEven(v/r.step) }

// Size returns the size of the encoded samples in bytes.
func (r Rewrite) Size() int64 { return int64(r.SampleCount) * int64(r.ChannelCount*r.OutputType.Size) }

// encodeChunk returns the rewritten bytes of channelCount interleaved channels, beginning at
// firstChannel and startSample. Row i of delta is subtracted from channel firstChannel+modifiedChannels[i].
func (r Rewrite) encodeChunk(s *Scratch, firstChannel, channelCount, startSample int, delta series.Block, modifiedChannels []int) ([]byte, error) {
	n := channelCount * delta.Cols
	buffer := s.Bytes(n * (r.Type.Size + r.OutputType.Size))
	original, encoded := buffer[:n*r.Type.Size], buffer[n*r.Type.Size:]
	if err := ReadFull(r.Data, original, r.ByteOffset(firstChannel, startSample)); err != nil {
		return nil, err
	}
	gain := 1.0
	if r.OutputType == r.Type {
		encoded = original
	} else {
		gain = r.Scale
		for k := range n {
			r.OutputType.EncodeValue(encoded[k*r.OutputType.Size:], gain*r.Type.DecodeValue(original[k*r.Type.Size:]))
		}
	}
	minValue, maxValue := r.OutputType.Limits()
	for i, c := range modifiedChannels {
		factor := gain / (r.Scale * r.gain(firstChannel+c))
		for t, d := range delta.Row(i) {
			if d == 0 {
				continue
			}
			sample := encoded[(t*channelCount+c)*r.OutputType.Size:]
			v := r.OutputType.DecodeValue(sample) - float64(d)*factor
			if r.OutputType.IsInteger() {
				v = min(max(r.quantize(v), minValue), maxValue)
			}
			r.OutputType.EncodeValue(sample, v)
		}
	}
	return encoded, nil
}

// Write writes header, the samples in the array's layout, and trailer.
func (r Rewrite) Write(ctx context.Context, w io.Writer, header, trailer io.Reader) error {
	err := CopyContext(ctx, w, header)
	if err == nil {
		err = r.WriteSamples(ctx, w)
	}
	if err != nil {
		return err
	}
	return CopyContext(ctx, w, trailer)
}

// WriteSamples is Write without a header or trailer.
func (r Rewrite) WriteSamples(ctx context.Context, w io.Writer) error {
	if r.Stride > 0 {
		return r.writePlanar(ctx, w)
	}
	return r.writeInterleaved(ctx, w)
}

func (r Rewrite) writeInterleaved(ctx context.Context, w io.Writer) error {
	return WriteFixed(ctx, []io.Writer{w}, r.delta, Layout{
		RecordSamples: 1, RecordBytes: int64(r.ChannelCount * r.OutputType.Size),
		Encode: func(s *Scratch, delta series.Block, startSample int) ([]byte, error) {
			return r.encodeChunk(s, 0, r.ChannelCount, startSample, delta, r.selected)
		},
	})
}

func (r Rewrite) writePlanar(ctx context.Context, w io.Writer) error {
	s, out := new(Scratch), bufio.NewWriterSize(w, ChunkBytes)
	err := VisitByChannel(ctx, r.delta, InvertSelection(r.selected, r.ChannelCount), r.EpochLength, func(c, startSample int, delta []float32) error {
		encoded, err := r.encodeChunk(s, c, 1, startSample, kernel.RowVector(delta), []int{0})
		if err == nil {
			_, err = out.Write(encoded)
		}
		return err
	})
	if err != nil {
		return err
	}
	return out.Flush()
}
