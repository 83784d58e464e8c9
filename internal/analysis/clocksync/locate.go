package clocksync

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
)

// locateDrop converts step k of f to a drop. One recording has more samples there than the other. They
// were inserted if they are a copy or digital silence; otherwise the other recording lost them.
func (p *recordingPair) locateDrop(ctx context.Context, f *clockFit, k int, verified []Span) (d Drop, inReference bool, err error) {
	s, sampleRate := f.steps[k], p.fullRate[0].Info().Rate
	before := clockModel{f.model.delay + f.cumulativeStep(s.index-1), f.model.drift}
	after := clockModel{before.delay + s.size, before.drift}
	// Each of these is indexed by side: 0 for the reference, 1 for the other recording.
	lengths := [2]float64{math.Abs(s.size) / (1 + before.drift), math.Abs(s.size)}
	clocks := [2]clockModel{{}, before}
	lengthInSamples := func(side int) int { return int(math.Round(lengths[side] * sampleRate)) }
	sampleAt := func(side int, time float64) int {
		return max(0, min(int(math.Round(clocks[side].apply(time)*sampleRate)), p.fullRate[side].Info().Frames))
	}
	longer, unmatchedSeconds := 1, 0.0 // how long the reference continues without the other recording
	if s.size < 0 {
		longer, unmatchedSeconds = 0, lengths[0]
	}
	searchSpan := Span{f.observations[s.from].time - p.blockSeconds, f.observations[s.to].time + p.blockSeconds}
	if k > 0 {
		searchSpan.From = max(searchSpan.From, f.observations[f.steps[k-1].index].time)
	}
	isReferenceVerified := slices.ContainsFunc(verified, func(w Span) bool { return w.From < searchSpan.To && searchSpan.From < w.To })
	if longer == 1 || !isReferenceVerified {
		from, to := f.observations[s.link.from].time-p.blockSeconds-lengths[longer], f.observations[s.link.to].time+p.blockSeconds
		tolerance := int(minDropSeconds/4*sampleRate) + 1
		position, insertedCount, err := findInsertion(ctx, p.fullRate[longer], sampleAt(longer, from), sampleAt(longer, to), lengthInSamples(longer), tolerance)
		if err != nil || insertedCount > 0 {
			return newDrop(position, -insertedCount, sampleRate, true), longer == 0, err
		}
	}
	time, err := p.findChangePoint(ctx, f, s, [2]clockModel{before, after}, searchSpan, unmatchedSeconds)
	if err != nil {
		return Drop{}, false, err
	}
	const maxExactStdError = 0.15 // samples: a rounding error would take more than 3 standard errors
	side, exact := 1-longer, s.stdError*sampleRate < maxExactStdError
	if side == 0 && isReferenceVerified {
		return newDrop(sampleAt(1, time), -lengthInSamples(1), sampleRate, exact), false, nil
	}
	const changePointErrorSeconds = 0.15 // the max error of findChangePoint
	position, err := findSplice(p.fullRate[side], sampleAt(side, time), int(changePointErrorSeconds*sampleRate))
	return newDrop(position, lengthInSamples(side), sampleRate, exact), side == 0, err
}

// findChangePoint returns the time up to which models[0] fits. models[1] fits from unmatchedSeconds
// later. It compares the correlations of single STFT frames with those of the nearby inlier blocks.
func (p *recordingPair) findChangePoint(ctx context.Context, f *clockFit, s delayStep, models [2]clockModel, searchSpan Span, unmatchedSeconds float64) (float64, error) {
	var inlierTimes []float64
	var inlierModels []clockModel
	for _, scan := range [][2]int{{s.from, -1}, {s.to, 1}} {
		for i, n := scan[0], 0; i >= 0 && i < len(f.observations) && n < batchSize/2; i += scan[1] {
			if f.isInlier[i] {
				inlierTimes, inlierModels, n = append(inlierTimes, f.observations[i].time), append(inlierModels, clockModel{f.model.delay + f.cumulativeStep(i), f.model.drift}), n+1
			}
		}
	}
	correlateNormalized := func(times []float64, models []clockModel, frameCount int) (series.Block, error) {
		rows := series.NewBlock(len(times), lagCount)
		_, err := p.correlate(ctx, rows, times, models, frameCount)
		rows = rows.Slice(lagCount/2-lagRadius, lagCount/2+lagRadius)
		for i := range rows.Rows {
			kernel.Scale(rows.SliceRows(i, i+1), float32(1/math.Sqrt(kernel.Energy(rows.Row(i))+1e-30)))
		}
		return rows, err
	}
	blocks, err := correlateNormalized(inlierTimes, inlierModels, p.framesPerBlock)
	if err != nil {
		return 0, err
	}
	const maxTimeCount = 1024
	frameDuration := float64(p.fftSize) / p.sampleRate
	times := floats.Span(make([]float64, max(2, min(maxTimeCount, int(8*(searchSpan.To-searchSpan.From)/frameDuration)))), searchSpan.From, searchSpan.To)
	advantage := make([]float64, len(times)) // of models[0] over models[1]
	for from := 0; from < len(times); from += batchSize {
		for side, model := range models {
			group := slices.Clone(times[from:min(from+batchSize, len(times))])
			floats.AddConst(float64(side)*unmatchedSeconds, group)
			rows, err := correlateNormalized(group, slices.Repeat([]clockModel{model}, len(group)), 1)
			if err != nil {
				return 0, err
			}
			similarity := series.NewMatrix[float64](rows.Rows, blocks.Rows)
			kernel.MatMulAddT(similarity, rows, blocks)
			for i, time := range group {
				best := 0.0
				for j, v := range similarity.Row(i) {
					if math.Abs(time-inlierTimes[j]) > (p.blockSeconds+frameDuration)/2 { // skip the block that contains this frame
						best = max(best, v)
					}
				}
				advantage[from+i] += float64(1-2*side) * best
			}
		}
	}
	return times[floats.MaxIdx(floats.CumSum(advantage, advantage))], nil
}

