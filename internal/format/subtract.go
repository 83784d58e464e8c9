package format

import (
	"context"
	"fmt"
	"io"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Subtract writes f minus delta in the format of f. A sample is unchanged where delta is
// missing (NaN), and a nil delta copies the file.
func (f *File) Subtract(ctx context.Context, w io.Writer, delta series.Reader) (notes []string, err error) {
	if len(f.FileNames(f.Path)) > 1 {
		return nil, f.WrapError(ErrMultipleFiles)
	}
	if delta == nil {
		return nil, CopyContext(ctx, w, f.SectionFrom(0))
	}
	if delta, err = f.sanitizeDelta(delta); err != nil {
		return nil, err
	}
	return f.Content.Subtract(ctx, w, f, delta)
}

// sanitizeDelta checks that delta has the shape of f, and replaces its missing samples by zero.
func (f *File) sanitizeDelta(delta series.Reader) (series.Reader, error) {
	if deltaInfo := delta.Info(); len(deltaInfo.Channels) != len(f.Selected) || deltaInfo.Frames != f.Info.Frames {
		return nil, f.WrapError(fmt.Errorf("cannot subtract %d x %d samples from %d x %d", len(deltaInfo.Channels), deltaInfo.Frames, len(f.Selected), f.Info.Frames))
	}
	return series.Lazy{Description: f.Info, Read: func(dst series.Block, startSample int) error {
		err := delta.ReadAt(dst, startSample)
		for i := range dst.Rows {
			ZeroNonFinite(dst.Row(i))
		}
		return err
	}}, nil
}

// SubtractRows returns r with channel i of delta subtracted from channel rows[i].
func SubtractRows(r, delta series.Reader, rows []int) series.Reader {
	return series.Lazy{Description: r.Info(), Read: func(dst series.Block, startSample int) error {
		s := GetScratch()
		defer s.Release()
		s.Block.Resize(len(rows), dst.Cols)
		if err := delta.ReadAt(s.Block, startSample); err != nil {
			return err
		}
		err := r.ReadAt(dst, startSample)
		for i, c := range rows {
			row := dst.SliceRows(c, c+1)
			kernel.AddWeighted(row, 1, row, -1, s.Block.SliceRows(i, i+1), 0)
		}
		return err
	}}
}

// MeasureResidualRanges returns the range of each channel of f minus delta.
func (f *File) MeasureResidualRanges(ctx context.Context, delta series.Reader) ([]Range, error) {
	channels := series.Lazy{Description: f.Info, Read: f.ReadAt}
	ranges, _, err := MeasureRanges(ctx, SubtractRows(channels, delta, MakeIndices(len(f.Selected))))
	return ranges, err
}
