package auxiva

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/linalg/assign"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// imagePowers has one row per bin. Column m*n+i is the power of source i at microphone m.
type imagePowers struct {
	series.Block
	n int
}

// computeImagePowers returns the squared magnitudes of the mixing matrices W⁻¹. The outputs of w must have unit power.
func computeImagePowers(w cmat.FrequencyResponse) imagePowers {
	images, mixing := imagePowers{kernel.View(make([]float32, len(w.Data)), w.BinCount, w.N*w.N, w.N*w.N), w.N}, cmat.New(w.N)
	for f := range w.BinCount {
		copy(mixing.Data, w.Bin(f).Data)
		mixing.Invert()
		for k, v := range mixing.Data {
			images.Row(f)[k] = float32(cmat.Abs2(v))
		}
	}
	return images
}

// sumBins returns the [microphones x sources] sum over the bins in [from, to).
func (images imagePowers) sumBins(from, to int) series.Matrix[float64] {
	sum := make([]float64, images.Cols)
	for f := max(from, 0); f < min(to, images.Rows); f++ {
		for k, v := range images.Row(f) {
			sum[k] += float64(v)
		}
	}
	return kernel.View(sum, images.n, images.n, images.n)
}

// sumAmplitudes sums amplitudes over all bins, and not powers, so that a few strong room modes do not dominate.
func (images imagePowers) sumAmplitudes() series.Matrix[float64] {
	sum := make([]float64, images.Cols)
	for f := range images.Rows {
		for k, v := range images.Row(f) {
			sum[k] += math.Sqrt(float64(v))
		}
	}
	return kernel.View(sum, images.n, images.n, images.n)
}

// selectStrongest returns the indices, in ascending order, of the sourceCount sources with the highest power.
func (images imagePowers) selectStrongest(sourceCount int) []int {
	power := make([]float64, images.n)
	for k, v := range images.sumBins(0, images.Rows).Data {
		power[k%images.n] += v
	}
	sources := argsortDescending(power)
	slices.Sort(sources[:sourceCount])
	return sources[:sourceCount]
}

// assignReferenceChannels permutes and scales w so that output i is the image at microphone i of the source nearest to it,
// and returns the image powers in that order, and the new indices of the outputs that are selected as sources.
// The assignment maximizes a product of amplitudes, so it is invariant
// to microphone gains. The background outputs get the remaining microphones.
func assignReferenceChannels(w cmat.FrequencyResponse, selected []int) (images imagePowers, sources []int) {
	images = computeImagePowers(w)
	amplitudes := images.sumAmplitudes()
	order := assign.MaximizeScore(dense.FromFunc(images.n, images.n, func(m, i int) float64 {
		if !slices.Contains(selected, i) {
			return 0
		}
		return math.Log(amplitudes.Row(m)[i] + kernel.Epsilon)
	}))
	scratch := cmat.New(w.N)
	for f := range w.BinCount {
		copy(scratch.Data, w.Bin(f).Data)
		for i, source := range order {
			copy(w.Bin(f).Row(i), scratch.Row(source))
		}
	}
	images = computeImagePowers(w)
	for f := range w.BinCount {
		cmat.ProjectBack(w.Bin(f), scratch)
	}
	return images, slices.DeleteFunc(series.Indices(w.N), func(i int) bool { return !slices.Contains(selected, order[i]) })
}
