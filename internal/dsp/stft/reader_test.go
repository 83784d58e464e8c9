package stft_test

import (
	"math"
	"math/cmplx"
	"slices"
	"testing"

	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/series"
)

func TestScanMatchesDirectDFT(t *testing.T) {
	const fftSize, hop, bin = 64, 32, 5
	x, frameCount := scenariotest.GenerateNoise(2, 10000, 0, 1), 0
	x.Row(1)[9000] = float32(math.NaN())
	err := stft.New(fftSize, hop).Scan(t.Context(), scenariotest.NewAudio(x), func(spectra *stft.Spectra, firstFrame int) {
		for frame := range spectra.FrameCount {
			var expected complex128
			for k := range fftSize {
				if sampleIndex := (firstFrame+frame)*hop - fftSize/2 + k; sampleIndex >= 0 && sampleIndex < x.Cols && sampleIndex != 9000 {
					expected += cmplx.Rect(float64(x.Row(1)[sampleIndex])*math.Pow(math.Sin(math.Pi*float64(k)/fftSize), 2), -2*math.Pi*bin*float64(k)/fftSize)
				}
			}
			coefficients := stft.ComplexRow(spectra.Bin(bin), 1)
			if got := complex128(complex(coefficients.Row(0)[frame], coefficients.Row(1)[frame])); !(cmplx.Abs(got-expected) < 1e-4) {
				t.Fatalf("frame %d is %v, expected %v", firstFrame+frame, got, expected)
			}
		}
		frameCount += spectra.FrameCount
	})
	if err != nil || frameCount*hop < x.Cols {
		t.Errorf("Scan covered %d frames (error: %v)", frameCount, err)
	}
}

// Shifting the frames by the maximum dependency of 28 frames shifts the signal, also at chunk boundaries.
func TestFilterIsContinuousAcrossChunks(t *testing.T) {
	const fftSize, hop = 64, 64 / stft.OverlapFactor
	x := scenariotest.NewAudio(scenariotest.GenerateNoise(1, 13001, 0, 2))
	for _, shiftFrames := range []int{-28, 0, 28} {
		y := scenariotest.LoadSignal(stft.Filter(x, x.Info(), fftSize, func(dst, src *stft.Spectra) {
			dst.Clear()
			for f := range src.BinCount {
				from, to := max(0, shiftFrames), src.FrameCount+min(0, shiftFrames)
				dst.Bin(f).Slice(from, to).Copy(src.Bin(f).Slice(from-shiftFrames, to-shiftFrames))
			}
		}))
		expected := series.NewBlock(1, x.Cols)
		if err := series.ReadPadded(x, expected, -shiftFrames*hop); err != nil {
			t.Fatal(err)
		}
		if snr := scenariotest.MeasureSNR(expected.Row(0), y.Row(0)); !(snr > 100) {
			t.Errorf("shift of %d frames: the SNR is %.0f dB, expected above 100 dB", shiftFrames, snr)
		}
	}
}

func TestPoolNeighborsSumsGroupsWithinRadius(t *testing.T) {
	src := stft.Groups{Block: series.FromRows([]float64{1}, []float64{2}, []float64{4}, []float64{8}), RowsPerGroup: 1}
	for radius, expected := range map[int][]float32{0: {-1, -2, -4, -8}, 1: {-3, -7, -14, -12}, 4: {-15, -15, -15, -15}} {
		dst, got := stft.NewGroups(4, 1, 1), []float32{}
		dst.PoolNeighbors(src, radius, func(group series.Block) { group.Row(0)[0] *= -1 })
		for k := range dst.Count() {
			got = append(got, dst.Group(k).Row(0)[0])
		}
		if !slices.Equal(got, expected) {
			t.Errorf("radius %d: got %v, expected %v", radius, got, expected)
		}
	}
}
