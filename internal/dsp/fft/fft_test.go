package fft

import (
	"math"
	"math/cmplx"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

func TestForwardAndInverseMatchGonum(t *testing.T) {
	for _, fftSize := range []int{4, 8, 64, 512} {
		for _, frameCount := range []int{1, 9, 17, 32, 70} {
			checkTransform[float32](t, fftSize, frameCount, 1e-4)
			checkTransform[float64](t, fftSize, frameCount, 1e-12)
		}
	}
}

func checkTransform[T kernel.Float](t *testing.T, fftSize, frameCount int, tolerance float64) {
	rng := rand.New(rand.NewPCG(1, 2))
	signal := make([]T, (frameCount+1)*fftSize/2)
	for i := range signal {
		signal[i] = T(rng.NormFloat64())
	}
	frames, window, plan := kernel.View(signal, frameCount, fftSize, fftSize/2), Hann[T](fftSize), New[T](fftSize)
	re, im := series.NewMatrix[T](fftSize/2+1, frameCount), series.NewMatrix[T](fftSize/2+1, frameCount)
	roundTrip := series.NewMatrix[T](frameCount, fftSize)
	plan.Forward(re, im, frames, window)
	plan.Inverse(roundTrip, re, im, nil)
	for f := range frameCount {
		x := make([]float64, fftSize)
		for i, v := range frames.Row(f) {
			if x[i] = float64(v * window[i]); !(math.Abs(x[i]-float64(roundTrip.Row(f)[i])) < tolerance) {
				t.Fatalf("FFT size %d, frame %d of %d: sample %d is %v after the round trip, expected %v", fftSize, f, frameCount, i, roundTrip.Row(f)[i], x[i])
			}
		}
		for k, expected := range fourier.NewFFT(fftSize).Coefficients(nil, x) {
			if got := complex(float64(re.Row(k)[f]), float64(im.Row(k)[f])); !(cmplx.Abs(got-expected) < tolerance) {
				t.Fatalf("FFT size %d, frame %d of %d: bin %d is %v, expected %v", fftSize, f, frameCount, k, got, expected)
			}
		}
	}
}
