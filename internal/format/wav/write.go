package wav

import (
	"context"
	"math"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/series"
)

func writeWAV(ctx context.Context, out format.Output, r series.Reader) ([]string, error) {
	info := r.Info()
	r, gain, notes, err := format.PrepareAudio(ctx, r, out.Type)
	if err != nil {
		return nil, err
	}
	h := Header{Type: out.Type, ChannelCount: len(info.Channels) / len(out.Writers), Rate: math.Round(info.Rate)}
	h.DataSize = int64(info.Frames) * h.BlockAlign()
	for i, w := range out.Writers {
		tags, err := encodeTags(&h, out.ChannelNames(info, i), out.Template)
		if err != nil {
			return nil, err
		}
		if _, err := w.Write(h.Encode(tags, h.DataSize%2)); err != nil {
			return nil, err
		}
	}
	return notes, format.WriteFixed(ctx, out.Writers, r, format.Layout{
		Trailer:       make([]byte, h.DataSize%2),
		RecordSamples: 1, RecordBytes: h.BlockAlign(),
		Encode: func(s *format.Scratch, block series.Block, _ int) ([]byte, error) {
			return s.Interleave(block, h.Type, gain*h.Type.FullScale()), nil
		},
	})
}
