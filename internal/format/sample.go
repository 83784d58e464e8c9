package format

import (
	"encoding/binary"
	"fmt"
	"math"
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/bss/bss/internal/linalg/kernel"
)

// Kind is the numeric encoding of a sample.
type Kind int

// The numeric encodings.
const (
	Signed Kind = iota
	Unsigned
	OffsetBinary // unsigned, with zero in the middle of the range
	Float
	X87 // 80-bit floating point, padded
	MuLaw
	ALaw
)

// SampleType is the storage format of one sample.
type SampleType struct {
	Kind      Kind
	Size      int // bytes
	BigEndian bool
}

// Common sample types.
var (
	Int16LE   = SampleType{Kind: Signed, Size: 2}
	Int24LE   = SampleType{Kind: Signed, Size: 3}
	Float32LE = SampleType{Kind: Float, Size: 4}

	nativeFloat32 = SampleType{Float, 4, cpu.IsBigEndian}
	NativeFloat64 = SampleType{Float, 8, cpu.IsBigEndian}
)

func (s SampleType) String() string {
	return fmt.Sprintf("%d-bit %s", 8*s.Size, [...]string{"integer", "unsigned integer", "integer", "float", "float", "u-law", "A-law"}[s.Kind])
}

// IsInteger reports whether the type is uniformly quantized (linear PCM).
func (s SampleType) IsInteger() bool { return s.Kind <= OffsetBinary }

// FullScale returns the stored value that represents an audio amplitude of 1.
func (s SampleType) FullScale() float64 {
	switch s.Kind {
	case Float:
		return 1
	case MuLaw, ALaw:
		return 1 << 15
	}
	return math.Ldexp(1, 8*s.Size-1)
}

// Limits returns the minimum and maximum value of an integer type.
func (s SampleType) Limits() (minValue, maxValue float64) {
	halfRange := s.FullScale()
	if s.Kind == Unsigned {
		return 0, math.Floor(math.Nextafter(2*halfRange, 0))
	}
	return -halfRange, math.Floor(math.Nextafter(halfRange, 0))
}

// DecodeUint decodes up to eight bytes as an unsigned integer, in the byte order of s.
func (s SampleType) DecodeUint(src []byte) (word uint64) {
	switch le := binary.LittleEndian; {
	case s.BigEndian:
	case len(src) == 8:
		return le.Uint64(src)
	case len(src) == 4:
		return uint64(le.Uint32(src))
	}
	for i, b := range src {
		if s.BigEndian {
			i = len(src) - 1 - i
		}
		word |= uint64(b) << (8 * i)
	}
	return word
}

// DecodeValue decodes one sample at float64 precision. It is the slow path, which supports every type.
func (s SampleType) DecodeValue(src []byte) float64 {
	if s.Size > 8 {
		return s.decodeLongDouble(src)
	}
	word, unusedBits := s.DecodeUint(src[:s.Size]), 64-8*s.Size
	switch s.Kind {
	case Signed:
		return float64(int64(word<<unusedBits) >> unusedBits)
	case Unsigned:
		return float64(word)
	case OffsetBinary:
		return float64(word) - s.FullScale()
	case MuLaw: // ITU-T G.711
		word = ^word
		return applySign(float64((word&15<<3+0x84)<<(word>>4&7)-0x84), word&0x80 != 0)
	case ALaw:
		word ^= 0x55
		magnitude := word&15<<4 + 8
		if segment := word >> 4 & 7; segment > 0 {
			magnitude = (magnitude + 0x100) << (segment - 1)
		}
		return applySign(float64(magnitude), word&0x80 == 0)
	}
	switch s.Size {
	case 2:
		return assembleFloat(word>>15 != 0, int(word>>10&31), 15, float64(word&1023)/1024)
	case 4:
		return float64(math.Float32frombits(uint32(word)))
	}
	return math.Float64frombits(word)
}

// decodeLongDouble decodes an x87 or IEEE quadruple-precision number.
func (s SampleType) decodeLongDouble(src []byte) float64 {
	low, high := s.DecodeUint(src[:8]), s.DecodeUint(src[8:s.Size])
	if s.BigEndian {
		low, high = high, low
	}
	if s.Kind == X87 {
		return assembleFloat(high&0x8000 != 0, int(high&0x7fff), 16383, float64(low<<1)/(1<<64))
	}
	return assembleFloat(high>>63 != 0, int(high>>48&0x7fff), 16383, float64(high<<16|low>>48)/(1<<64))
}

