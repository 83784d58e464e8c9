// Package diarize performs spatial speaker diarization: it estimates the number of speakers in a multichannel
// recording and who speaks when, by clustering blocks of 128 ms on their spatial covariance.
package diarize

import (
	"context"
	"slices"

	"github.com/bss/bss/internal/analysis/spatial"
	"github.com/bss/bss/series"
)

// Result is the diarization of a recording.
type Result struct {
	// SpeakerCount is zero if no source position dominates for a second at a time: either
	// sources are active simultaneously, or there is a single stationary speaker.
	SpeakerCount int
	// Labels holds the index of the dominant speaker in each block, or -1 for silence.
	Labels      []int
	BlockLength int // samples
	// CountUncertain is true if two clusters that were merged into one speaker may be two speakers.
	CountUncertain bool
	// ForcedCount is the number of speakers that are below the distinctness threshold, and were kept only to reach the requested count.
	ForcedCount int
}

// FindSpeakers diarizes r, which comes from [spatial.Array.Read]. If requestedCount is positive,
// it keeps up to that many speakers even if they are only marginally distinct.
func FindSpeakers(ctx context.Context, r series.Reader, survey *spatial.Statistics, requestedCount int) (Result, error) {
	const minPersistence = 0.2 // conversations exceed 0.3
	// Sustained notes and speakers who move also make one spatial pattern persist. Their clusters explain up to 0.6 of the
	// spatial variation, and those of conversations 0.8 or more.
	const minExplainedFraction = 2.0 / 3
	const uncertainDistinctness, minForcedDistinctness = 0.8, 0.15
	features, err := computeFeatures(ctx, r, survey)
	if err != nil {
		return Result{}, err
	}
	c := newClustering(features)
	result := Result{Labels: c.labels, BlockLength: framesPerBlock * survey.FFTSize / 2}
	if c.computePersistence() < minPersistence {
		return result, nil
	}
	c.initClusters()
	hasTurns := func() bool { return c.computeExplainedFraction() >= minExplainedFraction }
	lastRemoved := c.pruneClusters(func(distinctness float64) bool {
		return distinctness > 1 || c.clusterCount <= requestedCount && distinctness > minForcedDistinctness && hasTurns()
	})
	if c.clusterCount > 1 && !hasTurns() {
		return result, nil
	}
	result.SpeakerCount, result.Labels, result.CountUncertain = c.clusterCount, slices.Clone(c.labels), lastRemoved > uncertainDistinctness
	c.pruneClusters(func(distinctness float64) bool { return distinctness > 1 })
	result.ForcedCount = result.SpeakerCount - c.clusterCount
	return result, nil
}

// FindLongestTurn returns the index of the first sample of speaker's longest turn.
func (res Result) FindLongestTurn(speaker int) (startSample int) {
	maxLength, length := 0, 0
	for i, label := range res.Labels {
		if length++; label != speaker {
			length = 0
		} else if length > maxLength {
			maxLength, startSample = length, (i+1-length)*res.BlockLength
		}
	}
	return startSample
}
