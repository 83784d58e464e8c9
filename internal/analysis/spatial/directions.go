package spatial

import (
	"context"
	"math"
	"math/cmplx"
	"slices"

	"github.com/bss/bss/internal/analysis/preprocess"
	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/dsp/subsample"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
)

// This file finds the directions of arrival at a compact array of unknown geometry. An onset reaches the array before its
// reflections do, and seldom coincides with another source's, so its time differences of arrival (TDOA) are those
// of one direct path, however many sources are active. They are the peaks of the generalized cross-correlation with
// phase transform (GCC-PHAT; Knapp and Carter 1976).

const (
	onsetWindowSeconds = 0.032
	minOnsetHz         = 250 // lower frequencies have almost the same phase from every direction
	// The TDOA grid spans 1.5 ms either way, which is an aperture of half a metre.
	lagStepSeconds, lagRadius = 1.0 / 32000, 48
	maxOnsetMicrophones       = 4 // whose pairs detect the directions
	minOnsetBins              = 12
	maxDirectionCount         = 8
	maxOnsetFrames            = 1024
	// minOnsetCoherence is the mean GCC-PHAT peak from which a frame has one direct path. Diffuse sound gives about 0.3.
	minOnsetCoherence = 0.45
	// A frame belongs to a direction at which its GCC-PHAT is at least memberScore times its peak, and to no
	// direction at which it is under distinctScore times that. The scores between absorb head movement.
	memberScore, distinctScore = 0.8, 0.5
	// A direction needs minDirectionFrames, and minDirectionFraction of the frames of the most frequent one.
	minDirectionFrames, minDirectionFraction = 6, 0.06
)

// Direction is a direction of arrival: the delay of a source's direct path at each microphone, in seconds.
type Direction []float64

// SteeringVector sets dst to the direction's transfer function at frequencyHz.
func (d Direction) SteeringVector(dst []complex128, frequencyHz float64) {
	for m, delay := range d {
		dst[m] = cmplx.Rect(1, -2*math.Pi*frequencyHz*delay)
	}
}

// MeasureContrast returns how well direction k differs from the most similar other direction at frequencyHz: one minus
// the squared coherence of their steering vectors.
func MeasureContrast(directions []Direction, k int, frequencyHz float64) float64 {
	contrast := 1.0
	for j, other := range directions {
		var sum complex128
		for m, delay := range other {
			sum += cmplx.Rect(1/float64(len(other)), 2*math.Pi*frequencyHz*(delay-directions[k][m]))
		}
		if j != k {
			contrast = min(contrast, 1-real(sum*cmplx.Conj(sum)))
		}
	}
	return contrast
}

// onsets holds the STFT frames in which many bins rise above their recent power and their noise floor.
type onsets struct {
	// frames[t][m] holds the real and then the imaginary parts of microphone m: unit phasors in those bins, and 0 in the others.
	frames   []series.Block
	steering series.Block // [2 bins x lags]: cos and -sin of the phase of each lag
}

// FindDirections returns the directions from which onsets reach the microphones r, a result of [Array.Normalize], the
// most frequent first. It misses sources without onsets, and those that the array cannot tell apart, so the count is a lower bound.
func FindDirections(ctx context.Context, r series.Reader) ([]Direction, error) {
	o, err := findOnsets(ctx, r)
	if err != nil {
		return nil, err
	}
	microphones := subsample.Indices(len(r.Info().Channels), maxOnsetMicrophones)
	var directions []Direction
	clusters := clusterOnsets(o.scoreDirections(microphones))
	for _, members := range clusters[:min(len(clusters), maxDirectionCount)] {
		directions = append(directions, o.estimateDirection(members))
	}
	return directions, ctx.Err()
}

func findOnsets(ctx context.Context, r series.Reader) (o onsets, err error) {
	const riseRatio, noiseRatio, recentPowerDecay = 3, 6, 0.7 // per frame
	info := r.Info()
	fftSize, n := ChooseFFTSize(onsetWindowSeconds, info), len(info.Channels)
	binHz := preprocess.SampleRateOrDefault(info) / float64(fftSize)
	endBin := min(CountSpeechBins(fftSize, preprocess.SampleRateOrDefault(info)), fftSize/2)
	firstBin := min(int(minOnsetHz/binHz), endBin)
	binCount, transform := endBin-firstBin, stft.New(fftSize, fftSize/2)
	if binCount < 2*minOnsetBins {
		return o, nil
	}
	var candidates []series.Block
	recentPowers, powers, binPowers := make([]float32, binCount), series.Block{}, series.Block{}
	err = transform.Scan(ctx, r, func(x *stft.Spectra, _ int) {
		// Each power becomes 1 at an onset, and 0 elsewhere.
		powers.Resize(binCount, x.FrameCount)
		binPowers.Resize(n, x.FrameCount)
		counts := make([]int, x.FrameCount)
		for k := range binCount {
			stft.Power(binPowers, x.Bin(firstBin+k))
			kernel.SumRows(kernel.RowView(powers, k), binPowers)
			row := powers.Row(k)
			noise := noiseRatio * statistics.EstimateNoiseFloor(row, statistics.AudioLevel)
			for t, power := range row {
				if row[t] = 0; power > max(riseRatio*recentPowers[k], noise) {
					row[t], counts[t] = 1, counts[t]+1
				}
				recentPowers[k] = recentPowerDecay*recentPowers[k] + (1-recentPowerDecay)*power
			}
		}
		for t, count := range counts {
			if count >= minOnsetBins {
				candidates = append(candidates, extractPhasors(x, t, firstBin, powers, count))
			}
		}
	})
	for _, t := range subsample.Indices(len(candidates), maxOnsetFrames) {
		o.frames = append(o.frames, candidates[t])
	}
	o.steering = series.NewBlock(2*binCount, 2*lagRadius+1)
	for k := range binCount {
		for lag := range o.steering.Cols {
			sin, cos := math.Sincos(2 * math.Pi * float64(firstBin+k) * binHz * float64(lag-lagRadius) * lagStepSeconds)
			o.steering.Row(k)[lag], o.steering.Row(binCount + k)[lag] = float32(cos), float32(-sin)
		}
	}
	return o, err
}

