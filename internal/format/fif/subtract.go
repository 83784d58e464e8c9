package fif

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"slices"
	"sync"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/series"
)

// Names implements format.Multifile.
func (c *content) FileNames(name string) (names []string) {
	for i := range c.parts {
		names = append(names, formatPartName(name, i))
	}
	return names
}

// Subtract writes f minus delta, for a recording that has a single part.
func (c *content) Subtract(ctx context.Context, w io.Writer, f *format.File, delta series.Reader) ([]string, error) {
	return c.SubtractAll(ctx, nil, []io.Writer{w}, f, delta)
}

// SubtractAll implements format.Multifile.
func (c *content) SubtractAll(ctx context.Context, names []string, writers []io.Writer, f *format.File, delta series.Reader) (notes []string, err error) {
	w := partWriter{content: c, names: names, outputType: c.Type, samples: io.NewSectionReader(c.Data, 0, c.End()), chunk: make([]byte, format.ChunkBytes)}
	if delta != nil {
		plan, wideningNotes, err := c.PlanRewrite(ctx, f, delta)
		if err != nil {
			return nil, err
		}
		pipeReader, pipeWriter := io.Pipe()
		var producer sync.WaitGroup
		producer.Go(func() { _ = pipeWriter.CloseWithError(plan.WriteSamples(ctx, pipeWriter)) }) // pipeReader receives the error
		defer producer.Wait()
		defer func() { _ = pipeReader.Close() }() // always returns nil
		w.outputType, w.samples, notes = plan.OutputType, pipeReader, wideningNotes
	}
	for i := 0; i < len(writers) && err == nil; i++ {
		err = w.writePart(ctx, writers[i], i)
	}
	return notes, err
}

// partWriter copies the tags of a recording, and replaces the samples in its data buffers.
type partWriter struct {
	*content
	names      []string
	outputType format.SampleType
	samples    io.Reader // the entire array, including skips
	nextBuffer int       // index in buffers.buffers
	chunk      []byte
}

// writePart writes the tags sequentially. It drops the tag directory, whose offsets would be stale.
func (w *partWriter) writePart(ctx context.Context, file io.Writer, partIndex int) error {
	p, out := w.parts[partIndex], bufio.NewWriter(file)
	tags := slices.DeleteFunc(slices.Clone(p.tags), func(t tag) bool { return t.block == 0 && (t.kind == kindDirectory || t.kind == kindFree) })
	var role int32
	for i, t := range tags {
		if t.block == blockReference && t.kind == kindRole {
			role = t.int32At(0)
		}
		t, nextOffset := w.updateTag(t, partIndex, role), int32(nextSequential)
		if i == len(tags)-1 {
			nextOffset = nextNone
		}
		_, err := out.Write(slices.Concat(encodeInt32(t.kind), encodeInt32(t.dataType), encodeInt32(int32(t.Size)), encodeInt32(nextOffset), t.payload))
		switch {
		case t.isBuffer():
			err = cmp.Or(err, w.writeBuffer(out))
		case t.payload == nil:
			err = cmp.Or(err, format.CopyContext(ctx, out, io.NewSectionReader(p.source, t.Start, t.Size)))
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return out.Flush()
}

// updateTag returns t as it must be written to the given part. role is that of the latest reference block.
func (w *partWriter) updateTag(t tag, partIndex int, role int32) tag {
	dataType := int32(typeFloat)
	if w.outputType.Size == 8 {
		dataType = typeDouble
	}
	switch isFileName := t.block == blockReference && t.kind == kindFileName; {
	case t.isBuffer() && w.outputType != w.Type:
		t.dataType, t.Size = dataType, t.Size/int64(w.Type.Size)*int64(w.outputType.Size)
	case t.block == blockInfo && t.kind == kindDataPack && w.outputType != w.Type:
		t.payload = encodeInt32(dataType)
	case t.block == 0 && (t.kind == kindDirectoryPointer || t.kind == kindFreeList):
		t.payload = encodeInt32(nextNone)
	case isFileName && role == rolePrevious && partIndex > 0:
		t.payload = []byte(w.names[partIndex-1])
	case isFileName && role == roleNext && partIndex+1 < len(w.names):
		t.payload = []byte(w.names[partIndex+1])
	}
	if t.payload != nil {
		t.Size = int64(len(t.payload))
	}
	return t
}

// writeBuffer writes the samples of the next data buffer, and discards those of any preceding skip.
func (w *partWriter) writeBuffer(out io.Writer) error {
	for {
		b := w.buffers.buffers[w.nextBuffer]
		w.nextBuffer++
		for remainingBytes := b.Size / int64(w.Type.Size) * int64(w.outputType.Size); remainingBytes > 0; remainingBytes -= int64(len(w.chunk)) {
			chunk := w.chunk[:min(remainingBytes, int64(len(w.chunk)))]
			_, err := io.ReadFull(w.samples, chunk)
			if err == nil && b.source != nil {
				swapByteOrder(chunk, w.outputType.Size)
				_, err = out.Write(chunk)
			}
			if err != nil {
				return err
			}
		}
		if b.source != nil {
			return nil
		}
	}
}
