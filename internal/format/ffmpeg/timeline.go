package ffmpeg

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/format/wav"
	"github.com/bss/bss/internal/text"
)

// maxStartSeconds limits the silence before a stream that starts after the file does.
const maxStartSeconds = 3600

// buildWaveFile returns a WAV file with the channels of all streams, each on the timeline of the container.
func buildWaveFile(f *format.File, streams []*stream) (*io.SectionReader, error) {
	header := streams[0].header
	w, sampleCount, channelCount := new(waveFile), int64(0), 0
	var originSeconds float64
	if log := streams[0].log; log.streamCount == log.audioStreamCount { // without a picture, time starts with the audio
		originSeconds = slices.MinFunc(streams, func(a, b *stream) int { return cmp.Compare(a.log.startSeconds, b.log.startSeconds) }).log.startSeconds
	}
	for _, s := range streams {
		startSeconds := max(s.log.startSeconds-originSeconds, 0)
		if startSeconds > maxStartSeconds {
			return nil, fmt.Errorf("its audio starts at %.0f s; the limit is %d s", startSeconds, maxStartSeconds)
		}
		part := wavePart{s.samples, int64(s.header.ChannelCount * s.header.Type.Size), int64(math.Round(startSeconds * header.Rate))}
		if part.startSample > 0 && (len(w.parts) == 0 || part.startSample != w.parts[0].startSample) {
			text.Appendf(&f.Notes, "its audio starts %.3f s into the file, so it begins with that much silence", startSeconds)
		}
		w.parts, w.sampleBytes = append(w.parts, part), w.sampleBytes+part.sampleBytes
		sampleCount, channelCount = max(sampleCount, part.startSample+s.samples.Size()/part.sampleBytes), channelCount+s.header.ChannelCount
	}
	if err := format.CheckChannelCount(channelCount); err != nil {
		return nil, err
	}
	if len(streams) > 1 { // the loudspeaker positions no longer apply
		header = wav.Header{Type: header.Type, ChannelCount: channelCount, Rate: header.Rate}
	}
	header.DataSize = sampleCount * w.sampleBytes
	w.header = header.Encode(nil, 0)
	return io.NewSectionReader(w, 0, int64(len(w.header))+header.DataSize), nil
}

// waveFile interleaves decoded streams behind a WAV header.
type waveFile struct {
	header      []byte
	parts       []wavePart
	sampleBytes int64 // of all channels
}

// wavePart is one stream's channels of a waveFile.
type wavePart struct {
	samples interface {
		io.ReaderAt
		Size() int64
	}
	sampleBytes, startSample int64
}

// readPadded reads the part's bytes from offset on the common timeline. Those outside the stream are zero.
func (p wavePart) readPadded(dst []byte, offset int64) error {
	offset -= p.startSample * p.sampleBytes
	from := min(max(-offset, 0), int64(len(dst)))
	to := max(min(p.samples.Size()-offset, int64(len(dst))), from)
	clear(dst[:from])
	clear(dst[to:])
	if from == to {
		return nil
	}
	return format.ReadFull(p.samples, dst[from:to], offset+from)
}

// ReadAt implements [io.ReaderAt] for ranges within the file.
func (w *waveFile) ReadAt(dst []byte, offset int64) (int, error) {
	headerBytes := int64(len(w.header))
	data, offset := dst[copy(dst, w.header[min(offset, headerBytes):]):], max(0, offset-headerBytes)
	if len(w.parts) == 1 {
		return len(dst), w.parts[0].readPadded(data, offset)
	}
	firstSample := offset / w.sampleBytes
	sampleCount := (offset+int64(len(data)))/w.sampleBytes + 1 - firstSample
	interleaved, column := make([]byte, sampleCount*w.sampleBytes), int64(0)
	for _, part := range w.parts {
		samples := make([]byte, sampleCount*part.sampleBytes)
		if err := part.readPadded(samples, firstSample*part.sampleBytes); err != nil {
			return 0, err
		}
		for t := range sampleCount {
			copy(interleaved[t*w.sampleBytes+column:], samples[t*part.sampleBytes:][:part.sampleBytes])
		}
		column += part.sampleBytes
	}
	copy(data, interleaved[offset%w.sampleBytes:])
	return len(dst), nil
}
