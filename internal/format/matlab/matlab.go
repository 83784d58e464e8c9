// Package matlab reads a signal from a numeric variable of a MAT-file, and writes cleaned copies.
package matlab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/format/matfile"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/series"
)

// Format is a MAT-file that is not an EEGLAB dataset.
var Format = format.Format{Name: "mat", DisplayName: "MATLAB", AmbiguousExtensions: []string{extension}, Detect: detectFormat, Parse: parseFile}

const extension = ".mat"

type content struct {
	format.Array
	file     *matfile.File
	variable matfile.Field
}

// detectFormat leaves EEGLAB datasets to their own format, and also files whose variables cannot be listed, unless they are named .mat.
func detectFormat(f *format.File) bool {
	if !matfile.HasHeader(f.Head) || strings.EqualFold(filepath.Ext(f.Path), ".set") {
		return false
	}
	variables, ok := matfile.PeekVariables(f.Source)
	if !ok {
		return strings.EqualFold(filepath.Ext(f.Path), extension)
	}
	return variables.Get("EEG").Class != matfile.Struct && (!variables.Has("data") || !variables.Has("nbchan"))
}

func parseFile(ctx context.Context, f *format.File, opts format.Options) error {
	file, err := matfile.Open(ctx, f.Source, f.NewSpool())
	if errors.Is(err, matfile.ErrHDF5) || errors.Is(err, matfile.ErrBigEndian) {
		return fmt.Errorf("%w: save it again in MATLAB with the option -v7, or load it in Python and use the package bss", err)
	} else if err != nil {
		return err
	}
	var arrays []format.NamedArray
	for _, v := range file.Variables {
		if _, isReal := v.Storage(); isReal && v.Name != "" && len(v.Dims) >= 2 {
			arrays = append(arrays, format.NamedArray{Name: v.Name, Shape: v.Dims})
		}
	}
	index, err := f.ChooseArray(arrays, opts)
	if err := cmp.Or(file.Err(), err); err != nil {
		return err
	}
	c := &content{file: file, variable: matfile.Field{Name: arrays[index].Name, Array: file.Variables.Get(arrays[index].Name)}}
	if err := c.mapAxes(f, opts); err != nil {
		return fmt.Errorf("its array %v: %w", arrays[index], err)
	}
	step := 0.0
	if c.Type.IsInteger() {
		step = 1
	}
	f.Content, f.Storage, f.Info.Frames, f.Signals = c, c.Type.String(), c.SampleCount, format.NewNumberedSignals(c.ChannelCount, step)
	if i := format.FindRateArray(arrays); i >= 0 {
		f.SetRateFromArray(arrays[i].Name, file.Variables.Get(arrays[i].Name).Number())
	}
	return nil
}

// mapAxes maps a column-major matrix, or EEGLAB's [channels x samples x epochs], to channels and samples.
func (c *content) mapAxes(f *format.File, opts format.Options) error {
	storage, ok := c.variable.Storage()
	dims := c.variable.Dims
	if !ok || len(dims) < 2 || len(dims) > 3 {
		return errors.New("expected real numbers on 2 or 3 axes")
	}
	c.Array = format.Array{Data: storage.Data, Start: storage.Start, Type: storage.Type, Scale: 1, ChannelCount: dims[0], SampleCount: int(c.variable.Len()) / dims[0]}
	switch {
	case len(dims) == 3 && opts.Orientation == format.Columns:
		return errors.New("the first of 3 axes must be the channels")
	case len(dims) == 3:
		f.Info.Epoch = dims[1]
		text.Appendf(&f.Notes, "interpreted the array as %d channels x %d samples x %d epochs", dims[0], dims[1], dims[2])
	case !f.ChannelsAreRows(dims[0], dims[1], opts):
		c.SampleCount, c.Stride, c.ChannelCount = dims[0], dims[0], dims[1]
	}
	return format.CheckChannelCount(c.ChannelCount)
}

func (c *content) Prepare(_ context.Context, f *format.File) error { return c.FitToFloat32(f) }

// Subtract writes the file, uncompressed, with delta subtracted from the chosen variable.
func (c *content) Subtract(ctx context.Context, w io.Writer, f *format.File, delta series.Reader) ([]string, error) {
	rewritten, err := c.variable.Subtract(ctx, &c.Array, f, delta)
	if err != nil {
		return nil, err
	}
	variables := slices.Clone(c.file.Variables)
	variables.Set(c.variable.Name, rewritten)
	return nil, cmp.Or(matfile.Write(ctx, w, variables), c.file.Err())
}
