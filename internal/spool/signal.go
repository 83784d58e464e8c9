package spool

import (
	"unsafe"

	"github.com/bss/bss/series"
)

// Signal is an append-only spool of a multichannel signal. Once complete it is a
// series.Reader, and each channel can be read independently.
type Signal struct {
	info            series.Info
	bytes           Bytes        // complete blocks, each in planar layout
	block           series.Block // the block being filled
	appendedSamples int          // per channel, over all blocks
}

// NewSignal returns an empty spool for the signal that info describes.
func NewSignal(info series.Info) *Signal {
	return &Signal{info: info, block: series.NewBlock(len(info.Channels), min(info.Frames, info.BlockFrames()))}
}

// Append adds src, [channels x samples], to the end of the signal.
func (s *Signal) Append(src series.Block) error {
	for start := 0; start < src.Cols; {
		blockOffset := s.appendedSamples % s.block.Cols
		n := min(src.Cols-start, s.block.Cols-blockOffset)
		s.block.Slice(blockOffset, blockOffset+n).Copy(src.Slice(start, start+n))
		start, s.appendedSamples = start+n, s.appendedSamples+n
		for c := 0; c < s.block.Rows && (blockOffset+n == s.block.Cols || s.appendedSamples == s.info.Frames); c++ {
			if _, err := s.bytes.Write(asBytes(s.block.Row(c))); err != nil {
				return err
			}
		}
	}
	return nil
}

// Info implements series.Reader.
func (s *Signal) Info() series.Info { return s.info }

// ReadAt implements series.Reader.
func (s *Signal) ReadAt(dst series.Block, startSample int) (err error) {
	for c := 0; c < dst.Rows && err == nil; c++ {
		err = s.ReadChannel(dst.Row(c), c, startSample)
	}
	return err
}

// ReadChannel fills dst with one channel, beginning at startSample.
func (s *Signal) ReadChannel(dst []float32, channel, startSample int) error {
	for blockSamples := s.block.Cols; len(dst) > 0; {
		n := min(len(dst), blockSamples-startSample%blockSamples)
		valueIndex := (int64(startSample/blockSamples)*int64(s.block.Rows)+int64(channel))*int64(blockSamples) + int64(startSample%blockSamples)
		if _, err := s.bytes.ReadAt(asBytes(dst[:n]), 4*valueIndex); err != nil {
			return err
		}
		dst, startSample = dst[n:], startSample+n
	}
	return nil
}

// Close frees the spool.
func (s *Signal) Close() error { return s.bytes.Close() }

func asBytes(x []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), 4*len(x))
}
