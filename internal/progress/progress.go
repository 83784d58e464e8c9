// Package progress reports the progress of long-running operations to a callback.
package progress

import (
	"sync/atomic"

	"github.com/bss/bss/series"
)

// Func receives the completed fraction of a stage, from 0 to 1. It may be nil, and calls may be concurrent.
type Func func(stage string, fraction float64)

// Report calls f, unless f is nil.
func (f Func) Report(stage string, fraction float64) {
	if f != nil {
		f(stage, fraction)
	}
}

// WrapReader returns a reader of r that reports the fraction of its samples read so far, at most 1.
func (f Func) WrapReader(stage string, r series.Reader) series.Reader {
	return f.wrapReader(stage, r, func(passes float64) float64 { return min(1, passes) })
}

// WrapMultipassReader is WrapReader for a signal that is read an unknown number of times. After
// p passes it reports p / (p + 1).
func (f Func) WrapMultipassReader(stage string, r series.Reader) series.Reader {
	return f.wrapReader(stage, r, func(passes float64) float64 { return passes / (passes + 1) })
}

func (f Func) wrapReader(stage string, r series.Reader, toFraction func(passes float64) float64) series.Reader {
	var samplesRead atomic.Int64
	info := r.Info()
	return series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		passes := 1.0 // any read of an empty signal covers all of it
		if info.Frames > 0 {
			passes = float64(samplesRead.Add(int64(dst.Cols))) / float64(info.Frames)
		}
		f.Report(stage, toFraction(passes))
		return r.ReadAt(dst, startSample)
	}}
}
