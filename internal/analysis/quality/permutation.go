package quality

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/dsp/statistics"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// A frequency band that went to the wrong output (the permutation problem) leaves the outputs independent in every band.
// Its onsets show it: they coincide with those of another output's other bands, or they are not louder at its own microphone.

const (
	// minOnsetContrastDB is the difference between the onset levels of two sources at their two microphones from which levels identify
	// a source. It is 20 to 45 dB for close microphones. It is measured in the contrastBandCount bands under 1 kHz,
	// since a head's shadow gives as much above that.
	minOnsetContrastDB, contrastBandCount = 18, bandCount / 4
	// maxOnsetContrastDB is the largest contrast that one band can show: chance correlations limit it.
	maxOnsetContrastDB = 32
	// The lead of a band is the level of its onsets at its own microphone over that at another, relative to halfway between
	// their two sources. Under minLeadDB most bands are misassigned. Where levels identify no source, the lead is neutralLeadDB.
	minLeadDB, neutralLeadDB = 7, 7.6
	// A band's flux correlates with its own output by some margin more than with any other. leadPerMarginDB is the lead that is as
	// much evidence as a margin of 1. Instruments that play in time can have any margin, so it counts only down to minMargin.
	leadPerMarginDB, minMargin = 30, -0.15
	// misassignedFraction is the expected crosstalk in a band with too little lead, as a fraction of its power.
	misassignedFraction = 0.5
)

// testPermutations sets misassignedPower and hasCloseMicrophone in stats. y holds the excerpts
// that s describes, and row references[i] of x those of the reference channel of output i.
func (s *spectra) testPermutations(stats []outputStats, y, x series.Block, references []int, plan excerptPlan) {
	fractions, weights := series.NewMatrix[float64](y.Rows, bandCount), series.NewBlock(y.Rows, bandCount)
	powers, totals := series.NewBlock(y.Rows, bandCount), series.NewBlock(1, bandCount)
	for i := range y.Rows {
		for band := range bandCount {
			powers.Row(i)[band] = float32(kernel.Sum(s.bandPower.Group(i).Row(band))/float64(s.frameCount) + kernel.Epsilon)
		}
	}
	kernel.SumRows(totals, powers)
	for i := range y.Rows {
		for band, power := range powers.Row(i) {
			const minRelativePower, noiseBias = 0.1, 3 // of all outputs in that band; of the mean noise power over its floor
			signal := max(0, power-noiseBias*s.noiseFloors.Row(i)[band])
			fractions.Row(i)[band], weights.Row(i)[band] = float64(signal)/kernel.Sum(powers.Row(i)), signal/(power+minRelativePower*totals.Row(0)[band])
		}
	}
	onsets := analyzeOnsets(y, x, references, plan)
	leads, margins := onsets.measureLeads(), onsets.measureFluxMargins(weights)
	for i := range stats {
		stats[i].hasCloseMicrophone = !math.IsInf(leads.Row(i)[0], 1)
		for band, lead := range leads.Row(i) {
			if !stats[i].hasCloseMicrophone {
				lead = neutralLeadDB
			}
			if lead+leadPerMarginDB*max(margins.Row(i)[band], minMargin) < minLeadDB {
				stats[i].misassignedPower += misassignedFraction * fractions.Row(i)[band]
			}
		}
	}
}

// measureLeads returns the lowest lead of each band, [outputs x bands] in dB. It is +Inf if levels do not identify that output's source.
func (o onsetStats) measureLeads() series.Matrix[float64] {
	n := o.levels.Cols
	measureRatios := func(i, j int) (ratios []float64, median float64) { // of output i, at its microphone over that of j
		for band := range bandCount {
			levels := o.levels.Group(band).Row(i)
			ratios = append(ratios, float64(levels[i]-levels[j]))
		}
		return ratios, statistics.Median(ratios[:contrastBandCount])
	}
	leads := kernel.View(slices.Repeat([]float64{math.Inf(1)}, n*bandCount), n, bandCount, bandCount)
	for i := range n {
		for j := range n {
			ratios, median := measureRatios(i, j)
			_, otherMedian := measureRatios(j, i)
			for band := 0; band < bandCount && median+otherMedian > minOnsetContrastDB; band++ {
				leads.Row(i)[band] = min(leads.Row(i)[band], ratios[band]+otherMedian-min(median+otherMedian, maxOnsetContrastDB)/2)
			}
		}
	}
	return leads
}

// measureFluxMargins returns the correlation of each band's flux with that of the other bands of its own output, minus the
// highest with those of another output. weights is the reliability of each band. Both are [outputs x bands].
func (o onsetStats) measureFluxMargins(weights series.Block) series.Matrix[float64] {
	n := weights.Rows
	addBand := func(sum series.Block, band int, sign float32) {
		for i := 0; i < n && band >= 0 && band < bandCount; i++ {
			kernel.AddScaled(kernel.RowView(sum, i), sign*weights.Row(i)[band], kernel.RowView(o.flux.Group(band), i))
		}
	}
	total, others, correlations := series.NewBlock(n, o.flux.Cols), series.NewBlock(n, o.flux.Cols), series.NewMatrix[float64](n, n)
	for band := range bandCount {
		addBand(total, band, 1)
	}
	margins := series.NewMatrix[float64](n, bandCount)
	for band := range bandCount {
		others.Copy(total)
		for neighbour := band - 1; neighbour <= band+1; neighbour++ { // the window spreads one partial over these
			addBand(others, neighbour, -1)
		}
		kernel.SetRowNorms(others, 1)
		correlations.Clear()
		kernel.MatMulAddT(correlations, o.flux.Group(band), others)
		for i := range n {
			own := correlations.Row(i)[i]
			correlations.Row(i)[i] = -1
			margins.Row(i)[band] = own - slices.Max(correlations.Row(i))
		}
	}
	return margins
}
