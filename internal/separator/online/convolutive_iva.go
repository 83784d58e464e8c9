package online

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/bss/bss/internal/dsp/stft"
	"github.com/bss/bss/internal/linalg/cmat"
	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

const (
	// hopsPerIteration spreads one iteration over all bands across several hops, so that every hop has the same cost.
	hopsPerIteration = 4
	// Bands above highBandCutoffHz hold little power in most audio. They are updated once in highBandUpdateInterval iterations.
	highBandCutoffHz, highBandUpdateInterval = 8000, 4
	// minFrameCount is the number of STFT frames required before the first update.
	minFrameCount = 6
	// The range of the history's capacity. For a longer time constant, the stored frames are subsampled.
	minHistoryFrames, maxHistoryFrames = 32, 256
)

// onlineIVA estimates an unmixing matrix for each bin, by iterative projection (Ono 2011) over a history
// of STFT frames. Every iteration recomputes the weights of all frames, so early errors do not persist.
type onlineIVA struct {
	w, a          cmat.FrequencyResponse // unmixing matrices and transposed mixing matrices: one row per source
	history       history
	stride        int // hops between consecutive frames of the history
	firstHighBand int // the first band above highBandCutoffHz
	schedule      forgettingSchedule
	hopCount      int // hops used for training
	recoveryCount int
	// pendingSyntheticFrames is the number of frames per source still to be synthesized from the initial filters.
	pendingSyntheticFrames int
	syntheticFrame         []complex128

	// powers and fractions have one [sources x frames] group per band, summed over the band's bins. They hold a
	// source's power relative to its mean over time, and relative to the total of all sources.
	powers, fractions stft.Groups
	alignment

	// Scratch buffers for one bin.
	realUnmixing, y, power, binFractions, outer, envelope, weights series.Block
	weightedCovariances                                            matrix
	v                                                              cmat.Matrix
}

// newOnlineIVA returns an estimator for n channels. timeConstant is in hops.
func newOnlineIVA(n, binCount int, sampleRate, timeConstant float64) *onlineIVA {
	// The mean age of the frames in this span is about one time constant. More sources need more data.
	const timeConstantCount = 2.5
	spanHops := min(timeConstantCount*timeConstant*math.Sqrt(float64(n)/2), 1e6)
	capacity, bandCount := min(max(int(math.Ceil(spanHops/2/simdLanes))*simdLanes, minHistoryFrames), maxHistoryFrames), stft.CountBands(binCount)
	newRows := func(rowCount int) series.Block { return series.NewBlock(rowCount, capacity) }
	iva := &onlineIVA{
		w: cmat.NewFrequencyResponse(n, binCount), a: cmat.NewFrequencyResponse(n, binCount), syntheticFrame: make([]complex128, n*binCount), schedule: forgettingSchedule{TimeConstant: max(timeConstant, 8)},
		history: newHistory(n, binCount, capacity), stride: max(1, int(math.Round(spanHops/float64(capacity)))),
		firstHighBand: int(math.Ceil(float64(bandCount) * min(2*highBandCutoffHz/sampleRate, 1))),
		powers:        stft.NewGroups(bandCount, n, capacity), fractions: stft.NewGroups(bandCount, n, capacity), alignment: newAlignment(n, bandCount, capacity),
		realUnmixing: series.NewBlock(2*n, 2*n), y: newRows(2 * n), power: newRows(n), binFractions: newRows(n), outer: newRows(n * n), envelope: newRows(n), weights: newRows(n),
		weightedCovariances: series.NewMatrix[float64](n, n*n), v: cmat.New(n),
	}
	for f := range binCount {
		iva.w.Bin(f).SetIdentity()
	}
	iva.resetStatistics(false)
	return iva
}

// resetStatistics discards all state except the filters.
func (iva *onlineIVA) resetStatistics(isAccurate bool) {
	iva.history.frameCount, iva.schedule.Age, iva.pendingSyntheticFrames = 0, 0, 0
	if isAccurate {
		iva.schedule.skipWarmUp()
		iva.pendingSyntheticFrames = iva.history.spectra.Cols / (4 * iva.w.N)
	}
	clear(iva.bandPowers)
	iva.bandSignatures.Clear()
	for f := range iva.w.BinCount {
		iva.updateMixing(f)
	}
}

