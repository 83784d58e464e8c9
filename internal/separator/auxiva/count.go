package auxiva

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
)

// sourceCounter estimates the number of sources. It ranks the outputs of each bin by power, and accumulates the frames in
// which each rank is dominant: above the noise floor, and above the other outputs in the surrounding frames, so that it
// is not their reverberation. It needs no permutation alignment, whose errors could count one source twice.
type sourceCounter struct {
	speechBinCount     int
	dominantAmplitudes series.Matrix[float64] // [bands x ranks]: amplitude summed over the dominant frames
}

// accumulateBin adds the output powers s.power of bin f. It overwrites s.weight.
func (c *sourceCounter) accumulateBin(s *binSolver, f int) {
	const noiseFloorMargin, interferenceMargin = 8, 2
	if f < c.speechBinCount/stft.BinsPerBand || f >= c.speechBinCount || f%2 != 0 {
		return
	}
	var powers [MaxMicrophones]float64
	for i := range s.n {
		powers[i] = kernel.Sum(s.power.Row(i))
	}
	total, interference, sums := kernel.RowView(s.weight, 0), kernel.RowView(s.weight, 1), c.dominantAmplitudes.Row(f/stft.BinsPerBand)
	kernel.SumRows(total, s.power)
	noiseThreshold := noiseFloorMargin * statistics.EstimateNoiseFloor(total.Row(0), statistics.AudioLevel)
	for rank, i := range argsortDescending(powers[:s.n]) {
		kernel.AddWeighted(interference, interferenceMargin, total, -interferenceMargin, kernel.RowView(s.power, i), 0)
		s.contextSmoother.Apply(interference, interference)
		for t, power := range s.power.Row(i) {
			if rank == 0 || power > interference.Row(0)[t]+noiseThreshold {
				sums[rank] += math.Sqrt(float64(power))
			}
		}
	}
}

// estimateCount returns the number of ranks with a significant dominant amplitude, which is at least 1.
func (c *sourceCounter) estimateCount() int {
	// Thresholds on a rank's dominant amplitude, relative to the first rank's. Reverberation reaches 3% at the
	// second rank and 0.3% at later ranks; true sources exceed 10% and 2%.
	const minSecondRankRatio, minLaterRankRatio = 0.05, 0.008
	dominantAmplitudes := make([]float64, c.dominantAmplitudes.Cols)
	for band := range c.dominantAmplitudes.Rows {
		floats.Add(dominantAmplitudes, c.dominantAmplitudes.Row(band))
	}
	count := 1
	for minRatio := minSecondRankRatio; count < len(dominantAmplitudes) && dominantAmplitudes[count] > minRatio*dominantAmplitudes[0]; minRatio = minLaterRankRatio {
		count++
	}
	return count
}

// argsortDescending returns the indices of values in descending order of value. The sort is stable.
func argsortDescending(values []float64) []int {
	order := series.Indices(len(values))
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(values[j], values[i]) })
	return order
}

// reassignBackgroundBins swaps a background output with the weakest source output in each bin where it is much
// stronger. With more outputs than sources, alignment can assign some bins of a source to a background output.
func (ini *initializer) reassignBackgroundBins(ctx context.Context, sources []int) {
	const minPowerRatio = 3
	ini.solvers.forEachBin(ctx, ini.x, func(s *binSolver, f int) {
		var powers [MaxMicrophones]float64
		for k, v := range s.computeMixing(ini.w.Bin(f)).Data { // the outputs have unit power
			powers[k%s.n] += cmat.Abs2(v)
		}
		for _, output := range argsortDescending(powers[:s.n]) {
			weakest := slices.MinFunc(sources, func(i, j int) int { return cmp.Compare(powers[i], powers[j]) })
			if !slices.Contains(sources, output) && powers[output] > minPowerRatio*powers[weakest] {
				kernel.SwapSlices(ini.w.Bin(f).Row(output), ini.w.Bin(f).Row(weakest))
				powers[weakest] = powers[output]
			}
		}
	})
}
