package eeglab

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/format/matfile"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// maxEmbeddedBytes is the maximum size of the samples embedded in a new dataset. It reserves
// 256 MiB of the variable size limit for the other fields.
const maxEmbeddedBytes = matfile.MaxVariableBytes - 1<<28

// exporter writes a signal as a new dataset.
type exporter struct {
	series.Reader
	signals  []format.Signal // one per channel
	template *format.File    // input file with the same sample count, which supplies events and epochs, or nil
}

func newExporter(r series.Reader, template *format.File) exporter {
	e := exporter{Reader: r}
	for _, c := range r.Info().Channels {
		e.signals = append(e.signals, format.Signal{Channel: c})
	}
	if template != nil && template.Info.Frames == r.Info().Frames {
		e.template = template
	}
	return e
}

func writeFile(ctx context.Context, out format.Output, r series.Reader) ([]string, error) {
	e := newExporter(r, out.Template)
	dataset := e.buildDataset()
	dataset.Set("chanlocs", buildChanlocs(e.signals)) // replaces the chanlocs of the template dataset
	dataset.Set("urchanlocs", matfile.Array{})
	return nil, e.writeFiles(ctx, []string{""}, out.Writers, dataset)
}

// buildDataset returns the template's dataset without its ICA fields or, if the template is not
// an EEGLAB file, a new dataset.
func (e exporter) buildDataset() (d matfile.Fields) {
	info := e.Info()
	var startTime float64
	if c, ok := format.ContentAs[*content](e.template); ok {
		d, startTime = withoutICA(c.dataset), c.dataset.Get("xmin").Number()
	} else {
		t := newTimeline(e.timingInfo(), nil, 0)
		if e.template != nil {
			t = newTimeline(e.timingInfo(), e.template.Events, e.template.EpochStartSeconds)
		}
		d, startTime = newEmptyDataset(), t.startSeconds
		d.Set("chanlocs", buildChanlocs(e.signals))
		d.Set("event", t.buildEventArray())
		d.Set("epoch", t.buildEpochArray())
	}
	dims := e.dataShape()
	if !format.IsFinite(startTime) {
		startTime = 0
	}
	d.Set("nbchan", matfile.NewScalar(dims[0]))
	d.Set("pnts", matfile.NewScalar(dims[1]))
	d.Set("trials", matfile.NewScalar(info.Frames/dims[1]))
	d.Set("srate", matfile.NewScalar(info.Rate))
	d.Set("xmin", matfile.NewScalar(startTime))
	d.Set("xmax", matfile.NewScalar(startTime+float64(dims[1]-1)/info.Rate))
	return d
}

// timingInfo returns the Info that supplies the bad segments and the epoch length, which is zero unless there are several whole epochs.
func (e exporter) timingInfo() series.Info {
	info := e.Info()
	if e.template != nil {
		info = e.template.Info
	}
	if info.Epoch >= info.Frames || info.Epoch > 0 && info.Frames%info.Epoch != 0 {
		info.Epoch = 0
	}
	return info
}

// dataShape returns [channels, samples], or [channels, samples per trial, trials] for epoched data.
func (e exporter) dataShape() []int {
	if info := e.timingInfo(); info.Epoch > 0 {
		return []int{len(e.signals), info.Epoch, info.Frames / info.Epoch}
	}
	return []int{len(e.signals), e.Info().Frames}
}

// newEmptyDataset returns the fields of EEGLAB's eeg_emptyset.
func newEmptyDataset() (d matfile.Fields) {
	for name := range strings.FieldsSeq("setname filename filepath subject group condition comments splinefile icasplinefile history") {
		d.Set(name, matfile.NewText(""))
	}
	for name := range strings.FieldsSeq(`session times icaact icawinv icasphere icaweights icachansind urchanlocs
		urevent eventdescription epoch epochdescription reject stats specdata specicaact dipfit etc`) {
		d.Set(name, matfile.Array{})
	}
	d.Set("chaninfo", matfile.NewStruct(matfile.Fields{{Name: "nosedir", Array: matfile.NewText("+X")}}))
	d.Set("ref", matfile.NewText("common"))
	d.Set("saved", matfile.NewText("yes"))
	return d
}

// microvoltScale returns the factor that converts channel to microvolts, which EEGLAB assumes,
// or 1 if it is not a voltage.
func (e exporter) microvoltScale(channel int) float64 {
	return cmp.Or(format.MicrovoltsPerUnit(e.signals[channel].Unit), 1)
}

