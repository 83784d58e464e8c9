package assign

import (
	"context"

	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/internal/parallel"
	"github.com/bss/bss/series"
)

// AlignPermutations solves the permutation problem: it gives the sources the same order in every
// frequency bin (Sawada, Araki and Makino 2007). features has one group per bin, with one row per
// source that correlates with the rows of that source in other bins. The rows are permuted in place,
// and onSwap is called for each swap of sources p and q in bin f.
//
// Each bin is aligned to the centroids of all bins, and then to those of successively narrower neighbourhoods.
func AlignPermutations(ctx context.Context, features stft.Groups, onSwap func(f, p, q int)) {
	const globalIterations, localIterations = 6, 3
	sourceCount, bandCount := features.RowsPerGroup, stft.CountBands(features.Count())
	a := aligner{features, stft.NewGroups(bandCount, sourceCount, features.Cols), onSwap, make([]series.Matrix[float64], parallel.WorkerCount())}
	stft.ForEachBin(ctx, features.Count(), func(_, f int) { kernel.AddScaled(a.bandSums.Group(f/stft.BinsPerBand), 1, features.Group(f)) })
	centroids := stft.NewGroups(bandCount, sourceCount, features.Cols)
	// Each stage is a neighbourhood radius in bands, and an iteration count.
	for _, stage := range [][2]int{{bandCount, globalIterations}, {bandCount / 8, localIterations}, {bandCount / 32, localIterations}} {
		for range stage[1] {
			centroids.PoolNeighbors(a.bandSums, stage[0], func(centroid series.Block) { kernel.SetRowNorms(centroid, 1) })
			stft.ForEachBin(ctx, features.Count(), func(worker, f int) { a.alignBin(worker, f, centroids.Group(f/stft.BinsPerBand)) })
		}
	}
	a.fixBlockPermutations()
}

type aligner struct {
	features stft.Groups
	bandSums stft.Groups // one group per band: the features summed over its bins
	onSwap   func(f, p, q int)
	scores   []series.Matrix[float64] // scratch space, one per worker
}

// alignBin permutes the sources of bin f to maximize their correlation with centroids.
func (a aligner) alignBin(worker, f int, centroids series.Block) {
	features, bandSum := a.features.Group(f), a.bandSums.Group(f/stft.BinsPerBand)
	a.applyGreedySwaps(worker, features, centroids, 1e-9, func(p, q int) {
		kernel.AddScaled(bandSum, -1, features)
		a.swapSources(f, p, q)
		kernel.AddScaled(bandSum, 1, features)
	})
}

// fixBlockPermutations corrects permutations that affect all bins above a band boundary. The
// features of alternating speakers can correlate between distant bands (one speaker's vowels with
// the other's consonants), but not between adjacent bands.
func (a aligner) fixBlockPermutations() {
	const radiusDivisor = 32 // 1/32 of the spectrum is compared on each side of a boundary
	const minGain = 0.2      // required increase of the summed correlations
	sourceCount, bandCount := a.bandSums.RowsPerGroup, a.bandSums.Count()
	radius, sideSums := max(1, bandCount/radiusDivisor), stft.NewGroups(2, sourceCount, a.bandSums.Cols)
	for boundary := radius; boundary < bandCount; boundary++ {
		kernel.SumRows(sideSums.Group(0), a.bandSums.SliceRows((boundary-radius)*sourceCount, boundary*sourceCount))
		kernel.SumRows(sideSums.Group(1), a.bandSums.SliceRows(boundary*sourceCount, min(boundary+radius, bandCount)*sourceCount))
		kernel.SetRowNorms(sideSums.Block, 1)
		a.applyGreedySwaps(0, sideSums.Group(1), sideSums.Group(0), minGain, func(p, q int) {
			for f := boundary * stft.BinsPerBand; f < a.features.Count(); f++ {
				a.swapSources(f, p, q)
			}
			for band := boundary; band < bandCount; band++ {
				kernel.SwapSlices(a.bandSums.Group(band).Row(p), a.bandSums.Group(band).Row(q))
			}
		})
	}
}

func (a aligner) swapSources(f, p, q int) {
	kernel.SwapSlices(a.features.Group(f).Row(p), a.features.Group(f).Row(q))
	a.onSwap(f, p, q)
}

// applyGreedySwaps repeatedly calls swap for the pair of rows of features whose swap most increases
// the summed correlation with centroids, while that increase exceeds minGain.
func (a aligner) applyGreedySwaps(worker int, features, centroids series.Block, minGain float64, swap func(p, q int)) {
	sourceCount := features.Rows
	a.scores[worker].Resize(sourceCount, sourceCount)
	score := a.scores[worker]
	score.Clear()
	kernel.MatMulAddT(score, features, centroids)
	for {
		p, q, gain := FindBestSwap(score)
		if !(gain > minGain) {
			return
		}
		kernel.SwapSlices(score.Row(p), score.Row(q))
		swap(p, q)
	}
}

// FindBestSwap returns the rows p and q of the square matrix score whose swap most increases
// its trace, and the increase. gain is 0 if no swap increases the trace.
func FindBestSwap(score series.Matrix[float64]) (p, q int, gain float64) {
	for i := range score.Rows {
		for j := range i {
			swapGain := score.Row(i)[j] + score.Row(j)[i] - score.Row(i)[i] - score.Row(j)[j]
			if swapGain > gain {
				p, q, gain = i, j, swapGain
			}
		}
	}
	return p, q, gain
}
