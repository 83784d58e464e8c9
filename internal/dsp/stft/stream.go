package stft

import (
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Stream computes the STFT and its inverse in real time, one hop at a time, with a latency of
// one frame. Its methods do not allocate.
type Stream struct {
	Input  series.Block // the latest hop of unmodified input, [channels x hop]
	Re, Im series.Block // the spectrum of the latest frame, [bins x channels]

	transform FrameTransform
	// frame ends with the latest hop, and overlapSum is the overlap-add of the synthesized frames.
	frame, overlapSum, synthesized series.Block
	filledSamples                  int // samples received in Input
}

// NewStream returns a Stream with frames of fftSize samples that start every hop samples.
func NewStream(channelCount, fftSize, hop int) *Stream {
	newSpectrumBlock := func() series.Block {
		return kernel.View(make([]float32, (fftSize/2+1)*channelCount), fftSize/2+1, channelCount, channelCount)
	}
	return &Stream{
		Input: series.NewBlock(channelCount, hop), Re: newSpectrumBlock(), Im: newSpectrumBlock(), transform: NewFrameTransform(fftSize),
		frame: series.NewBlock(channelCount, fftSize), overlapSum: series.NewBlock(channelCount, fftSize), synthesized: series.NewBlock(channelCount, fftSize),
	}
}

// Latency returns the delay of the output, in samples.
func (s *Stream) Latency() int { return s.frame.Cols }

// Process consumes src and fills dst, which may alias src. Whenever Input is full it calls onHop,
// which must fill latest, call Analyze, modify Re and Im, and call Synthesize.
func (s *Stream) Process(dst, src series.Block, onHop func(latest series.Block)) {
	hop, fftSize := s.Input.Cols, s.Latency()
	for from := 0; from < src.Cols; {
		n := min(src.Cols-from, hop-s.filledSamples)
		s.Input.Slice(s.filledSamples, s.filledSamples+n).Copy(src.Slice(from, from+n))
		dst.Slice(from, from+n).Copy(s.overlapSum.Slice(s.filledSamples, s.filledSamples+n))
		from, s.filledSamples = from+n, (s.filledSamples+n)%hop
		if s.filledSamples == 0 {
			s.frame.Slice(0, fftSize-hop).Copy(s.frame.Slice(hop, fftSize))
			onHop(s.frame.Slice(fftSize-hop, fftSize))
		}
	}
}

// Analyze sets Re and Im to the spectra of the latest frame.
func (s *Stream) Analyze() { s.transform.Forward(s.Re, s.Im, s.frame) }

// Synthesize overlap-adds the inverse FFT of Re and Im to the output. Samples that are NaN or reach limit in magnitude are zeroed.
func (s *Stream) Synthesize(limit float32) {
	hop, fftSize := s.Input.Cols, s.Latency()
	s.transform.Inverse(s.synthesized, s.Re, s.Im)
	kernel.ZeroOutOfRange(s.synthesized, limit)
	s.overlapSum.Slice(0, fftSize-hop).Copy(s.overlapSum.Slice(hop, fftSize))
	s.overlapSum.Slice(fftSize-hop, fftSize).Clear()
	kernel.AddScaled(s.overlapSum, computeOverlapAddGain(fftSize, hop), s.synthesized)
}
