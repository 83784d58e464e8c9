package artifact

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/bss/bss/internal/eeg/biosignal"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/series"
)

// maxLocalGrowth bounds the factor by which cleaning raises a channel's variance in any window. It exceeds 1
// because an artifact may by chance oppose the brain's activity, so that its correct removal raises the variance.
const maxLocalGrowth = 1.5

// limitGrowth attenuates estimate in each channel wherever subtracting it from recording would add signal. That happens
// where a topography does not hold: in a channel that has gone flat, or while movement passes the spatial filters.
// lineNoise, which may be nil, does not count as signal of recording.
func limitGrowth(recording, lineNoise, estimate series.Reader) series.Reader {
	const hopSeconds, hopsPerChunk, marginHops = 1, 16, 2 // windows are two hops long
	info := estimate.Info()
	hop := int(hopSeconds * info.Rate)
	chunkLength, channelCount := cmp.Or(info.Epoch, hopsPerChunk*hop), len(info.Channels)
	sources, buffers := []series.Reader{recording, estimate}, sync.Pool{New: func() any { return new(series.Block) }}
	if lineNoise != nil {
		sources = append(sources, lineNoise)
	}
	stacked := series.InPieces(series.Stack(sources...), info.BlockFrames())
	return spool.NewCachedReader(series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		from, to := startSample, startSample+dst.Cols
		if info.Epoch == 0 {
			from, to = max(0, from-marginHops*hop), min(to+marginHops*hop, info.Frames)
		}
		x := buffers.Get().(*series.Block)
		defer buffers.Put(x)
		x.Resize(len(sources)*channelCount, to-from)
		if err := stacked.ReadAt(*x, from); err != nil {
			return err
		}
		if lineNoise != nil {
			kernel.AddScaled(x.SliceRows(0, channelCount), -1, x.SliceRows(2*channelCount, x.Rows))
		}
		dst.Copy(x.SliceRows(channelCount, 2*channelCount).Slice(startSample-from, x.Cols))
		scratch := series.NewBlock(2, 2*hop)
		for c := range channelCount {
			gains := computeHopGains(x.Row(c), x.Row(channelCount+c), scratch)
			if slices.Min(gains) == 1 {
				continue
			}
			for t := range dst.Cols {
				k, phase := (startSample-from+t)/hop, float32((startSample-from+t)%hop)/float32(hop)
				dst.Row(c)[t] *= gains[k] + phase*(gains[k+1]-gains[k])
			}
		}
		return nil
	}}, chunkLength, (2+parallel.WorkerCount())*chunkLength*channelCount)
}

// computeHopGains returns a gain for each multiple of hop samples: the largest, up to 1, at which subtracting estimate from
// x keeps within maxLocalGrowth every window of two hops that touches that sample. It overwrites
// x, estimate and scratch, which has two rows of one window.
func computeHopGains(x, estimate []float32, scratch series.Block) []float32 {
	hop := scratch.Cols / 2
	biosignal.FillAndRemoveOffset(x)
	biosignal.FillAndRemoveOffset(estimate)
	low, high, _ := kernel.MinMaxSum(estimate)
	hopCount := (len(x) + hop - 1) / hop
	gains := slices.Repeat([]float32{1}, hopCount+1)
	if low == high {
		return gains
	}
	scale := 1 / (high - low) // squared MEG values, in tesla, underflow float32
	center := func(buffer, window []float32) []float32 {
		kernel.Affine(buffer[:len(window)], window, scale, -scale*float32(kernel.Sum(window)/float64(len(window))))
		return buffer[:len(window)]
	}
	for k := range max(1, hopCount-1) {
		from, to := k*hop, min((k+2)*hop, len(x))
		a, b := center(scratch.Row(0), x[from:to]), center(scratch.Row(1), estimate[from:to])
		// The larger root of energy g² - 2 product g = slack.
		energy, product, slack := kernel.Energy(b), kernel.Dot(a, b), (maxLocalGrowth-1)*kernel.Energy(a)
		if energy-2*product > slack {
			gain := float32((product + math.Sqrt(product*product+energy*slack)) / energy)
			for i := k; i <= min(k+2, hopCount); i++ {
				gains[i] = min(gains[i], gain)
			}
		}
	}
	return gains
}
