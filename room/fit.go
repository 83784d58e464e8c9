// Package room separates convolutive mixtures, whose sources reach the microphones with delays and
// reverberation, by independent vector analysis (AuxIVA). The result is a matrix of FIR filters. They are
// linear and time-invariant, so they add no musical noise.
package room

import (
	"cmp"
	"context"
	"fmt"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

// MaxMicrophones is the maximum number of channels that the filters combine.
const MaxMicrophones = 8

// Settings control Fit. The zero value works.
type Settings struct {
	// Sources is the number of outputs. Zero means one for each usable microphone.
	Sources int
	// Frame is the filter length in taps, a power of two from 64 to 65536. Zero means about
	// a second, or less if the recording is too short to estimate that many taps.
	Frame int
}

// Validate reports settings that are out of range.
func (s Settings) Validate() error {
	switch {
	case s.Sources < 0:
		return option.Invalid("sources", "the number of sources cannot be negative")
	case s.Frame != 0 && !auxiva.IsValidTapCount(s.Frame):
		return option.Invalid("frame", "the filter length must be a power of two from %d to %d, not %d", auxiva.MinTaps, auxiva.MaxTaps, s.Frame)
	}
	return nil
}

// Fit estimates the demixing filters of r, which has 2 to MaxMicrophones channels. Of a
// long recording it reads only excerpts. Samples that are not finite count as zero.
func Fit(ctx context.Context, r series.Reader, settings Settings) (*Model, Diagnosis, error) {
	info := r.Info()
	if err := cmp.Or(settings.Validate(), info.Validate()); err != nil {
		return nil, Diagnosis{}, err
	}
	if n := len(info.Channels); n < 2 || n > MaxMicrophones {
		return nil, Diagnosis{}, fmt.Errorf("convolutive filters take 2 to %d microphones, and this recording has %d", MaxMicrophones, n)
	}
	set, err := spatial.BuildTrainingSet(ctx, r)
	if err != nil {
		return nil, Diagnosis{}, err
	}
	if settings.Sources > set.X.Rows {
		return nil, Diagnosis{}, option.Needed("sources", "cannot find %d sources with %d usable microphones", settings.Sources, set.X.Rows)
	}
	filters, err := auxiva.Fit(ctx, set.X, auxiva.Settings{SampleRate: preprocess.SampleRateOrDefault(info), Sources: settings.Sources, Taps: settings.Frame})
	if err != nil {
		return nil, Diagnosis{}, err
	}
	model, err := auxiva.NewModel(info.Rate, len(info.Channels), set.Array, filters.Taps, filters.Sources)
	if err != nil {
		return nil, Diagnosis{}, err
	}
	diagnosis, err := diagnoseModel(ctx, model, r)
	if diagnosis.Converged = filters.Converged; info.Rate > 0 {
		diagnosis.Seconds = float64(set.X.Cols) / info.Rate
	}
	return (*Model)(model), diagnosis, err
}

// Detect reports whether x is a convolutive mixture, which needs Fit and not one unmixing matrix.
// x is whitened, finite, and contiguous in blocks of at least a few thousand samples. Detect analyzes
// a bounded number of STFT frames of the first two channels.
func Detect(x series.Block, rate float64) bool {
	convolutive, _ := spatial.IsConvolutive(context.Background(), x, rate) // fails only if the context ends
	return convolutive
}
