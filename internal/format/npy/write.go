package npy

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/series"
)

// writeFile writes [samples x channels], or [epochs x channels x samples] if the input was an
// epoched NPY array. The dtype is float32, or float64 if a channel has an offset.
func writeFile(ctx context.Context, out format.Output, r series.Reader) ([]string, error) {
	info := r.Info()
	h := header{sampleType: format.Float32LE, shape: []int{info.Frames, len(info.Channels)}}
	if slices.ContainsFunc(info.Channels, func(c series.Channel) bool { return c.Offset != 0 }) {
		h.sampleType.Size = 8
	}
	if _, ok := format.ContentAs[*content](out.Template); ok && out.Template.Info.Epoch > 0 && out.Template.Info.Frames == info.Frames {
		h.shape = []int{info.Frames / out.Template.Info.Epoch, len(info.Channels), out.Template.Info.Epoch}
		return nil, writeEpochs(ctx, out.Writers[0], r, h)
	}
	bytesPerSample := int64(len(info.Channels) * h.sampleType.Size)
	return nil, format.WriteFixed(ctx, out.Writers, r, format.Layout{
		Header:        h.encode(),
		RecordSamples: 1, RecordBytes: bytesPerSample,
		Encode: func(s *format.Scratch, block series.Block, _ int) ([]byte, error) {
			if h.sampleType.Size == 4 {
				return s.Interleave(block, h.sampleType, 1), nil
			}
			encoded := s.Bytes(block.Cols * int(bytesPerSample))
			for i, c := range info.Channels {
				for t, v := range block.Row(i) {
					h.sampleType.EncodeValue(encoded[8*(t*block.Rows+i):], float64(v)+c.Offset)
				}
			}
			return encoded, nil
		},
	})
}

func writeEpochs(ctx context.Context, w io.Writer, r series.Reader, h header) error {
	out := bufio.NewWriterSize(w, format.ChunkBytes) // write errors are sticky
	_, _ = out.Write(h.encode())
	channels, s := r.Info().Channels, new(format.Scratch)
	err := format.VisitByChannel(ctx, r, series.Indices(len(channels)), h.shape[2], func(c, _ int, samples []float32) error {
		encoded := s.Bytes(len(samples) * h.sampleType.Size)
		for t, v := range samples {
			h.sampleType.EncodeValue(encoded[t*h.sampleType.Size:], float64(v)+channels[c].Offset)
		}
		_, err := out.Write(encoded)
		return err
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

// Subtract writes f minus delta. It copies the header unless the dtype, order or shape changes.
func (c *content) Subtract(ctx context.Context, w io.Writer, f *format.File, delta series.Reader) ([]string, error) {
	plan, notes, err := c.PlanRewrite(ctx, f, delta)
	if err != nil {
		return nil, err
	}
	h, header := c.effectiveHeader, io.Reader(f.Section(format.Extent{Size: c.fileHeader.dataOffset}))
	if plan.OutputType != c.Type || h.fortranOrder != c.fileHeader.fortranOrder || !slices.Equal(h.shape, c.fileHeader.shape) {
		h.sampleType = plan.OutputType
		header = bytes.NewReader(h.encode())
	}
	plan.EpochLength = cmp.Or(f.Info.Epoch, plan.EpochLength)
	return notes, plan.Write(ctx, w, header, f.Section(format.Extent{}))
}