// updateMixing recomputes the mixing matrix of bin f. If the unmixing matrix is singular or not finite, both are reset to the identity.
func (iva *onlineIVA) updateMixing(f int) {
	w, a := iva.w.Bin(f), iva.a.Bin(f)
	for i := range w.N {
		for j, v := range w.Row(i) {
			a.Data[j*w.N+i] = v
		}
	}
	a.Invert()
	energy := computeEnergy(a.Data)
	if !(energy > 0 && energy <= math.MaxFloat64) {
		w.SetIdentity()
		a.SetIdentity()
		iva.recoveryCount++
	}
}

// updateFilters takes x, the bin-major spectrum of the latest frame, and updates the filters of a subset of the bands.
func (iva *onlineIVA) updateFilters(x []complex128) {
	iva.hopCount++
	iva.schedule.Age++
	if iva.pendingSyntheticFrames > 0 {
		iva.addSyntheticFrames(x)
		return
	}
	if iva.hopCount%iva.stride == 0 || iva.history.frameCount < iva.history.spectra.Cols { // store every frame until the history is full
		iva.storeFrame(x)
	}
	if iva.history.frameCount < minFrameCount {
		return
	}
	iva.aggregateBands()
	for band := iva.hopCount % hopsPerIteration; band < iva.powers.Count(); band += hopsPerIteration {
		if band < iva.firstHighBand || (band/hopsPerIteration+iva.hopCount/hopsPerIteration)%highBandUpdateInterval == 0 {
			iva.updateBand(band)
		}
	}
	iva.fixBlockPermutation(iva.hopCount%hopsPerIteration, hopsPerIteration)
	iva.assignReferenceChannels()
}

// addSyntheticFrames adds one frame per source to the history, with the magnitude spectrum of x and that source's mixing
// vectors. The initial filters therefore retain each source until it becomes active.
func (iva *onlineIVA) addSyntheticFrames(x []complex128) {
	n := iva.w.N
	for i := range n {
		for f := range iva.w.BinCount {
			coefficients, a := iva.syntheticFrame[f*n:][:n], iva.a.Bin(f).Row(i)
			copy(coefficients, a)
			cmat.Scale(coefficients, complex(math.Sqrt(computeEnergy(x[f*n:][:n])/computeEnergy(a)), 0))
		}
		iva.storeFrame(iva.syntheticFrame)
	}
	iva.pendingSyntheticFrames--
}

// storeFrame adds the frame x to the history, and to powers and fractions.
func (iva *onlineIVA) storeFrame(x []complex128) {
	n := iva.w.N
	column, gain := iva.history.addFrame(x)
	for band := range iva.powers.Count() {
		var powers, fractions, imagePowers [MaxMicrophones]float64
		for f, end := iva.binRange(band); f < end; f++ {
			total := epsilon
			for i := range n {
				power := gain * gain * cmat.Abs2(cmat.Dot(iva.w.Bin(f).Row(i), x[f*n:]))
				imagePowers[i] = power * computeEnergy(iva.a.Bin(f).Row(i))
				powers[i], total = powers[i]+power, total+imagePowers[i]
			}
			for i := range n {
				fractions[i] += imagePowers[i] / total
			}
		}
		for i := range n {
			iva.powers.Group(band).Row(i)[column], iva.fractions.Group(band).Row(i)[column] = float32(powers[i]), float32(fractions[i])
		}
	}
}

// binRange returns the bins [from, to) of a band.
func (iva *onlineIVA) binRange(band int) (from, to int) {
	return band * stft.BinsPerBand, min((band+1)*stft.BinsPerBand, iva.w.BinCount)
}

// sliceFilled returns a view of the columns of x that correspond to stored frames.
func (iva *onlineIVA) sliceFilled(x series.Block) series.Block {
	return x.Slice(0, iva.history.frameCount)
}

