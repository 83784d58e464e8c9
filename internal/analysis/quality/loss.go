package quality

import (
	"math"

	"github.com/bss/bss/internal/dsp/fir"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// Crosstalk falls when a source is deleted, so this file measures the outputs against the input. Every signal is scaled
// by the level of its microphone. A source then has about the same power at all microphones of an array, and less at
// another source's close microphone than at its own, so an output's band power bounds that of its source everywhere.

const (
	// echoDecay is the decay of reverberation per STFT frame: a reverberation time of 1.3 s.
	echoDecay = 0.5
	// soloPowerRatio (15 dB) is the ratio to the other sources and the noise from which a source is active alone.
	soloPowerRatio = 32
	// interferencePowerRatio (10 dB) is the ratio from which one signal is active without another. It exceeds the
	// level differences that room modes cause between the microphones of an array.
	interferencePowerRatio = 10
	// minSoloFraction is the fraction of its microphone's power in which a source must be alone, to measure its distortion.
	minSoloFraction = 0.02
)

// measureLoss sets the distortion and SIR improvement of each output in stats, and returns the residual of each channel of
// c.Input, as a fraction of its power. x and y hold the excerpts of the input and of the outputs. It scales the rows of x.
func (c Case) measureLoss(plan excerptPlan, x, y series.Block, stats []outputStats) (residuals []float64) {
	gains := make([]float32, x.Rows)
	for m := range gains {
		gains[m] = float32(1 / math.Sqrt(meanSquare(x.Row(m))*float64(plan.fftSize)))
		kernel.Scale(kernel.RowView(x, m), gains[m])
	}
	y = y.Clone()
	for i, m := range c.References {
		kernel.Scale(kernel.RowView(y, i), gains[m])
	}
	input, outputs := computeBandPowers(x, plan), computeBandPowers(y, plan)
	for i, m := range c.References {
		kernel.AddScaled(kernel.RowView(y, i), -1, kernel.RowView(x, m))
		stats[i].InterferenceRatio = meanSquare(y.Row(i)) / float64(gains[m]) / float64(gains[m]) / stats[i].Power
	}
	changes := computeBandPowers(y, plan)
	total := outputs.sumOtherOutputs(-1)
	for m := range x.Rows {
		residuals = append(residuals, input.measureResidual(m, total))
	}
	for i, m := range c.References {
		others := outputs.sumOtherOutputs(i)
		stats[i].SIRImprovement = measureAttenuationDB(input.bandPower.Group(m), outputs.bandPower.Group(i), others)
		stats[i].Distortion = input.measureDistortion(m, changes.bandPower.Group(i), others)
	}
	return residuals
}

// sumOtherOutputs returns the summed band powers of all outputs but the one with index excluded.
func (s *spectra) sumOtherOutputs(excluded int) series.Block {
	sum := series.NewBlock(bandCount, s.frameCount)
	for j := range s.outputCount {
		if j != excluded {
			kernel.AddScaled(sum, 1, s.bandPower.Group(j))
		}
	}
	return sum
}

// sumWhereDominant sums values, and the band power of signal i, over the bands and frames where signal i exceeds its
// noise floor plus powerRatio times the band powers interference and their reverberation. Both are fractions of the power of signal i.
func (s *spectra) sumWhereDominant(i int, values, interference series.Block, powerRatio, floorRatio float32) (valueSum, powerSum float64) {
	reverberation, echo := series.NewBlock(bandCount, s.frameCount), fir.NewExponentialDecay(1, echoDecay)
	echo.Apply(reverberation, interference)
	total := kernel.Epsilon
	for band := range bandCount {
		floor, direct, late, row := floorRatio*s.noiseFloors.Row(i)[band], interference.Row(band), reverberation.Row(band), values.Row(band)
		for t, power := range s.bandPower.Group(i).Row(band) {
			if total += float64(power); power > powerRatio*max(direct[t], late[t])+floor {
				valueSum, powerSum = valueSum+float64(row[t]), powerSum+float64(power)
			}
		}
	}
	return valueSum / total, powerSum / total
}

// measureResidual returns the fraction of the power of microphone m that is above its noise floor, and that the summed
// band powers of the outputs do not explain.
func (s *spectra) measureResidual(m int, outputs series.Block) float64 {
	explained, power := s.sumWhereDominant(m, outputs, outputs, interferencePowerRatio, minPowerToFloorRatio)
	return power - explained
}

// measureDistortion returns the power of change, an output minus its microphone m, relative to that of the microphone, where
// the other outputs do not explain the microphone. It returns 0 if that is too rare.
func (s *spectra) measureDistortion(m int, change, others series.Block) float64 {
	changePower, soloPower := s.sumWhereDominant(m, change, others, soloPowerRatio, soloPowerRatio)
	if soloPower < minSoloFraction {
		return 0
	}
	return changePower/soloPower + kernel.Epsilon
}

// measureAttenuationDB returns the level of microphone over that of its output, in the bands and frames that the others dominate.
func measureAttenuationDB(microphone, output, others series.Block) float64 {
	before, after := kernel.Epsilon, kernel.Epsilon
	for band := range bandCount {
		inputPowers, otherPowers := microphone.Row(band), others.Row(band)
		for t, power := range output.Row(band) {
			if otherPowers[t] > interferencePowerRatio*power {
				before, after = before+float64(inputPowers[t]), after+float64(power)
			}
		}
	}
	return toAttenuationDB(after / before)
}
