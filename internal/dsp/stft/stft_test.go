package stft

import (
	"math"
	"math/cmplx"
	"testing"

	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/series"
)

func newNoise(channelCount, sampleCount int) series.Block {
	rng, x := dense.NewRand(1), series.NewBlock(channelCount, sampleCount)
	for i := range x.Data {
		x.Data[i] = float32(rng.NormFloat64())
	}
	return x
}

func assertClose(t *testing.T, got, expected []float32) {
	t.Helper()
	for i := range expected {
		if math.Abs(float64(got[i]-expected[i])) > 1e-3 {
			t.Fatalf("element %d is %g, expected %g", i, got[i], expected[i])
		}
	}
}

func TestFramesMatchWindowedDFT(t *testing.T) {
	const fftSize, hop, frame, bin = 64, 16, 7, 5
	x, transform := newNoise(2, 1000), New(fftSize, hop)
	var sum complex128
	for k, v := range x.Row(1)[frame*hop-fftSize/2:][:fftSize] {
		sum += cmplx.Rect(float64(v)*math.Pow(math.Sin(math.Pi*float64(k)/fftSize), 2), -2*math.Pi*bin*float64(k)/fftSize)
	}
	var allFrames Spectra
	transform.Analyze(&allFrames, x)
	got := []float32{allFrames.Bin(bin).Row(1)[frame], allFrames.Bin(bin).Row(3)[frame]}
	assertClose(t, got, []float32{float32(real(sum)), float32(imag(sum))})
}

func TestSynthesizeInvertsAnalyze(t *testing.T) {
	const fftSize, hop = 64, 16
	x, y, transform := newNoise(3, 1000), series.NewBlock(3, 1000), New(fftSize, hop)
	var z Spectra
	transform.Analyze(&z, x)
	transform.Synthesize(y, &z)
	assertClose(t, y.Row(2)[hop:], x.Row(2)[hop:1000-hop])

	stream := NewStream(3, fftSize, hop)
	stream.Process(y, x, func(latest series.Block) {
		latest.Copy(stream.Input)
		stream.Analyze()
		stream.Synthesize(1e9)
	})
	assertClose(t, y.Row(2)[stream.Latency():], x.Row(2)[:1000-stream.Latency()])
}
