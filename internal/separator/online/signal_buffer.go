package online

import (
	"github.com/bss/bss/series"
)

// signalBuffer holds the last few seconds of a stream's input and output, for quality estimation.
// Like package quality, it decimates them to about 8 kHz.
type signalBuffer struct {
	input, output series.Block // ring buffers; column k (modulo the capacity) corresponds to input sample k*decimation
	decimation    int
	length        int     // decimated samples to evaluate; the capacity also covers the latency
	sampleRate    float64 // Hz, after decimation
}

func newSignalBuffer(settings Settings, latency int) signalBuffer {
	const (
		analysisRateHz                = 8000
		timeConstantCount, minSeconds = 2, 8
		minLength, maxLength          = 1 << 10, 1 << 17
		maxTotalSamples               = 1 << 20 // over all channels; bounds the cost of an evaluation
	)
	b := signalBuffer{decimation: max(1, int(min(settings.SampleRate, 1e9)/analysisRateHz))}
	b.sampleRate = settings.SampleRate / float64(b.decimation)
	b.length = int(min(max(max(timeConstantCount*settings.TimeConstantSeconds, minSeconds)*b.sampleRate, minLength), maxLength, float64(maxTotalSamples/settings.Channels)))
	capacity := b.length + latency/b.decimation + 2
	b.input, b.output = series.NewBlock(settings.Channels, capacity), series.NewBlock(settings.Channels, capacity)
	return b
}

// writeRing decimates x into ring. startSample is the input index of the first sample of x, and is negative before the stream starts.
func (b signalBuffer) writeRing(ring, x series.Block, startSample int64) {
	firstColumn := b.countColumns(startSample)
	for i := range x.Rows {
		ringRow, row, k := ring.Row(i), x.Row(i), int(firstColumn%int64(ring.Cols))
		for t := firstColumn*int64(b.decimation) - startSample; t < int64(len(row)); t += int64(b.decimation) {
			ringRow[k] = row[t]
			if k++; k == len(ringRow) {
				k = 0
			}
		}
	}
}

// countColumns returns the number of decimated samples before endSample.
func (b signalBuffer) countColumns(endSample int64) int64 {
	return (max(endSample, 0) + int64(b.decimation) - 1) / int64(b.decimation)
}

// readRing returns a copy of the contents of ring before endSample. It excludes the first
// quarter of the stream, in which the tracker was still converging.
func (b signalBuffer) readRing(ring series.Block, endSample int64) series.Signal {
	end := b.countColumns(endSample)
	x := series.NewBlock(ring.Rows, int(min(end*3/4, int64(b.length))))
	firstColumn := int((end - int64(x.Cols)) % int64(ring.Cols))
	for i := range x.Rows {
		copied := copy(x.Row(i), ring.Row(i)[firstColumn:])
		copy(x.Row(i)[copied:], ring.Row(i))
	}
	return series.Signal{Block: x, Rate: b.sampleRate, Audio: true}
}
