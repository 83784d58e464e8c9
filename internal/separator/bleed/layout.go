package bleed

import (
	"context"
	"math"
	"slices"

	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
)

const (
	// dominanceRatio is the power ratio, 6 dB, by which a dominant microphone exceeds all others.
	dominanceRatio = 4
	// minSourceDominance is the dominance from which a microphone has a source of its own. The
	// interference of reflections gives less to the microphones of a compact array.
	minSourceDominance = 0.02
	// MinCloseDominance is the lowest dominance that is typical of close microphones.
	MinCloseDominance = 0.1
	// minClearDominance is the dominance from which levels leave no doubt about whose microphone it is.
	minClearDominance = 0.5
	// binsPerGroup is the number of adjacent frequency bins whose powers are averaged.
	binsPerGroup = 4
)

// Layout says which microphones of an array have a source of their own.
type Layout struct {
	spatial.Array // with the gains at which the test ran
	// Dominance is, for each microphone, the fraction of its energy in the time-frequency neighbourhoods
	// where it exceeds all others by dominanceRatio. It is near zero in a compact array.
	Dominance []float64
	// Sources lists the microphones that have a source, in ascending order.
	Sources []int

	// partners has the other half of each microphone's stereo pair, or the microphone itself. The halves of a pair
	// dominate together and never alone, as the channels of a backing track do.
	partners []int
	spectra  series.Block // [groups of bins x microphones]: the mean power of a bin, divided by the FFT size
}

// MeasureLayout runs the dominance test on the microphones of r, which array scales to unit power.
//
// That scaling amplifies the microphone of a speaker who says little, until its bleed equals the source of that bleed.
// So if only some microphones are clearly dominant, it repeats the test with balanced gains, and keeps the clearer result.
func MeasureLayout(ctx context.Context, array spatial.Array, r series.Reader) (*Layout, error) {
	l, err := measureDominance(ctx, array, r)
	if err != nil || l.MeanDominance() < MinCloseDominance || slices.Min(l.Dominance) >= minClearDominance {
		return l, err
	}
	if array, err = balanceGains(ctx, array, r); err != nil {
		return nil, err
	}
	balanced, err := measureDominance(ctx, array, r)
	if err == nil && balanced.computeClarity() > l.computeClarity() {
		return balanced, nil
	}
	return l, err
}

// computeClarity returns a score that rises most with the lowest dominances.
func (l *Layout) computeClarity() (clarity float64) {
	for _, dominance := range l.Dominance {
		clarity += math.Log(dominance + minSourceDominance)
	}
	return clarity
}

// balanceGains returns array with gains at which any two microphones exceed each other about equally, each where it does so most.
func balanceGains(ctx context.Context, array spatial.Array, r series.Reader) (spatial.Array, error) {
	const minPower = 0.03 // relative to the mean; it keeps noise and digital silence from deciding a ratio
	powers, err := spatial.ComputeBlockPowers(ctx, zeroOutliers(array.Normalize(r)), 2*spatial.ChooseFFTSize(spatial.ShortWindowSeconds, r.Info()))
	if err != nil || powers.Cols == 0 {
		return array, err
	}
	kernel.AffineInPlace(powers, 1, minPower)
	array.Gains = slices.Clone(array.Gains)
	for i := range powers.Rows {
		for j := range i {
			pair := series.FromRows(powers.Row(i), powers.Row(j))
			weights, ratio := weightFrames(pair), 1.0
			for k := range 2 {
				ratio *= kernel.Dot(weights.Row(k), pair.Row(0)) / kernel.Dot(weights.Row(k), pair.Row(1))
			}
			correction := float32(math.Pow(ratio, 0.25/float64(powers.Rows))) // least squares on the logarithms of the gains
			array.Gains[i], array.Gains[j] = array.Gains[i]/correction, array.Gains[j]*correction
		}
	}
	return array, nil
}

