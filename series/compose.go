package series

import "slices"

// Lazy is a Reader whose samples are computed on demand by Read.
type Lazy struct {
	Description Info
	Read        func(dst Block, startSample int) error
}

// Info implements Reader.
func (l Lazy) Info() Info { return l.Description }

// ReadAt implements Reader.
func (l Lazy) ReadAt(dst Block, startSample int) error { return l.Read(dst, startSample) }

// Stack concatenates the channels of one or more readers. The result has the sample rate and
// length of the first; the others are truncated or zero-padded to match.
func Stack(readers ...Reader) Reader {
	if len(readers) == 1 {
		return readers[0]
	}
	info, rowOffsets := readers[0].Info(), []int{0}
	info.Channels = nil
	for _, r := range readers {
		info.Channels = append(info.Channels, r.Info().Channels...)
		rowOffsets = append(rowOffsets, len(info.Channels))
	}
	return Lazy{info, func(dst Block, startSample int) error {
		for i, r := range readers {
			if err := ReadPadded(r, dst.SliceRows(rowOffsets[i], rowOffsets[i+1]), startSample); err != nil {
				return err
			}
		}
		return nil
	}}
}

// Select returns the channels of r with the given indices, in the given order.
func Select(r Reader, channels []int) Reader {
	info := r.Info()
	available := info.Channels
	info.Channels = nil
	for _, c := range channels {
		info.Channels = append(info.Channels, available[c])
	}
	if slices.Equal(channels, Indices(len(available))) {
		return r
	}
	return Map(r, info, func(dst, src Block) {
		for i, c := range channels {
			copy(dst.Row(i), src.Row(c))
		}
	})
}

// Indices returns the indices 0 to n-1, in order.
func Indices(n int) []int {
	indices := make([]int, n)
	for i := range indices {
		indices[i] = i
	}
	return indices
}

// Renamed returns r with its channel metadata replaced by channels, and Info.Named set.
func Renamed(r Reader, channels []Channel) Reader {
	info := r.Info()
	info.Channels, info.Named = channels, true
	return Lazy{info, r.ReadAt}
}

// Section returns the samples [from, to) of r. It clips and shifts Info.Bad, and clears
// Info.Epoch unless from is at an epoch boundary.
func Section(r Reader, from, to int) Reader {
	info := r.Info()
	badSpans := info.Bad
	info.Frames, info.Bad = to-from, nil
	for _, span := range badSpans {
		if span.To > from && span.From < to {
			info.Bad = append(info.Bad, Span{max(span.From, from) - from, min(span.To, to) - from})
		}
	}
	if info.Epoch > 0 && from%info.Epoch != 0 {
		info.Epoch = 0
	}
	return Lazy{info, func(dst Block, startSample int) error { return r.ReadAt(dst, from+startSample) }}
}

// Map returns the signal, described by info, that results from applying transform to each
// block read from r. transform must be memoryless and safe for concurrent use. It may
// overwrite src.
func Map(r Reader, info Info, transform func(dst, src Block)) Reader {
	channelCount := len(r.Info().Channels)
	bufferPool := make(chan Block, 64)
	return Lazy{info, func(dst Block, startSample int) error {
		var src Block
		select {
		case src = <-bufferPool:
		default:
		}
		src.Resize(channelCount, dst.Cols)
		err := r.ReadAt(src, startSample)
		if err == nil {
			transform(dst, src)
		}
		select {
		case bufferPool <- src:
		default:
		}
		return err
	}}
}

// InPieces returns a Reader that reads r in chunks of at most maxSamples samples, which
// keeps the scratch buffer of a [Map] in cache.
func InPieces(r Reader, maxSamples int) Reader {
	return Lazy{r.Info(), func(dst Block, startSample int) (err error) {
		for offset := 0; offset < dst.Cols && err == nil; offset += maxSamples {
			err = r.ReadAt(dst.Slice(offset, min(offset+maxSamples, dst.Cols)), startSample+offset)
		}
		return err
	}}
}
