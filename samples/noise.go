package samples

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// AddNoise returns r plus white Gaussian noise of equal power in all channels. levelDB is the noise
// power relative to the mean channel variance: -30 gives an SNR of 30 dB. It reads r once to
// measure that variance. The noise depends only on seed, not on the order or size of the reads.
func AddNoise(ctx context.Context, r series.Reader, levelDB float64, seed uint64) (series.Reader, error) {
	if !(levelDB <= 120) {
		return nil, fmt.Errorf("the noise level is %g dB: it must be at most 120", levelDB)
	}
	level, err := Measure(ctx, r)
	if err != nil {
		return nil, err
	}
	stdDev := level.Deviation * math.Pow(10, levelDB/20)
	return addRandomValues(r, seed, streamNoise, func(rng *rand.Rand) float64 { return stdDev * rng.NormFloat64() }), nil
}

// AddOutliers returns r with impulses added to the given fraction of each channel's samples.
// They have a random sign, and a magnitude of amplitude times the standard deviation of r.
// Otherwise it is like [AddNoise].
func AddOutliers(ctx context.Context, r series.Reader, fraction, amplitude float64, seed uint64) (series.Reader, error) {
	if !(fraction >= 0 && fraction <= 1 && math.Abs(amplitude) <= 1e9) {
		return nil, fmt.Errorf("cannot add outliers of amplitude %g to a fraction %g of the samples: the fraction must be from 0 to 1, and the amplitude at most 1e9", amplitude, fraction)
	}
	level, err := Measure(ctx, r)
	if err != nil {
		return nil, err
	}
	return addRandomValues(r, seed, streamOutliers, func(rng *rand.Rand) float64 {
		if rng.Float64() >= fraction {
			return 0
		}
		return drawSign(rng) * amplitude * level.Deviation
	}), nil
}

// addRandomValues adds a value from draw to every sample. Each chunk of each channel has a
// separately seeded generator, which allows random access.
func addRandomValues(r series.Reader, seed uint64, streamID int, draw func(*rand.Rand) float64) series.Reader {
	const chunkSamples = 1024
	return series.Lazy{Description: r.Info(), Read: func(dst series.Block, startSample int) error {
		if err := r.ReadAt(dst, startSample); err != nil {
			return err
		}
		for i := range dst.Rows {
			row := dst.Row(i)
			for chunkStart := startSample - startSample%chunkSamples; chunkStart < startSample+len(row); chunkStart += chunkSamples {
				rng := newRand(seed, streamID, i, chunkStart)
				for t := chunkStart - startSample; t < min(chunkStart-startSample+chunkSamples, len(row)); t++ {
					if v := draw(rng); t >= 0 {
						row[t] += float32(v)
					}
				}
			}
		}
		return nil
	}}
}

// Level holds amplitude statistics over all channels of a signal. Missing samples are excluded.
type Level struct {
	Deviation float64 // square root of the mean channel variance
	Peak      float64 // maximum magnitude, excluding each channel's Offset
}

// Measure reads all of r and returns its level.
func Measure(ctx context.Context, r series.Reader) (Level, error) {
	info := r.Info()
	blocks := make([]series.Block, parallel.WorkerCount())
	sums := make([]struct{ count, total, squares float64 }, len(info.Channels))
	var level Level
	err := parallel.ForChunksOrdered(ctx, info.Frames, info.BlockFrames(), func(worker, from, to int) error {
		blocks[worker].Resize(len(sums), to-from)
		return r.ReadAt(blocks[worker], from)
	}, func(worker, _, _ int) error {
		for i, sum := range sums {
			for _, sample := range blocks[worker].Row(i) {
				if v := float64(sample); v-v == 0 {
					sum.count, sum.total, sum.squares = sum.count+1, sum.total+v, sum.squares+v*v
					if math.Abs(v) > level.Peak {
						level.Peak = math.Abs(v)
					}
				}
			}
			sums[i] = sum
		}
		return nil
	})
	variance := 0.0
	for _, sum := range sums {
		count := max(sum.count, 1)
		variance += max(0, sum.squares-sum.total*sum.total/count) / count / float64(len(sums))
	}
	level.Deviation = math.Sqrt(variance)
	return level, err
}
