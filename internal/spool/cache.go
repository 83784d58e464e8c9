package spool

import (
	"slices"
	"sync"

	"github.com/bss/bss/series"
)

// NewCachedReader returns a reader that reads r only in aligned chunks of chunkSamples samples. It caches
// the most recently loaded chunks, up to about maxValueCount values (channels times samples).
func NewCachedReader(r series.Reader, chunkSamples, maxValueCount int) series.Reader {
	info := r.Info()
	c := &cache{source: r, chunkSamples: chunkSamples, maxChunkCount: max(2, maxValueCount/(chunkSamples*len(info.Channels)))}
	return series.Lazy{Description: info, Read: c.read}
}

type cache struct {
	source                      series.Reader
	chunkSamples, maxChunkCount int
	mu                          sync.Mutex
	chunks                      []chunk // oldest first
}

type chunk struct {
	start int
	load  func() (series.Block, error)
}

func (c *cache) read(dst series.Block, startSample int) error {
	for start := startSample / c.chunkSamples * c.chunkSamples; start < startSample+dst.Cols; start += c.chunkSamples {
		block, err := c.getChunk(start).load()
		if err != nil {
			return err
		}
		overlapStart, overlapEnd := max(start, startSample), min(start+c.chunkSamples, startSample+dst.Cols)
		dst.Slice(overlapStart-startSample, overlapEnd-startSample).Copy(block.Slice(overlapStart-start, overlapEnd-start))
	}
	return nil
}

func (c *cache) getChunk(start int) chunk {
	c.mu.Lock()
	defer c.mu.Unlock()
	if k := slices.IndexFunc(c.chunks, func(entry chunk) bool { return entry.start == start }); k >= 0 {
		return c.chunks[k]
	}
	if len(c.chunks) == c.maxChunkCount {
		c.chunks = slices.Delete(c.chunks, 0, 1)
	}
	c.chunks = append(c.chunks, chunk{start, sync.OnceValues(func() (series.Block, error) {
		info := c.source.Info()
		block := series.NewBlock(len(info.Channels), min(c.chunkSamples, info.Frames-start))
		return block, c.source.ReadAt(block, start)
	})})
	return c.chunks[len(c.chunks)-1]
}
