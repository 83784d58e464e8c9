package quality

import (
	"cmp"
	"math"

	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"
)

// falseAlarmRate is the probability that a test detects crosstalk between independent outputs.
const falseAlarmRate = 0.005

// criticalValue returns the one-sided Student's t threshold, in standard errors, at falseAlarmRate
// with a Bonferroni correction for testCount tests.
func criticalValue[N int | float64](testCount N, degreesOfFreedom int) float64 {
	return distuv.StudentsT{Sigma: 1, Nu: float64(degreesOfFreedom)}.Quantile(1 - falseAlarmRate/cmp.Or(float64(testCount), 1))
}

func countPairs(n int) int { return n * (n - 1) / 2 }

// outlierPowerRatio (6 dB) is the ratio from which one power counts as distinct from another.
const outlierPowerRatio = 4

// windowCount is the length of the outputs in analysis windows, any of which may hold transient crosstalk.
const windowCount = 10

// crosstalkTimeline holds the crosstalk of each output in sliding windows.
type crosstalkTimeline struct {
	crosstalk       *mat.Dense // [outputs x windows]
	blocksPerWindow int        // the hop between windows is one block
	blocks          []series.Span
}

func newCrosstalkTimeline(outputCount int, blocks []series.Span, minBlocksPerWindow int) crosstalkTimeline {
	blocksPerWindow := min(max(len(blocks)/windowCount, minBlocksPerWindow), len(blocks))
	return crosstalkTimeline{mat.NewDense(outputCount, len(blocks)-blocksPerWindow+1, nil), blocksPerWindow, blocks}
}

// transientCrosstalk is an interval of high crosstalk in an otherwise separated output.
type transientCrosstalk struct {
	crosstalk float64
	series.Span
}

// findTransient returns the interval in which the SIR of output i falls to maxSIR dB or less, and outside
// which it is far higher. It returns the zero value if there is none.
func (t crosstalkTimeline) findTransient(i int, maxSIR float64) transientCrosstalk {
	crosstalk := t.crosstalk.RawRowView(i)
	maxCrosstalk := floats.Max(crosstalk)
	if crosstalkToSIR(maxCrosstalk) > maxSIR {
		return transientCrosstalk{}
	}
	firstWindow, lastWindow := 0, len(crosstalk)-1
	for outlierPowerRatio*crosstalk[firstWindow] < maxCrosstalk {
		firstWindow++
	}
	for outlierPowerRatio*crosstalk[lastWindow] < maxCrosstalk {
		lastWindow--
	}
	if 2*(lastWindow-firstWindow) > len(crosstalk) {
		return transientCrosstalk{}
	}
	// Except at the ends of the signal, the interval starts in the last block of firstWindow and ends in the first block of lastWindow.
	firstBlock, lastBlock := firstWindow+min(firstWindow, 1)*(t.blocksPerWindow-1), lastWindow
	if lastWindow == len(crosstalk)-1 {
		lastBlock = len(t.blocks) - 1
	}
	return transientCrosstalk{maxCrosstalk, series.Span{From: t.blocks[min(firstBlock, lastBlock)].From, To: t.blocks[max(firstBlock, lastBlock)].To}}
}

// toAttenuationDB returns how far a power fraction is below 1, from 0 to 120 dB.
func toAttenuationDB(fraction float64) float64 { return -10 * math.Log10(min(max(fraction, 1e-12), 1)) }

// crosstalkToSIR converts the fraction of an output's power that is crosstalk to an SIR in dB.
func crosstalkToSIR(crosstalk float64) float64 { return toAttenuationDB(crosstalk) }
