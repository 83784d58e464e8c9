package online

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// wienerFilter is the post-filter that computes the outputs of one STFT frame. The linear filters leave crosstalk, from
// late reverberation and head movement. So each filter output is divided among the sources in proportion to their
// expected power in it, as in FastMNMF (Sekiguchi et al. 2019). A single active speaker
// gets the whole microphone signal, and the other outputs are attenuated.
type wienerFilter struct {
	y               []complex128
	power, variance matrix // [sources x bins]
}

// assumedCrosstalk is the fraction of a source's power assumed in each other output. A larger value would distort overlapping speech.
const assumedCrosstalk = 0.05

func newWienerFilter(n, binCount int) wienerFilter {
	return wienerFilter{make([]complex128, n*binCount), series.NewMatrix[float64](n, binCount), series.NewMatrix[float64](n, binCount)}
}

// filterFrame sets re and im, which are bin-major like x, to each source's image at its reference microphone.
// If crosstalk is 0, the result is the output of the linear filters.
func (wf *wienerFilter) filterFrame(re, im []float32, x []complex128, w, a cmat.FrequencyResponse, signatures matrix, crosstalk float64) {
	wf.estimateVariances(x, w, a, computeProximityWeights(x, signatures))
	n := w.N
	for f := range w.BinCount {
		var variances [MaxMicrophones]float64
		var scaled [MaxMicrophones]complex128
		y, mixing, total := wf.y[f*n:][:n], a.Bin(f), 0.0
		for i := range n {
			variances[i] = wf.variance.Row(i)[f]
			total += variances[i]
		}
		for j, v := range y {
			scaled[j] = cmat.MulReal(v, 1/(crosstalk*total+(1-crosstalk)*variances[j]))
		}
		for i := range n {
			sum := cmat.MulReal(mixing.Row(i)[i]*scaled[i], 1-crosstalk)
			for j := range n {
				sum += cmat.MulReal(mixing.Row(j)[i]*scaled[j], crosstalk)
			}
			re[f*n+i], im[f*n+i] = float32(variances[i]*real(sum)), float32(variances[i]*imag(sum))
		}
	}
}

// estimateVariances sets y = W x, and the source variances. A variance is the source's power smoothed over frequency, times
// its fraction of the whole frame. The post-filter is therefore aggressive for one active source, and mild for several.
func (wf *wienerFilter) estimateVariances(x []complex128, w, a cmat.FrequencyResponse, proximityWeights [MaxMicrophones]float64) {
	const smoothingBins = 8
	const minVariance = 1e-150 // large enough that its reciprocal cannot overflow
	n := w.N
	var framePowers [MaxMicrophones]float64
	amplitudeSum := epsilon
	for f := range w.BinCount {
		total := epsilon
		for i := range n {
			wf.y[f*n+i] = cmat.Dot(w.Bin(f).Row(i), x[f*n:])
			wf.power.Row(i)[f] = cmat.Abs2(wf.y[f*n+i]) * computeEnergy(a.Bin(f).Row(i))
			total += wf.power.Row(i)[f]
		}
		amplitude := math.Sqrt(total) // bins are weighted by amplitude, so that low frequencies do not dominate
		for i := range n {
			framePowers[i] += wf.power.Row(i)[f] / amplitude
		}
		amplitudeSum += amplitude
	}
	for i := range n {
		smoothForwardBackward(wf.variance.Row(i), wf.power.Row(i), 1.0/smoothingBins)
		kernel.Affine(wf.variance.Row(i), wf.variance.Row(i), proximityWeights[i]*framePowers[i]/amplitudeSum, minVariance)
	}
}

// computeProximityWeights returns a weight per source, with a maximum of 1, from the level of its reference microphone in the
// frame x. This detects a speaker that the filters have not adapted to. The weights differ only as far as signatures indicates close microphones.
func computeProximityWeights(x []complex128, signatures matrix) (weights [MaxMicrophones]float64) {
	const dBPerExponent, maxExponent = 2, 6
	n := signatures.Rows
	for bin := range slices.Chunk(x, n) {
		amplitude := math.Sqrt(computeEnergy(bin) + epsilon)
		for m, v := range bin {
			weights[m] += cmat.Abs2(v) / amplitude
		}
	}
	proximity := 0.0 // mean log power ratio of a source at its reference microphone to another microphone
	for m := range n {
		logGain := 0.0
		for i := range n {
			logGain += signatures.Row(i)[m] / float64(n)
		}
		weights[m] = math.Log(weights[m]+epsilon) - logGain
		proximity += signatures.Row(m)[m] / float64(n-1)
	}
	// A microphone within proximity/2 of the highest level has an active speaker.
	proximity = max(proximity, 0)
	exponent, threshold := min(proximity*10/math.Ln10/dBPerExponent, maxExponent), slices.Max(weights[:n])-proximity/2
	for m := range n {
		weights[m] = math.Exp(exponent * min(0, weights[m]-threshold))
	}
	return weights
}

// smoothForwardBackward sets dst to the sum of the forward and the backward exponential moving averages of x.
func smoothForwardBackward(dst, x []float64, rate float64) {
	forward, backward := x[0], x[len(x)-1]
	clear(dst)
	for f := range x {
		g := len(x) - 1 - f
		forward += rate * (x[f] - forward)
		backward += rate * (x[g] - backward)
		dst[f] += forward
		dst[g] += backward
	}
}