// findInsertion searches the samples [from, to) of r for a run of expectedLength ± tolerance samples that is
// digital silence or repeats the preceding samples. It returns its position and length, or zeros.
func findInsertion(ctx context.Context, r series.Reader, from, to, expectedLength, tolerance int) (position, count int, err error) {
	const chunkLength, minCopyLength = 1 << 16, 32 // minCopyLength non-constant samples are not equal by chance
	block := series.NewBlock(1, chunkLength+expectedLength+tolerance+minCopyLength+1)
	x := block.Row(0)
	for ; from < to; from += chunkLength {
		if err := cmp.Or(ctx.Err(), series.ReadPadded(r, block, from)); err != nil {
			return 0, 0, err
		}
		for t := 1; t <= min(chunkLength, to-from); t++ {
			if x[t] == 0 && x[t-1] != 0 {
				if runLength := slices.IndexFunc(x[t:], func(v float32) bool { return v != 0 }); runLength >= expectedLength-tolerance && runLength <= expectedLength+tolerance {
					return from + t, runLength, nil
				}
			}
			for lag := max(1, expectedLength-tolerance); lag <= expectedLength+tolerance; lag++ {
				if x[t] != x[t+lag] || x[t] == x[t+1] {
					continue
				}
				if slices.Equal(x[t:t+min(minCopyLength, lag)], x[t+lag:][:min(minCopyLength, lag)]) && len(slices.Compact(slices.Clone(x[t:t+minCopyLength]))) > minCopyLength/2 {
					return from + t + lag, lag, nil
				}
			}
		}
	}
	return 0, 0, nil
}

// findSplice returns the sample within radius of estimate at which the waveform is discontinuous, or else
// estimate. At a splice, both the forward and the backward linear prediction error are large.
func findSplice(r series.Reader, estimate, radius int) (int, error) {
	const order, contextLength = 16, 128 // samples
	const minErrorRatio = 3.5            // to the baseline error; noise seldom reaches it in both directions
	block := series.NewBlock(1, 2*(radius+contextLength+order))
	start := estimate - block.Cols/2
	if err := series.ReadPadded(r, block, start); err != nil {
		return 0, err
	}
	x := make([]float64, block.Cols)
	for t, v := range block.Row(0) {
		x[t] = float64(v)
	}
	// The covariance method of linear prediction: row k is the signal advanced by k samples.
	n := len(x) - order
	shifted, gram := kernel.View(x, order+1, n, 1), series.NewMatrix[float64](order+1, order+1)
	kernel.AddGram(gram, shifted)
	kernel.MirrorLower(gram)
	covariance := mat.NewSymDense(order+1, nil)
	for i := range order + 1 {
		for j := range i + 1 {
			covariance.SetSym(i, j, gram.Row(i)[j])
		}
		covariance.SetSym(i, i, gram.Row(i)[i]*(1+1e-9))
	}
	var cholesky mat.Cholesky
	var filter mat.VecDense
	unitVector := mat.NewVecDense(order+1, nil)
	unitVector.SetVec(order, 1)
	if !cholesky.Factorize(covariance) || cholesky.SolveVecTo(&filter, unitVector) != nil {
		return estimate, nil
	}
	filters, predictionErrors := series.NewMatrix[float64](2, order+1), series.NewMatrix[float64](2, n)
	copy(filters.Row(0), filter.RawVector().Data)
	copy(filters.Row(1), filter.RawVector().Data)
	slices.Reverse(filters.Row(1))
	kernel.MatMul(predictionErrors, filters, shifted)
	forward, backward := predictionErrors.Row(0), predictionErrors.Row(1) // of x[t+order], and of x[t]
	best, maxRatio := estimate, minErrorRatio
	for t := contextLength + order; t < n-contextLength; t++ {
		// Neither of these crosses a splice just before x[t].
		earlier, later := forward[t-order-contextLength:t-order], backward[t:t+contextLength]
		baselineError := math.Sqrt(max(floats.Dot(earlier, earlier), floats.Dot(later, later))/contextLength) + 1e-300
		if ratio := math.Sqrt(math.Abs(forward[t-order]*backward[t-1])) / baselineError; ratio > maxRatio {
			best, maxRatio = start+t, ratio
		}
	}
	return max(0, min(best, r.Info().Frames)), nil
}