// extractPhasors returns frame t of x in the layout of onsets.frames. isOnset is [bins x frames], and has onsetCount ones in that frame.
func extractPhasors(x *stft.Spectra, t, firstBin int, isOnset series.Block, onsetCount int) series.Block {
	const priorBinCount = 4 // lowers the coherence of frames with few bins
	phasors, scale := series.NewBlock(x.ChannelCount, 2*isOnset.Rows), 1/math.Sqrt(float64(onsetCount+priorBinCount))
	for k := range isOnset.Rows {
		if isOnset.Row(k)[t] == 0 {
			continue
		}
		bin := x.Bin(firstBin + k)
		for m := range x.ChannelCount {
			re, im := bin.Row(m)[t], bin.Row(x.ChannelCount + m)[t]
			gain := float32(scale / math.Sqrt(float64(re*re+im*im)+kernel.Epsilon))
			phasors.Row(m)[k], phasors.Row(m)[isOnset.Rows+k] = gain*re, gain*im
		}
	}
	return phasors
}

// correlate returns the GCC-PHAT of microphones i and j, [frames x lags]. It peaks at the delay of i relative to j.
func (o onsets) correlate(frames []series.Block, i, j int) series.Block {
	binCount := o.steering.Rows / 2
	crossSpectra, correlations := series.NewBlock(len(frames), 2*binCount), series.NewBlock(len(frames), o.steering.Cols)
	for t, frame := range frames {
		a, b, cross := frame.Row(i), frame.Row(j), crossSpectra.Row(t)
		for k := range binCount {
			cross[k], cross[binCount+k] = a[k]*b[k]+a[binCount+k]*b[binCount+k], a[binCount+k]*b[k]-a[k]*b[binCount+k]
		}
	}
	kernel.MatMul(correlations, crossSpectra, o.steering)
	return correlations
}

func findPeak(x []float32) int { return slices.Index(x, slices.Max(x)) }

// scoreDirections returns a square matrix whose entry (c, t) is the GCC-PHAT of frame t at the peaks of frame c,
// as a mean over the pairs of microphones.
func (o onsets) scoreDirections(microphones []int) series.Block {
	if len(o.frames) == 0 {
		return series.Block{}
	}
	scores, byLag := series.NewBlock(len(o.frames), len(o.frames)), series.NewBlock(o.steering.Cols, len(o.frames))
	pairCount := len(microphones) * (len(microphones) - 1) / 2
	for k, i := range microphones {
		for _, j := range microphones[:k] {
			correlations := o.correlate(o.frames, i, j)
			kernel.Transpose(byLag, correlations)
			for c := range o.frames {
				kernel.AddScaled(kernel.RowView(scores, c), 1/float32(pairCount), kernel.RowView(byLag, findPeak(correlations.Row(c))))
			}
		}
	}
	return scores
}

// clusterOnsets returns the frames of each direction. It repeatedly takes the frame whose peaks explain the most frames
// that no earlier direction does. scores is the result of scoreDirections.
func clusterOnsets(scores series.Block) (clusters [][]int) {
	peaks := make([]float32, scores.Rows)
	for t := range peaks {
		peaks[t] = scores.Row(t)[t]
	}
	unexplained := slices.DeleteFunc(series.Indices(len(peaks)), func(t int) bool { return peaks[t] < minOnsetCoherence })
	candidates := slices.Clone(unexplained)
	for len(unexplained) > 0 {
		support := make([]float64, len(candidates))
		parallel.For(len(candidates), func(_, k int) {
			row := scores.Row(candidates[k])
			for _, t := range unexplained {
				if row[t] > memberScore*peaks[t] {
					support[k] += float64(row[t] / peaks[t])
				}
			}
		})
		best := scores.Row(candidates[floats.MaxIdx(support)])
		members := slices.DeleteFunc(slices.Clone(unexplained), func(t int) bool { return best[t] <= memberScore*peaks[t] })
		if len(members) < minDirectionFrames || clusters != nil && float64(len(members)) < minDirectionFraction*float64(len(clusters[0])) {
			break
		}
		clusters = append(clusters, members)
		unexplained = slices.DeleteFunc(unexplained, func(t int) bool { return best[t] > distinctScore*peaks[t] })
	}
	return clusters
}

// estimateDirection returns the delays, relative to the first microphone, that best fit the frames with the given indices.
func (o onsets) estimateDirection(members []int) Direction {
	frames := make([]series.Block, len(members))
	for k, t := range members {
		frames[k] = o.frames[t]
	}
	direction, sum := make(Direction, frames[0].Rows), series.NewBlock(1, o.steering.Cols)
	for m := 1; m < len(direction); m++ {
		kernel.SumRows(sum, o.correlate(frames, m, 0))
		direction[m] = float64(findPeak(sum.Row(0))-lagRadius) * lagStepSeconds
	}
	return direction
}
