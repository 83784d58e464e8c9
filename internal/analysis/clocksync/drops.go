package clocksync

import (
	"slices"

	"github.com/bss/bss/series"
)

// Drop is a discontinuity at which a recorder lost samples, or inserted spurious ones.
type Drop struct {
	// Frame, a sample index, and Time, in seconds, are its position in the recorder's file.
	Frame int     `json:"frame"`
	Time  float64 `json:"time_s"`
	// Frames, in samples, and Length, in seconds, are the amount lost. They are negative for
	// inserted samples, as when a buffer is repeated.
	Frames int     `json:"frames"`
	Length float64 `json:"length_s"`
	// Exact reports whether Frames is accurate to one sample.
	Exact bool `json:"exact"`
}

func newDrop(sample, sampleCount int, sampleRate float64, exact bool) Drop {
	return Drop{sample, float64(sample) / sampleRate, sampleCount, float64(sampleCount) / sampleRate, exact}
}

// insertDrop inserts d, whose position refers to the recording with drops repaired, into the sorted drops.
func insertDrop(drops []Drop, d Drop, sampleRate float64) []Drop {
	i := 0
	for ; i < len(drops) && drops[i].Frame+max(0, drops[i].Frames) < d.Frame; i++ {
		d.Frame -= drops[i].Frames
	}
	return slices.Insert(drops, i, newDrop(d.Frame, d.Frames, sampleRate, d.Exact))
}

// invertDrops returns the drops whose repair undoes that of drops.
func invertDrops(drops []Drop) (inverse []Drop) {
	shift := 0
	for _, d := range drops {
		inverse, shift = append(inverse, Drop{Frame: d.Frame + shift, Frames: -d.Frames}), shift+d.Frames
	}
	return inverse
}

func repairedLength(sampleCount int, drops []Drop) int {
	for _, d := range drops {
		sampleCount += d.Frames
	}
	return sampleCount
}

// repairDrops returns r with zeros in place of the lost samples, and without the inserted ones.
func repairDrops(r series.Reader, drops []Drop) series.Reader {
	if len(drops) == 0 {
		return r
	}
	info := r.Info()
	boundaries := append(slices.Clone(drops), Drop{Frame: info.Frames})
	info.Frames = repairedLength(info.Frames, drops)
	return series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		dst.Clear()
		start, shift := 0, 0 // of a contiguous run, in r; from r to the repaired signal
		for _, d := range boundaries {
			from, to := max(start+shift, startSample), min(d.Frame+shift, startSample+dst.Cols)
			if from < to {
				if err := series.ReadPadded(r, dst.Slice(from-startSample, to-startSample), from-shift); err != nil {
					return err
				}
			}
			start, shift = d.Frame+max(0, -d.Frames), shift+d.Frames
		}
		return nil
	}}
}
