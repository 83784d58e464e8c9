package format

import (
	"context"
	"fmt"
	"math"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// MinAudioRate is the minimum sample rate, in Hz, that rounds to a positive integer.
const MinAudioRate = 0.5

// PrepareAudio returns r with its offsets applied and its missing samples zeroed, and the gain at
// which to encode it as sampleType. The notes report any gain, and the rounding of the rate to whole Hz.
func PrepareAudio(ctx context.Context, r series.Reader, sampleType SampleType) (audio series.Reader, gain float64, notes []string, err error) {
	audio, gain = convertToAudio(r), 1
	if sampleType.IsInteger() {
		gain, notes, err = ComputeOutputGain(ctx, audio, 8*sampleType.Size)
	}
	rate := r.Info().Rate
	return audio, gain, append(notes, DescribeRateChange(rate, math.Round(rate))...), err
}

// convertToAudio returns r with its channel offsets added and its missing samples set to zero.
func convertToAudio(r series.Reader) series.Reader {
	info := r.Info()
	audioInfo := info
	audioInfo.Channels = series.Numbered("ch", len(info.Channels))
	return series.Lazy{Description: audioInfo, Read: func(dst series.Block, startSample int) error {
		err := r.ReadAt(dst, startSample)
		for i, c := range info.Channels {
			if c.Offset != 0 {
				kernel.Affine(dst.Row(i), dst.Row(i), 1, float32(c.Offset))
			}
			ZeroNonFinite(dst.Row(i))
		}
		return err
	}}
}

// ComputeOutputGain returns the gain at which r neither clips nor is lost to quantization as
// integers of bitDepth bits. It is 1 unless peak normalization is needed.
func ComputeOutputGain(ctx context.Context, r series.Reader, bitDepth int) (gain float64, notes []string, err error) {
	ranges, _, err := MeasureRanges(ctx, r)
	overall, fullScale := Union(ranges), math.Ldexp(1, bitDepth-1)
	minValue, maxValue := -fullScale, fullScale-1
	var reason string
	const minPeakLSB = 16 // a lower peak, in quantization steps, is mostly rounding error
	switch {
	case math.RoundToEven(overall.Min*fullScale) < minValue || math.RoundToEven(overall.Max*fullScale) > maxValue:
		reason = "clip"
	case overall.Peak() > 0 && overall.Peak()*fullScale < minPeakLSB:
		reason = "be lost to quantization"
	default:
		return 1, nil, err
	}
	gain = maxValue / fullScale / overall.Peak()
	return gain, []string{fmt.Sprintf("applied a gain of %+.2f dB, because the signal would %s at %d bits", 20*math.Log10(gain), reason, bitDepth)}, err
}

// ChannelNames returns the names of the channels written to o.Writers[fileIndex], or nil if they are unnamed.
func (o Output) ChannelNames(info series.Info, fileIndex int) []string {
	if !info.Named {
		return nil
	}
	channelsPerFile := len(info.Channels) / len(o.Writers)
	return info.Names()[fileIndex*channelsPerFile:][:channelsPerFile]
}
