package format

import (
	"context"
	"io"
	"os"

	"github.com/bss/bss/series"
)

// Layout describes a file of fixed-size records, in which the offset of every sample is known in advance.
type Layout struct {
	Header, Trailer []byte
	RecordSamples   int   // samples per channel in a record
	RecordBytes     int64 // size of a record
	// Encode returns the encoded records of one file's channels, beginning at startSample.
	Encode func(s *Scratch, block series.Block, startSample int) ([]byte, error)
}

// chooseBlockSamples returns the number of samples to write at a time: enough for ChunkBytes
// per file, within a limit on the total block size.
func (layout Layout) chooseBlockSamples(info series.Info, fileCount int) int {
	sampleCount := info.BlockFrames()
	if fileCount > 1 {
		sampleCount = max(sampleCount, min(ChunkBytes/4, 1<<20/fileCount&^1023))
	} else if !info.Audio {
		sampleCount = max(1024, sampleCount/4&^1023)
	}
	return max(1, min(sampleCount/layout.RecordSamples, int(1<<21/layout.RecordBytes))) * layout.RecordSamples
}

// WriteFixed divides the channels of r evenly among writers, which all get the same layout.
// Regular files are written concurrently, in any order.
func WriteFixed(ctx context.Context, writers []io.Writer, r series.Reader, layout Layout) error {
	if err := writeToAll(writers, layout.Header); err != nil {
		return err
	}
	info := r.Info()
	channelsPerFile, blockSamples := len(info.Channels)/len(writers), layout.chooseBlockSamples(info, len(writers))
	totalBytes := int64((info.Frames+layout.RecordSamples-1)/layout.RecordSamples) * layout.RecordBytes
	writersAt, isRandomAccess := reserveRegions(writers, totalBytes)
	writeBlock := func(s *Scratch, startSample int) error {
		for k := range writers {
			i := (k + startSample/blockSamples*(len(writers)/2)) % len(writers) // adjacent blocks start at different files, to avoid contention
			encoded, err := layout.Encode(s, s.Block.SliceRows(i*channelsPerFile, (i+1)*channelsPerFile), startSample)
			if err == nil && isRandomAccess {
				_, err = writersAt[i].WriteAt(encoded, int64(startSample/layout.RecordSamples)*layout.RecordBytes)
			} else if err == nil {
				_, err = writers[i].Write(encoded)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	var err error
	if isRandomAccess {
		err = VisitUnordered(ctx, r, blockSamples, writeBlock)
		for i := 0; i < len(writers) && err == nil; i++ {
			_, err = writers[i].(*os.File).Seek(totalBytes, io.SeekCurrent)
		}
	} else {
		err = VisitOrdered(ctx, r, blockSamples, nil, writeBlock)
	}
	if err != nil {
		return err
	}
	return writeToAll(writers, layout.Trailer)
}

func writeToAll(writers []io.Writer, b []byte) error {
	for i := 0; i < len(writers) && len(b) > 0; i++ {
		if _, err := writers[i].Write(b); err != nil {
			return err
		}
	}
	return nil
}

// reserveRegions gives random access to the next size bytes of every writer, if all are seekable files.
func reserveRegions(writers []io.Writer, size int64) (writersAt []io.WriterAt, ok bool) {
	for _, w := range writers {
		f, start, ok := AsSeekableFile(w)
		if !ok {
			return nil, false
		}
		preallocate(f, start, size)
		writersAt = append(writersAt, io.NewOffsetWriter(f, start))
	}
	return writersAt, true
}

// AsSeekableFile returns w as a file, with its current offset, if it supports WriteAt.
func AsSeekableFile(w io.Writer) (f *os.File, position int64, ok bool) {
	if f, ok = w.(*os.File); !ok {
		return nil, 0, false
	}
	if stat, err := f.Stat(); err != nil || !stat.Mode().IsRegular() {
		return nil, 0, false
	}
	position, err := f.Seek(0, io.SeekCurrent)
	_, appendModeErr := f.WriteAt(nil, position)
	return f, position, err == nil && appendModeErr == nil
}
