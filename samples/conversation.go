package samples

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/bss/bss/internal/dsp/fft"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Conversation describes speakers in a simulated room. The zero value is two speakers who alternate for 20 s.
type Conversation struct {
	// Room has a source for each speaker. Its Seed also seeds the turns, the movement and the noise.
	Room    Room
	Seconds float64 // default 20
	// Turns defaults to round-robin turns of 2 to 4 s, of which one in three overlaps the previous turn.
	Turns []Turn
	Sway  float64 // maximum displacement of a speaker along each horizontal axis, in metres; redrawn every 3 s
	SNR   float64 // speech to white noise ratio in dB; zero for no noise
	// Voices are mono recordings sampled at [Rate], which are looped. The default is the two built-in
	// speech recordings. Additional speakers reuse them at other playback speeds.
	Voices [][]float32
}

// Turn is an interval in which one speaker is active.
type Turn struct {
	Talker   int     // zero-based speaker index
	From, To float64 // seconds
	Level    float64 // gain in dB
}

// Take is the simulated recording of a [Conversation], with its ground truth.
type Take struct {
	series.Signal                // the microphone signals
	Images        []series.Block // the spatial image of each speaker: [microphones x samples]
	Turns         []Turn
}

// Podcast returns a room in which each speaker is 15 cm from a dedicated close microphone.
func Podcast(speakerCount int) Room { return Room{Sources: speakerCount, Radius: 0.5, Distance: 0.15} }

// Table returns a room in which the speakers are 1 m from a circular array of 20 cm diameter.
func Table(speakerCount, microphoneCount int) Room {
	return Room{Sources: speakerCount, Microphones: microphoneCount, Radius: 0.1, Distance: 1}
}

// AtOnce returns fully overlapping turns: every speaker is active from 0 to seconds.
func AtOnce(speakerCount int, seconds float64) []Turn {
	turns := make([]Turn, speakerCount)
	for k := range turns {
		turns[k] = Turn{Talker: k, To: seconds}
	}
	return turns
}

// Record simulates the conversation, in memory.
func (c Conversation) Record(ctx context.Context) (Take, error) {
	c.Room, c.Seconds = c.Room.withDefaults(), cmp.Or(c.Seconds, 20)
	if len(c.Voices) == 0 {
		voices := Recordings()
		c.Voices = [][]float32{voices.Row(0), voices.Row(1)}
	}
	if err := c.Validate(); err != nil {
		return Take{}, err
	}
	rng, sampleCount := newRand(c.Room.Seed, streamConversation), int(c.Seconds*c.Room.Rate)
	result := Take{series.Signal{Block: series.NewBlock(c.Room.Microphones, sampleCount), Rate: c.Room.Rate, Audio: true}, nil, c.Turns}
	if result.Turns == nil {
		result.Turns = c.generateTurns(rng)
	}
	speakerPositions, microphones := c.Room.computePositions()
	for speaker, basePosition := range speakerPositions {
		image, err := c.simulateImage(ctx, c.synthesizeDrySpeech(speaker, result.Turns, sampleCount), basePosition, microphones, rng)
		if err != nil {
			return Take{}, err
		}
		result.Images = append(result.Images, image)
		kernel.AddScaled(result.Block, 1, image)
	}
	if c.SNR == 0 {
		return result, nil
	}
	noisy, err := AddNoise(ctx, result.Signal, -c.SNR, c.Room.Seed)
	if err == nil {
		result.Signal, err = series.Load(ctx, noisy)
	}
	return result, err
}

// Validate returns an error if a field of c is out of range.
func (c Conversation) Validate() error {
	room, seconds := c.Room.withDefaults(), cmp.Or(c.Seconds, 20)
	if err := room.validate(); err != nil {
		return err
	}
	isInvalidTurn := func(t Turn) bool {
		return t.Talker < 0 || t.Talker >= room.Sources || !(0 <= t.From && t.From < t.To && t.To <= seconds && math.Abs(t.Level) <= 120)
	}
	maxSeconds := maxGeneratedSamples / (room.Rate * float64((room.Sources+2)*room.Microphones))
	switch {
	case !(seconds >= 0.1 && seconds <= maxSeconds):
		return fmt.Errorf("the conversation duration is %g s: it must be from 0.1 to %.0f s", seconds, maxSeconds)
	case !(c.Sway >= 0 && c.Sway <= room.Distance/2 && room.Radius+room.Distance+c.Sway < 1.8):
		return fmt.Errorf("the sway is %g m: it must be from 0 to Distance/2 (%g m), and Radius + Distance + Sway must be under 1.8 m", c.Sway, room.Distance/2)
	case !(c.SNR >= -120):
		return fmt.Errorf("the SNR is %g dB: it must be at least -120", c.SNR)
	case slices.ContainsFunc(c.Turns, isInvalidTurn):
		return fmt.Errorf("each turn must have a speaker index from 0 to %d, 0 <= From < To <= %g s, and a Level within ±120 dB", room.Sources-1, seconds)
	case slices.ContainsFunc(c.Voices, func(v []float32) bool { return len(v) == 0 || !kernel.IsFinite(v) }):
		return errors.New("a voice is empty, or has a missing sample")
	}
	return nil
}

