package format

import (
	"context"

	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/series"
)

// ChannelCache stores a multichannel signal so that it can be read one channel at a time
// without being recomputed for each.
type ChannelCache struct {
	spool                     *spool.Signal
	sampleCount, blockSamples int
	blocks                    []cachedBlock // a block of zeros, then the most recent block of each channel
}

type cachedBlock struct {
	start   int
	samples []float32
}

// NewChannelCache reads all of r into a spool.
func NewChannelCache(ctx context.Context, r series.Reader) (*ChannelCache, error) {
	info := r.Info()
	c := &ChannelCache{spool.NewSignal(info), info.Frames, info.BlockFrames(), make([]cachedBlock, 1+len(info.Channels))}
	err := VisitOrdered(ctx, r, c.blockSamples, nil, func(s *Scratch, _ int) error { return c.spool.Append(s.Block) })
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// SamplesFrom returns the samples of channel from startSample to the end of that block. Channel -1
// is all zeros. One block per channel is cached, so calls may alternate between channels.
func (c *ChannelCache) SamplesFrom(ctx context.Context, channel, startSample int) ([]float32, error) {
	blockStart, block := startSample-startSample%c.blockSamples, &c.blocks[channel+1]
	if block.samples == nil || block.start != blockStart {
		block.start, block.samples = blockStart, Resize(block.samples, min(c.blockSamples, c.sampleCount-blockStart))
		err := ctx.Err()
		if err == nil && channel >= 0 {
			err = c.spool.ReadChannel(block.samples, channel, blockStart)
		}
		if err != nil {
			return nil, err
		}
	}
	return block.samples[startSample-blockStart:], nil
}

// VisitByChannel visits r in planar order: for each epoch of epochLength samples, one signal
// after another. rows maps each signal to a channel of r, or to -1 for zeros.
func VisitByChannel(ctx context.Context, r series.Reader, rows []int, epochLength int, visit func(signal, startSample int, samples []float32) error) error {
	cache, err := NewChannelCache(ctx, r)
	if err != nil {
		return err
	}
	defer cache.Close()
	for epochStart := 0; epochStart < cache.sampleCount; epochStart += epochLength {
		for signal, row := range rows {
			for position, end := epochStart, min(epochStart+epochLength, cache.sampleCount); position < end; {
				samples, err := cache.SamplesFrom(ctx, row, position)
				if err != nil {
					return err
				}
				samples = samples[:min(len(samples), end-position)]
				if err := visit(signal, position, samples); err != nil {
					return err
				}
				position += len(samples)
			}
		}
	}
	return nil
}

// Close frees the spool.
func (c *ChannelCache) Close() { _ = c.spool.Close() } // the content is no longer needed
