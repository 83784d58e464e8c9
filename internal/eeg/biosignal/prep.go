package biosignal

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/series"
)

// The criteria follow Bigdely-Shamlo and others (2015), "The PREP pipeline". Where PREP predicts a channel by spline
// interpolation, regression on the most correlated channels is used, which needs no electrode positions.

// The causes of a bad channel.
const (
	Flat         = "flat"
	Noisy        = "noisy"
	Drifting     = "drifting"
	Uncorrelated = "uncorrelated"
)

// BadChannel is a channel that does not record what its neighbors do.
type BadChannel struct {
	Name  string `json:"name"`
	Cause string `json:"cause"`
}

// FindBadChannels returns the causes of the bad channels, by channel index. samples are evenly spaced
// samples of a training set, and spectra are those of that set.
func (rec *Recording) FindBadChannels(samples series.Block, spectra Spectra) map[int]string {
	const (
		// A channel is bad if its prediction explains under half of its variance (PREP's limit is a correlation of 0.75), and
		// the error exceeds the median channel's by maxErrorRatio in amplitude. Sparse montages meet the first alone.
		minCorrelation, maxErrorRatio = 1 / math.Sqrt2, 3
		// maxFlatRatio is the amplitude of a flat channel, relative to the median channel.
		maxFlatRatio = 0.02
	)
	causes := map[int]string{}
	for c, cause := range rec.preprocessed.BadChannels {
		if causes[c] = Flat; cause == preprocess.Noisy {
			causes[c] = Noisy
		}
	}
	for _, channels := range rec.groupElectrodes() {
		channels = slices.DeleteFunc(channels, func(c int) bool { return causes[c] != "" })
		errorAmplitudes, correlations := predictFromNeighbors(applyMedianReference(samples, channels, samples.Cols))
		computeRatios := func(lowHz, highHz float64) []float64 {
			powers := make([]float64, len(channels))
			for k, c := range channels {
				powers[k] = spectra.BandPower(c, lowHz, highHz)
			}
			floats.Scale(1/statistics.Median(powers), powers)
			return powers
		}
		total, low, high := computeRatios(0, spectra.sampleRate), computeRatios(0, 2), computeRatios(20, 45)
		medianError := statistics.Median(errorAmplitudes)
		for k, c := range channels {
			if total[k] < maxFlatRatio*maxFlatRatio {
				causes[c] = Flat
			} else if correlations[k] < minCorrelation && errorAmplitudes[k] > maxErrorRatio*medianError {
				causes[c] = classifyExcessPower(low[k], high[k])
			}
		}
	}
	return causes
}

// classifyExcessPower names the cause of a bad channel from its power below 2 Hz and
// at 20-45 Hz, each relative to the median channel.
func classifyExcessPower(lowRatio, highRatio float64) string {
	const minExcessRatio = 2
	switch {
	case max(lowRatio, highRatio) < minExcessRatio:
		return Uncorrelated
	case lowRatio > highRatio:
		return Drifting
	}
	return Noisy
}

// predictFromNeighbors regresses each row of x on the rows that correlate most with it. It returns the median magnitude
// of each prediction error, and the correlation that this implies. It clips x, so that transients do not decide the fit.
func predictFromNeighbors(x [][]float64) (errorAmplitudes, correlations []float64) {
	const neighborCount, clipRatio, regularization = 4, 6, 1e-6 // clipRatio is relative to the median magnitude
	errorAmplitudes, correlations = make([]float64, len(x)), make([]float64, len(x))
	if len(x) <= neighborCount || len(x[0]) == 0 {
		return errorAmplitudes, correlations
	}
	amplitudes := make([]float64, len(x))
	for k, row := range x {
		amplitudes[k] = computeMedianMagnitude(row)
		for t, v := range row {
			row[t] = max(-clipRatio*amplitudes[k], min(v, clipRatio*amplitudes[k]))
		}
	}
	norms := make([]float64, len(x))
	for k, row := range x {
		norms[k] = cmp.Or(floats.Norm(row, 2), 1)
	}
	normalized := dense.FromFunc(len(x), len(x[0]), func(k, t int) float64 { return x[k][t] / norms[k] })
	gram := dense.MulT(normalized, normalized)
	for k := range x {
		gram.Set(k, k, 1+regularization)
	}
	for k, row := range x {
		neighbors := slices.Delete(series.Indices(len(x)), k, k+1)
		slices.SortStableFunc(neighbors, func(a, b int) int { return cmp.Compare(math.Abs(gram.At(k, b)), math.Abs(gram.At(k, a))) })
		neighbors = neighbors[:neighborCount]
		var weights mat.VecDense
		neighborGram := dense.FromFunc(neighborCount, neighborCount, func(i, j int) float64 { return gram.At(neighbors[i], neighbors[j]) })
		if weights.SolveVec(neighborGram, mat.NewVecDense(neighborCount, dense.SelectElements(gram.RawRowView(k), neighbors))) != nil {
			continue // a zero error never makes a channel bad
		}
		for i, neighbor := range neighbors {
			floats.AddScaled(row, -norms[k]*weights.AtVec(i), normalized.RawRowView(neighbor))
		}
		errorAmplitudes[k] = computeMedianMagnitude(row)
		errorRatio := errorAmplitudes[k] / amplitudes[k]
		correlations[k] = math.Sqrt(max(0, 1-errorRatio*errorRatio))
	}
	return errorAmplitudes, correlations
}