// writeFiles writes dataset to writers[0]. The samples go to writers[1] if present, and are otherwise embedded.
func (e exporter) writeFiles(ctx context.Context, names []string, writers []io.Writer, dataset matfile.Fields) error {
	writeSamples := func(w io.Writer) error {
		return format.WriteFixed(ctx, []io.Writer{w}, e, format.Layout{
			RecordSamples: 1, RecordBytes: 4 * int64(len(e.signals)),
			Encode: func(s *format.Scratch, block series.Block, _ int) ([]byte, error) {
				for i, c := range e.signals {
					kernel.Affine(block.Row(i), block.Row(i), float32(e.microvoltScale(i)), float32(e.microvoltScale(i)*c.Offset))
				}
				return s.Interleave(block, format.Float32LE, 1), nil
			},
		})
	}
	dataset.Set("data", matfile.NewFloatArray(matfile.Single, e.dataShape(), writeSamples))
	dataset = setFileNames(dataset, names)
	var err error
	if c, ok := format.ContentAs[*content](e.template); ok {
		err = c.writeDataset(ctx, writers[0], dataset)
	} else {
		err = matfile.Write(ctx, writers[0], matfile.Fields{{Name: datasetVariable, Array: matfile.NewStruct(dataset)}})
	}
	if err != nil || len(writers) == 1 {
		return err
	}
	return writeSamples(writers[1])
}

// Decomposition is a recording with its ICA weights.
type Decomposition struct {
	exporter
	signalIndices          []int      // per column of unmixing, its index in signals
	unmixing, topographies *mat.Dense // [sources x channels]
}

// NewDecomposition takes unmixing and topographies as [sources x channels]. If template is not nil,
// r holds its selected channels, and the dataset also includes its events and excluded signals.
func NewDecomposition(r series.Reader, template *format.File, unmixing, topographies *mat.Dense) *Decomposition {
	d := &Decomposition{newExporter(r, template), series.Indices(len(r.Info().Channels)), unmixing, topographies}
	if d.template != nil {
		d.Reader, d.signals, d.signalIndices = template.NewFullReader()
	}
	return d
}

// Names returns the file names of a dataset called name, starting with name.
func (d *Decomposition) Names(name string) []string {
	if 4*int64(len(d.signals))*int64(d.Info().Frames) > maxEmbeddedBytes {
		return []string{name, format.ReplaceExtension(name, interleavedExtension)}
	}
	return []string{name}
}

// Write takes one writer per element of d.Names(name). icasphere is the identity, so icaweights is the
// full unmixing matrix. complete indicates that the sources span the signal subspace of the channels.
func (d *Decomposition) Write(ctx context.Context, name string, writers []io.Writer, complete bool) error {
	usedChannels := slices.DeleteFunc(series.Indices(len(d.signalIndices)), func(c int) bool { return mat.Norm(d.unmixing.ColView(c), 1) == 0 })
	sourceCount, _ := d.unmixing.Dims()
	scale := func(k int) float64 { return d.microvoltScale(d.signalIndices[usedChannels[k]]) }
	weights := dense.FromFunc(sourceCount, len(usedChannels), func(i, k int) float64 { return d.unmixing.At(i, usedChannels[k]) / scale(k) })
	mixing := dense.FromFunc(len(usedChannels), sourceCount, func(k, i int) float64 { return d.topographies.At(i, usedChannels[k]) * scale(k) })
	// The unmixing matrix of rank-deficient data is not unique. EEGLAB and MNE expect the
	// pseudoinverse of the mixing matrix.
	var pseudoinverse mat.Dense
	if complete && pseudoinverse.Solve(mixing, dense.Identity(len(usedChannels))) == nil {
		weights = &pseudoinverse
	}
	dataset := d.buildDataset()
	dataset.Set("icachansind", matfile.NewMatrix(1, len(usedChannels), func(_, k int) float64 { return float64(d.signalIndices[usedChannels[k]] + 1) }))
	dataset.Set("icasphere", matfile.NewMatrix(len(usedChannels), len(usedChannels), dense.Identity(len(usedChannels)).At))
	dataset.Set("icaweights", matfile.NewMatrix(sourceCount, len(usedChannels), weights.At))
	dataset.Set("icawinv", matfile.NewMatrix(len(usedChannels), sourceCount, mixing.At))
	return d.writeFiles(ctx, d.Names(name), writers, dataset)
}