// updateBand updates each bin of a band once. The source model is time-varying Gaussian, with a variance that is
// mostly pooled over the neighbouring bands, which couples the bins.
func (iva *onlineIVA) updateBand(band int) {
	const (
		bandRadius     = 2     // a band is about 125 Hz wide
		binPowerWeight = 0.15  // weight of the bin's power in its variance
		minVariance    = 0.005 // relative to the mean power; bounds the weight of an inactive frame
	)
	iva.powers.SumNeighbors(iva.envelope, band, bandRadius)
	envelope, weights, power := iva.sliceFilled(iva.envelope), iva.sliceFilled(iva.weights), iva.sliceFilled(iva.power)
	normalizeRowMeans(envelope)
	iva.beginBand(band)
	iva.powers.Group(band).Clear()
	for f, end := iva.binRange(band); f < end; f++ {
		iva.computeBinPowers(f)
		iva.alignBin(f)
		normalizeRowMeans(power)
		kernel.AddScaled(iva.sliceFilled(iva.powers.Group(band)), 1, power)
		kernel.AddWeighted(weights, 1-binPowerWeight, envelope, binPowerWeight, power, minVariance)
		kernel.Reciprocal(weights, weights, 0)
		iva.updateBinUnmixing(f, weights)
	}
}

// normalizeRowMeans scales each row to a mean of 1.
func normalizeRowMeans(x series.Block) {
	for i := range x.Rows {
		kernel.Scale(kernel.RowView(x, i), float32(float64(x.Cols)/(kernel.Sum(x.Row(i))+kernel.Epsilon)))
	}
}

// computeBinPowers sets iva.power to each source's image power in bin f of the history, summed over the microphones.
func (iva *onlineIVA) computeBinPowers(f int) {
	w := iva.v
	copy(w.Data, iva.w.Bin(f).Data)
	for i := range w.N {
		cmat.Scale(w.Row(i), complex(math.Sqrt(computeEnergy(iva.a.Bin(f).Row(i))), 0))
	}
	cmat.ExpandToReal(iva.realUnmixing, w.Data)
	kernel.MatMul(iva.sliceFilled(iva.y), iva.realUnmixing, iva.history.viewBin(f))
	stft.Power(iva.sliceFilled(iva.power), iva.sliceFilled(iva.y))
}

// updateBinUnmixing updates each row of bin f's unmixing matrix by iterative projection. weights is [sources x frames].
func (iva *onlineIVA) updateBinUnmixing(f int, weights series.Block) {
	const (
		// relativeLoading is diagonal loading, which keeps v invertible for duplicated and flat microphones.
		relativeLoading = 3e-4
		// A prior equivalent to some frames of white noise at the source's power keeps its filter small in unexcited directions.
		// Estimation error would otherwise make it large there, and it would pass the next speaker to become active.
		// Distant sources need large filters, so the prior has one frame per dB by which the source's level advantage
		// at its reference microphone exceeds minProximityDB.
		maxPriorFrames, minProximityDB = 4, 3
	)
	n, v := iva.w.N, iva.v
	cmat.PackOuter(iva.sliceFilled(iva.outer), iva.history.viewBin(f))
	iva.weightedCovariances.Clear()
	kernel.MatMulAddT(iva.weightedCovariances, weights, iva.sliceFilled(iva.outer))
	for i := range n {
		cmat.Unpack(v, iva.weightedCovariances.Row(i))
		proximityDB := iva.signatures.Row(i)[i] * float64(n) / float64(n-1) * 10 / math.Ln10
		prior := min(max(proximityDB-minProximityDB, 0), maxPriorFrames)*computeEnergy(iva.a.Bin(f).Row(i))/float64(n) + 1e-12*floats.Sum(iva.weightedCovariances.Row(i)[:n])
		for k := range n {
			v.Data[k*n+k] += complex(relativeLoading*real(v.Data[k*n+k])+prior, 0)
		}
		cmat.ProjectRow(iva.w.Bin(f), iva.a.Bin(f), v, i, float64(iva.history.frameCount))
	}
	iva.updateMixing(f)
}
