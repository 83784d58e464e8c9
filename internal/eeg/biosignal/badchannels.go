package biosignal

import (
	"maps"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// RejectNoisyChannels finds the electrodes that are dominated by high-power, uncorrelated noise, zeroes them in training,
// and marks them as bad channels. Such noise is nearly Gaussian, so ICA would spread it over many components.
func (rec *Recording) RejectNoisyChannels(training *TrainingSet) {
	const (
		minPowerRatio  = 8   // of a noisy channel to the median channel
		maxCorrelation = 0.7 // of a noisy channel with any other
	)
	for _, channels := range rec.groupElectrodes() {
		x := applyMedianReference(training.Block, channels, 512)
		magnitudes := make([]float64, len(x))
		for k, row := range x {
			magnitudes[k] = computeMedianMagnitude(row) // robust to blinks and bursts
		}
		medianMagnitude := statistics.Median(magnitudes)
		for k, c := range channels {
			isCorrelated := func(j int) bool { return j != k && math.Abs(stat.Correlation(x[k], x[j], nil)) > maxCorrelation }
			if magnitudes[k] > math.Sqrt(minPowerRatio)*medianMagnitude && !slices.ContainsFunc(series.Indices(len(x)), isCorrelated) {
				clear(training.Row(c))
				rec.preprocessed.BadChannels[c], training.NoisyChannels = preprocess.Noisy, append(training.NoisyChannels, c)
			}
		}
	}
	slices.Sort(training.NoisyChannels)
}

// groupElectrodes returns the indices of the usable channels other than reference leads, grouped by unit.
// It omits the groups that are too small for a reliable median.
func (rec *Recording) groupElectrodes() [][]int {
	const minGroupSize = 8
	channelsByUnit := map[string][]int{}
	for _, c := range rec.preprocessed.Channels {
		if channel := rec.Info().Channels[c]; CountChannels([]series.Channel{channel}, series.EOG, series.ECG, series.EMG) == 0 {
			channelsByUnit[channel.Unit] = append(channelsByUnit[channel.Unit], c)
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(channelsByUnit)), func(channels []int) bool { return len(channels) < minGroupSize })
}

// applyMedianReference returns a decimated copy of the given channels of x, re-referenced to
// their median at each sample, so that the result does not depend on the reference electrode.
func applyMedianReference(x series.Block, channels []int, maxSampleCount int) [][]float64 {
	rows, values := make([][]float64, len(channels)), make([]float64, len(channels))
	for t := 0; t < x.Cols; t += subsample.Stride(x.Cols, maxSampleCount) {
		for k, c := range channels {
			values[k] = float64(x.Row(c)[t])
		}
		if floats.HasNaN(values) {
			continue
		}
		median := statistics.Median(values)
		for k, v := range values {
			rows[k] = append(rows[k], v-median)
		}
	}
	return rows
}

// computeMedianMagnitude returns the median of the absolute values and one zero, so it is defined for no values.
func computeMedianMagnitude(values []float64) float64 {
	magnitudes := []float64{0}
	for _, v := range values {
		magnitudes = append(magnitudes, math.Abs(v))
	}
	return statistics.Median(magnitudes)
}
