package spool_test

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/series"
)

func TestCachedReaderReadsEachCachedChunkOnce(t *testing.T) {
	var samplesRead atomic.Int64
	ramp := series.Lazy{Description: series.Info{Channels: series.Numbered("ch", 1), Frames: 95}, Read: func(dst series.Block, startSample int) error {
		samplesRead.Add(int64(dst.Cols))
		for k := range dst.Cols {
			dst.Row(0)[k] = float32(startSample + k)
		}
		return nil
	}}
	largeCache := spool.NewCachedReader(ramp, 10, 100)
	parallel.For(93, func(_, start int) {
		x := series.NewBlock(1, 3)
		if err := largeCache.ReadAt(x, start); err != nil || !slices.Equal(x.Row(0), []float32{float32(start), float32(start + 1), float32(start + 2)}) {
			t.Errorf("at %d: got %v, %v", start, x.Row(0), err)
		}
	})
	if got := samplesRead.Swap(0); got != 95 {
		t.Errorf("read %d samples, expected 95", got)
	}
	smallCache := spool.NewCachedReader(ramp, 10, 30)
	for range 2 {
		if err := smallCache.ReadAt(series.NewBlock(1, 95), 0); err != nil {
			t.Fatal(err)
		}
	}
	if got := samplesRead.Load(); got != 2*95 {
		t.Errorf("with a cache of 30 samples, two passes read %d samples, expected 190", got)
	}
	errRead := errors.New("read failed")
	ramp.Read = func(series.Block, int) error { return errRead }
	if err := spool.NewCachedReader(ramp, 10, 0).ReadAt(series.NewBlock(1, 3), 0); !errors.Is(err, errRead) {
		t.Errorf("got error %v, expected the source's error", err)
	}
}
