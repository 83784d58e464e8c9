// Package scenariotest provides the simulated audio, measurements and helpers that tests of several packages use.
package scenariotest

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// Must returns v, and panics if err is not nil.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// SkipIfShort skips a slow test under go test -short.
func SkipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("skipped in short mode")
	}
}

// RecordConversation simulates the recording of c.
func RecordConversation(c samples.Conversation) samples.Take {
	return Must(c.Record(context.Background()))
}

// LoadSignal reads all of r into memory.
func LoadSignal(r series.Reader) series.Signal { return Must(series.Load(context.Background(), r)) }

// NewAudio returns x as an audio signal at samples.Rate.
func NewAudio(x series.Block) series.Signal {
	return series.Signal{Block: x, Rate: samples.Rate, Audio: true}
}

// GenerateNoise returns independent channels of white Gaussian noise, with a power of levelDB.
func GenerateNoise(channelCount, sampleCount int, levelDB float64, seed uint64) series.Block {
	x := Must(samples.Generate(slices.Repeat([]string{"gaussian"}, channelCount), sampleCount, seed))
	kernel.Scale(x, float32(math.Pow(10, levelDB/20)))
	return x
}

// SliceSeconds returns an interval of x, which is sampled at samples.Rate.
func SliceSeconds(x []float32, startSeconds, endSeconds float64) []float32 {
	return x[int(startSeconds*samples.Rate):int(endSeconds*samples.Rate)]
}

// MeasureLevel returns the mean power of x, in dB.
func MeasureLevel(x []float32) float64 {
	sum := 0.0
	for _, v := range x {
		sum += float64(v) * float64(v)
	}
	return 10 * math.Log10(sum/float64(len(x)))
}

// MeasureSNR returns the signal-to-noise ratio of estimate, in dB. Gain and delay errors count as noise.
func MeasureSNR(truth, estimate []float32) float64 {
	residual := make([]float32, len(truth))
	for t, v := range truth {
		residual[t] = v - estimate[t]
	}
	return MeasureLevel(truth) - MeasureLevel(residual)
}

// MeasureMinSNR returns the minimum over sources of the SNR in the source's best output. images[i] is source i at
// every channel, and output k is compared with it at referenceChannels[k].
func MeasureMinSNR(images []series.Block, outputs series.Block, referenceChannels []int) float64 {
	minSNR := math.Inf(1)
	for _, image := range images {
		maxSNR := math.Inf(-1)
		for k, referenceChannel := range referenceChannels {
			maxSNR = max(maxSNR, MeasureSNR(image.Row(referenceChannel), outputs.Row(k)))
		}
		minSNR = min(minSNR, maxSNR)
	}
	return minSNR
}

// PanRecordings returns a stereo mixture of the first built-in recordings, at pan angles from 0 (left) to π/2 (right).
func PanRecordings(sampleCount int, angles ...float64) samples.Take {
	recording, sources := samples.Take{Signal: NewAudio(series.NewBlock(2, sampleCount))}, samples.Recordings().Slice(0, sampleCount)
	for k, angle := range angles {
		image := series.NewBlock(2, sampleCount)
		kernel.Affine(image.Row(0), sources.Row(k), float32(math.Cos(angle)), 0)
		kernel.Affine(image.Row(1), sources.Row(k), float32(math.Sin(angle)), 0)
		kernel.AddScaled(recording.Block, 1, image)
		recording.Images = append(recording.Images, image)
	}
	return recording
}

// SimulateCall returns two alternating speakers, one on each channel. The first leaks into the second channel
// with a gain of 0.25 and a delay of delaySamples.
func SimulateCall(rate float64, delaySamples int) samples.Take {
	room := samples.Room{Microphones: 1, Rate: rate, Reverberation: 0.01}
	recording := RecordConversation(samples.Conversation{Room: room, Seconds: 14})
	recording.Block = GenerateNoise(2, recording.Cols, -70, 1)
	for k, speech := range recording.Images {
		recording.Images[k] = series.NewBlock(2, recording.Cols)
		copy(recording.Images[k].Row(k), speech.Row(0))
		if k == 0 {
			kernel.Affine(recording.Images[0].Row(1)[delaySamples:], speech.Row(0)[:recording.Cols-delaySamples], 0.25, 0)
		}
		kernel.AddScaled(recording.Block, 1, recording.Images[k])
	}
	return recording
}

// LoadRecordings returns the first seconds of the first count built-in recordings.
func LoadRecordings(count int, seconds float64) series.Block {
	return samples.Recordings().SliceRows(0, count).Slice(0, int(seconds*samples.Rate))
}

// SimulateRoom returns the noiseless convolutive mixture of sources in room, and their images.
func SimulateRoom(sources series.Block, room samples.Room) samples.Take {
	room.Sources = sources.Rows
	responses := Must(room.Responses())
	recording := samples.Take{Signal: NewAudio(series.NewBlock(responses[0].Rows, sources.Cols))}
	for i := range sources.Rows {
		image := LoadSignal(Must(samples.Convolve(series.Signal{Block: kernel.RowView(sources, i)}, responses[i:i+1]))).Block
		recording.Images = append(recording.Images, image)
		kernel.AddScaled(recording.Block, 1, image)
	}
	return recording
}