// assembleFloat builds a binary floating-point number from its fields. Infinity becomes NaN (a missing sample).
func assembleFloat(negative bool, exponent, bias int, fraction float64) float64 {
	switch exponent {
	case 2*bias + 1:
		return math.NaN()
	case 0:
		return applySign(math.Ldexp(fraction, 1-bias), negative)
	}
	return applySign(math.Ldexp(1+fraction, exponent-bias), negative)
}

func applySign(magnitude float64, negative bool) float64 {
	if negative {
		return -magnitude
	}
	return magnitude
}

// isEncodable reports whether EncodeValue supports this type.
func (s SampleType) isEncodable() bool {
	return s.IsInteger() || s.Kind == Float && (s.Size == 4 || s.Size == 8)
}

// EncodeValue encodes one sample. For an integer type, v must be an integer within Limits.
func (s SampleType) EncodeValue(dst []byte, v float64) {
	var word uint64
	switch {
	case s.Kind == Signed:
		word = uint64(int64(v))
	case s.Kind == Unsigned:
		word = uint64(v)
	case s.Kind == OffsetBinary:
		word = uint64(v + s.FullScale())
	case s.Size == 4:
		word = uint64(math.Float32bits(float32(v)))
	default:
		word = math.Float64bits(v)
	}
	for i := range s.Size {
		if s.BigEndian {
			dst[s.Size-1-i] = byte(word >> (8 * i))
		} else {
			dst[i] = byte(word >> (8 * i))
		}
	}
}

// Decode sets dst to scale times the samples in src. Floating-point types have no scale.
func (s SampleType) Decode(dst []float32, src []byte, scale float32) {
	switch s {
	case Int16LE:
		kernel.ConvertInt16(dst, src, scale)
	case Int24LE:
		for i := range dst {
			b := src[3*i : 3*i+3]
			dst[i] = scale * float32(int32(b[0])|int32(b[1])<<8|int32(int8(b[2]))<<16)
		}
	case SampleType{Kind: Signed, Size: 4}:
		for i := range dst {
			dst[i] = scale * float32(int32(binary.LittleEndian.Uint32(src[4*i:])))
		}
	case nativeFloat32:
		copy(AsBytes(dst), src)
	case NativeFloat64:
		kernel.ConvertFloat64(dst, asFloats[float64](src))
	default:
		for i := range dst {
			dst[i] = scale * float32(s.DecodeValue(src[i*s.Size:]))
		}
	}
}

// Encode encodes src into dst. An integer type stores scale times src, rounded and clamped to Limits.
func (s SampleType) Encode(dst []byte, src []float32, scale float64) {
	minValue, maxValue := s.Limits()
	switch s {
	case nativeFloat32:
		copy(dst, AsBytes(src))
	case Int16LE:
		for i, v := range src {
			binary.LittleEndian.PutUint16(dst[2*i:], uint16(Quantize(scale*float64(v), minValue, maxValue)))
		}
	case Int24LE:
		for i, v := range src {
			b, quantized := dst[3*i:3*i+3], Quantize(scale*float64(v), minValue, maxValue)
			b[0], b[1], b[2] = byte(quantized), byte(quantized>>8), byte(quantized>>16)
		}
	default:
		for i, v := range src {
			s.EncodeValue(dst[i*s.Size:], float64(v))
		}
	}
}

// Quantize rounds v to an integer in [minValue, maxValue]. NaN becomes minValue.
func Quantize(v, minValue, maxValue float64) int32 {
	if v > maxValue {
		return int32(maxValue)
	} else if v >= minValue {
		const roundingBias = 3 << 51 // adding it leaves the rounded integer in the low bits
		return int32(math.Float64bits(v + roundingBias))
	}
	return int32(minValue)
}

// AsBytes reinterprets x as bytes, without copying.
func AsBytes[T kernel.Float](x []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), len(x)*int(unsafe.Sizeof(T(0))))
}

// asFloats reinterprets b, which must be aligned for T, as floats, without copying.
func asFloats[T kernel.Float](b []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(T(0))))
}

// IsFinite reports whether v is neither NaN nor infinite.
func IsFinite[T kernel.Float](v T) bool { return v-v == 0 }

// ZeroNonFinite sets the NaN and infinite elements of x to zero.
func ZeroNonFinite(x []float32) {
	if kernel.IsFinite(x) {
		return
	}
	for i, v := range x {
		if !IsFinite(v) {
			x[i] = 0
		}
	}
}
