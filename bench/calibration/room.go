package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/bss/bss"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

type roomKind string

const (
	podcasts          roomKind = "podcasts"
	meetings          roomKind = "conversations at an array"
	overlappingSpeech roomKind = "overlapping speech"
	bands             roomKind = "bands"
)

type roomScenario struct{ samples.Conversation }

// drawRoomScenario draws 2 to 4 speakers, an SNR of 5 to 40 dB and an RT60 of 0.15 to 0.5 s. In half of the
// rooms the speakers move by up to 6 cm, and half are sampled at 48 kHz. An array may be underdetermined.
// For a band, voices holds the instruments and the singers.
func drawRoomScenario(rng *rand.Rand, kind roomKind, voices [][]float32) roomScenario {
	drawUniform := func(low, high float64) float64 { return low + (high-low)*rng.Float64() }
	speakerCount := []int{2, 2, 3, 4}[rng.IntN(4)]
	c := samples.Conversation{Room: samples.Table(speakerCount, []int{2, 3, 4, 8}[rng.IntN(4)]), Seconds: 24, SNR: drawUniform(5, 40)}
	c.Room.Radius, c.Room.Distance = drawUniform(0.04, 0.2), drawUniform(0.6, 1.4)
	switch kind {
	case podcasts:
		c.Room = samples.Podcast(speakerCount)
		c.Room.Distance = drawUniform(0.12, 0.35)
	case bands: // every instrument plays throughout, 15 to 50 cm from its own microphone
		c.Room = samples.Podcast(speakerCount)
		c.Room.Radius, c.Room.Distance = drawUniform(0.8, 1.2), drawUniform(0.15, 0.5)
		c.Seconds, c.Turns = 12, samples.AtOnce(speakerCount, 12)
	case overlappingSpeech:
		c.Seconds, c.Turns = 12, samples.AtOnce(speakerCount, 12)
	}
	c.Sway = float64(rng.IntN(2)) * drawUniform(0.01, 0.06)
	c.Room.Rate, c.Room.Reverberation, c.Room.Seed = []float64{16000, 48000}[rng.IntN(2)], drawUniform(0.15, 0.5), rng.Uint64()
	for _, k := range rng.Perm(len(voices)) {
		// Looped voices of equal length would make the whole recording periodic.
		c.Voices = append(c.Voices, voices[k][int(drawUniform(0, 0.3)*float64(len(voices[k]))):])
	}
	return roomScenario{c}
}

func (r roomScenario) String() string {
	return fmt.Sprintf("%d speakers, %d microphones, %g Hz, SNR %.0f dB, sway %.2f m, reverberation %.2f s",
		r.Room.Sources, cmp.Or(r.Room.Microphones, r.Room.Sources), r.Room.Rate, r.SNR, r.Sway, r.Room.Reverberation)
}

// separate scores each output against the speakers' images at its reference microphone.
func (r roomScenario) separate(ctx context.Context) (outcome, error) {
	recording, err := r.Record(ctx)
	if err != nil {
		return outcome{}, err
	}
	outputs, result, err := bss.Separate(ctx, recording, bss.Options{})
	if err != nil {
		return outcome{}, err
	}
	o := outcome{Result: result, sir: make([]float64, outputs.Rows), hasCountError: outputs.Rows != len(recording.Images)}
	for m, channel := range recording.Info().Names() {
		if !slices.ContainsFunc(result.Sources, func(s bss.Source) bool { return s.Channel == channel }) {
			continue
		}
		var references [][]float32
		for _, image := range recording.Images {
			references = append(references, image.Row(m))
		}
		err := o.measureSIR(ctx, series.Signal{Block: series.FromRows(references...)}, outputs, func(k int) bool { return result.Sources[k].Channel == channel })
		if err != nil {
			return o, err
		}
	}
	return o, nil
}
