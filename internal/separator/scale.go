package separator

import (
	"fmt"
	"math"
	"slices"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Scaled runs a separator on input of extreme amplitude, whose powers would exceed the range of float32.
// It multiplies the input by 2^Exponent, and divides the outputs by that, both of which are exact.
type Scaled struct {
	Separator
	Exponent int
}

// MaxExponent bounds the magnitude of Scaled.Exponent, so that the gain and its inverse are normal float32 numbers.
const MaxExponent = 126

// WithExponent returns s itself if exponent is 0, and otherwise s in a [Scaled].
func WithExponent(s Separator, exponent int) Separator {
	if exponent == 0 {
		return s
	}
	return Scaled{s, exponent}
}

// Scale returns r times 2^exponent.
func Scale(r series.Reader, exponent int) series.Reader {
	if exponent == 0 {
		return r
	}
	info := r.Info()
	info.Channels = slices.Clone(info.Channels)
	for c := range info.Channels {
		info.Channels[c].Offset = math.Ldexp(info.Channels[c].Offset, exponent)
	}
	return series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		err := r.ReadAt(dst, startSample)
		kernel.Scale(dst, float32(math.Ldexp(1, exponent)))
		return err
	}}
}

// Separate implements [Separator].
func (s Scaled) Separate(r series.Reader) series.Reader {
	return Scale(s.Separator.Separate(Scale(r, s.Exponent)), -s.Exponent)
}

// Images implements [Separator].
func (s Scaled) Images(r series.Reader, sources []int) series.Reader {
	return Scale(s.Separator.Images(Scale(r, s.Exponent), sources), -s.Exponent)
}

// SelectSources implements [Separator].
func (s Scaled) SelectSources(sources []int) Separator {
	return Scaled{s.Separator.SelectSources(sources), s.Exponent}
}

// Validate implements [Separator].
func (s Scaled) Validate(channelCount int) error {
	if s.Exponent < -MaxExponent || s.Exponent > MaxExponent {
		return fmt.Errorf("the exponent %d is not from %d to %d", s.Exponent, -MaxExponent, MaxExponent)
	}
	return s.Separator.Validate(channelCount)
}
