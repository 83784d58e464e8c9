// Package samples generates test mixtures with known sources: four short recordings, seeded signal
// generators, simulated rooms and conversations, and block-wise instantaneous and convolutive mixing.
package samples

import (
	"bytes"
	"embed"
	"sync"

	"github.com/go-audio/audio"
	"github.com/go-audio/wav"

	"github.com/bss/bss/series"
)

// Rate is the sample rate of the built-in recordings, in hertz.
const Rate = 16000

const recordingSampleCount = Rate * 15 / 2

// Credits names the authors and licences of the built-in recordings, in Markdown.
// It should accompany any copy or mixture of them.
//
//go:embed CREDITS.md
var Credits string

// recording is an embedded WAV file, which is decoded on first use.
type recording struct {
	name    string
	once    sync.Once
	decoded []float32
}

var (
	//go:embed recordings/*.wav
	recordingFiles embed.FS

	italian = &recording{name: "italian"}
	russian = &recording{name: "russian"}
	guitar  = &recording{name: "guitar"}
	tabla   = &recording{name: "tabla"}
)

// samples returns the unscaled PCM values, which the caller must not modify.
func (r *recording) samples() []float32 {
	r.once.Do(func() {
		// The files are embedded, and a test verifies every sample, so decoding cannot fail.
		file, _ := recordingFiles.ReadFile("recordings/" + r.name + ".wav")
		pcm := &audio.IntBuffer{Data: make([]int, recordingSampleCount)}
		_, _ = wav.NewDecoder(bytes.NewReader(file)).PCMBuffer(pcm)
		r.decoded = make([]float32, recordingSampleCount)
		for t, v := range pcm.Data {
			r.decoded[t] = float32(v)
		}
	})
	return r.decoded
}

// Recordings returns 7.5 seconds each of a man speaking Italian, a woman speaking
// Russian, a guitar and a tabla, in that order, with zero mean and unit variance.
func Recordings() series.Signal {
	recordings := []*recording{italian, russian, guitar, tabla}
	s := series.Signal{Block: series.NewBlock(len(recordings), recordingSampleCount), Rate: Rate, Audio: true}
	for i, r := range recordings {
		s.Channels = append(s.Channels, series.Channel{Name: r.name})
		copy(s.Row(i), r.samples())
		standardize(s.Row(i))
	}
	return s
}
