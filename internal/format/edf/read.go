package edf

import (
	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Read fills dst with the physical values of the given signals, which must have the same sample rate.
func (c *content) Read(dst series.Block, signalIndices []int, startSample int) error {
	s := format.GetScratch()
	defer s.Release()
	read, signalBytes := c.readRecords, int64(c.signalHeaderAt(signalIndices[0]).samplesPerRecord*c.header.sampleType.Size)
	if signalBytes >= 1<<13 || c.header.recordBytes > signalBytes*int64(len(signalIndices))*2+1<<13 {
		read = c.readSignalRanges
	}
	if err := read(s, dst, signalIndices, startSample); err != nil {
		return err
	}
	for i, signalIndex := range signalIndices {
		signal := c.signalHeaderAt(signalIndex)
		kernel.Affine(dst.Row(i), dst.Row(i), float32(signal.gain), float32(signal.physicalOffset-c.signals[signalIndex].Offset))
	}
	return nil
}

// readRecords fills dst with digital values, reading a batch of complete records per call.
func (c *content) readRecords(s *format.Scratch, dst series.Block, signalIndices []int, startSample int) error {
	h, samplesPerRecord := &c.header, c.signalHeaderAt(signalIndices[0]).samplesPerRecord
	var records []byte
	for t := 0; t < dst.Cols; records = records[h.recordBytes:] {
		recordIndex, sampleInRecord := (startSample+t)/samplesPerRecord, (startSample+t)%samplesPerRecord
		if len(records) == 0 {
			remainingRecords := (startSample+dst.Cols-1)/samplesPerRecord - recordIndex + 1
			records = s.Bytes(int(h.recordBytes) * min(remainingRecords, max(1, format.ChunkBytes/int(h.recordBytes))))
			if err := format.ReadFull(c.data, records, h.recordOffset(recordIndex)); err != nil {
				return err
			}
		}
		n := min(samplesPerRecord-sampleInRecord, dst.Cols-t)
		for i, signalIndex := range signalIndices {
			h.sampleType.Decode(dst.Row(i)[t:t+n], records[int(c.signalHeaderAt(signalIndex).offsetInRecord)+sampleInRecord*h.sampleType.Size:], 1)
		}
		t += n
	}
	return nil
}

// readSignalRanges fills dst with digital values, reading only the byte ranges of the given
// signals. It is faster than readRecords if records are long or few signals are selected.
func (c *content) readSignalRanges(s *format.Scratch, dst series.Block, signalIndices []int, startSample int) error {
	h, samplesPerRecord := &c.header, c.signalHeaderAt(signalIndices[0]).samplesPerRecord
	for t := 0; t < dst.Cols; {
		recordIndex, sampleInRecord := (startSample+t)/samplesPerRecord, (startSample+t)%samplesPerRecord
		n := min(samplesPerRecord-sampleInRecord, dst.Cols-t, format.ChunkBytes/h.sampleType.Size)
		raw := s.Bytes(n * h.sampleType.Size)
		for i, signalIndex := range signalIndices {
			if err := format.ReadFull(c.data, raw, h.recordOffset(recordIndex)+c.signalHeaderAt(signalIndex).offsetInRecord+int64(sampleInRecord*h.sampleType.Size)); err != nil {
				return err
			}
			h.sampleType.Decode(dst.Row(i)[t:t+n], raw, 1)
		}
		t += n
	}
	return nil
}

// Signal implements format.Multirate.
func (c *content) Signal(i int) series.Reader {
	samplesPerRecord := c.signalHeaderAt(i).samplesPerRecord
	return series.Lazy{
		Description: series.Info{Channels: []series.Channel{c.signals[i].Channel}, Frames: samplesPerRecord * c.header.recordCount, Rate: c.header.computeSampleRate(samplesPerRecord)},
		Read:        func(dst series.Block, startSample int) error { return c.Read(dst, []int{i}, startSample) },
	}
}