func (c Conversation) generateTurns(rng *rand.Rand) (turns []Turn) {
	for startSeconds := 0.4; startSeconds < c.Seconds-1; {
		endSeconds := min(startSeconds+2+2*rng.Float64(), c.Seconds)
		turns = append(turns, Turn{Talker: len(turns) % c.Room.Sources, From: startSeconds, To: endSeconds})
		startSeconds = endSeconds + 1.2*rng.Float64()
		if c.Room.Sources > 1 {
			startSeconds -= 0.4
		}
	}
	return turns
}

// synthesizeDrySpeech returns the anechoic signal of speaker. Each turn resumes the voice where the previous one ended.
func (c Conversation) synthesizeDrySpeech(speaker int, turns []Turn, sampleCount int) series.Block {
	const fadeSeconds = 0.02
	dry, voice, reuseCount := series.NewBlock(1, sampleCount), c.Voices[speaker%len(c.Voices)], float64(speaker/len(c.Voices))
	speed, position := Rate/c.Room.Rate*math.Pow(1.13, reuseCount), reuseCount*float64(len(voice))/math.Phi
	for _, turn := range turns {
		if turn.Talker != speaker {
			continue
		}
		segment, gain := dry.Row(0)[int(turn.From*c.Room.Rate):int(turn.To*c.Room.Rate)], math.Pow(10, turn.Level/20)
		for t := range segment {
			fade := min(1, float64(min(t, len(segment)-t))/(fadeSeconds*c.Room.Rate))
			segment[t] += float32(gain*fade) * interpolate(voice, position)
			position += speed
		}
	}
	return dry
}

// interpolate evaluates the Catmull-Rom spline through the looped samples x at position.
func interpolate(x []float32, position float64) float32 {
	index := int(position)
	a, b, c, d := x[(index+len(x)-1)%len(x)], x[index%len(x)], x[(index+1)%len(x)], x[(index+2)%len(x)]
	t := float32(position - float64(index))
	return b + t/2*(c-a+t*(2*a-5*b+4*c-d+t*(3*(b-c)+d-a)))
}

// simulateImage returns the spatial image of dry at the microphones. Movement is simulated by
// crossfading between the impulse responses of consecutive positions.
func (c Conversation) simulateImage(ctx context.Context, dry series.Block, basePosition point, microphones []point, rng *rand.Rand) (series.Block, error) {
	const holdSeconds, crossfadeSeconds = 3, 0.25
	image, holdSamples, crossfadeSamples := series.NewBlock(len(microphones), dry.Cols), dry.Cols, int(crossfadeSeconds*c.Room.Rate)
	if c.Sway > 0 {
		holdSamples = int(holdSeconds * c.Room.Rate)
	}
	window := fft.Hann[float32](2 * crossfadeSamples)
	for startSample := 0; startSample < dry.Cols; startSample += holdSamples {
		position := point{basePosition[0] + c.Sway*(2*rng.Float64()-1), basePosition[1] + c.Sway*(2*rng.Float64()-1), basePosition[2]}
		h := c.Room.computeResponses(position, microphones)
		segment := series.NewBlock(1, min(holdSamples+crossfadeSamples+h.Cols, dry.Cols-startSample))
		for t, v := range dry.Row(0)[startSample:min(startSample+holdSamples+crossfadeSamples, dry.Cols)] {
			if t >= holdSamples {
				v *= window[crossfadeSamples+t-holdSamples]
			} else if t < crossfadeSamples && startSample > 0 {
				v *= window[t]
			}
			segment.Row(0)[t] = v
		}
		convolved, err := Convolve(series.Signal{Block: segment}, []series.Block{h})
		if err != nil {
			return image, err
		}
		signal, err := series.Load(ctx, convolved)
		if err != nil {
			return image, err
		}
		kernel.AddScaled(image.Slice(startSample, startSample+segment.Cols), 1, signal.Block)
	}
	return image, nil
}
