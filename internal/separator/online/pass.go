package online

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/progress"
	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/series"
)

// Pass is one pass of a tracker over a complete, seekable signal.
type Pass struct {
	Tracker
	Signal              series.Reader
	ActiveChannels      []int // indices of the channels that are not flat
	TimeConstantSamples int   // forgetting time constant
	Progress            progress.Func
}

// Separate warms up the tracker and returns the separated sources of the whole signal, which the caller
// must close. The counts in the status exclude the warm-up.
func (p Pass) Separate(ctx context.Context, channels []series.Channel) (*spool.Signal, Status, error) {
	if err := p.warmUp(ctx); err != nil {
		return nil, Status{}, err
	}
	info, warmUpStatus := p.Signal.Info(), p.Status()
	info.Channels, info.Named = channels, true
	sources := spool.NewSignal(info)
	if err := p.writeSources(ctx, sources); err != nil {
		return nil, Status{}, errors.Join(err, sources.Close())
	}
	status := p.Status()
	status.ChangeCount, status.RecoveryCount = status.ChangeCount-warmUpStatus.ChangeCount, status.RecoveryCount-warmUpStatus.RecoveryCount
	return sources, status, nil
}

// warmUp trains the tracker before any output is produced. Instantaneous mixing is invariant to time reversal,
// so training on the reversed start of the signal ends with the weights for the first sample. Convolutive mixing
// is not: that tracker trains on excerpts of the whole signal, so that it has a model of every speaker
// before their first word, and then on the start of the signal.
func (p Pass) warmUp(ctx context.Context) error {
	const instantaneousTimeConstants, convolutiveTimeConstants = 4, 2
	sampleCount := p.Signal.Info().Frames
	if p.Latency() == 0 {
		return p.trainOn(ctx, series.Section(p.Signal, 0, min(instantaneousTimeConstants*p.TimeConstantSamples, sampleCount)), true)
	}
	excerpts, err := spatial.SelectExcerpts(ctx, p.Signal)
	if err != nil {
		return err
	}
	for _, trainingSignal := range []series.Reader{excerpts, series.Section(p.Signal, 0, min(convolutiveTimeConstants*p.TimeConstantSamples, sampleCount))} {
		if err := p.trainOn(ctx, trainingSignal, false); err != nil {
			return err
		}
	}
	// Flush with zeros so that the tail of the warm-up does not reach the first output samples.
	silence := series.NewBlock(len(p.Signal.Info().Channels), p.Latency())
	p.Process(silence, silence)
	return nil
}

// trainOn runs the tracker on signal, optionally time-reversed, and discards the output.
func (p Pass) trainOn(ctx context.Context, signal series.Reader, reverse bool) error {
	info := signal.Info()
	block := series.NewBlock(len(info.Channels), info.BlockFrames())
	for offset := 0; offset < info.Frames; offset += block.Cols {
		x, startSample := block.Slice(0, min(block.Cols, info.Frames-offset)), offset
		if reverse {
			startSample = info.Frames - offset - x.Cols
		}
		if err := errors.Join(ctx.Err(), signal.ReadAt(x, startSample)); err != nil {
			return err
		}
		for i := 0; i < x.Rows && reverse; i++ {
			slices.Reverse(x.Row(i))
		}
		p.Process(x, x)
	}
	return nil
}

// writeSources appends the separated signal to sources. Under instantaneous mixing, a sample that is
// missing in any active channel is NaN in every source.
func (p Pass) writeSources(ctx context.Context, sources *spool.Signal) error {
	var missing []int // sample indices within the latest block
	info, signal, nextSample := p.Signal.Info(), p.Progress.WrapReader("tracking", p.Signal), 0
	read := func(dst series.Block) (int, error) {
		x := dst.Slice(0, min(dst.Cols, info.Frames-nextSample))
		missing = missing[:0]
		if x.Cols == 0 {
			return 0, io.EOF
		}
		err := signal.ReadAt(x, nextSample)
		nextSample += x.Cols
		if p.Latency() == 0 {
			missing = appendMissingIndices(missing, x, p.ActiveChannels)
		}
		return x.Cols, err
	}
	return ProcessStream(ctx, p.Tracker, series.NewBlock(len(info.Channels), info.BlockFrames()), read, func(y series.Block) error {
		for _, sample := range missing {
			for i := range y.Rows {
				y.Row(i)[sample] = float32(math.NaN())
			}
		}
		return sources.Append(y)
	})
}

// appendMissingIndices appends the indices of the samples of x that are NaN or infinite in any of the given channels.
func appendMissingIndices(missing []int, x series.Block, channels []int) []int {
	for _, c := range channels {
		for t, isFinite := 0, kernel.IsFinite(x.Row(c)); !isFinite && t < x.Cols; t++ {
			if math.IsNaN(float64(x.Row(c)[t] * 0)) {
				missing = append(missing, t)
			}
		}
	}
	return missing
}

// ProcessStream calls read on block until io.EOF, separates each block, and passes the same total number of samples to write.
// It compensates for the tracker's latency by dropping the first outputs and flushing the last with zeros.
func ProcessStream(ctx context.Context, tracker Tracker, block series.Block, read func(series.Block) (int, error), write func(series.Block) error) error {
	samplesToSkip, samplesToFlush := tracker.Latency(), tracker.Latency()
	for ctx.Err() == nil {
		n, err := read(block)
		switch {
		case errors.Is(err, io.EOF) && samplesToFlush == 0:
			return nil
		case errors.Is(err, io.EOF):
			n = min(samplesToFlush, block.Cols)
			samplesToFlush -= n
			block.Clear()
		case err != nil:
			return err
		}
		tracker.Process(block.Slice(0, n), block.Slice(0, n))
		skip := min(samplesToSkip, n)
		samplesToSkip -= skip
		if skip == n {
			continue
		}
		if err := write(block.Slice(skip, n)); err != nil {
			return err
		}
	}
	return ctx.Err()
}
