// Package debleed writes the result of bleed removal as copies of the input files.
//
// It works on the bleed, which is the input minus its separated outputs. Only the bleed is mapped back
// to each file's timeline and subtracted, so the file's own signal is never resampled.
package debleed

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/bss/bss/internal/format"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/spool"
	"github.com/bss/bss/option"
	"github.com/bss/bss/series"
)

var errNotAudio = errors.New("bleed removal needs audio, and this is another kind of signal")

// ValidateMaxReduction reports a limit that is not a finite number of dB. Zero is valid, and means no limit.
func ValidateMaxReduction(maxReductionDB float64) error {
	if !(maxReductionDB >= 0 && maxReductionDB <= math.MaxFloat32) {
		return option.Invalid("max-reduction", "the maximum reduction is %g; it must be a positive number of dB", maxReductionDB)
	}
	return nil
}

// ValidateInput reports a signal that is not audio from several microphones.
func ValidateInput(info series.Info) error {
	switch {
	case !info.Audio:
		return errNotAudio
	case len(info.Channels) < 2:
		return fmt.Errorf("bleed removal needs at least 2 microphones, and the input has %d channel: also give the tracks that bleed into it", len(info.Channels))
	}
	return nil
}

// computeRemovedFraction returns the fraction of the bleed's amplitude that is removed.
func computeRemovedFraction(maxReductionDB float64) float32 {
	if maxReductionDB == 0 {
		return 1
	}
	return float32(1 - math.Pow(10, -maxReductionDB/20))
}

// PredictReduction returns the attenuation of bleed under the limit, given that without it, both in dB.
func PredictReduction(reductionDB, maxReductionDB float64) float64 {
	fraction := float64(computeRemovedFraction(maxReductionDB))
	return -20 * math.Log10(1-fraction+fraction*math.Pow(10, -reductionDB/20))
}

// PredictDistortion returns the level of the distortion under the limit, given that without it, both in dB.
func PredictDistortion(distortionDB, maxReductionDB float64) float64 {
	return distortionDB + 20*math.Log10(max(float64(computeRemovedFraction(maxReductionDB)), math.SmallestNonzeroFloat32))
}

// combine returns weightA a + weightB b, with the description of a. Missing samples count as silence.
func combine(weightA float32, a series.Reader, weightB float32, b series.Reader) series.Reader {
	return series.Lazy{Description: a.Info(), Read: func(dst series.Block, startSample int) error {
		scratch := format.GetScratch()
		defer scratch.Release()
		scratch.Block.Resize(dst.Rows, dst.Cols)
		if err := a.ReadAt(dst, startSample); err != nil {
			return err
		}
		if err := b.ReadAt(scratch.Block, startSample); err != nil {
			return err
		}
		kernel.AddWeighted(dst, weightA, dst, weightB, scratch.Block, 0)
		kernel.ZeroOutOfRange(dst, math.MaxFloat32)
		return nil
	}}
}

// LimitReduction mixes microphones back into their outputs, so that nothing is attenuated by more than maxReductionDB.
func LimitReduction(outputs, microphones series.Reader, maxReductionDB float64) series.Reader {
	fraction := computeRemovedFraction(maxReductionDB)
	if fraction == 1 {
		return outputs
	}
	return combine(fraction, outputs, 1-fraction, microphones)
}

// Bleed is what separation removes from each microphone. It is spooled, because each file reads it in passes of its own.
type Bleed struct {
	*spool.Signal
	microphones series.Reader
}

// Extract computes microphones minus outputs, which have the same shape. The caller must close the result.
func Extract(ctx context.Context, microphones, outputs series.Reader) (*Bleed, error) {
	difference, err := format.SpoolSignal(ctx, combine(-1, outputs, 1, microphones))
	if err != nil {
		return nil, err
	}
	return &Bleed{difference, microphones}, nil
}

// Outputs returns the outputs that b was extracted with, without separating them again.
func (b *Bleed) Outputs() series.Reader { return combine(-1, b, 1, b.microphones) }

// selectChannels returns the given channels of b, times gain. Index -1 is a silent channel.
func (b *Bleed) selectChannels(channels []int, gain float32) series.Reader {
	info := b.Info()
	info.Channels = make([]series.Channel, len(channels))
	return series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		for row, channel := range channels {
			if channel < 0 {
				clear(dst.Row(row))
			} else if err := b.ReadChannel(dst.Row(row), channel, startSample); err != nil {
				return err
			}
		}
		kernel.Scale(dst, gain)
		return nil
	}}
}
