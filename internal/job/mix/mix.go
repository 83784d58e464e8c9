// Package mix writes instantaneous or convolutive mixtures of known sources.
package mix

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/audio"
	"github.com/bss/bss/internal/job/input"
	"github.com/bss/bss/internal/job/output"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/progress"
	"github.com/bss/bss/option"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

// Options configure [WriteMixture]. The zero value mixes with a random square matrix.
type Options struct {
	// Matrix is the [channels x sources] mixing matrix.
	Matrix *mat.Dense
	// MatrixFile, if set, is the path of a text file that holds Matrix.
	MatrixFile string
	// Responses selects convolutive mixing instead of a matrix. It names a file of room
	// impulse responses for each source, with a channel for each microphone.
	Responses []string
	// Channels and Condition are the row count and condition number of the random matrix.
	// The defaults are one channel per source, and 5.
	Channels  int
	Condition float64
	// Noise, if set, is the level of added white noise, in decibels relative to the mixture.
	Noise *float64
	Seed  uint64 // seeds the random matrix and the noise

	Read     audio.Options // applies to the sources
	Encoding audio.Encoding
	Force    bool // overwrite an existing output
	// Progress, if set, receives the completed fraction of a stage, from 0 to 1. Calls may be concurrent.
	Progress func(stage string, done float64)
}

