// Package eeglab reads and writes EEGLAB datasets (.set): a MAT-file with the fields of the
// EEG struct, whose samples are embedded or in a separate data file.
package eeglab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/format/matfile"
	"github.com/bss/bss/internal/text"
)

// Format is EEGLAB's .set.
var Format = format.Format{
	Name: "set", DisplayName: "EEGLAB", Extensions: []string{".set"},
	Detect: func(f *format.File) bool { return matfile.HasHeader(f.Head) }, FindPrimaryFile: findDatasetFile, Parse: parseFile,
	Write: writeFile, MaxRate: math.MaxFloat64,
}

// Extensions of a float32 data file: interleaved or, in old EEGLAB versions, channel-major.
const interleavedExtension, planarExtension = ".fdt", ".dat"

// datasetVariable names the struct that holds a dataset, unless each field is a top-level variable.
const datasetVariable = "EEG"

type content struct {
	format.Array
	file          *matfile.File
	dataset       matfile.Fields
	dataExtension string // empty if the samples are embedded
}

// findDatasetFile returns the path of the .set file that belongs to the .fdt file at path, or "".
func findDatasetFile(path string) string {
	extension, datasetPath := strings.ToLower(filepath.Ext(path)), format.ReplaceExtension(path, ".set")
	if extension != interleavedExtension {
		return ""
	}
	if _, err := os.Stat(datasetPath); err != nil {
		return ""
	}
	return datasetPath
}

func parseFile(ctx context.Context, f *format.File, _ format.Options) error {
	file, err := matfile.Open(ctx, f.Source, f.NewSpool())
	if errors.Is(err, matfile.ErrHDF5) || errors.Is(err, matfile.ErrBigEndian) {
		return fmt.Errorf("%w: load it in EEGLAB, and save it again with pop_saveset(EEG, 'filename', 'new.set', 'savemode', 'twofiles', 'version', '6')", err)
	} else if err != nil {
		return err
	}
	c := &content{file: file, dataset: file.Variables}
	if file.Variables.Has(datasetVariable) {
		c.dataset = file.Variables.Get(datasetVariable).Fields()
	}
	err = c.describeDataset(f)
	if corruptionErr := file.Err(); corruptionErr != nil { // corrupt fields read as empty, so this is the cause of any other error
		return fmt.Errorf("the dataset is corrupt: %w", corruptionErr)
	}
	return err
}

func (c *content) describeDataset(f *format.File) (err error) {
	if !c.dataset.Has("data") || !c.dataset.Has("srate") {
		return &format.MismatchError{Reason: "it is a MAT-file, but does not contain a single EEGLAB dataset"}
	}
	if data := c.dataset.Get("data"); data.Class == matfile.Char {
		err = c.openDataFile(f, data.Text())
	} else {
		err = c.openEmbeddedData(data)
	}
	if err != nil {
		return err
	}
	f.Content, f.Storage, f.Info.Frames = c, c.Type.String(), c.SampleCount
	if rate := c.dataset.Get("srate").Number(); rate > 0 && format.IsFinite(rate) {
		f.Info.Rate = rate
	}
	if trialCount := c.readCount("trials"); trialCount > 1 && c.SampleCount%trialCount == 0 {
		f.Info.Epoch = c.SampleCount / trialCount
		text.Appendf(&f.Notes, "its %d epochs are concatenated", trialCount)
	}
	c.describeChannels(f)
	c.describeEvents(f)
	return nil
}

func (c *content) Prepare(_ context.Context, f *format.File) error { return c.FitToFloat32(f) }

// readCount returns the value of the named field if it is a positive integer, or else zero.
func (c *content) readCount(name string) int {
	if v := c.dataset.Get(name).Number(); v >= 1 && v <= math.MaxInt32 && v == math.Floor(v) {
		return int(v)
	}
	return 0
}

// openEmbeddedData takes the shape from the data array and not from nbchan and pnts, as EEGLAB does.
func (c *content) openEmbeddedData(data matfile.Array) error {
	storage, ok := data.Storage()
	switch {
	case data.Len() == 0:
		return format.ErrNoSamples
	case !ok:
		return errors.New("the dataset's data is not an array of real numbers")
	}
	c.Array = format.Array{Data: storage.Data, Start: storage.Start, Type: storage.Type, Scale: 1, ChannelCount: data.Dims[0], SampleCount: int(data.Len()) / data.Dims[0]}
	return format.CheckChannelCount(c.ChannelCount)
}

// openDataFile opens the file of samples that the dataset calls storedName.
func (c *content) openDataFile(f *format.File, storedName string) error {
	channelCount, samplesPerTrial, trialCount := c.readCount("nbchan"), c.readCount("pnts"), cmp.Or(c.readCount("trials"), 1)
	if err := format.CheckChannelCount(channelCount); err != nil {
		return err
	}
	c.dataExtension = interleavedExtension
	if strings.EqualFold(filepath.Ext(storedName), planarExtension) {
		c.dataExtension = planarExtension
	}
	source, name, err := f.OpenLink(format.Link{
		Description: "data file", StoredNames: []string{storedName},
		DerivedName: format.ReplaceExtension(filepath.Base(f.Path), c.dataExtension), OriginalName: format.ReplaceExtension(storedName, filepath.Ext(f.Path)),
	})
	if err != nil {
		return err
	}
	if expectedBytes := 4 * float64(channelCount) * float64(samplesPerTrial) * float64(trialCount); float64(source.Size()) != expectedBytes {
		return fmt.Errorf("its data file %q has %d bytes, but %s of %d x %d samples require %.0f", name, source.Size(), text.FormatCount(channelCount, "channel"), samplesPerTrial, trialCount, expectedBytes)
	}
	if samplesPerTrial == 0 {
		return format.ErrNoSamples
	}
	c.Array = format.Array{Data: source, Type: format.Float32LE, Scale: 1, ChannelCount: channelCount, SampleCount: samplesPerTrial * trialCount}
	if c.dataExtension == planarExtension {
		c.Stride = c.SampleCount
	}
	return nil
}
