package mix

import (
	"cmp"
	"context"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// Scene is a demo scenario: a mixture of the built-in recordings, and its ground-truth sources.
type Scene struct {
	Name, Description    string
	Mixture, GroundTruth series.Reader
}

// BuildScenes returns the scenarios of the demo.
func BuildScenes(ctx context.Context, seed uint64) ([]Scene, error) {
	instantaneous, err1 := buildInstantaneousScene(seed)
	convolutive, err2 := buildConvolutiveScene(seed)
	podcast, err3 := buildPodcastScene(ctx, seed)
	return []Scene{instantaneous, convolutive, podcast}, cmp.Or(err1, err2, err3)
}

// FileNames returns the file names of the mixture and of the ground truth.
func (s Scene) FileNames() (mixture, groundTruth string) {
	return s.Name + "_mix.wav", s.Name + "_truth.wav"
}

func buildInstantaneousScene(seed uint64) (Scene, error) {
	sources := samples.Recordings()
	mixture, err := samples.Mix(sources, samples.RandomMixing(sources.Rows, sources.Rows, 5, seed))
	return Scene{Name: "instant", Description: "two speakers, a guitar and a tabla, mixed by a random matrix", Mixture: mixture, GroundTruth: sources}, err
}

// buildConvolutiveScene simulates a room. The ground truth is each speaker's source image at the nearer microphone.
func buildConvolutiveScene(seed uint64) (Scene, error) {
	speakers := series.Select(samples.Recordings(), []int{0, 1})
	responses, err := samples.Room{Radius: 0.15, Seed: seed}.Responses()
	if err != nil {
		return Scene{}, err
	}
	images := make([]series.Reader, len(responses))
	for i, response := range responses {
		if images[i], err = samples.Convolve(series.Select(speakers, []int{i}), []series.Block{response.SliceRows(i, i+1)}); err != nil {
			return Scene{}, err
		}
	}
	mixture, err := samples.Convolve(speakers, responses)
	groundTruth := series.Lazy{Description: speakers.Info(), Read: series.Stack(images...).ReadAt}
	return Scene{Name: "room", Description: "two speakers at two microphones in a simulated room", Mixture: mixture, GroundTruth: groundTruth}, err
}

// buildPodcastScene simulates close microphones with bleed. The ground truth is each speaker's
// source image at that speaker's microphone.
func buildPodcastScene(ctx context.Context, seed uint64) (Scene, error) {
	conversation := samples.Conversation{Room: samples.Podcast(2), Seconds: 14, Sway: 0.04, SNR: 45}
	conversation.Room.Distance, conversation.Room.Seed = 0.25, seed
	recording, err := conversation.Record(ctx)
	if err != nil {
		return Scene{}, err
	}
	groundTruth := samples.Recordings()
	groundTruth.Block, groundTruth.Channels = series.FromRows(recording.Images[0].Row(0), recording.Images[1].Row(1)), groundTruth.Channels[:2]
	return Scene{Name: "podcast", Description: "two moving speakers who take turns, with bleed between their microphones", Mixture: recording, GroundTruth: groundTruth}, nil
}

// WriteScenes writes the mixtures and their ground truth to dir, with the attribution that their licence requires.
func WriteScenes(ctx context.Context, dir string, scenes []Scene, force bool) error {
	out, err := output.OpenDir(dir, new(output.InputGuard), output.Options{Overwrite: output.ChooseOverwritePolicy(force)})
	if err != nil {
		return err
	}
	defer out.Discard()
	for _, scene := range scenes {
		mixture, groundTruth := scene.FileNames()
		if err := cmp.Or(writeNormalizedPCM16(ctx, out, mixture, scene.Mixture), writeNormalizedPCM16(ctx, out, groundTruth, scene.GroundTruth)); err != nil {
			return err
		}
	}
	if err := out.Write("CREDITS.md", []byte(samples.Credits)); err != nil {
		return err
	}
	return out.Commit()
}

// writeNormalizedPCM16 writes r as 16-bit PCM, with enough headroom that no source in it exceeds full scale.
func writeNormalizedPCM16(ctx context.Context, out *output.Dir, name string, r series.Reader) error {
	w, err := out.Create(name)
	if err != nil {
		return err
	}
	level, err := samples.Measure(ctx, r)
	if err != nil {
		return err
	}
	_, err = audio.Write(ctx, w, applyGain(r, 0.7/level.Peak), audio.WriteOptions{Encoding: audio.PCM16})
	return err
}
