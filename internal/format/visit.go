package format

import (
	"context"

	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/series"
)

// A Visitor processes s.Block, which begins at startSample.
type Visitor func(s *Scratch, startSample int) error

// workspace holds one Scratch for each worker of a pass.
type workspace []*Scratch

func (w workspace) release() {
	for _, s := range w {
		if s != nil {
			s.Release()
		}
	}
}

// newBlockTask returns a task that reads a block of r and then calls visit, if visit is not nil.
func (w workspace) newBlockTask(r series.Reader, visit Visitor) func(worker, start, end int) error {
	channelCount := len(r.Info().Channels)
	return func(worker, start, end int) error {
		if w[worker] == nil {
			w[worker] = GetScratch()
		}
		s := w[worker]
		s.Block.Resize(channelCount, end-start)
		if err := r.ReadAt(s.Block, start); err != nil || visit == nil {
			return err
		}
		return visit(s, start)
	}
}

// VisitUnordered visits r in blocks of blockSamples samples, concurrently and in any order.
func VisitUnordered(ctx context.Context, r series.Reader, blockSamples int, visit Visitor) error {
	w := make(workspace, parallel.WorkerCount())
	defer w.release()
	return parallel.ForChunks(ctx, r.Info().Frames, blockSamples, w.newBlockTask(r, visit))
}

// VisitOrdered calls prepare, which may be nil, on each block concurrently, and then consume
// on the blocks one at a time, in order.
func VisitOrdered(ctx context.Context, r series.Reader, blockSamples int, prepare, consume Visitor) error {
	w := make(workspace, parallel.WorkerCount())
	defer w.release()
	return parallel.ForChunksOrdered(ctx, r.Info().Frames, blockSamples, w.newBlockTask(r, prepare), func(worker, start, _ int) error {
		return consume(w[worker], start)
	})
}

// SpoolSignal reads r once into a spool, which the caller must close.
func SpoolSignal(ctx context.Context, r series.Reader) (*spool.Signal, error) {
	spooled := spool.NewSignal(r.Info())
	if err := VisitOrdered(ctx, r, r.Info().BlockFrames(), nil, func(s *Scratch, _ int) error { return spooled.Append(s.Block) }); err != nil {
		_ = spooled.Close() // only a temporary file
		return nil, err
	}
	return spooled, nil
}