// Mixture describes what [WriteMixture] wrote.
type Mixture struct {
	Sources []string `json:"sources"`
	// Matrix is the [channels x sources] mixing matrix of the output as written, so it
	// includes Gain. It is nil for convolutive mixing.
	Matrix [][]float64 `json:"matrix"`
	// Gain is less than 1 if the mixture was attenuated to prevent clipping.
	Gain     float64  `json:"gain"`
	Channels int      `json:"channels"`
	Frames   int      `json:"frames"`
	Notes    []string `json:"notes,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// Validate reports options that are out of range, or that contradict each other.
func (o Options) Validate() error {
	hasMatrix := o.Matrix != nil || o.MatrixFile != ""
	isConvolutive, isRandom := len(o.Responses) > 0, o.Channels != 0 || o.Condition != 0
	switch {
	case hasMatrix && isConvolutive:
		return option.Invalid("matrix", "give a matrix or room impulse responses, not both")
	case isRandom && (hasMatrix || isConvolutive):
		return option.Invalid("channels", "the number of channels and the condition number are only for a random matrix")
	case o.Channels < 0 || o.Channels > series.MaxChannels:
		return option.Invalid("channels", "cannot mix to %d channels: the limit is %d", o.Channels, series.MaxChannels)
	case o.Condition != 0 && !(o.Condition >= 1 && o.Condition <= 1e12):
		return option.Invalid("condition", "the condition number is %g: it must be from 1 to 1e12", o.Condition)
	}
	return cmp.Or(o.Read.Validate(), option.OneOf("encoding", o.Encoding, audio.Encodings))
}

// WriteMixture mixes the signals in the files named by sources, and writes the mixture to path.
func WriteMixture(ctx context.Context, sources []string, path string, options Options) (*Mixture, error) {
	format, err := audio.FormatOf(path)
	if err := cmp.Or(options.Validate(), err); err != nil {
		return nil, err
	}
	guard := output.NewInputGuard(append([]string{options.MatrixFile}, options.Responses...)...)
	if options.MatrixFile != "" {
		if options.Matrix, err = loadMatrix(options.MatrixFile); err != nil {
			return nil, err
		}
	}
	in, err := input.OpenSources(ctx, guard, sources, options.Read)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	out, err := output.OpenFile(path, options.Force, guard)
	if err != nil {
		return nil, err
	}
	defer out.Discard()
	mixture := &Mixture{Sources: in.Info().Names(), Gain: 1, Frames: in.Info().Frames, Notes: in.Notes, Warnings: in.Warnings}
	mixed, err := mixture.mixSources(ctx, in, options)
	if err == nil && format.IsAudio() {
		// Float samples do not clip, so a user-supplied matrix is applied without attenuation.
		preserveGain := options.Matrix != nil && format == audio.WAV && cmp.Or(options.Encoding, audio.Float32) == audio.Float32
		mixed, err = mixture.preventClipping(ctx, mixed, preserveGain, options.Progress)
	}
	if err != nil {
		return nil, err
	}
	mixture.Channels = len(mixed.Info().Channels)
	return mixture, out.Commit(func(w io.Writer) error {
		notes, err := audio.Write(ctx, w, progress.Func(options.Progress).WrapReader("writing", mixed), audio.WriteOptions{Format: format, Encoding: options.Encoding})
		mixture.Notes = append(mixture.Notes, notes...)
		return err
	})
}

// mixSources returns the mixture of sources with any noise added, and sets m.Matrix for instantaneous mixing.
func (m *Mixture) mixSources(ctx context.Context, sources series.Reader, options Options) (mixed series.Reader, err error) {
	if len(options.Responses) > 0 {
		mixed, err = m.convolve(ctx, sources, options.Responses)
	} else {
		sourceCount := len(m.Sources)
		if options.Matrix == nil && sourceCount == 1 && options.Channels == 0 && options.Noise == nil {
			return nil, fmt.Errorf("%s is only one source, and a mixture needs two or more", m.Sources[0])
		} else if options.Matrix == nil {
			options.Matrix = samples.RandomMixing(cmp.Or(options.Channels, sourceCount), sourceCount, cmp.Or(options.Condition, 5), options.Seed)
		}
		m.Matrix = dense.ToRows(options.Matrix)
		mixed, err = samples.Mix(sources, options.Matrix)
	}
	if err != nil || options.Noise == nil {
		return mixed, err
	}
	if *options.Noise > 0 {
		m.Notes = append(m.Notes, fmt.Sprintf("the noise level is %g dB above the mixture; %g would put it that far below", *options.Noise, -*options.Noise))
	}
	return samples.AddNoise(ctx, mixed, *options.Noise, options.Seed)
}

// convolve mixes sources through the impulse responses in paths, one file per source.
func (m *Mixture) convolve(ctx context.Context, sources series.Reader, paths []string) (series.Reader, error) {
	responses := make([]series.Block, len(paths))
	for i, path := range paths {
		var err error
		if responses[i], err = m.loadResponse(ctx, path, sources.Info().Rate, samples.MaxTaps/len(paths)); err != nil {
			return nil, err
		}
	}
	return samples.Convolve(sources, responses)
}

// loadResponse reads a [microphones x taps] impulse response of at most maxTaps values in total.
func (m *Mixture) loadResponse(ctx context.Context, path string, rate float64, maxTaps int) (series.Block, error) {
	in, err := input.Open(ctx, new(output.InputGuard), []string{path}, audio.Options{Sources: true})
	if err != nil {
		return series.Block{}, err
	}
	defer in.Close()
	m.Notes, m.Warnings = append(m.Notes, in.Notes...), append(m.Warnings, in.Warnings...)
	switch info := in.Info(); {
	case info.Rate != rate && min(info.Rate, rate) > 0:
		return series.Block{}, fmt.Errorf("%s has a sample rate of %g Hz, but the sources have %g Hz", path, info.Rate, rate)
	case info.Frames > maxTaps/len(info.Channels):
		return series.Block{}, fmt.Errorf("%s is too long for a room impulse response: it has %d samples, and the limit here is %d", path, info.Frames, maxTaps/len(info.Channels))
	}
	response, err := series.Load(ctx, in)
	return response.Block, err
}

// targetPeak is the peak amplitude of attenuated audio: -1 dBFS.
const targetPeak = 0.89

// preventClipping attenuates r to targetPeak if it would clip. With preserveGain it only adds a note.
func (m *Mixture) preventClipping(ctx context.Context, r series.Reader, preserveGain bool, onProgress progress.Func) (series.Reader, error) {
	level, err := samples.Measure(ctx, onProgress.WrapReader("measuring", r))
	if err != nil || level.Peak <= 1-1.0/(1<<15) {
		return r, err
	}
	if preserveGain {
		m.Notes = append(m.Notes, fmt.Sprintf("the mixture peaks at %.3g times full scale, which its float samples hold unclipped; attenuate it for playback", level.Peak))
		return r, nil
	}
	m.Gain = targetPeak / level.Peak
	m.Notes = append(m.Notes, fmt.Sprintf("the level was lowered by %.1f dB to prevent clipping", -20*math.Log10(m.Gain)))
	for _, row := range m.Matrix {
		floats.Scale(m.Gain, row)
	}
	return applyGain(r, m.Gain), nil
}

// applyGain returns r multiplied by gain.
func applyGain(r series.Reader, gain float64) series.Reader {
	info := r.Info()
	info.Channels = slices.Clone(info.Channels)
	for i := range info.Channels {
		info.Channels[i].Offset *= gain
	}
	return series.Map(r, info, func(dst, src series.Block) { kernel.AddWeighted(dst, float32(gain), src, 0, src, 0) })
}
