package audio

import (
	"context"
	"fmt"
	"io"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/format/eeglab"
	"github.com/bss/bss/series"
)

// Decomposition is a recording with its unmixing and mixing matrices, as an EEGLAB dataset stores them.
type Decomposition struct {
	Recording series.Reader
	// Like is the open file that Recording is read from, if there is exactly one. Its events
	// and excluded channels are copied to the dataset.
	Like *File
	// Unmixing and Patterns (the transposed mixing matrix) are sources x channels.
	Unmixing, Patterns *mat.Dense
	// Complete is true if the sources span the data, even if there are fewer sources than channels.
	Complete bool
}

// Write writes d as an EEGLAB dataset called name, to a writer that it gets from create. Samples that
// exceed the size limit of a MAT-file go to a second file, which must be in the same directory.
func (d Decomposition) Write(ctx context.Context, name string, create func(name string) (io.Writer, error)) error {
	info := d.Recording.Info()
	if _, err := (WriteOptions{Format: EEGLAB}).Resolve(info); err != nil {
		return err
	}
	var template *format.File
	if d.Like != nil && len(d.Like.Info().Channels) == len(info.Channels) {
		template = d.Like.file
	}
	sourceCount, channelCount := d.Unmixing.Dims()
	if rows, cols := d.Patterns.Dims(); channelCount != len(info.Channels) || rows != sourceCount || cols != channelCount {
		return fmt.Errorf("the shapes of Unmixing (%d x %d) and Patterns (%d x %d) must be equal, with one column for each of %d channels", sourceCount, channelCount, rows, cols, len(info.Channels))
	}
	dataset := eeglab.NewDecomposition(d.Recording, template, d.Unmixing, d.Patterns)
	var writers []io.Writer
	for _, name := range dataset.Names(name) {
		w, err := create(name)
		if err != nil {
			return err
		}
		writers = append(writers, w)
	}
	return dataset.Write(ctx, name, writers, d.Complete)
}