func measureDominance(ctx context.Context, array spatial.Array, r series.Reader) (*Layout, error) {
	r = array.Normalize(r)
	n, fftSize := len(r.Info().Channels), spatial.ChooseFFTSize(spatial.ShortWindowSeconds, r.Info())
	transform, smoother := stft.New(fftSize, fftSize), fir.NewMovingAverage(1, 1)
	l := &Layout{Array: array, Dominance: make([]float64, n), partners: series.Indices(n), spectra: series.NewBlock(countGroups(transform.BinCount()), n)}
	energies, dominantEnergies, frameCount := make([]float64, n), series.NewMatrix[float64](n, n), max(1, r.Info().Frames/fftSize)
	var powers groupPowers
	err := transform.Scan(ctx, zeroOutliers(r), func(x *stft.Spectra, _ int) {
		powers.compute(ctx, x, nil)
		smoother.Apply(powers.Block, powers.Block)
		for group := range powers.Count() {
			addDominantEnergies(dominantEnergies, powers.Group(group))
			for i := range n {
				energy := kernel.Sum(powers.Group(group).Row(i))
				energies[i] += energy
				l.spectra.Row(group)[i] += float32(energy / float64(frameCount*fftSize))
			}
		}
	})
	for i, energy := range energies {
		floats.Scale(1/(energy+kernel.Epsilon), dominantEnergies.Row(i))
		l.Dominance[i] = dominantEnergies.Row(i)[i]
	}
	for i, dominance := range l.Dominance {
		j := floats.MaxIdx(dominantEnergies.Row(i))
		isMutual := floats.MaxIdx(dominantEnergies.Row(j)) == i && min(dominantEnergies.Row(i)[j], dominantEnergies.Row(j)[i]) >= MinCloseDominance
		if isMutual && max(dominance, l.Dominance[j]) < minSourceDominance {
			l.partners[i] = j
		}
		if dominance >= minSourceDominance || l.partners[i] != i {
			l.Sources = append(l.Sources, i)
		}
	}
	return l, err
}

// MeanDominance returns the mean dominance of the microphones that have a source to themselves, or 0 if none has.
func (l *Layout) MeanDominance() float64 {
	dominances := slices.DeleteFunc(slices.Clone(l.Dominance), func(dominance float64) bool { return dominance < minSourceDominance })
	return floats.Sum(dominances) / float64(max(1, len(dominances)))
}

// addDominantEnergies adds the power of microphone i to sums[i][i] in each frame where it is dominant, and to
// sums[i][j] where it is dominant only together with j. powers is [microphones x frames].
func addDominantEnergies(sums series.Matrix[float64], powers series.Block) {
	for t := range powers.Cols {
		var first, second, third float32
		var i, j int // the microphones of first and second
		for m := range powers.Rows {
			switch power := powers.Data[m*powers.Stride+t]; {
			case power > first:
				first, second, third, i, j = power, first, second, m, i
			case power > second:
				second, third, j = power, second, m
			case power > third:
				third = power
			}
		}
		if first > dominanceRatio*second {
			sums.Row(i)[i] += float64(first)
		} else if powers.Rows > 2 && second > dominanceRatio*third {
			sums.Row(i)[j] += float64(first)
			sums.Row(j)[i] += float64(second)
		}
	}
}

// canBleed reports whether microphone j has a source that is bleed at microphone i.
func (l *Layout) canBleed(j, i int) bool {
	return j != i && j != l.partners[i] && slices.Contains(l.Sources, j)
}

// zeroOutliers returns the normalized r without the samples that would outweigh all others in a sum of powers.
func zeroOutliers(r series.Reader) series.Reader {
	const maxCrestFactor = 100 // 40 dB: a drum that plays for one second in two minutes stays below it
	return series.Lazy{Description: r.Info(), Read: func(dst series.Block, startSample int) error {
		err := r.ReadAt(dst, startSample)
		kernel.ZeroOutOfRange(dst, maxCrestFactor)
		return err
	}}
}
