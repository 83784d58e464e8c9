// Package edf reads and writes the European Data Format (EDF) and its 24-bit variant BDF,
// with or without EDF+ annotations.
package edf

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/text"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// EDF and BDF differ in their magic number and their sample type.
var (
	EDF = format.Format{
		Name: "edf", DisplayName: "EDF", Extensions: []string{".edf"},
		Detect: isEDF, Parse: parseFile,
		Write: writeEDF, MaxRate: math.MaxFloat64,
	}
	BDF = format.Format{
		Name: "bdf", DisplayName: "BDF", Extensions: []string{".bdf"},
		Detect: isBDF, Parse: parseFile,
		Write: writeBDF, MaxRate: math.MaxFloat64,
	}
)

// content is an open EDF or BDF file. Its signal indices, like those of File, exclude annotation signals.
type content struct {
	data             io.ReaderAt
	header           header
	headerIndices    []int           // per signal, its index in header.signals
	signals          []format.Signal // the same slice as File.Signals
	samplesPerRecord int             // of each selected channel
	addedTALs        map[int]string  // the annotations that Subtract adds, by record index
}

func (c *content) signalHeaderAt(i int) *signalHeader { return &c.header.signals[c.headerIndices[i]] }

func parseFile(ctx context.Context, f *format.File, opts format.Options) error {
	sampleType := format.Int16LE
	if isBDF(f) {
		sampleType = format.Int24LE
	}
	h, err := readHeader(f.Source, sampleType)
	if err != nil {
		return err
	}
	h.recordCount = countRecords(f, &h)
	if dataBytes := f.Source.Size() - h.recordOffset(0); h.recordCount == 0 && (dataBytes > 0 || h.block.parseNumber(fieldRecordCount) > 0) {
		return fmt.Errorf("the file is truncated: it has %d of the %d bytes of its first record", dataBytes, h.recordBytes)
	} else if h.recordCount == 0 {
		return format.ErrNoSamples
	}
	c := &content{data: f.Source, header: h}
	c.describeSignals(f)
	if len(c.signals) == 0 {
		return errors.New("the file holds only annotations")
	}
	format.ExcludeByName(c.signals) // so that auxiliary signals do not affect the choice of sample rate
	c.selectSampleRate(opts)
	if h.isDiscontinuous() {
		text.Appendf(&f.Notes, "the recording is marked as discontinuous: its records are concatenated")
	}
	f.Content, f.Storage = c, sampleType.String()
	f.Info.Frames, f.Info.Rate, f.Info.Named = h.recordCount*c.samplesPerRecord, h.computeSampleRate(c.samplesPerRecord), true
	events, err := c.readEvents(ctx)
	f.AddEvents(events)
	return err
}

// Prepare rejects a selection of channels with different sample rates.
func (c *content) Prepare(_ context.Context, f *format.File) error {
	for _, i := range f.Selected {
		if signalSamplesPerRecord := c.signalHeaderAt(i).samplesPerRecord; signalSamplesPerRecord != c.samplesPerRecord {
			return option.Needed("include", "%s is at %g Hz and other signals are at %g Hz: select signals with the same sample rate", c.signals[i].Name, c.header.computeSampleRate(signalSamplesPerRecord), c.header.computeSampleRate(c.samplesPerRecord))
		}
	}
	return nil
}

// countRecords derives the record count from the file size, and warns if the header disagrees.
func countRecords(f *format.File, h *header) int {
	dataBytes := f.Source.Size() - h.recordOffset(0)
	presentCount, declaredCount := dataBytes/h.recordBytes, h.block.parseNumber(fieldRecordCount)
	switch {
	case declaredCount > float64(presentCount):
		f.WarnTruncated(presentCount, int64(min(declaredCount, math.MaxInt32)), "records")
	case declaredCount >= 0 && declaredCount < float64(presentCount):
		text.Appendf(&f.Warnings, "the header declares %g records, but the file contains %d: all were read", declaredCount, presentCount)
	case dataBytes%h.recordBytes != 0:
		text.Appendf(&f.Warnings, "the last %d bytes are an incomplete record, and were ignored", dataBytes%h.recordBytes)
	}
	return int(presentCount)
}

// describeSignals sets f.Signals from the headers of the non-annotation signals.
func (c *content) describeSignals(f *format.File) {
	var uncalibrated []string
	for i := range c.header.signals {
		s := &c.header.signals[i]
		if s.isAnnotationSignal() {
			continue
		}
		if !s.calibrate() {
			uncalibrated = append(uncalibrated, s.name())
		}
		channel := series.Channel{Name: s.name(), Unit: s.unit(), Kind: s.kind(), Step: math.Abs(s.gain)}
		if math.Abs(s.physicalOffset) > 1<<23*channel.Step { // float32 could not resolve one quantization step
			channel.Offset = s.physicalOffset
		}
		c.headerIndices, c.signals = append(c.headerIndices, i), append(c.signals, format.Signal{Channel: channel})
	}
	if uncalibrated != nil {
		text.Appendf(&f.Warnings, "invalid physical or digital range, so read as uncalibrated digital values: %s", text.FormatList(uncalibrated))
	}
	f.Signals = c.signals
	f.MakeNamesUnique()
}

// selectSampleRate selects the most common sample rate of the requested signals, or the
// higher one in a tie, and excludes the signals at other rates.
func (c *content) selectSampleRate(opts format.Options) {
	exclusionReasons, _ := format.ListExclusionReasons(c.signals, opts) // channel selection reports any error later
	votes := map[int]int{}
	for i, reason := range exclusionReasons {
		if reason != "" {
			continue
		}
		signalSamplesPerRecord := c.signalHeaderAt(i).samplesPerRecord
		votes[signalSamplesPerRecord]++
		if votes[signalSamplesPerRecord] > votes[c.samplesPerRecord] || votes[signalSamplesPerRecord] == votes[c.samplesPerRecord] && signalSamplesPerRecord > c.samplesPerRecord {
			c.samplesPerRecord = signalSamplesPerRecord
		}
	}
	for i, reason := range exclusionReasons {
		if reason == "" && c.signalHeaderAt(i).samplesPerRecord != c.samplesPerRecord {
			c.signals[i].ExclusionReason = "different sample rate"
		}
	}
}
