package online

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/assign"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// alignment solves the permutation problem across bins. A source's power fraction is correlated over time
// between bins (Sawada, Araki and Makino 2007), and its spatial signature is similar in all bins. The
// signature is the log power at each microphone, minus the mean over the microphones.
type alignment struct {
	bandPowers     []float64
	bandSignatures matrix // per band: [sources x microphones], summed over the band's bins

	globalFractions, centroids series.Block // [sources x frames] power fractions: over all bands, and the target for the current band
	signatures                 matrix       // [sources x microphones], averaged over all bands
	binSignatures, score       matrix       // the signatures in one bin; the similarity of each source to each output
	workspace
}

func newAlignment(n, bandCount, historyCapacity int) alignment {
	return alignment{
		bandPowers: make([]float64, bandCount), bandSignatures: series.NewMatrix[float64](bandCount*n, n),
		globalFractions: series.NewBlock(n, historyCapacity), centroids: series.NewBlock(n, historyCapacity), signatures: newMatrix(n), binSignatures: newMatrix(n), score: newMatrix(n), workspace: newWorkspace(n),
	}
}

func (al *alignment) viewBandSignatures(band int) matrix {
	return al.bandSignatures.SliceRows(band*al.signatures.Rows, (band+1)*al.signatures.Rows)
}

// computeBandWeight returns the fourth root of a band's power, so that strong bands do not dominate and empty bands have
// negligible weight. High-frequency bands are weighted down: they often hold only sensor noise, which has a very
// distinct signature, and at high sample rates they are the majority.
func (iva *onlineIVA) computeBandWeight(band int) float64 {
	const highBandWeight = 0.02
	weight := math.Sqrt(math.Sqrt(iva.bandPowers[band] + kernel.Epsilon))
	if band >= iva.firstHighBand {
		weight *= highBandWeight
	}
	return weight
}

// aggregateBands computes globalFractions and signatures as weighted sums over the bands, and labels the history.
func (iva *onlineIVA) aggregateBands() {
	globalFractions, weightSum := iva.sliceFilled(iva.globalFractions), 0.0
	globalFractions.Clear()
	iva.signatures.Clear()
	for band := range iva.bandPowers {
		weight := iva.computeBandWeight(band)
		kernel.AddScaled(globalFractions, float32(weight), iva.sliceFilled(iva.fractions.Group(band)))
		kernel.AddScaled(iva.signatures, weight, iva.viewBandSignatures(band))
		weightSum += weight
	}
	kernel.Scale(iva.signatures, 1/(weightSum*stft.BinsPerBand))
	iva.history.labelDominantSources(globalFractions)
	iva.standardizeRows(globalFractions)
}

// standardizeRows gives each row zero mean and unit norm, so that dot products of rows are correlations.
func (iva *onlineIVA) standardizeRows(x series.Block) {
	for i := range x.Rows {
		row := kernel.RowView(x, i)
		kernel.AffineInPlace(row, 1, float32(-kernel.Sum(x.Row(i))/float64(x.Cols)))
		kernel.Scale(row, float32(1/math.Sqrt(iva.dot(row, row)+kernel.Epsilon)))
	}
}

// beginBand sets the centroids to the mean of the neighbouring bands' and the global fractions, and clears the sums that alignBin accumulates.
func (iva *onlineIVA) beginBand(band int) {
	const bandRadius = 4
	iva.fractions.SumNeighbors(iva.centroids, band, bandRadius)
	centroids := iva.sliceFilled(iva.centroids)
	iva.standardizeRows(centroids)
	halfWeight := float32(0.5 / math.Sqrt(float64(centroids.Cols)))
	kernel.AddWeighted(centroids, halfWeight, centroids, halfWeight, iva.sliceFilled(iva.globalFractions), 0)
	iva.fractions.Group(band).Clear()
	iva.viewBandSignatures(band).Clear()
	iva.bandPowers[band] = 0
}

// alignBin permutes the sources of bin f, after computeBinPowers, to match the centroids, and adds them to the band's sums.
func (iva *onlineIVA) alignBin(f int) {
	const (
		// signatureWeight weights signatures against power fractions. Signatures are decisive for close microphones, and uninformative for distant ones.
		signatureWeight = 0.04
		// minScoreGain, a covariance of power fractions, leaves the order of an uninformative bin unchanged.
		minScoreGain = 0.05
	)
	band, fractions, power := f/stft.BinsPerBand, iva.sliceFilled(iva.binFractions), iva.sliceFilled(iva.power)
	total := kernel.RowView(iva.sliceFilled(iva.weights), 0)
	fractions.Copy(power)
	kernel.NormalizeColumnSums(fractions, total)
	iva.computeBinSignatures(f)
	mulTransposed(iva.score, iva.binSignatures, iva.signatures)
	floats.Scale(signatureWeight, iva.score.Data)
	kernel.MatMulAddT(iva.score, fractions, iva.sliceFilled(iva.centroids))
	for {
		p, q, gain := assign.FindBestSwap(iva.score)
		if !(gain > minScoreGain) {
			break
		}
		kernel.SwapSlices(iva.score.Row(p), iva.score.Row(q))
		kernel.SwapSlices(iva.binSignatures.Row(p), iva.binSignatures.Row(q))
		kernel.SwapSlices(power.Row(p), power.Row(q))
		kernel.SwapSlices(fractions.Row(p), fractions.Row(q))
		iva.swapSourcesInBin(f, p, q)
	}
	kernel.AddScaled(iva.sliceFilled(iva.fractions.Group(band)), 1, fractions)
	kernel.AddScaled(iva.viewBandSignatures(band), 1, iva.binSignatures)
	iva.bandPowers[band] += kernel.Sum(total.Row(0))
}

// computeBinSignatures sets binSignatures from the mixing matrix of bin f.
func (iva *onlineIVA) computeBinSignatures(f int) {
	const minPowerFraction = 0.01 // of a source's total power; floors the logarithm
	for i := range iva.binSignatures.Rows {
		a, signature := iva.a.Bin(f).Row(i), iva.binSignatures.Row(i)
		floor := minPowerFraction * computeEnergy(a)
		for m, v := range a {
			signature[m] = math.Log(cmat.Abs2(v) + floor)
		}
		floats.AddConst(-floats.Sum(signature)/float64(len(signature)), signature)
	}
}

// fixBlockPermutation corrects the most significant block permutation: a band boundary above which two sources are swapped.
// It tests every bandStep-th boundary after firstBand. Each side is self-consistent, so alignBin cannot correct it.
func (iva *onlineIVA) fixBlockPermutation(firstBand, bandStep int) {
	const bandRadius = 3     // bands on either side
	const minScoreGain = 0.8 // sum of correlations; about twice the level under the null hypothesis
	n, bandCount := iva.w.N, iva.fractions.Count()
	bestGain, boundary, p, q := minScoreGain, 0, 0, 0
	for band := firstBand + 1; band < bandCount; band += bandStep {
		kernel.SumRows(iva.centroids, iva.fractions.SliceRows(max(0, band-bandRadius)*n, band*n))
		kernel.SumRows(iva.binFractions, iva.fractions.SliceRows(band*n, min(band+bandRadius, bandCount)*n))
		below, above := iva.sliceFilled(iva.centroids), iva.sliceFilled(iva.binFractions)
		iva.standardizeRows(below)
		iva.standardizeRows(above)
		iva.score.Clear()
		kernel.MatMulAddT(iva.score, above, below)
		i, j, gain := assign.FindBestSwap(iva.score)
		if gain > bestGain {
			bestGain, boundary, p, q = gain, band, i, j
		}
	}
	if boundary == 0 {
		return
	}
	balance := 0.0 // the side with more weight keeps its order
	for band := range bandCount {
		balance += math.Copysign(iva.computeBandWeight(band), float64(band-boundary))
	}
	if balance > 0 {
		iva.swapSources(0, boundary, p, q)
	} else {
		iva.swapSources(boundary, bandCount, p, q)
	}
}

// assignReferenceChannels swaps two sources if that puts them on the outputs of nearer microphones. It runs on every hop, since
// a speaker may first become active late. After the warm-up it requires a level difference that only close microphones produce.
func (iva *onlineIVA) assignReferenceChannels() {
	const minLevelDifferenceDB = 6 // summed over the two sources
	p, q, gain := assign.FindBestSwap(iva.signatures)
	if gain*10/math.Ln10 > minLevelDifferenceDB*iva.schedule.Progress() {
		iva.swapSources(0, iva.fractions.Count(), p, q)
	}
}

// swapSources swaps sources p and q in the bands [fromBand, toBand).
func (iva *onlineIVA) swapSources(fromBand, toBand, p, q int) {
	for band := fromBand; band < toBand; band++ {
		kernel.SwapSlices(iva.powers.Group(band).Row(p), iva.powers.Group(band).Row(q))
		kernel.SwapSlices(iva.fractions.Group(band).Row(p), iva.fractions.Group(band).Row(q))
		kernel.SwapSlices(iva.viewBandSignatures(band).Row(p), iva.viewBandSignatures(band).Row(q))
		for f, end := iva.binRange(band); f < end; f++ {
			iva.swapSourcesInBin(f, p, q)
		}
	}
}

func (iva *onlineIVA) swapSourcesInBin(f, p, q int) {
	kernel.SwapSlices(iva.w.Bin(f).Row(p), iva.w.Bin(f).Row(q))
	kernel.SwapSlices(iva.a.Bin(f).Row(p), iva.a.Bin(f).Row(q))
}
